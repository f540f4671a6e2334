//! One agent a topic, and what becomes of a delivery while that agent works.

use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::{REPO, Team, names, run_of};
use crate::support::assert_contains;

fn review(body: &str) -> Step {
    Step::call("review_pr", json!({"body": body, "comments": []}))
}

fn reviewer(triggers: Value) -> Value {
    json!({"repos": [REPO], "extra_tools": ["review_pr"], "triggers": triggers})
}

/// Sends the news of a new pull request from the branch `fix`, and returns its number.
fn open(team: &Team) -> u64 {
    team.repo.push("fix", "alice", &[("src/cart.rs", "// First.\n")]);
    let opened = team.repo.open_pr("fix", "alice", "Fix the cart");
    assert_eq!(opened.send(), 202);
    opened.number()
}

#[test]
fn a_tick_and_a_call_for_one_work_item_share_an_agent() {
    let latch = Latch::new();
    let team = Team::start([Step::text("I have opened a pull request.").held_until(&latch)]);
    team.admin().post("/v1/pause", json!({})).is(200);
    let tick = json!({"on": "cron", "schedule": "* * * * * *", "topic": "issue-7"});
    let bot = team.bot("fixer", json!({"triggers": [tick, {"on": "webhook"}]}));
    let caller = team.caller_of(&bot).with("drover-topic", "issue-7");
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| caller.post("/hooks/bots/fixer", json!({})).is(202));
        }
    });
    let count = |all: &[Value], name| names(all).iter().filter(|it| **it == name).count();
    team.outcomes_when("fixer", |all| count(all, "waiting") == 4);
    team.admin().post("/v1/resume", json!({})).is(200);

    team.model.wait_for_requests(1);
    assert_eq!(count(&team.outcomes_when("fixer", |_| true), "started"), 1);
    latch.open();
    let agents = [1, 2, 3, 4].map(|nth| team.started("fixer", nth).agent);
    assert!(agents.iter().all(|agent| *agent == agents[0]), "{agents:?}");
    assert_contains(&json!(team.model.requests()[1].history()).to_string(), "I have opened a pull");
}

#[test]
fn a_newer_push_supersedes_a_review_and_one_lands_on_the_new_commit() {
    let both = json!([{"on": "github.pr_opened"}, {"on": "github.pr_pushed"}]);
    for triggers in [both, json!([{"on": "github.pr_opened"}])] {
        let latch = Latch::new();
        let team = Team::start([
            review("Old").held_until(&latch),
            Step::shell("cat src/cart.rs"),
            review("New"),
        ]);
        team.bot("reviewer", reviewer(triggers));
        let number = open(&team);
        team.model.wait_for_requests(1);
        team.repo.push("fix", "alice", &[("src/cart.rs", "// Second.\n")]).send();

        let (old, new) = (team.started("reviewer", 1), team.started("reviewer", 2));
        latch.open();
        team.admin().finish(&new);
        assert_eq!(team.admin().wait(&old)["error"]["code"], "superseded");
        assert_eq!(old.agent, new.agent);
        assert_eq!(names(&team.outcomes("reviewer", 2)), ["superseded", "started"]);
        assert_contains(&team.model.requests()[2].tool_results()[0], "// Second.");
        let reviews = team.repo.reviews(number);
        assert_eq!(reviews.len(), 1);
        assert_eq!(reviews[0]["commit_id"], team.repo.head("fix").unwrap());
    }
}

#[test]
fn a_burst_of_pushes_gets_one_review() {
    let team = Team::start([]);
    team.bot("reviewer", reviewer(json!([{"on": "github.pr_pushed"}])));
    open(&team);
    let pushes = ["1", "2", "3"].map(|text| team.repo.push("fix", "alice", &[("count", text)]));
    for late_or_early in [2, 0, 1] {
        pushes[late_or_early].send();
    }
    assert_eq!(names(&team.outcomes("reviewer", 3)), ["started", "ignored", "ignored"]);
}

#[test]
fn only_an_accepted_event_takes_a_runs_place() {
    let (first, second) = (Latch::new(), Latch::new());
    let team =
        Team::start([Step::text("one").held_until(&first), Step::text("two").held_until(&second)]);
    let trigger = json!({"on": "github.issue_comment", "keywords": ["/ask"], "busy": "supersede"});
    team.bot("oracle", json!({"repos": [REPO], "triggers": [trigger]}));
    let issue = team.repo.open_issue("alice", "Why?").number();
    team.hub.set_permission("mallory", "read");
    team.repo.comment(issue, "alice", "/ask why").send();
    team.model.wait_for_requests(1);
    team.repo.comment(issue, "alice", "Still working…").send();
    team.repo.comment(issue, "mallory", "/ask stop").send();
    assert_eq!(names(&team.outcomes("oracle", 3)), ["started", "ignored", "ignored"]);
    first.open();
    team.admin().finish(&team.started("oracle", 1));

    team.repo.comment(issue, "alice", "/ask how").send();
    team.model.wait_for_requests(2);
    team.repo.comment(issue, "alice", "/ask when").send();
    team.admin().finish(&team.started("oracle", 3));
    assert_eq!(team.admin().wait(&team.started("oracle", 2))["error"]["code"], "superseded");
    second.open();
}

#[test]
fn a_push_waits_for_a_run_that_a_person_has_asked_for() {
    let latch = Latch::new();
    let team = Team::start([Step::text("It sums them.").held_until(&latch)]);
    let triggers = json!([{"on": "github.pr_comment"}, {"on": "github.pr_pushed"}]);
    team.bot("reviewer", reviewer(triggers));
    team.repo.comment(open(&team), "alice", "What does it do?").send();
    team.model.wait_for_requests(1);
    team.repo.push("fix", "alice", &[("src/cart.rs", "// Second.\n")]).send();
    team.outcomes_when("reviewer", |all| names(all) == ["started", "waiting"]);
    latch.open();
    for nth in [1, 2] {
        team.admin().finish(&team.started("reviewer", nth));
    }
}

#[test]
fn a_call_can_steer_the_run_at_work() {
    let latch = Latch::new();
    let team = Team::start([Step::shell("true").held_until(&latch)]);
    let bot = team.bot("pager", json!({"triggers": [{"on": "webhook", "busy": "steer"}]}));
    let caller = team.caller_of(&bot).with("drover-topic", "incident-1");
    caller.send("POST", "/hooks/bots/pager", "The disk is full").is(202);
    team.model.wait_for_requests(1);
    caller.send("POST", "/hooks/bots/pager", "And now the memory").is(202);
    let outcomes = team.outcomes("pager", 2);
    assert_eq!(names(&outcomes), ["started", "steered"]);
    assert_eq!(outcomes[0]["runId"], outcomes[1]["runId"]);
    latch.open();
    team.admin().finish(&run_of(&outcomes[0]));
    assert_contains(&team.model.requests()[1].user_texts()[1], "And now the memory");

    // An archived agent takes no more work, so its topic gets another.
    team.admin().post(&format!("{}/archive", run_of(&outcomes[0]).path()), json!({})).is(200);
    caller.send("POST", "/hooks/bots/pager", "Again").is(202);
    assert_ne!(team.started("pager", 2).agent, run_of(&outcomes[0]).agent);
}

#[test]
fn a_fork_is_refused_until_it_is_merged() {
    let team = Team::start([Step::shell("cat *.txt; git rev-parse HEAD")]);
    let triggers = json!([{"on": "github.pr_opened"}, {"on": "github.pr_merged"}]);
    team.bot("reviewer", reviewer(triggers));
    team.repo.push("gift", "mallory", &[("gift.txt", "From afar\n")]);
    let opened = team.repo.open_fork_pr("gift", "mallory", "A gift");
    opened.send();
    let refused = team.admin().wait(&team.started("reviewer", 1));
    assert_eq!(refused["status"], "ERROR");
    assert_contains(refused["error"]["message"].as_str().unwrap(), "forks are not supported");
    assert_eq!(team.model.requests().len(), 0);

    team.repo.merge(opened.number(), "alice").send();
    team.admin().finish(&team.started("reviewer", 2));
    let printed = &team.model.requests()[1].tool_results()[0];
    assert_contains(printed, &format!("From afar\n{}", team.repo.head("main").unwrap()));
}
