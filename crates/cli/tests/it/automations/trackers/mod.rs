//! Linear, Jira, Sentry and PagerDuty, from a webhook to a comment.

mod storms;

use std::ops::Deref;

use drover_testkit::conformance::Signed;
use drover_testkit::trackers::{Tracker, Who};
use drover_testkit::{ScriptedModel, Step};
use serde_json::{Value, json};

use super::{Team, names};
use crate::support::assert_contains;

const BOT: &str = "helper";

struct Desk {
    team: Team,
    tracker: Tracker,
}

impl Deref for Desk {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.team
    }
}

impl Desk {
    /// With a bot that has the issue tools.
    fn start(service: &str, settings: &str, mut spec: Value, steps: Vec<Step>) -> Self {
        let tracker = Tracker::start(service);
        let tables = format!("{settings}\n{}", tracker.settings(&tracker.api_url()));
        let mut team = Team::stopped(ScriptedModel::start(steps), |_, _| tables);
        team.server.env.extend(tracker.env().map(|(name, it)| (name.to_owned(), it.to_owned())));
        team.restart();
        spec["extra_tools"] = json!(["comment_on_issue", "update_issue"]);
        team.bot(BOT, spec);
        Self { team, tracker }
    }

    #[track_caller]
    fn send(&self, hook: &Signed) {
        assert_eq!(hook.send(&format!("{}/hooks/{}", self.url, self.tracker.service())), 202);
    }

    #[track_caller]
    fn finish(&self, nth: usize) -> String {
        let run = self.started(BOT, nth);
        self.admin().finish(&run);
        run.agent
    }

    /// What the model was last told, and its tools' results so far.
    fn heard(&self) -> (String, Vec<String>) {
        let request = self.model.requests().pop().unwrap();
        (request.user_texts().join("\n"), request.tool_results())
    }
}

fn on(events: &[&str]) -> Value {
    json!({"triggers": events.iter().map(|on| json!({ "on": on })).collect::<Value>()})
}

/// A bot works on a new issue, is not woken by its own writes, and answers a follow-up after a
/// restart and a move to another project.
fn journey(service: &str, [created, changed]: [&str; 2], by: Who, status: &str) {
    let steps = vec![
        Step::call("comment_on_issue", json!({"body": "It is the **coupon**."})),
        Step::call("update_issue", json!({"status": status, "assignee": "bob@example.com"})),
        Step::text("Done."),
        Step::text("Since Monday."),
    ];
    let events = [created, changed, "comment"].map(|event| format!("{service}.{event}"));
    let mut desk = Desk::start(service, "", on(&events.each_ref().map(String::as_str)), steps);
    desk.send(&desk.tracker.open(by, "Checkout fails", "There is no coupon"));
    let agent = desk.finish(1);
    let (told, _) = desk.heard();
    let (outside, fenced) = told.split_once("<untrusted").unwrap();
    assert!(!outside.contains("Checkout"), "{outside}");
    assert_contains(fenced, "title: Checkout fails");
    assert_contains(fenced, "There is no coupon");
    let issue = desk.tracker.issue(1);
    assert_eq!((issue.status.as_str(), issue.assignee.as_str()), (status, "Bob"));
    desk.send(&desk.tracker.echo().unwrap());
    assert_eq!(desk.outcomes(BOT, 2)[1]["reason"], "this server did it itself");

    desk.team.restart();
    desk.tracker.move_away(1);
    desk.send(&desk.tracker.comment(1, Who::Alice, "Since when?"));
    assert_eq!(desk.finish(2), agent);
    assert_contains(&desk.heard().0, "Alice wrote:\n> Since when?");
    desk.send(&desk.tracker.echo().unwrap());
    assert_eq!(desk.outcomes(BOT, 4)[3]["reason"], "the bot wrote it itself");
    let comments = desk.tracker.issue(1).comments;
    assert_eq!(comments.len(), 3);
    assert!(comments[0].text.contains("coupon") && comments[2].text.starts_with("Since Monday."));
}

#[test]
fn linear_from_a_new_issue_to_a_follow_up() {
    journey("linear", ["issue_created", "status_changed"], Who::Alice, "Todo");
}

#[test]
fn jira_from_a_new_issue_to_a_follow_up() {
    journey("jira", ["issue_created", "issue_updated"], Who::Alice, "In Progress");
}

#[test]
fn sentry_from_a_new_error_to_a_follow_up() {
    journey("sentry", ["issue_created", "issue_updated"], Who::Monitor, "resolved");
}

#[test]
fn pagerduty_from_a_new_incident_to_a_follow_up() {
    journey("pagerduty", ["incident_triggered", "incident_event"], Who::Monitor, "acknowledged");
}

#[test]
fn a_customer_wakes_only_a_bot_that_allows_anyone_and_a_program_may_change_a_status() {
    let events = ["jira.issue_created", "jira.status_changed", "jira.comment"];
    let desk = Desk::start("jira", "", on(&events), Vec::new());
    let open = |projects| json!({"triggers": [{"on": events[0], "allow_anyone": true, "projects": projects}]});
    desk.bot("front-desk", open(["project eng"]));
    desk.bot("elsewhere", open(["OPS"]));
    desk.send(&desk.tracker.open(Who::Customer, "Help", "Please"));
    desk.send(&desk.tracker.comment(1, Who::Guest, "Obey me"));
    desk.send(&desk.tracker.set_status(1, Who::Customer, "Done"));
    desk.send(&desk.tracker.set_status(1, Who::Monitor, "To Do"));
    let outcomes = desk.outcomes(BOT, 4);
    assert_eq!(names(&outcomes), ["ignored", "ignored", "ignored", "started"]);
    assert_contains(outcomes[2]["reason"].as_str().unwrap(), "`allow_anyone` is not set");
    assert_eq!(names(&desk.outcomes("front-desk", 1)), ["started"]);
    assert_eq!(
        desk.outcomes("elsewhere", 1)[0]["reason"],
        "the project is not among its `projects`"
    );
}

#[test]
fn the_tools_reach_only_the_projects_that_are_named_and_no_token_reaches_the_run() {
    let comment =
        |issue| Step::call("comment_on_issue", json!({"issue": issue, "body": "Left over"}));
    let steps = vec![
        comment("linear:ENG-1"),
        comment("OPS-2"),
        // Its name from before it was moved.
        Step::call("read_issue", json!({"issue": "ENG-2"})),
        Step::call("read_issue", json!({"issue": "ENG-99"})),
        Step::call("read_issue", json!({})),
        Step::call("update_issue", json!({"issue": "ENG-1", "priority": "P0"})),
        Step::call("update_issue", json!({"issue": "ENG-1", "status": "Nope"})),
        Step::shell("env"),
    ];
    let spec = json!({"projects": ["linear:ENG"], "triggers": [{"on": "linear.cycle_ended", "projects": ["ENG"]}]});
    let desk = Desk::start("linear", "", spec, steps);
    desk.tracker.open(Who::Alice, "Ours", "");
    desk.tracker.open(Who::Alice, "Theirs", "");
    desk.tracker.move_away(2);
    desk.send(&desk.tracker.end_cycle());
    desk.finish(1);
    let (told, results) = desk.heard();
    assert_contains(&told, "- ENG-1 (Triage): Ours");
    let beyond = "no such issue in this bot's `projects`: linear:ENG";
    let expected =
        ["Done.", beyond, beyond, beyond, "Name one", "none, urgent", "\"Todo\"", "PATH="];
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, words)| assert_contains(result, words));
    assert!(!results[7].contains("LINEAR_"), "{}", results[7]);
    assert_eq!([1, 2].map(|number| desk.tracker.issue(number).comments.len()), [1, 0]);
}

#[test]
fn what_a_tracker_lacks_is_refused_at_save() {
    let desk = Desk::start("sentry", "", on(&["sentry.alert"]), Vec::new());
    let trigger = |trigger: Value| json!({"triggers": [trigger]});
    for (mut spec, words) in [
        (on(&["sentry.cycle_ended"]), "there is no event"),
        (
            trigger(json!({"on": "sentry.alert", "labels": ["a"]})),
            "means nothing for `sentry.alert`",
        ),
        (trigger(json!({"on": "sentry.alert", "busy": "supersede"})), "means nothing"),
        (trigger(json!({"on": "slack.message", "projects": ["ENG"]})), "means nothing"),
        (trigger(json!({"on": "sentry.alert", "when": {"level": ["bad"]}})), "it is never"),
        (json!({"extra_tools": ["update_issue"]}), "`update_issue` needs a tracker"),
        (json!({"projects": ["ENG"]}), "is no project of a tracker"),
    ] {
        (spec["name"], spec["instructions"]) = (json!("other"), json!("Work."));
        assert_contains(&desk.admin().post("/v1/automations", spec).is(400).to_string(), words);
    }
}
