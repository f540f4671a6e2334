//! Slack's messages and buttons.

use drover_testkit::{Latch, ScriptedModel, Slack, SlackRole, Step};
use serde_json::{Value, json};

use super::{Team, names, run_of};
use crate::support::{assert_contains, wait_until};

fn mention(text: &str) -> String {
    format!("<@{}> {text}", Slack::BOT_USER)
}

fn on_mentions() -> Value {
    json!({"triggers": [{"on": "slack.mention", "channels": ["#eng"]}]})
}

#[test]
fn one_message_gets_one_reply_though_slack_is_slow_and_sends_it_thrice() {
    let team = Team::start([Step::text("Hello")]);
    team.bot("helper", json!({"triggers": [{"on": "slack.message"}, {"on": "slack.mention"}]}));
    let message = team.slack.say(Slack::CHANNEL, Slack::MEMBER, &mention("hi"));
    let (event, hold) = (team.slack.mention_event(&message), team.slack.hold_before("users.info"));
    assert_eq!(event.send(&team.url), 202);
    hold.wait_reached();
    // Slack's API has yet to answer, and the acknowledgements do not wait for it.
    assert_eq!(event.send(&team.url), 202);
    assert_eq!(team.slack.message_event(&message).send(&team.url), 202);
    hold.release();

    assert_eq!(names(&team.outcomes("helper", 2)), ["started", "ignored"]);
    team.admin().finish(&team.started("helper", 1));
    wait_until("it has replied", || !team.slack.posted().is_empty());
    let posted = team.slack.posted();
    assert_eq!((posted.len(), posted[0].thread_ts.as_ref()), (1, Some(&message.ts)));
}

#[test]
fn each_message_of_a_thread_reaches_the_model_once_and_in_order() {
    let latch = Latch::new();
    let team = Team::start([Step::text("Go on"), Step::text("Right").held_until(&latch)]);
    team.bot("helper", on_mentions());
    let (slack, url) = (&team.slack, &team.url);
    let first = slack.say(Slack::CHANNEL, Slack::MEMBER, &mention("word-1"));
    slack.mention_event(&first).send(url);
    team.admin().finish(&team.started("helper", 1));
    for text in ["word-2", "word-3"] {
        slack.message_event(&slack.reply(&first, Slack::MEMBER, text)).send(url);
    }
    slack.mention_event(&slack.reply(&first, Slack::MEMBER, &mention("word-4"))).send(url);
    team.model.wait_for_requests(2);
    slack.mention_event(&slack.reply(&first, Slack::MEMBER, &mention("word-5"))).send(url);
    team.outcomes_when("helper", |all| names(all) == ["started", "started", "waiting"]);
    latch.open();

    let last = team.started("helper", 3);
    team.admin().finish(&last);
    assert_eq!(last.agent, team.started("helper", 1).agent);
    let heard = team.model.requests()[2].user_texts().concat();
    let numbers: String = heard.split("word-").skip(1).map(|rest| &rest[..1]).collect();
    assert_eq!(numbers, "12345", "{heard}");
}

#[test]
fn guests_other_bots_other_channels_and_replies_wake_nobody_by_default() {
    let team = Team::start([]);
    team.admin().post("/v1/pause", json!({})).is(200);
    let on = json!({"on": "slack.message", "channels": ["#eng"], "allow_bots": ["pager"]});
    team.bot("triage", json!({"triggers": [on]}));
    team.bot("replies", json!({"triggers": [{"on": "slack.message", "keywords": ["reply"]}]}));
    let (slack, url) = (&team.slack, &team.url);
    slack.add_channel("C0OTHER", "random");
    slack.add_user("U0GUEST", "guest", SlackRole::Guest);
    slack.add_user("U0PAGER", "pager", SlackRole::Bot);
    slack.add_user("U0SPAM", "spam", SlackRole::Bot);
    let top = slack.say(Slack::CHANNEL, Slack::MEMBER, "A report");
    let mut messages = vec![slack.say("C0OTHER", Slack::MEMBER, "Elsewhere")];
    messages.extend([top.clone(), slack.reply(&top, Slack::MEMBER, "A reply")]);
    messages.extend(["U0GUEST", "U0PAGER", "U0SPAM"].map(|it| slack.say(Slack::CHANNEL, it, "Hi")));
    for message in &messages {
        slack.message_event(message).send(url);
    }
    let replies = team.outcomes_when("replies", |all| all.len() == 6);
    assert_eq!(names(&replies), ["ignored", "ignored", "waiting", "ignored", "ignored", "ignored"]);
    let triage = team.outcomes_when("triage", |all| all.len() == 5);
    assert_eq!(names(&triage), ["waiting", "ignored", "ignored", "waiting", "ignored"]);
}

#[test]
fn a_socket_brings_in_deliveries_too() {
    let mut team = Team::stopped(ScriptedModel::start([]), |_, slack| slack.socket_config());
    team.restart();
    team.bot("helper", on_mentions());
    wait_until("the socket is open", || team.slack.sockets_opened() > 0);
    let message = team.slack.say(Slack::CHANNEL, Slack::MEMBER, &mention("hi"));
    let envelope = team.slack.push(&team.slack.mention_event(&message));
    team.admin().finish(&team.started("helper", 1));
    wait_until("it is acknowledged", || team.slack.is_acknowledged(&envelope));
}

#[test]
fn a_button_counts_once_and_only_for_someone_who_may_answer() {
    let team = Team::start([Step::shell("echo approved")]);
    let (ann, bob) = (team.member("ann"), team.member("bob"));
    for (client, id, name) in [(&ann, "U0ANN", "ann"), (&bob, "U0BOB", "bob")] {
        team.slack.add_user(id, name, SlackRole::Member);
        let proof = json!({"token": Slack::token_of(id)}).to_string();
        client.send("PUT", "/v1/accounts/slack", &proof).is(200);
    }
    let mut spec = on_mentions();
    spec["ask"] = json!(["shell"]);
    team.bot_of(&ann, "helper", spec);
    let message = team.slack.say(Slack::CHANNEL, Slack::MEMBER, &mention("run it"));
    team.slack.mention_event(&message).send(&team.url);
    wait_until("it has asked", || !team.slack.posted().is_empty());
    let question = team.slack.posted().remove(0);

    for (user, allows) in
        [(Slack::MEMBER, true), ("U0BOB", true), ("U0ANN", true), ("U0ANN", false)]
    {
        assert_eq!(team.slack.press(&question, user, allows).send(&team.url), 200);
    }
    let outcomes = team.outcomes("helper", 5);
    assert_eq!(names(&outcomes), ["started", "ignored", "ignored", "answered", "ignored"]);
    team.admin().finish(&run_of(&outcomes[0]));
    assert_contains(&team.model.requests()[1].tool_results()[0], "approved");
    let told = team.slack.ephemerals();
    assert_eq!([&told[0].0, &told[1].0], [Slack::MEMBER, "U0BOB"]);
    assert_contains(&told[0].1, "drover account link");
    assert_contains(&team.slack.posted()[0].text, "Allowed by ann");
    assert_eq!(
        team.admin().get("/v1/audit?action=approval").is(200)["items"].as_array().unwrap().len(),
        1
    );
}
