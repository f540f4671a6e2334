//! `drover github replay`

use serde_json::{Value, json};

use super::{drover, open_fix};
use crate::automations::{REPO, Team};
use crate::support::{Launch, assert_contains};

#[test]
fn a_pull_request_becomes_signed_deliveries_or_fixtures() {
    let team = Team::start([]);
    let on = ["pr_opened", "pr_comment", "check_completed"];
    let triggers = on.map(|on| json!({"on": format!("github.{on}")}));
    team.bot("watcher", json!({"repos": [REPO], "triggers": triggers}));
    // None of these webhooks is sent.
    let _ = open_fix(&team);
    let _ = team.repo.finish_check("fix", "test", "success", "All passed");
    let url = team.repo.pulls()[0]["html_url"].as_str().unwrap().to_owned();
    let replay = |args: &[&str]| drover(&team, &[&["github", "replay"], args].concat());

    replay(&[&url]).env("GITHUB_WEBHOOK_SECRET", "another").finish().exits(1).says("401");
    replay(&[REPO]).finish().exits(2).says("not a pull request");
    replay(&[&url, "--events", "issue_comment"]).finish().exits(1).says("nothing to make");
    replay(&[&url, "--events", "pull_request,check_run", "--fixtures-dir", "f"]).finish().exits(0);
    let saved: Value = serde_json::from_str(&team.read("f/01-pull_request.opened.json")).unwrap();
    assert_eq!(saved["pull_request"]["head"]["sha"], team.repo.head("fix").unwrap());
    assert_contains(&team.read("f/02-check_run.completed.json"), "success");
    assert!(team.deliveries().is_empty());

    let sent: [(&[&str], &str); 3] = [
        (&[&url], "Fix the total"),
        (&["acme/shop#1", "--comment", "Is it safe?"], "Is it safe?"),
        (&[&url, "--events", "check_run", "--conclusion", "failure"], "test: failure"),
    ];
    for (index, (args, told)) in sent.into_iter().enumerate() {
        replay(args).finish().exits(0);
        team.admin().finish(&team.started("watcher", index + 1));
        assert_contains(&team.last_request().user_texts().join("\n"), told);
    }
}
