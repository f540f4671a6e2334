//! The settings pages: they change what the API changes, for those whom it lets.

use drover_testkit::github::GitHub;
use drover_testkit::{Slack, Step};
use serde_json::json;

use super::Visitor;
use super::visitor::between;
use crate::support::{Fixture, Server, assert_contains};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// With GitHub, Slack, an environment and the team's policy files.
pub(super) fn furnished(hub: &GitHub, slack: &Slack) -> Server {
    let fixture = Fixture::new([Step::text("ready")]);
    let team = fixture.root.join("team");
    let hooks = json!({"version": 1, "hooks": {"beforeShellExecution": [{"command": "./audit", "matcher": "^deploy"}]}});
    fixture.write(team.join("hooks.json"), hooks.to_string());
    let lists = json!({"permissions": {"allow": ["Shell(ls)"], "deny": ["Shell(git push)"]}});
    fixture.write(team.join("cli.json"), lists.to_string());
    let config = fixture.read(fixture.drover_home.join("config.toml"));
    fixture.set_config(&format!("team_dir = {team:?}\n{config}"));
    let tables = "[network]\nallow = [\"docs.example.com\"]\ndeny = [\"*.example.org\"]\n\
                  [environments.shop]\nrepos = [\"https://git.invalid/acme/shop\"]";
    let mut server =
        Server::stopped(fixture, &format!("{tables}\n{}\n{}", hub.settings(), slack.config()));
    let variables = GitHub::VARIABLES.iter().chain(&Slack::ENV);
    server.env.extend(variables.map(|&(name, value)| (name.into(), value.into())));
    server.restart();
    server
}

#[test]
fn a_member_gets_no_further_than_with_the_api() {
    let server = Server::start(Fixture::new([]));
    server.member("ada");
    let team_secret = json!({"value": "a long value", "scope": "team"}).to_string();
    server.admin().send("PUT", "/v1/secrets/SHARED", &team_secret).is(200);
    let admins_key = server.admin().get("/v1/keys?user=admin").is(200)["items"][0]["id"].take();
    let (ada, admins_key) = (Visitor::user(&server, "ada"), admins_key.as_str().unwrap());
    let changes = || server.admin().get("/v1/audit?limit=100").text;
    let before = changes();

    for page in ["users", "users/ada", "connections", "policy", "audit"] {
        ada.get(&format!("/settings/{page}")).html(403);
    }
    for page in ["keys", "secrets", "accounts", "models", "environments"] {
        let html = ada.page(&format!("/settings/{page}"));
        assert!(!html.contains(admins_key) && !html.contains(server.root.to_str().unwrap()));
    }
    let fields = [
        ("name", "EVE"),
        ("user", "admin"),
        ("role", "admin"),
        ("pattern", "*"),
        ("scope", "team"),
        ("value", "a long value"),
    ];
    for form in [
        "users",
        "users/ada",
        "users/ada/grant",
        "users/ada/revoke",
        "users/ada/remove",
        "keys",
        "secrets",
        "secrets/SHARED/delete",
        "models",
        "connections",
    ] {
        ada.post(&format!("/settings/{form}"), &fields).html(403);
    }
    ada.post(&format!("/settings/keys/{admins_key}/revoke"), &[]).html(404);
    assert_eq!(changes(), before);
}

#[test]
fn a_key_is_shown_once_and_can_be_revoked() {
    let server = Server::start(Fixture::new([]));
    let admin = Visitor::admin(&server);
    admin.post("/settings/keys", &[("name", " ")]).refuses(400, "name");
    let refused = admin.post("/settings/keys", &[("name", "kept"), ("days", "-1")]);
    assert_contains(&refused.refuses(400, "days"), r#"value="kept""#);

    let made = admin.post("/settings/keys", &[("name", MARKUP), ("days", "7")]).html(200);
    let key = format!("drover_{}", between(&made, "<code>drover_", "<"));
    assert_eq!(server.client(&key).get("/v1/me").is(200)["apiKeyName"], MARKUP);
    assert!(!made.contains(MARKUP) && !admin.page("/settings/keys").contains(&key));

    let listed = server.admin().get("/v1/keys").is(200)["items"].take();
    assert!(listed[0]["expiresAt"].is_string());
    let revoke =
        |at: usize| format!("/settings/keys/{}/revoke", listed[at]["id"].as_str().unwrap());
    let after = admin.submit(&revoke(0), &[]);
    assert!(after.contains("Revoked “&#60;img") && !after.contains(MARKUP));
    assert!(!admin.page("/settings/keys").contains("Revoked “"), "the notice shows once");
    server.client(&key).get("/v1/me").is(401);
    admin.post(&revoke(1), &[]).html(409);
}

#[test]
fn no_page_holds_a_secrets_value() {
    let server = Server::start(Fixture::new([]));
    let (admin, value) = (Visitor::admin(&server), ("value", "hunter2-hunter2\r\n"));
    let brokered = [("name", "A"), value, ("kind", "brokered")];
    for (fields, field) in [
        (vec![("name", "not a name"), value], "name"),
        (vec![("name", "A"), ("value", "hunter2")], "value"),
        (vec![("name", "A"), value, ("kind", "build")], "scope"),
        (vec![("name", "A"), value, ("kind", "odd")], "kind"),
        (vec![("name", "A"), value, ("scope", "environment:none")], "scope"),
        (brokered.to_vec(), "url"),
        ([&brokered[..], &[("url", "ftp://a.test")]].concat(), "url"),
        ([&brokered[..], &[("url", "https://a.test"), ("header", "a b")]].concat(), "header"),
    ] {
        let page = admin.post("/settings/secrets", &fields).refuses(400, field);
        assert!(page.contains(&format!("value=\"{}\"", fields[0].1)) && !page.contains("hunter2"));
    }
    let fields = [&brokered[..], &[("url", "https://a.test"), ("scope", "team")]].concat();
    let page = admin.submit("/settings/secrets", &fields);
    assert!(page.contains("Stored A.") && !page.contains("hunter2"));
    assert_eq!(server.admin().get("/v1/secrets").is(200)["items"][0]["scope"], "team");
    assert_contains(
        &admin.submit("/settings/secrets/A/delete", &[("scope", "team")]),
        "No secrets",
    );
}

#[test]
fn users_are_added_changed_granted_and_removed() {
    let server = Server::start(Fixture::new([]));
    let (admin, ada) = (Visitor::admin(&server), [("name", "Ada"), ("email", "ada@example.com")]);
    admin.submit("/settings/users", &ada);
    admin.post("/settings/users", &[ada[0]]).refuses(409, "name");
    admin.post("/settings/users", &[("name", "bob"), ada[1]]).refuses(409, "email");
    admin.post("/settings/users", &[("name", "bob"), ("email", "bob")]).refuses(400, "email");
    admin.post("/settings/users", &[("name", "a b")]).refuses(400, "name");
    admin.post("/settings/users/admin", &[("role", "member")]).refuses(409, "role");
    admin.post("/settings/users/ada", &[("role", "service")]).refuses(400, "role");

    let refused = admin.post("/settings/users/ada/grant", &[("pattern", "a.test/../b")]);
    assert_contains(&refused.refuses(400, "pattern"), "ada@example.com");
    let granted = admin.submit("/settings/users/ada/grant", &[("pattern", "a.test/acme/*")]);
    let pattern = between(&granted, r#"type="hidden" name="pattern" value=""#, "\"");
    assert_contains(
        &admin.submit("/settings/users/ada/revoke", &[("pattern", pattern)]),
        "None yet",
    );

    let own = Visitor::user(&server, "ada");
    admin.submit("/settings/users/ada", &[("role", "admin"), ("email", "")]);
    assert!(!own.page("/settings/users").contains("ada@example.com"));
    admin.submit("/settings/users/ada/remove", &[]);
    let log = admin.page("/settings/audit?action=user&limit=1");
    assert_contains(&log, "<code>user.remove</code>");
    let older = between(log.split_once("class=\"pages\"").unwrap().1, "href=\"", "\"");
    assert_contains(&admin.page(&older.replace("&#38;", "&")), "<code>user.change</code>");
}

#[test]
fn what_files_say_is_shown_with_its_place() {
    let (hub, slack) = (GitHub::start(), Slack::start());
    let server = furnished(&hub, &slack);
    let admin = Visitor::admin(&server);
    let policy = admin.page("/settings/policy");
    for text in [
        "*.example.org",
        "Shell(git push)",
        "./audit",
        "^deploy",
        "team/hooks.json:1",
        "config.toml",
    ] {
        assert_contains(&policy, text);
    }
    server.write(server.root.join("team/cli.json"), "{");
    assert_contains(&admin.page("/settings/policy"), "No run can start");

    assert_contains(&admin.page("/settings/environments"), "acme/shop");
    server.member("ada");
    assert!(!Visitor::user(&server, "ada").page("/settings/environments").contains("acme/shop"));
}

#[test]
fn a_connection_is_tested_with_the_servers_credential() {
    let slack = Slack::start();
    let mut server = Server::stopped(Fixture::new([]), &slack.config());
    server.env.extend(Slack::ENV.map(|(name, value)| (name.into(), value.into())));
    server.restart();
    let tested = server.admin().post("/v1/connections/slack/test", json!({})).is(200);
    let page = Visitor::admin(&server).submit("/settings/connections", &[("service", "slack")]);
    assert_contains(&page, &format!("The server is {} there", tested["account"].as_str().unwrap()));
    assert_contains(&page, &format!("{}/hooks/slack", server.url));
    server.admin().post("/v1/connections/github/test", json!({})).fails(404, "not_found");
    server.member("ada").post("/v1/connections/slack/test", json!({})).is(403);

    server.env.push(("SLACK_BOT_TOKEN".into(), "xoxb-wrong".into()));
    server.restart();
    let failed = Visitor::admin(&server).post("/settings/connections", &[("service", "slack")]);
    let failed = failed.html(502);
    assert!(failed.contains("The test of Slack failed") && !failed.contains("xoxb-wrong"));
}

#[test]
fn a_model_is_tested_by_one_small_request() {
    let refusal = json!({"error": {"message": "bad key"}});
    let server = Server::start(Fixture::new([Step::text("ready"), Step::error(401, refusal)]));
    let (admin, model) = (Visitor::admin(&server), [("model", "lab/coder")]);
    assert_contains(&admin.submit("/settings/models", &model), "lab/coder answered: “ready”");
    assert_contains(&admin.post("/settings/models", &model).html(502), "bad key");
    server.admin().post("/v1/model-tests", json!({"model": "no/such"})).fails(400, "invalid_model");
}

#[test]
fn accounts_are_linked_by_token_and_by_code() {
    let (hub, slack) = (GitHub::start(), Slack::start());
    let server = furnished(&hub, &slack);
    let (admin, token) = (Visitor::admin(&server), hub.token_of("alice"));
    let refused = admin.post("/settings/accounts/github", &[("github-token", "made-up")]);
    assert!(!refused.refuses(400, "github-token").contains("made-up"));
    let linked = admin.submit("/settings/accounts/github", &[("github-token", &token)]);
    assert!(linked.contains("Linked alice.") && !linked.contains(&token));

    let asking = admin.submit("/settings/accounts/slack", &[("slack-member", Slack::MEMBER)]);
    assert_contains(&asking, "The code that you were sent in Slack<");
    admin.post("/settings/accounts/slack", &[("slack-code", "0")]).refuses(400, "slack-code");
    let message = slack.posted().remove(0).text;
    admin
        .submit("/settings/accounts/slack", &[("slack-code", between(&message, "code is `", "`"))]);
    admin.submit("/settings/accounts/github/unlink", &[]);
    let left = server.admin().get("/v1/accounts").is(200)["items"].take();
    assert_eq!((left.as_array().unwrap().len(), &left[0]["service"]), (1, &json!("slack")));
}

#[test]
fn an_environment_shows_its_isolation_and_images() {
    let tables = "[environments.default]\nimages.allow = \"build\"\n\
                  [environments.far]\nisolation = \"vm\"\nvm = { cpus = 3, kvm = false }\n\
                  images = { builder = \"podman\", local = [\"localhost/base:12\"] }";
    let mut server = Server::stopped(Fixture::new([]), tables);
    server.restart();
    let page = Visitor::admin(&server).page("/settings/environments");
    for text in ["3 vCPU, emulated", "Only pulled", "by podman", "localhost/base:12"] {
        assert_contains(between(&page, ">far</h3>", "</section>"), text);
    }
    assert_contains(between(&page, ">default</h3>", "</section>"), "Pulled or built");
}
