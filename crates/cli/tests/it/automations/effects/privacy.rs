//! Which bots may be in a private conversation.

use drover_testkit::{Slack, Step};
use serde_json::json;

use super::super::names;
use super::{Team, model, text};
use crate::support::assert_contains;

const HR: &str = "C0HR";

fn say(team: &Team, channel: &str) {
    let message = team.slack.say(channel, Slack::MEMBER, "The salaries");
    team.slack.message_event(&message).send(&team.url);
}

#[test]
fn a_members_bot_hears_a_private_conversation_only_if_its_owner_is_in_it() {
    let team = Team::start([]);
    team.admin().post("/v1/pause", json!({})).is(200);
    team.slack.add_private_channel(HR, "hr", true);
    team.slack.add_to_channel(HR, Slack::MEMBER);
    let (alice, bob) = (team.member("alice"), team.member("bob"));
    team.link_slack(&alice);
    let spec = json!({"triggers": [{"on": "slack.message"}, {"on": "slack.direct_message"}]});
    team.bot_of(&alice, "hers", spec.clone());
    team.bot_of(&bob, "his", spec.clone());
    team.bot("admins", spec);

    let outcomes = |bot, count| team.outcomes_when(bot, |all| all.len() == count);
    for (index, channel) in [Slack::CHANNEL, HR, "D0ALICE", "D0OTHER"].into_iter().enumerate() {
        say(&team, channel);
        outcomes("his", index + 1);
    }
    assert_eq!(names(&outcomes("admins", 4)), ["waiting"; 4]);
    assert_eq!(names(&outcomes("hers", 4)), ["waiting", "waiting", "waiting", "ignored"]);
    let his = outcomes("his", 4);
    assert_eq!(names(&his), ["waiting", "ignored", "ignored", "ignored"]);
    assert_contains(text(&his[1]["reason"]), "C0HR is private");
}

#[test]
fn naming_a_private_conversation_does_not_open_it() {
    let channels = ["#hr", HR, "D0ALICE", Slack::MEMBER, "#eng"];
    let reads = channels.map(|channel| Step::call("read_slack", json!({"channel": channel})));
    let send = Step::call("send_to_slack", json!({"channel": HR, "text": "Hello"}));
    let team = Team::with(model(reads.into_iter().chain([send])), "");
    team.slack.add_private_channel(HR, "hr", true);
    team.slack.say(Slack::CHANNEL, Slack::MEMBER, "Lunch?");
    let bob = team.member("bob");
    team.bot_of(&bob, "his", json!({"extra_tools": ["send_to_slack"], "channels": channels}));
    bob.post("/v1/automations/his/runs", json!({})).is(202);
    team.admin().finish(&team.started("his", 1));

    let closed = "is private";
    team.was_told(&[closed, closed, closed, closed, "Lunch?", closed]);
    assert!(team.slack.posted().is_empty());
}
