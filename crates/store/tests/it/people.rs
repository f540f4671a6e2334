use std::time::Duration;

use drover_store::{
    AuditFilter, Cursor, NewKey, NewUser, Role, SecretKind, SecretRecord, SecretScope, Store,
    StoreError, UserChange, UserRecord,
};
use jiff::Timestamp;

use crate::empty_store;

const HOUR: Duration = Duration::from_secs(3600);

async fn add(store: &Store, name: &str, role: Role) -> UserRecord {
    store.add_user(None, NewUser { name: name.into(), email: None, role }).await.unwrap()
}

async fn key(store: &Store, user: &UserRecord, expires_at: Option<Timestamp>) -> (String, String) {
    let new = NewKey { user: user.id, name: "test".into(), expires_at };
    store.create_key(None, new).await.map(|(record, key)| (record.id, key)).unwrap()
}

pub(crate) fn secret(name: &str, value: &str, scope: SecretScope) -> SecretRecord {
    SecretRecord { name: name.into(), value: value.into(), scope, kind: SecretKind::Runtime }
}

#[tokio::test]
async fn the_first_key_is_made_once() {
    let (_place, store) = empty_store().await;
    assert!(store.first_key(Some("two words")).await.is_err());
    let first = store.first_key(None).await.unwrap().unwrap();
    assert!(store.authenticate(&first).await.unwrap().unwrap().is_admin());
    assert_eq!(store.first_key(Some("later")).await.unwrap(), None);
    assert_eq!(store.authenticate("later").await.unwrap(), None);
    assert_eq!(store.find_user("Team").await.unwrap().role, Role::Service);
}

#[tokio::test]
async fn a_key_ends_with_its_time_its_user_or_its_issuer() {
    let (_place, store) = empty_store().await;
    let works = async |key: &str| store.authenticate(key).await.unwrap().is_some();
    let (ada, ci) = (add(&store, "ada", Role::Admin).await, add(&store, "ci", Role::Service).await);
    assert!(!works(&key(&store, &ada, Some(Timestamp::now())).await.1).await);

    let mut tokens = Vec::new();
    for _ in 0..2 {
        let issuer = store.authenticate(&key(&store, &ci, None).await.1).await.unwrap().unwrap();
        let token = store.sub_token(ada.id, &issuer, Timestamp::now() + HOUR).await.unwrap();
        let bearer = store.authenticate(&token).await.unwrap().unwrap();
        assert!(bearer.may_see(ada.id) && !bearer.may_see(ci.id) && !bearer.is_admin());
        assert!(store.sub_token(ada.id, &bearer, Timestamp::now() + HOUR).await.is_err());
        tokens.push((issuer.key_id, token));
    }
    store.revoke_key(None, &tokens[0].0, None).await.unwrap();
    assert!(!works(&tokens[0].1).await && works(&tokens[1].1).await);
    store.remove_user(None, ci.id).await.unwrap();
    assert!(!works(&tokens[1].1).await);
    assert_ne!(add(&store, "ci", Role::Service).await.id, ci.id);
}

#[tokio::test]
async fn the_last_lasting_admin_key_stays() {
    let (_place, store) = empty_store().await;
    let (ada, bob) = (add(&store, "ada", Role::Admin).await, add(&store, "bob", Role::Admin).await);
    let (id, only) = key(&store, &ada, None).await;
    key(&store, &bob, Some(Timestamp::now() + HOUR)).await;
    let demote = UserChange { role: Some(Role::Member), email: None };
    for refused in [
        store.revoke_key(None, &id, None).await.map(drop),
        store.change_user(None, ada.id, demote).await.map(drop),
        store.remove_user(None, ada.id).await,
    ] {
        assert!(matches!(refused, Err(StoreError::LastAdmin)), "{refused:?}");
    }
    assert!(store.authenticate(&only).await.unwrap().unwrap().is_admin());
    key(&store, &bob, None).await;
    store.remove_user(None, ada.id).await.unwrap();
}

#[tokio::test]
async fn no_spelling_widens_a_grant() {
    let (_place, store) = empty_store().await;
    let ada = add(&store, "ada", Role::Member).await;
    for pattern in [
        "GitHub.com/Acme/Shop.git/",
        "https://lab.test/acme/*",
        "https://lab.test/x/a*b*c",
        "git@lab.test:deep/**",
        "/srv/git/*",
    ] {
        store.grant(None, ada.id, pattern).await.unwrap();
    }
    for url in [
        "https://github.com/acme/shop",
        "HTTPS://me@GITHUB.com:443/acme/%53hop.git/",
        "lab.test/acme/my%20shop",
        "https://lab.test/x/a-b-c",
        "ssh://git@lab.test:22/deep/a/b.git",
        "file:///srv/git/shop.git",
    ] {
        assert!(store.may_use_repository(&ada, url).await.unwrap(), "{url}");
    }
    for url in [
        "https://github.com/acme/shop2",
        "https://github.com/acme/shop.git.git",
        "https://github.com/acme/shop/../other",
        "https://github.com.other.test/acme/shop",
        "https://github.com@other.test/acme/shop",
        "https://other.test#@github.com/acme/shop",
        "https://github.com:8443/acme/shop",
        "http://github.com/acme/shop",
        "https://lab.test/ACME/shop",
        "https://lab.test/acme",
        "https://lab.test/acme/a/b",
        "https://lab.test/acme/..",
        "https://lab.test/acme/...git",
        "https://lab.test/acme/%2e%2E",
        "https://lab.test/acme/..%2fother",
        "https://lab.test/acme/%252e%252e",
        "https://lab.test/acme/..\\other",
        "https://lab.test/acme/*",
        "https://lab.test/x/ac",
        "ssh://root@lab.test/deep/a",
        "ssh://git@lab.test/deep",
        "ssh://git@lab.test/deep/..;/other",
        "file:///srv/git/.git",
        "file://host/srv/git/shop",
        "ext::sh -c id",
        "",
    ] {
        assert!(!store.may_use_repository(&ada, url).await.unwrap(), "{url}");
    }
    for pattern in ["", "https://*.test/a", "https://me:hunter2@h.test/a", "h.test", "h.test/**/a"]
    {
        let error = store.grant(None, ada.id, pattern).await.unwrap_err().to_string();
        assert!(error.starts_with("the repository's address") && !error.contains("hunter2"));
    }
    store.remove_grant(None, ada.id, "https://github.com/acme/shop").await.unwrap();
    assert!(!store.may_use_repository(&ada, "github.com/acme/shop").await.unwrap());
    store.grant(None, ada.id, "*").await.unwrap();
    assert!(store.may_use_repository(&ada, "github.com/acme/shop").await.unwrap());
}

#[tokio::test]
async fn the_narrowest_secret_wins_and_none_is_on_disk_in_the_clear() {
    let (place, store) = empty_store().await;
    let (ada, bob) =
        (add(&store, "ada", Role::Member).await, add(&store, "bob", Role::Member).await);
    for (value, scope) in [
        ("marker-ada", SecretScope::User(ada.id)),
        ("marker-web", SecretScope::Environment("web".into())),
        ("marker-team", SecretScope::Team),
    ] {
        store.set_secret(None, secret("TOKEN", value, scope)).await.unwrap();
    }
    for (user, environment, value) in
        [(&ada, "web", "marker-ada"), (&bob, "web", "marker-web"), (&bob, "api", "marker-team")]
    {
        let secrets = store.secrets_for(user.id, environment).await.unwrap().own;
        assert_eq!((secrets.len(), secrets[0].value.as_str()), (1, value));
    }
    assert_eq!(store.secrets_for(ada.id, "web").await.unwrap().shared[0].value, "marker-web");
    assert_eq!(store.secrets(Some(bob.id)).await.unwrap().len(), 2);
    let (_, key) = key(&store, &ada, None).await;
    store.remove_user(None, ada.id).await.unwrap();
    assert_eq!(store.secrets(None).await.unwrap().len(), 2);

    store.close().await;
    let text = place.contents();
    assert!(text.contains("TOKEN") && !text.contains("marker-") && !text.contains(&key));
}

#[tokio::test]
async fn a_secret_that_could_do_harm_is_refused() {
    let (_place, store) = empty_store().await;
    let team = |name, value| secret(name, value, SecretScope::Team);
    let brokered = |url: &str, value| SecretRecord {
        kind: SecretKind::Brokered { url: url.into(), header: None },
        ..team("A", value)
    };
    let names = ["PATH", "LD_PRELOAD", "GIT_SSH_COMMAND", "https_proxy", "A=b", "1A", ""];
    for refused in names.map(|name| team(name, "long enough")).into_iter().chain([
        team("A", "short"),
        team("A", "   a    "),
        team("A", "long\0enough"),
        brokered("http://api.test", "long enough"),
        brokered("https://me@api.test", "long enough"),
        brokered("https://api.test", "long\nenough"),
    ]) {
        let outcome = store.set_secret(None, refused.clone()).await;
        assert!(
            matches!(outcome, Err(StoreError::Invalid { .. } | StoreError::InvalidField { .. })),
            "{refused:?}"
        );
    }
    let visible = SecretRecord { kind: SecretKind::Variable, ..team("CI", "1") };
    store.set_secret(None, visible).await.unwrap();
}

#[tokio::test]
async fn the_audit_log_is_filtered_paged_and_pruned() {
    let (_place, store) = empty_store().await;
    let ada = add(&store, "ada", Role::Member).await;
    store.grant(Some(ada.id), ada.id, "h.test/a").await.unwrap();
    store.remove_user(None, ada.id).await.unwrap();
    let actions = async |filter: AuditFilter, before: Option<Cursor>| {
        let entries = store.audit_log(&filter, before.as_ref(), 10).await.unwrap();
        entries.into_iter().map(|entry| entry.action).collect::<Vec<_>>()
    };
    let by_action = AuditFilter { action: Some("user".into()), user: None };
    assert_eq!(actions(by_action, None).await, ["user.remove", "user.add"]);
    assert_eq!(
        actions(AuditFilter { user: Some("Ada".into()), action: None }, None).await,
        ["grant.add"]
    );
    let last = store.audit_log(&AuditFilter::default(), None, 1).await.unwrap().remove(0);
    let after = Some(Cursor::after(last.at, &last.id));
    assert_eq!(actions(AuditFilter::default(), after).await, ["grant.add", "user.add"]);
    assert_eq!(store.prune_audit(last.at).await.unwrap(), 2);
}
