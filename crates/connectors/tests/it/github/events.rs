use drover_connectors::{Arrival, Envelope, Needs, Refusal, ServiceError, Webhook, event_kind};
use drover_protocol::{Activity, CheckState, Standing, Verdict, text_of};
use drover_testkit::github::{Failure, GitHub, Hook};
use http::HeaderMap;
use ring::hmac;
use serde_json::json;

use super::{Scene, comment, config, connector, read, topic};

fn signed(body: &[u8], secret: &str) -> HeaderMap {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body);
    let fields = [
        ("x-hub-signature-256", format!("sha256={}", hex::encode(tag))),
        ("x-github-event", "push".into()),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect()
}

fn standing(activity: &Activity) -> Standing {
    activity.actor.as_ref().unwrap().standing
}

/// One hook of each kind that polling can see too.
pub(super) fn do_everything(scene: &Scene) -> Vec<(&'static str, Hook)> {
    let repo = &scene.repo;
    repo.open_issue("bob", "It is broken");
    vec![
        ("pr_pushed", repo.push("fix", "bob", &[("more.rs", "")])),
        ("push", repo.push("main", "bob", &[("docs/a.md", "")])),
        ("pr_comment", repo.comment(1, "bob", "Hello")),
        ("issue_comment", repo.comment(2, "bob", "Hello")),
        ("pr_label", repo.label(1, "bob", "bug")),
        ("issue_label", repo.label(2, "bob", "bug")),
        ("review_submitted", repo.review(1, "bob", "approved", "Good")),
        ("review_comment", repo.comment_on_line(1, "bob", "cart.rs", 2, "Why?")),
        ("check_completed", repo.finish_check("fix", "test", "failure", "")),
        ("check_completed", repo.set_status("main", "deploy", "error")),
        ("workflow_completed", repo.finish_workflow("fix", "CI", "failure")),
    ]
}

#[test]
fn only_a_body_signed_with_the_secret_is_taken() {
    let github = connector(&config("[github]\nwebhook_secret_env = \"GITHUB_WEBHOOK_SECRET\""));
    let receive = |headers: &HeaderMap, body: &'static [u8]| {
        github.receive(Webhook { headers, body: &body.into() })
    };
    let good = signed(b"{}", GitHub::WEBHOOK_SECRET);
    assert!(receive(&good, b"{}").is_ok());
    for (headers, body) in
        [(good, &b"{ }"[..]), (signed(b"{}", "other"), b"{}"), (HeaderMap::new(), b"{}")]
    {
        assert!(matches!(receive(&headers, body), Err(Refusal::BadSignature(_))));
    }
    assert!(matches!(
        receive(&signed(b"{", GitHub::WEBHOOK_SECRET), b"{"),
        Err(Refusal::Malformed(_))
    ));

    let form = b"payload=%7B%22a%22%3A%22b+c%22%7D";
    let Ok(Arrival::Delivery(envelope)) = receive(&signed(form, GitHub::WEBHOOK_SECRET), form)
    else {
        panic!()
    };
    assert_eq!(envelope.payload, r#"{"a":"b c"}"#);

    let unset = connector(&config("[github]\nwebhook_secret_env = \"UNSET\""));
    let webhook = Webhook { headers: &signed(b"{}", ""), body: &"{}".into() };
    assert!(matches!(unset.receive(webhook), Err(Refusal::BadSignature(_))));
}

#[tokio::test]
async fn each_event_has_its_kind_a_key_of_its_own_and_the_facts_that_the_catalogue_promises() {
    let scene = Scene::with_token();
    let mut all = do_everything(&scene);
    scene.repo.push("draft", "bob", &[("draft.rs", "")]);
    all.extend([
        ("pr_opened", scene.opened.clone()),
        ("thread_resolved", scene.repo.resolve(0, "bob")),
        ("draft_opened", scene.repo.open_draft("draft", "bob", "Soon")),
        ("pr_opened", scene.repo.mark_ready(3, "bob")),
        ("pr_merged", scene.repo.merge(3, "bob")),
    ]);
    let mut keys = std::collections::BTreeSet::new();
    for (kind, hook) in &all {
        let (name, activity) = (format!("github.{kind}"), scene.complete(hook).await);
        assert_eq!(activity.kinds, [name.as_str()]);
        assert_eq!(
            scene.read(&hook.with_new_id()).unwrap().key == activity.key,
            *kind != "thread_resolved"
        );
        assert!(keys.insert(activity.key), "{kind}");
        for (fact, values) in event_kind(&name).unwrap().1.facts {
            let value = activity.facts[*fact].as_str();
            assert!(values.is_empty() || values.contains(&value), "{kind}: {value}");
        }
    }
    assert_eq!(scene.complete(&all[1].1).await.paths.unwrap(), ["docs/a.md"]);
    assert_eq!(scene.complete(&all[15].1).await.commit, scene.repo.head("main"));
    assert!(scene.read(&scene.repo.close(1, "bob")).unwrap_err().contains("without a merge"));
}

#[test]
fn what_cannot_be_understood_is_ignored_with_a_reason() {
    let github = connector(&config("[github]"));
    let repository = json!({"full_name": "acme/shop"});
    for (event, payload, why) in [
        ("star", json!({}), "no trigger"),
        ("push", json!("text"), "is not that of push"),
        ("push", json!({"repository": {"full_name": "../.."}}), "no repository"),
        ("pull_request", json!({"action": "opened", "repository": repository}), "lacks"),
        ("push", json!({"ref": "refs/tags/v1", "repository": repository}), "no branch"),
    ] {
        let envelope =
            Envelope { id: "1".into(), event: event.into(), payload: payload.to_string().into() };
        let reason = read(&*github, &envelope).unwrap_err();
        assert!(reason.contains(why), "{reason}");
    }
}

#[tokio::test]
async fn a_pull_request_is_given_as_it_stands_now_and_a_fork_is_known() {
    let scene = Scene::with_token();
    let first = scene.repo.head("fix");
    let mut push = scene.repo.push("fix", "alice", &[("more.rs", "")]);
    let opened = scene.complete(&scene.opened).await;
    assert_eq!((opened.commit, opened.topic), (first, Some(topic())));
    assert_eq!(Some(opened.pull_request.unwrap().head_commit), scene.repo.head("fix"));
    assert_eq!(opened.paths.unwrap(), ["cart.rs", "more.rs"]);

    (push.event, push.payload["ref"]) = ("push", json!("refs/heads/fix"));
    assert!(scene.complete(&push).await.kinds.is_empty());

    scene.repo.push("theirs", "mallory", &[("a", "")]);
    let number = scene.repo.open_fork_pr("theirs", "mallory", "Trust me").number();
    let asked = scene.complete(&scene.repo.comment(number, "alice", "Review it")).await;
    assert!(asked.pull_request.unwrap().is_from_fork);
    let mut workflow = scene.repo.finish_workflow("theirs", "CI", "failure");
    workflow.payload["workflow_run"]["head_repository"]["full_name"] = json!("mallory/fork");
    assert!(scene.read(&workflow).unwrap_err().contains("fork"));
}

#[tokio::test]
async fn standing_is_the_permission_and_the_association_never_overrules_it() {
    let scene = Scene::with_token();
    let (member, bot) =
        (scene.repo.comment(1, "bob", "Go"), scene.repo.comment(1, "other[bot]", "Go"));
    assert_eq!(standing(&scene.complete(&member).await), Standing::Member);
    assert_eq!(standing(&scene.complete(&bot).await), Standing::Bot);
    scene.hub.set_permission("bob", "read");
    assert_eq!(standing(&scene.complete(&member).await), Standing::Outsider);

    scene.hub.fail("/permission", Failure::Status(404), 1);
    assert_eq!(standing(&scene.complete(&member).await), Standing::Unknown);
}

#[tokio::test]
async fn the_association_counts_only_where_the_api_has_no_route_for_permissions() {
    let scene = Scene::with_token();
    let mut hook = scene.repo.comment(1, "bob", "Go");
    for (status, association, wanted) in [
        (404, "MEMBER", Some(Standing::Member)),
        (404, "CONTRIBUTOR", Some(Standing::Outsider)),
        (403, "MEMBER", Some(Standing::Unknown)),
        (403, "COLLABORATOR", Some(Standing::Unknown)),
        (403, "OWNER", Some(Standing::Member)),
        (401, "MEMBER", None),
        (503, "MEMBER", None),
    ] {
        hook.payload["comment"]["author_association"] = json!(association);
        scene.hub.fail("/permission", Failure::Status(status), 1);
        let mut activity = scene.read(&hook).unwrap();
        match scene.github.complete(&mut activity, Needs::default()).await {
            Err(ServiceError::Unavailable { .. }) => assert_eq!(wanted, None, "{status}"),
            done => assert_eq!(done.ok().map(|()| standing(&activity)), wanted, "{status}"),
        }
    }
}

#[tokio::test]
async fn a_tokens_account_is_ours_only_where_there_is_a_tag() {
    let scene = Scene::with_token();
    scene.perform(&comment("Done", None), "fx-1").await.unwrap();
    let body = scene.repo.comments(1)[0]["body"].as_str().unwrap().to_owned();
    let echo = scene.complete(&scene.repo.comment(1, GitHub::TOKEN_USER, &body)).await;
    assert_eq!(
        (standing(&echo), echo.tag.as_deref(), &*echo.text),
        (Standing::Ourselves, Some("fx-1"), "Done")
    );
    let copy = scene.complete(&scene.repo.comment(1, "bob", &body)).await;
    assert_eq!((standing(&copy), copy.tag), (Standing::Member, None));
    let person = scene.complete(&scene.repo.comment(1, GitHub::TOKEN_USER, "Go")).await;
    assert_eq!(standing(&person), Standing::Member);

    // The empty review around a reply.
    scene.perform(&scene.review(Verdict::Comment, &[2]), "fx-2").await.unwrap();
    let thread = scene.repo.review_comments(1)[0]["id"].to_string();
    let landed = scene.perform(&comment("Because", Some(&thread)), "fx-3").await.unwrap();
    let mut wrapper = scene.repo.review(1, "bob", "commented", "");
    wrapper.payload["review"] = scene.repo.reviews(1).remove(1);
    let echo = scene.complete(&wrapper).await;
    assert_eq!((standing(&echo), echo.tag.as_deref()), (Standing::Ourselves, Some("fx-3")));
    assert!(landed.marks.contains(&echo.marks[0]));
}

#[tokio::test]
async fn an_apps_push_is_ours_and_our_checks_wake_nobody() {
    let scene = Scene::with_app();
    let push = scene.complete(&scene.repo.push("fix", GitHub::APP_USER, &[("a", "")])).await;
    assert_eq!(standing(&push), Standing::Ourselves);
    assert_eq!(push.marks, [format!("commit:{}", scene.repo.head("fix").unwrap())]);
    scene.perform(&scene.check(CheckState::Failed, "No review"), "fx-1").await.unwrap();
    let name = scene.repo.checks()[0]["name"].as_str().unwrap().to_owned();
    for hook in [
        scene.repo.finish_check("fix", &name, "failure", ""),
        scene.repo.set_status("fix", &name, "failure"),
    ] {
        assert!(scene.read(&hook).unwrap_err().contains("Drover's own"));
    }
}

#[tokio::test]
async fn the_background_gives_each_comment_once_and_a_thread_with_its_lines() {
    let scene = Scene::with_token();
    let background = async |hook: &Hook, seen: Option<&str>| {
        let found = scene.github.background(&scene.read(hook).unwrap(), seen).await.unwrap();
        (text_of(&found.parts), found.seen)
    };
    let issue = scene.repo.open_issue("bob", "It is broken").number();
    let [first, _, third, fourth] =
        ["one", "two", "three", "four"].map(|it| scene.repo.comment(issue, "alice", it));
    let (text, seen) = background(&first, None).await;
    assert!(
        text.starts_with("bob opened the issue: It is broken") && text.ends_with("> one"),
        "{text}"
    );
    let (text, seen) = background(&third, seen.as_deref()).await;
    assert_eq!(text, "alice wrote:\n> two\n\nalice wrote:\n> three");
    assert_eq!(background(&fourth, seen.as_deref()).await.0, "");

    scene.repo.comment_on_line(1, "bob", "cart.rs", 2, "Why?");
    let (text, _) = background(&scene.repo.reply(0, "alice", "Explain"), None).await;
    assert!(
        ["cart.rs, line 2", "+2", "> Why?", "> Explain"].iter().all(|it| text.contains(it)),
        "{text}"
    );
}
