//! A follow-up finds its files, whichever worker it comes to.

use serde_json::json;

use super::{
    RESTORING, branch, count_steps, fleet_of, follow_up, keys, last_result, notices,
    replace_worker, start_in, turns,
};
use crate::support::{Launch, assert_contains};

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_uses_its_own_copy_unless_that_is_missing_or_stale() {
    let fixture = turns([
        "cp ~/built ignored.log; git mv src lib; echo one > ~/runs",
        "cat ~/runs",
        "cmp ~/built ignored.log && test ! -e src && echo new > lib/b && echo three >> ~/runs",
        "cat ~/runs lib/b",
        "true",
    ]);
    fixture.write(".cursor/environment.json", json!({"install": "date +%N > ~/built"}).to_string());
    fixture.write(".gitignore", "*.log\n");
    fixture.write("src/a", "a");
    let mut fleet = fleet_of(fixture, "1m", "");
    let remote = fleet.remote("shop");
    let first = start_in(&fleet, &remote);
    let pushed = branch(&fleet.admin().finish(&first)).to_owned();
    follow_up(&fleet, &first);
    assert_eq!(count_steps(&fleet, &first, RESTORING), 0);

    replace_worker(&mut fleet);
    assert_eq!(branch(&follow_up(&fleet, &first)), pushed);
    assert_eq!(fleet.worker_of(&first), Some(1));
    let files = fleet.git_in(&remote, &["ls-tree", "-r", "--name-only", &pushed, "lib", "src"]);
    assert_eq!(files, "lib/a\nlib/b\n", "{}", last_result(&fleet));
    assert_eq!(fleet.git_in(&remote, &["rev-list", "--count", &format!("main..{pushed}")]), "2\n");

    fleet.workers[1].kill();
    fleet.workers[0].restart();
    follow_up(&fleet, &first);
    assert_contains(&last_result(&fleet), "one\nthree\nnew");
    assert_eq!(count_steps(&fleet, &first, RESTORING), 2);
    assert_eq!(notices(&fleet), [""; 0]);

    fleet.admin().finish(&start_in(&fleet, &remote));
    assert_eq!(keys(&fleet, "bases").len(), 1);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn only_files_that_have_changed_are_stored() {
    let mut fleet = fleet_of(turns(["true", "echo kept > a", "cat a", "cat a"]), "0s", "");
    let first = fleet.admin().prompt("Go");
    fleet.admin().finish(&first);
    assert_eq!(keys(&fleet, ""), [""; 0]);
    follow_up(&fleet, &first);
    let stored = keys(&fleet, "");
    assert_eq!(stored.len(), 1);

    follow_up(&fleet, &first);
    replace_worker(&mut fleet);
    follow_up(&fleet, &first);
    assert_contains(&last_result(&fleet), "kept");
    assert_eq!((keys(&fleet, ""), notices(&fleet)), (stored, Vec::new()));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn emptying_a_folder_of_the_build_is_a_change() {
    let fixture =
        turns(["touch ~/cache/new; rm ~/cache/new", "rm -r ~/cache; mkdir ~/cache", "find ~"]);
    let settings = "[environments.default]\ninstall = \"mkdir ~/cache; touch ~/cache/old\"";
    let mut fleet = fleet_of(fixture, "1m", settings);
    let first = fleet.admin().prompt("Go");
    fleet.admin().finish(&first);
    follow_up(&fleet, &first);
    replace_worker(&mut fleet);
    follow_up(&fleet, &first);
    let found = last_result(&fleet);
    assert!(found.contains("/cache") && !found.contains("/cache/"), "{found}");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn an_agent_keeps_its_rules_on_a_worker_that_never_saw_their_commit() {
    let fixture = turns(["true", "git log --oneline"]);
    fixture.write("AGENTS.md", "The first rules.");
    let mut fleet = fleet_of(fixture, "1m", "");
    let remote = fleet.remote("shop");
    let first = start_in(&fleet, &remote);
    fleet.admin().finish(&first);

    fleet.write("AGENTS.md", "Other rules.");
    fleet.git(&["commit", "--quiet", "--all", "--amend", "--no-edit"]);
    fleet.git(&["push", "--quiet", "--force", &remote.url, "main"]);
    fleet.git_in(&remote, &["gc", "--quiet", "--prune=now"]);
    replace_worker(&mut fleet);
    follow_up(&fleet, &first);
    let system = fleet.model.requests().pop().unwrap().system();
    assert_contains(&system, "The first rules.");
    assert!(!system.contains("Other rules."));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_transfer_goes_in_through_one_front_and_comes_out_through_another() {
    let mut fleet = fleet_of(turns(["echo two >> draft", "echo three >> draft"]), "1m", "");
    let other = fleet.add_front();
    let laptop = fleet.root.join("laptop");
    fleet.write(laptop.join("config.toml"), fleet.config_without_cluster());
    fleet.write("draft", "one\n");
    let args = ["run", "--cloud", "--output-format=json", "Go"];
    let result = fleet.cli(&args).env("DROVER_HOME", &laptop).finish().exits(0).json();
    let agent = result["session_id"].as_str().unwrap();

    fleet.prefer(other);
    fleet.cli(&["pull", agent]).env("DROVER_HOME", &laptop).finish().exits(0);
    assert_eq!(fleet.read("draft"), "one\ntwo\n");
    replace_worker(&mut fleet);
    let args = ["run", "--cloud", "--resume", agent, "More"];
    fleet.cli(&args).env("DROVER_HOME", &laptop).finish().exits(0);
    assert_contains(&fleet.admin().get(&format!("/v1/agents/{agent}/diff")).text, "+two\n+three");
}
