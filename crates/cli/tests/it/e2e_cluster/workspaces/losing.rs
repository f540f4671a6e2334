//! A worker dies with files that it has not stored.

use drover_testkit::Step;
use serde_json::json;

use super::{fleet_of, follow_up, last_result, notices, replace_worker};
use crate::support::{Fixture, Sleeper, assert_contains};

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn the_model_and_its_subagent_are_told_once_of_exactly_the_steps_that_were_lost() {
    let fixture = Fixture::new([
        Step::shell("touch safe"),
        Step::text("Done."),
        Step::call("write", json!({"path": "lost-by-write", "content": "x"})),
        Step::call("read", json!({"path": "safe"})),
        Step::call("task", json!({"prompt": "Help", "subagent": "general"})),
        Step::shell("touch lost-by-helper"),
        Step::hang(),
        Step::text("Helped."),
        Step::text("Done."),
        Step::shell("ls"),
    ]);
    let mut fleet = fleet_of(fixture, "1h", "");
    let admin = fleet.admin();
    let first = admin.prompt("Go");
    admin.finish(&first);
    let second = admin.follow_up(&first, "More");
    fleet.model.wait_for_requests(7);
    replace_worker(&mut fleet);
    admin.finish(&second);

    let [notice] = &notices(&fleet)[..] else { panic!("{:?}", notices(&fleet)) };
    let listed: Vec<_> = notice.lines().filter(|line| line.starts_with("- ")).collect();
    assert_eq!(listed.len(), 2, "{notice}");
    assert!(listed[0].starts_with("- write \"lost-by-write\" (call "), "{notice}");
    assert!(listed[1].starts_with("- shell \"touch lost-by-helper\" (call "), "{notice}");
    assert_contains(listed[1], "by the subagent");
    assert_eq!(fleet.model.requests()[7].user_texts(), ["Help", notice]);

    replace_worker(&mut fleet);
    follow_up(&fleet, &first);
    let files = last_result(&fleet);
    assert!(files.contains("safe") && !files.contains("lost"), "{files}");
    assert_eq!(notices(&fleet).len(), 1);
    let requests = fleet.model.requests();
    for (earlier, later) in [(4, 8), (6, 7), (8, 10)] {
        assert!(requests[later].history().starts_with(requests[earlier].history()), "{later}");
    }
    assert_eq!(fleet.model.rejected(), [""; 0]);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_command_that_was_running_is_the_only_loss_and_the_next_run_hears_of_it() {
    let sleeper = Sleeper::new();
    let command = format!("touch half; {}", sleeper.command());
    let steps = [Step::shell("touch whole"), Step::shell(command), Step::shell("ls")];
    let mut fleet = fleet_of(Fixture::new(steps), "0s", "");
    let admin = fleet.admin();
    let started = admin.prompt("Go");
    sleeper.wait_for_count(1);
    fleet.workers[0].kill();
    admin.post(&format!("{}/cancel", started.run_path()), json!({})).is(200);
    fleet.add_worker();
    assert_eq!(admin.wait(&started)["status"], "CANCELLED");
    follow_up(&fleet, &started);
    assert_eq!(last_result(&fleet).trim(), "whole");
    let notice = notices(&fleet).concat();
    assert!(notice.contains("touch half") && !notice.contains("touch whole"), "{notice}");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_first_run_without_a_snapshot_begins_again_and_is_told_so() {
    let steps = [Step::shell("touch early"), Step::hang(), Step::shell("ls")];
    let mut fleet = fleet_of(Fixture::new(steps), "1h", "");
    let started = super::start_in(&fleet, &fleet.remote("shop"));
    fleet.model.wait_for_requests(2);
    replace_worker(&mut fleet);
    fleet.admin().finish(&started);
    let files = last_result(&fleet);
    assert!(files.contains("README.md") && !files.contains("early"), "{files}");
    assert_contains(&notices(&fleet).concat(), "touch early");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn nothing_is_lost_after_a_snapshot_or_on_a_worker_that_comes_back_first() {
    for (every, comes_back) in [("0s", false), ("1h", true)] {
        let steps = [Step::shell("touch kept"), Step::hang(), Step::shell("ls")];
        let mut fleet = fleet_of(Fixture::new(steps), every, "");
        let started = fleet.admin().prompt("Go");
        fleet.model.wait_for_requests(2);
        assert_eq!(super::keys(&fleet, "").is_empty(), comes_back);
        match comes_back {
            true => fleet.workers[0].restart(),
            false => replace_worker(&mut fleet),
        }
        fleet.admin().finish(&started);
        assert_contains(&last_result(&fleet), "kept");
        assert_eq!(notices(&fleet), [""; 0]);
    }
}
