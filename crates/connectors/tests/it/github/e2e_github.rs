//! Against GitHub's own descriptions of its webhooks and its API.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use drover_connectors::Envelope;
use drover_connectors::github::{SERVICE, setup};
use drover_testkit::github::GitHub;
use serde_json::{Value, json};

use super::effects::make_every_effect;
use super::events::do_everything;
use super::listening::{Inbox, catching_up, polling};
use super::{REPO, config, connector, read, topic};

fn packages() -> PathBuf {
    std::env::var_os("NODE_PATH").expect("NODE_PATH, as `cargo xtask e2e` sets it").into()
}

/// The trigger that the manual gives for a payload.
fn expected(event: &str, payload: &Value) -> Option<&'static str> {
    let (pull, run) = (&payload["pull_request"], &payload["workflow_run"]);
    Some(match (event, payload["action"].as_str().unwrap_or_default()) {
        ("pull_request", "opened" | "reopened" | "ready_for_review") if pull["draft"] == true => {
            "draft_opened"
        }
        ("pull_request", "opened" | "reopened" | "ready_for_review") => "pr_opened",
        ("pull_request", "synchronize") => "pr_pushed",
        ("pull_request", "closed") if pull["merged"] == true => "pr_merged",
        ("pull_request", "labeled" | "unlabeled") => "pr_label",
        ("issues", "labeled" | "unlabeled") => "issue_label",
        ("issue_comment", "created") if payload["issue"]["pull_request"].is_object() => {
            "pr_comment"
        }
        ("issue_comment", "created") => "issue_comment",
        ("pull_request_review", "submitted") => "review_submitted",
        ("pull_request_review_comment", "created") => "review_comment",
        ("pull_request_review_thread", "resolved") => "thread_resolved",
        ("pull_request_review_thread", "unresolved") => "thread_unresolved",
        ("push", _)
            if payload["deleted"] == false
                && payload["ref"].as_str()?.starts_with("refs/heads/") =>
        {
            "push"
        }
        ("check_run", "completed")
            if payload["check_run"]["check_suite"]["head_branch"].is_string() =>
        {
            "check_completed"
        }
        ("status", _) if payload["state"] != "pending" && payload["branches"] != json!([]) => {
            "check_completed"
        }
        ("workflow_run", "completed")
            if run["head_repository"]["full_name"] == payload["repository"]["full_name"] =>
        {
            "workflow_completed"
        }
        _ => return None,
    })
}

#[test]
#[ignore = "needs @octokit/webhooks-examples"]
fn every_example_payload_has_the_right_reading() {
    let github = connector(&config("[github]"));
    let (mut count, mut kinds) = (0, BTreeSet::new());
    for edition in std::fs::read_dir(packages().join("@octokit/webhooks-examples")).unwrap() {
        let Ok(index) = std::fs::read(edition.unwrap().path().join("index.json")) else { continue };
        for webhook in serde_json::from_slice::<Vec<Value>>(&index).unwrap() {
            let event = webhook["name"].as_str().unwrap();
            for payload in webhook["examples"].as_array().unwrap() {
                count += 1;
                let envelope = Envelope {
                    id: "1".into(),
                    event: event.into(),
                    payload: payload.to_string().into(),
                };
                let about = format!("{event} {}", payload["action"]);
                match (read(&*github, &envelope), expected(event, payload)) {
                    (Ok(activity), Some(kind)) => {
                        assert_eq!(activity.kinds, [format!("github.{kind}")], "{about}");
                        assert_eq!(payload["repository"]["full_name"], activity.place.unwrap().id);
                        if let Some(item) =
                            ["pull_request", "issue"].iter().find_map(|key| payload.get(key))
                        {
                            assert_eq!(activity.topic.unwrap().id, item["number"].to_string());
                            assert_eq!(
                                activity.commit.as_deref(),
                                item["head"]["sha"].as_str(),
                                "{about}"
                            );
                            assert_eq!(payload["sender"]["login"], activity.actor.unwrap().name);
                        }
                        kinds.insert(kind);
                    }
                    (Err(why), None) => assert!(!why.contains("its payload"), "{about}: {why}"),
                    (reading, kind) => panic!("{about} should be {kind:?}, and is {reading:?}"),
                }
            }
        }
    }
    println!("{count} payloads, of the kinds {kinds:?}");
    // The examples have no new draft, no merge and no comment on a pull request.
    assert!(count > 300 && kinds.len() >= SERVICE.events.len() - 3);
}

#[tokio::test]
#[ignore = "needs Node, ajv, @octokit/openapi and @octokit/graphql-schema"]
async fn every_request_is_valid() {
    let mut calls = Vec::new();
    for settings in [GitHub::settings, GitHub::app_settings] {
        for scene in [polling(settings), catching_up(settings)] {
            let inbox = Inbox::default();
            // The stand-in answers 401 here, so each of these deliveries fails.
            scene.hub.send_hooks_to(scene.hub.url("/hooks/github"));
            inbox.listen(&scene).await;
            make_every_effect(&scene).await;
            scene.repo.open_issue("bob", "Broken");
            let on_issue = scene.repo.comment(3, "bob", "Look");
            let own_review = scene.repo.review(1, GitHub::TOKEN_USER, "commented", "");
            let hooks = do_everything(&scene).into_iter().map(|(_, hook)| hook);
            for hook in hooks.chain([on_issue, own_review]) {
                hook.send();
                scene.github.background(&scene.complete(&hook).await, None).await.unwrap();
            }
            assert!(!inbox.listen(&scene).await.is_empty());
            scene.forge().remarks(&topic()).await.unwrap();
            scene.forge().check_logs(REPO, &scene.repo.head("fix").unwrap()).await.unwrap();
            setup::examine(&scene.config, &[REPO.into()]).await;
            calls.extend(scene.hub.requests());
        }
    }
    let calls = calls
        .iter()
        .map(|call| json!({"method": call.method, "path": call.path, "body": call.body}));
    let calls: Vec<_> = calls.collect();
    let verdict = validate(&calls);
    assert_eq!(verdict["faults"], json!([]));
    println!("{} requests: {}", calls.len(), verdict["operations"]);
    // Every operation that the connector has. One that is added must be reached above too.
    assert_eq!(verdict["operations"].as_array().unwrap().len(), 42, "{}", verdict["operations"]);

    let wrong = [
        json!({"method": "GET", "path": "/repos/a/b/nothing"}),
        json!({"method": "GET", "path": "/repos/a/b/pulls?state=any"}),
        json!({"method": "POST", "path": "/repos/a/b/issues/1/comments", "body": {"body": "", "text": ""}}),
        json!({"method": "POST", "path": "/graphql", "body": {"query": "{ nothing }"}}),
    ];
    assert_eq!(validate(&wrong)["faults"].as_array().unwrap().len(), wrong.len());
}

fn validate(calls: &[Value]) -> Value {
    let mut node = Command::new("node");
    node.args(["--eval", include_str!("validate.cjs")]).env("NODE_PATH", packages());
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    node.stdin.take().unwrap().write_all(json!(calls).to_string().as_bytes()).unwrap();
    serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
}
