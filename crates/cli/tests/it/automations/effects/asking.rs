//! A call that needs a person, when nobody is watching.

use drover_testkit::{Slack, Step};
use serde_json::json;

use super::{Team, by_hand, model, on_mentions};
use crate::support::assert_contains;

#[test]
fn a_run_waits_across_a_restart_and_two_presses_make_one_call() {
    let send = Step::call("send_to_slack", json!({"text": "Deploying."}));
    let mut team = Team::with(model([send]), "");
    team.link_slack(&team.admin());
    let tools = ["send_to_slack"];
    let spec =
        json!({"extra_tools": tools, "ask": tools, "channels": ["#eng"], "triggers": by_hand()});
    team.bot("nightly", spec);
    let run = team.run_now("nightly", 1);
    team.wait_for("the question is posted", |team| team.slack.posted().len() == 2);
    let question = team.slack.posted().remove(1);
    assert_eq!((question.channel.as_str(), &question.thread_ts), (Slack::CHANNEL, &None));
    assert_contains(&question.json.to_string(), "Deploying.");

    team.restart();
    assert_eq!(team.admin().get(&run.run_path()).is(200)["status"], "RUNNING");
    for _ in 0..2 {
        team.slack.press(&question, Slack::MEMBER, true).send(&team.url);
    }
    team.admin().finish(&run);
    team.wait_until_all_is_sent();
    let posted = team.slack.posted();
    assert_eq!((posted.len(), posted[2].text.as_str()), (3, "Deploying."));
}

#[test]
fn the_question_goes_to_the_thread_that_woke_the_bot() {
    let team = Team::with(model([Step::shell("make deploy")]), "");
    team.bot("helper", json!({"ask": ["shell"], "channels": ["#eng"], "triggers": on_mentions()}));
    let asked = team.mention("look");
    team.wait_for("the question is posted", |team| team.slack.posted().len() == 1);
    assert_eq!(team.slack.posted()[0].thread_ts, Some(asked.ts));
    assert_contains(&team.slack.posted()[0].json.to_string(), "make deploy");
}

#[test]
fn expiry_denies_and_a_question_that_is_late_is_not_put() {
    let team = Team::with(model([Step::shell("make deploy")]), "approval_timeout = \"1s\"");
    team.bot("nightly", json!({"ask": ["shell"], "channels": ["#eng"], "triggers": by_hand()}));
    team.slack.rate_limit("chat.postMessage", 1000);
    team.admin().finish(&team.run_now("nightly", 1));
    team.was_told(&["nobody approved it in time"]);
    team.wait_until_all_is_sent();
    assert_eq!(team.effects("outdated").len(), 1);
}

#[test]
fn with_no_thread_and_no_channel_the_owner_is_asked() {
    let write = Step::call("write", json!({"path": "a", "content": "a"}));
    let team = Team::with(model([write]), "");
    team.link_slack(&team.admin());
    team.bot("nightly", json!({"ask": ["edit"], "triggers": by_hand()}));
    team.run_now("nightly", 1);
    team.wait_for("the question is posted", |team| team.slack.posted().len() == 2);
    let posted = team.slack.posted();
    assert_eq!(posted[1].channel, posted[0].channel);
    assert_contains(&posted[1].text, "`write`");
}
