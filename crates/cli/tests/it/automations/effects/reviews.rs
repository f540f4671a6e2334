//! A review lands on the right commit and the right lines, and says nothing twice.

use drover_testkit::github::{Failure, Kind};
use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::{Team, model, on_pull_requests, review, text};
use crate::support::{Launch, assert_contains};

fn reviewer(steps: impl IntoIterator<Item = Step>) -> Team {
    let team = Team::with(model(steps), "public_url = \"https://drover.invalid\"");
    team.bot("critic", on_pull_requests(&["review_pr"], &["review_pr"]));
    team
}

fn at(path: &str, line: u64, body: &str) -> Value {
    json!({"path": path, "line": line, "body": body})
}

/// Lines `line 1` to `line 40`, each as `change` leaves it.
fn forty(change: impl Fn(u32) -> Option<&'static str>) -> String {
    (1..=40).map(|n| change(n).map_or_else(|| format!("line {n}\n"), str::to_owned)).collect()
}

#[test]
fn a_review_lands_with_its_check_and_the_reviewer_pushes_nothing() {
    let finding = at("src/cart.rs", 2, "That multiplies.");
    let team = reviewer([Step::shell("cat src/cart.rs; touch scratch"), review(json!([finding]))]);
    team.open_fix();
    let run = team.started("critic", 1);
    assert!(team.admin().finish(&run)["git"].is_null());

    let [review] = &team.repo.reviews(1)[..] else { panic!("{:?}", team.repo.reviews(1)) };
    assert_eq!(text(&review["commit_id"]), team.repo.head("fix").unwrap());
    assert_contains(text(&team.repo.review_comments(1)[0]["body"]), "That multiplies.");
    let check = &team.ended_checks(1)[0];
    assert_eq!([&check["name"], &check["conclusion"]], ["drover/critic", "success"]);
    assert_eq!(check["output"]["summary"], "Reviewed: 1 finding.");
    assert_eq!(text(&check["details_url"]), format!("https://drover.invalid/agents/{}", run.agent));
    assert_eq!((team.hub.count(Kind::Push), team.hub.count(Kind::Comment)), (0, 0));

    let first = &team.model.requests()[0];
    assert_contains(&first.system(), "You are the bot critic.");
    assert!(!first.system().contains("pushed for you"), "{}", first.system());
    assert!(!first.tool_names().contains(&"create_pr".to_owned()));
    assert_contains(&team.told()[0], "product()");
    let shown = team.cli(&["agent", "show", "--cloud", &run.agent]).start().wait().exits(0).stdout;
    assert_contains(&shown, "Sent a review of acme/shop#1 with 1 line comment");
}

#[test]
fn findings_that_the_diff_has_no_place_for_go_in_the_body() {
    let spanning = json!({"path": "a.txt", "start_line": 3, "line": 30, "body": "Spans two."});
    let deleted = json!({"path": "a.txt", "line": 31, "side": "old", "body": "Was needed."});
    let (valid, outside) = (at("a.txt", 3, "Valid."), at("a.txt", 15, "Outside."));
    let team =
        reviewer([review(json!([valid, outside, spanning, deleted, at("no.txt", 1, "None.")]))]);
    let _ = team.repo.push("main", "alice", &[("a.txt", &forty(|_| None))]);
    let changed = forty(|n| [(3, "three\n"), (31, "")].iter().find(|it| it.0 == n).map(|it| it.1));
    let _ = team.repo.push("fix", "alice", &[("a.txt", &changed)]);
    team.repo.open_pr("fix", "alice", "Change").send();
    team.admin().finish(&team.started("critic", 1));

    let posts = team.hub.requests().into_iter();
    assert_eq!(posts.filter(|it| it.method == "POST" && it.path.ends_with("/reviews")).count(), 1);
    let placed = team.repo.review_comments(1).into_iter();
    let placed: Vec<_> = placed.map(|it| json!([it["line"], it["side"]])).collect();
    assert_eq!(placed, [json!([3, "RIGHT"]), json!([31, "LEFT"])]);
    for wanted in ["a.txt:15", "Outside.", "a.txt:3-30", "Spans two.", "no.txt:1"] {
        assert_contains(text(&team.repo.reviews(1)[0]["body"]), wanted);
    }
}

#[test]
fn a_review_that_the_forge_refuses_is_looked_for_and_sent_without_its_anchors() {
    let findings = json!([at("src/cart.rs", 2, "Valid."), at("src/cart.rs", 90, "Outside.")]);
    let team = reviewer([review(findings)]);
    team.hub.fail("/pulls/1/files", Failure::Status(404), 100);
    team.hub.fail("graphql", Failure::Status(404), 100);
    team.open_fix();
    let run = team.started("critic", 1);
    team.admin().finish(&run);

    let calls = team.hub.requests().into_iter().filter(|it| it.path.contains("/reviews"));
    let methods: Vec<_> = calls.map(|call| call.method).skip_while(|it| it != "POST").collect();
    assert_eq!(methods[..3], ["POST", "GET", "POST"]);
    assert_eq!(team.repo.reviews(1).len(), 1);
    for wanted in ["Valid.", "Outside."] {
        assert_contains(text(&team.repo.reviews(1)[0]["body"]), wanted);
    }
    assert_contains(&team.warnings(&run), "not checked against the diff");
}

#[test]
fn a_run_whose_head_has_moved_posts_nothing_even_before_the_push_is_heard_of() {
    let latch = Latch::new();
    let team = reviewer([review(json!([])).held_until(&latch), review(json!([]))]);
    team.open_fix();
    team.model.wait_for_requests(1);
    let push = team.repo.push("fix", "alice", &[("README.md", "# New\n")]);
    latch.open();
    assert_eq!(team.admin().wait(&team.started("critic", 1))["error"]["code"], "superseded");
    assert_eq!(team.ended_checks(1)[0]["conclusion"], "neutral");
    assert_eq!(team.hub.count(Kind::Review), 0);

    push.send();
    team.admin().finish(&team.started("critic", 2));
    let commits: Vec<_> = team.repo.reviews(1).iter().map(|it| it["commit_id"].clone()).collect();
    assert_eq!(commits, [team.repo.head("fix").unwrap()]);
}

#[test]
fn a_finding_keeps_its_identity_from_one_push_to_the_next() {
    let [fixed, dismissed, moved] =
        [(5, "Leaks."), (10, "Slow."), (20, "Panics.")].map(|(line, body)| at("a.txt", line, body));
    let outside = at("README.md", 1, "Not in the diff.");
    let reworded = at("a.txt", 30, "This can panic.");
    let team = reviewer([
        review(json!([fixed, dismissed, moved, outside])),
        Step::text("One"),
        review(json!([dismissed, reworded, outside])),
        Step::text("Two"),
        review(json!([fixed, moved])),
    ]);
    let _ = team.repo.push("fix", "alice", &[("a.txt", &forty(|_| None))]);
    team.repo.open_pr("fix", "alice", "Add a file").send();
    team.admin().finish(&team.started("critic", 1));
    let resolved = || -> Vec<_> {
        team.wait_until_all_is_sent();
        team.repo.threads(1).iter().map(|thread| thread["isResolved"] == true).collect()
    };
    assert_eq!(resolved(), [false; 3]);

    let _ = team.repo.resolve(1, "alice");
    let longer = "line 15\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";
    let changed =
        forty(|n| [(5, "mended\n"), (15, longer)].iter().find(|it| it.0 == n).map(|it| it.1));
    team.repo.push("fix", "alice", &[("a.txt", &changed)]).send();
    team.admin().finish(&team.started("critic", 2));
    assert_eq!(resolved(), [true, true, false]);
    assert!(!text(&team.repo.reviews(1)[1]["body"]).contains("Not in the diff."));
    assert_contains(&team.told()[1], "not posted again: a.txt:10, a.txt:30, README.md:1");

    // What was fixed and comes back is news.
    team.repo.push("fix", "alice", &[("a.txt", &forty(|_| None))]).send();
    team.admin().finish(&team.started("critic", 3));
    assert_eq!(resolved(), [true, true, false, false]);
    assert_eq!(team.hub.count(Kind::Resolution), 1);
}

#[test]
fn finding_nothing_is_said_and_an_approval_needs_leave() {
    let team = reviewer([Step::call("review_pr", json!({"body": "", "verdict": "approve"}))]);
    team.open_fix();
    team.admin().finish(&team.started("critic", 1));
    let review = &team.repo.reviews(1)[0];
    assert_contains(text(&review["body"]), "Reviewed: nothing found.");
    assert_eq!(review["state"], "COMMENTED");
    assert_contains(&team.told()[0], "may not approve");
    assert_eq!(team.ended_checks(1)[0]["output"]["summary"], "Reviewed: no findings.");
}

#[test]
fn a_fork_is_refused_before_anything_is_cloned() {
    let team = reviewer([]);
    let _ = team.repo.push("fix", "mallory", &[("README.md", "# Mine\n")]);
    team.repo.open_fork_pr("fix", "mallory", "From a fork").send();
    let run = team.started("critic", 1);
    assert_contains(text(&team.admin().wait(&run)["error"]["message"]), "forks");
    assert_contains(text(&team.ended_checks(1)[0]["output"]["summary"]), "forks");
    assert_eq!(team.admin().events(&run).len(), 2, "only its prompt and its end");
    assert!(team.model.requests().is_empty());
}
