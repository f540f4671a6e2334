//! What bots may spend.

use drover_testkit::{Received, ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use super::clock::Clock;
use super::team::{REPO, Team};
use crate::support::{Started, assert_contains};

/// The longest reply costs $0.30, and input is free.
const PRICED: &str = "[models.\"lab/coder\"]\nmax_output_tokens = 20000\n\
                      price = { input = 0.0, output = 15.0 }\n";

fn dear(step: Step) -> Step {
    step.with_usage(100, 20_000)
}

fn delegate() -> Step {
    dear(Step::call("task", json!({"prompt": "Look into it."})))
}

fn is_subagents(request: &Received) -> bool {
    request.system().contains("You are a subagent")
}

fn run_now(team: &Team, bot: &str) {
    team.admin().post(&format!("/v1/automations/{bot}/runs"), json!({})).is(202);
}

fn runs(team: &Team, bot: &str, count: usize) -> Vec<Started> {
    (1..=count).map(|nth| team.started(bot, nth)).collect()
}

/// The message and the help.
#[track_caller]
fn over_budget(team: &Team, run: &Started) -> String {
    let error = &team.admin().wait(run)["error"];
    assert_eq!(error["code"], "over_budget", "{error}");
    format!("{}\n{}", error["message"].as_str().unwrap(), error["help"].as_str().unwrap())
}

fn webhook_bot(budget: Value) -> Value {
    json!({"triggers": [{"on": "webhook"}], "budget": budget})
}

#[test]
fn a_days_limit_holds_for_twenty_runs_with_subagents_across_a_kill() {
    let model = ScriptedModel::start([delegate(), Step::hang(), Step::hang()]);
    let mut team = Team::with(model, PRICED);
    team.bot("triage", webhook_bot(json!({"day_usd": 1})));
    run_now(&team, "triage");
    team.model.wait_for_requests(2);
    (1..20).for_each(|_| run_now(&team, "triage"));
    let runs = runs(&team, "triage", 20);
    team.model.wait_for_requests(3);
    assert!(is_subagents(&team.model.requests()[1]));

    team.restart();
    for run in &runs {
        let told = over_budget(&team, run);
        assert_contains(&told, "with $0.9000 spent");
        assert_contains(&told, "$1 a day for `triage`\nRaise `budget.day_usd`");
    }
    assert_eq!(team.model.requests().len(), 3);
}

#[test]
fn simultaneous_runs_use_all_of_a_limit_and_no_more() {
    let model = ScriptedModel::respond_with(|request| match is_subagents(request) {
        true => dear(Step::text("Nothing there.")),
        false => delegate(),
    });
    let team = Team::with(model, PRICED);
    team.bot("triage", webhook_bot(json!({"day_usd": 9})));
    (0..20).for_each(|_| run_now(&team, "triage"));
    runs(&team, "triage", 20).iter().for_each(|run| drop(over_budget(&team, run)));
    assert_eq!(team.model.requests().len(), 30);
}

#[test]
fn runs_wait_for_money_that_others_have_only_reserved() {
    let team = Team::with(ScriptedModel::start([]), PRICED);
    team.bot("triage", webhook_bot(json!({"day_usd": 0.4})));
    (0..6).for_each(|_| run_now(&team, "triage"));
    runs(&team, "triage", 6).iter().for_each(|run| drop(team.admin().finish(run)));
}

#[test]
fn each_limit_says_where_it_is_raised() {
    let model =
        ScriptedModel::respond_with(|_| dear(Step::call("memory", json!({"action": "list"}))));
    let limits = "[automations]\nrun_usd = 0.7\nroot_usd = 1.0\nteam_day_usd = 2.2";
    let team = Team::with(model, &format!("{PRICED}{limits}"));
    for (bot, budget, calls, expected) in [
        ("a", json!({}), 2, "$0.7 a run for `a`\nSet `budget.run_usd` in the bot's definition, or"),
        (
            "b",
            json!({"run_usd": 9}),
            5,
            "one event has led to\nRaise `root_usd` under [automations]",
        ),
        (
            "c",
            json!({"run_tokens": 25_000}),
            6,
            "25000 tokens a run for `c`\nRaise `budget.run_tokens`",
        ),
        ("d", json!({}), 7, "$2.2 a day for all of the team's bots\nRaise `team_day_usd`"),
    ] {
        team.bot(bot, webhook_bot(budget));
        run_now(&team, bot);
        assert_contains(&over_budget(&team, &team.started(bot, 1)), expected);
        assert_eq!(team.model.requests().len(), calls);
    }
}

#[test]
fn a_model_without_a_price_is_limited_in_tokens_and_the_asker_is_told() {
    let model =
        ScriptedModel::respond_with(|_| dear(Step::call("memory", json!({"action": "list"}))));
    let team = Team::with(model, "[automations]\nday_tokens = 50000");
    team.bot("helper", json!({"triggers": [{"on": "slack.mention"}]}));
    let asked = team.slack.say(Slack::CHANNEL, Slack::MEMBER, "<@U0DROVER> hi");
    team.slack.mention_event(&asked).send(&team.url);
    assert_contains(&over_budget(&team, &team.started("helper", 1)), "50000 tokens a day");
    assert_eq!(team.model.requests().len(), 2);
    crate::support::wait_until("the asker is told", || !team.slack.posted().is_empty());
    assert_contains(&team.slack.posted()[0].text, "budget");
}

#[test]
fn a_reply_is_held_to_what_is_left_and_names_the_limit_that_cut_it() {
    let model = ScriptedModel::start([Step::text("Half a th").with_usage(100, 10_000).cut_off()]);
    let team = Team::with(model, PRICED);
    team.bot("triage", webhook_bot(json!({"day_usd": 0.15})));
    run_now(&team, "triage");
    let told = over_budget(&team, &team.started("triage", 1));
    assert_contains(&told, "cut short by the limit of $0.15 a day for `triage`");
    let body = &team.model.requests()[0].body;
    assert_eq!(body.get("max_tokens").unwrap_or(&body["max_completion_tokens"]), 10_000);
}

#[test]
fn a_kill_does_not_cost_a_run_its_whole_limit_where_replies_could_be_very_long() {
    let model = ScriptedModel::start([Step::hang()]);
    let mut team = Team::with(model, &PRICED.replace("20000", "150000"));
    team.bot("triage", webhook_bot(json!({"run_usd": 2})));
    run_now(&team, "triage");
    team.model.wait_for_requests(1);
    team.restart();
    team.admin().finish(&team.started("triage", 1));
}

#[test]
fn two_bots_that_call_each_other_share_one_events_limit() {
    let model = ScriptedModel::respond_with(|request| {
        dear(Step::text(if request.system().contains("the bot ping") { "@pong" } else { "@ping" }))
    });
    let team = Team::with(model, &format!("{PRICED}[automations]\nroot_usd = 1\nmax_depth = 20"));
    team.hub.echo_writes();
    for (bot, other) in [("ping", "pong"), ("pong", "ping")] {
        let trigger = json!({"on": "github.issue_comment", "keywords": [format!("@{bot}")],
                             "allow_bots": [other]});
        team.bot(bot, json!({"repos": [REPO], "triggers": [trigger]}));
    }
    let issue = team.repo.open_issue("alice", "Play").number();
    for round in 1..=2 {
        team.repo.comment(issue, "alice", "@ping").send();
        let told = over_budget(&team, &team.started("pong", 2 * round));
        assert_contains(&told, "$1 for all runs that one event has led to");
        assert_eq!(team.model.requests().len(), 3 * round);
    }
}

#[test]
fn a_days_limit_begins_anew_at_midnight_utc() {
    let model = ScriptedModel::respond_with(|_| dear(Step::text("Done.")));
    let mut team = Team::stopped(model, |_, _| PRICED.to_owned());
    let clock = Clock::of(&mut team.server, "2027-03-01T23:30:00Z");
    team.restart();
    team.bot("triage", webhook_bot(json!({"day_usd": 0.5})));
    for day in 0..2 {
        run_now(&team, "triage");
        team.admin().finish(&team.started("triage", 2 * day + 1));
        run_now(&team, "triage");
        let told = over_budget(&team, &team.started("triage", 2 * day + 2));
        assert_contains(&told, "with $0.3000 spent");
        clock.set("2027-03-02T00:00:00Z");
    }
}
