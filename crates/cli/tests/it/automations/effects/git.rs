//! A bot's repository when its host is down, and when it is a folder.

use drover_testkit::Step;
use drover_testkit::github::{Failure, GitHub, Kind};
use serde_json::json;

use super::{REPO, Team, model, on_pull_requests, review, text};
use crate::support::{Launch, assert_contains};

fn fixer() -> Team {
    let push = Step::call("push_to_pr", json!({"message": "Say more"}));
    let team = Team::with(model([Step::shell("echo more >> README.md"), push]), "");
    team.bot("fixer", on_pull_requests(&["push_to_pr"], &["push_to_pr"]));
    team
}

#[test]
fn an_outage_delays_a_clone_and_a_push_and_loses_neither() {
    let team = fixer();
    team.hub.fail("/info/refs", Failure::Status(503), 2);
    team.hub.fail("/git-receive-pack", Failure::Status(502), 2);
    team.open_fix();
    team.admin().finish(&team.started("fixer", 1));
    team.was_told(&["", "Pushed"]);
    assert_eq!(team.repo.file("fix", "README.md").unwrap(), "# Shop\nmore\n");
    assert_eq!(team.hub.count(Kind::Push), 1);
}

#[test]
fn a_refusal_is_not_waited_out() {
    let team = fixer();
    team.hub.fail("/git-receive-pack", Failure::Status(403), 1000);
    team.open_fix();
    let error = &team.admin().wait(&team.started("fixer", 1))["error"];
    assert_contains(text(&error["message"]), "cannot push fix");
}

#[test]
fn git_url_may_be_a_folder_of_bare_repositories() {
    let mut team = Team::stopped(model([review(json!([]))]), |_, _| String::new());
    let root = team.root.join("remotes");
    let folder = format!("file://{}", root.display());
    let settings = team.hub.settings();
    let others: Vec<_> = settings.lines().filter(|it| !it.starts_with("git_url")).collect();
    team.add_config(&format!("{}\ngit_url = {folder:?}", others.join("\n")));
    let _ = team.repo.push("fix", "alice", &[("b.txt", "b\n")]);
    let signed_in = format!("://x-access-token:{}@", GitHub::TOKEN);
    let mut git = team.program("git");
    git.args(["clone", "--bare", &team.repo.clone_url().replace("://", &signed_in)]);
    git.arg(root.join(format!("{REPO}.git"))).finish().exits(0);
    team.restart();

    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team.repo.open_pr("fix", "alice", "Add a file").send();
    team.admin().finish(&team.started("critic", 1));
    assert_eq!(team.hub.count(Kind::Review), 1);
}
