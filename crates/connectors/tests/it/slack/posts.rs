use std::time::Duration;

use drover_connectors::{Connector, Identity, Reading, ServiceError, Write};
use drover_protocol::{ApprovalId, Effect};
use drover_testkit::SlackRole;
use jiff::Timestamp;

use super::{ALICE, CHANNEL, World};

const POST: &str = "chat.postMessage";

fn message(channel: &str, body: &str) -> Effect {
    Effect::Message { service: "slack".into(), channel: channel.into(), body: body.into() }
}

fn write<'a>(effect: &'a Effect, tag: &'a str) -> Write<'a> {
    Write { effect, tag, identity: &Identity::Server, since: Timestamp::now() }
}

#[tokio::test]
async fn a_reply_lands_in_its_thread_mentions_nobody_and_is_known_when_it_echoes() {
    let world = World::new();
    let asked = world.slack.say(CHANNEL, ALICE, "hi");
    let topic = world.activity(&world.slack.mention_event(&asked)).topic.unwrap();
    let effect =
        Effect::Comment { topic, body: "**Done** <!channel> @here".into(), reply_to: None };
    let landed = world.connector.perform(write(&effect, "tag-1")).await.unwrap();

    let [posted] = &world.slack.posted()[..] else { panic!() };
    assert_eq!(posted.text, "*Done* &lt;!channel&gt; @here");
    assert_eq!((posted.thread_ts.as_ref(), &posted.ts), (Some(&asked.ts), &landed.id));
    assert!(posted.json["blocks"][0]["text"]["verbatim"] == true && posted.json["parse"] == "none");
    let echo = world.activity(&world.slack.message_event(posted));
    assert_eq!((echo.tag.as_deref(), echo.marks), (Some("tag-1"), landed.marks));

    let mut copy = posted.json.clone();
    copy.as_object_mut().unwrap().retain(|key, _| !key.starts_with("bot_"));
    copy["user"] = ALICE.into();
    assert_eq!(
        world.activity(&world.slack.message_event(&world.slack.post(CHANNEL, copy))).tag,
        None
    );
}

#[tokio::test]
async fn a_post_whose_reply_was_lost_is_found_wherever_it_went() {
    let world = World::new();
    world.slack.set_page_size(2);
    world.slack.add_unjoined_channel("C0OPS", "ops");
    let topic = |channel| {
        let event = world.slack.message_event(&world.slack.say(channel, ALICE, "hi"));
        world.activity(&event).topic.unwrap()
    };
    let comment = |topic| Effect::Comment { topic, body: "same".into(), reply_to: None };
    let effects = [CHANNEL, "#ops", ALICE].map(|to| message(to, "same"));
    let effects = effects.into_iter().chain([CHANNEL, "D0ALICE"].map(topic).map(comment));
    for (index, effect) in effects.enumerate() {
        let tag = format!("tag-{index}");
        let write = write(&effect, &tag);
        assert_eq!(world.connector.find(write).await.unwrap(), None);
        world.slack.lose_reply(POST);
        assert!(matches!(world.connector.perform(write).await, Err(ServiceError::Uncertain(_))));
        let posted = world.slack.posted().swap_remove(index);
        (0..5).for_each(|_| drop(world.slack.say(&posted.channel, ALICE, "chatter")));
        assert_eq!(world.connector.find(write).await.unwrap().unwrap().id, posted.ts);
    }
    assert_eq!(world.slack.posted().len(), 5);
    assert_eq!(world.slack.posted()[4].thread_ts, None);
}

#[tokio::test]
async fn long_text_that_was_partly_posted_is_finished_and_not_repeated() {
    let world = World::new();
    let lines: Vec<_> = (0..800).map(|number| format!("line {number}")).collect();
    let effect = message(CHANNEL, &lines.join("\n"));
    let write = write(&effect, "tag-1");
    for posted in [1, 2] {
        world.slack.lose_reply(POST);
        world.connector.perform(write).await.unwrap_err();
        assert_eq!(world.connector.find(write).await.unwrap(), None);
        assert_eq!(world.slack.posted().len(), posted);
    }
    let landed = world.connector.perform(write).await.unwrap();
    assert_eq!(world.connector.find(write).await.unwrap().as_ref(), Some(&landed));

    let posted = world.slack.posted();
    assert_eq!(posted.iter().flat_map(|it| it.text.lines()).collect::<Vec<_>>(), lines);
    assert!(posted[1..].iter().all(|it| it.thread_ts.as_ref() == Some(&landed.id)));
    assert_eq!(landed.marks.len(), 3);
}

#[tokio::test]
async fn each_failure_says_whether_another_try_is_safe() {
    let world = World::new();
    let fail =
        async |effect: Effect| world.connector.perform(write(&effect, "t")).await.unwrap_err();
    world.slack.add_private_channel("G0OUT", "closed", false);
    assert!(fail(message("G0OUT", "hi")).await.help().unwrap().contains("/invite"));
    assert!(matches!(fail(message(CHANNEL, " \n")).await, ServiceError::Rejected { .. }));

    world.slack.rate_limit(POST, 3);
    let ServiceError::Unavailable { retry_after, .. } = fail(message(CHANNEL, "hi")).await else {
        panic!()
    };
    assert_eq!(retry_after, Some(Duration::from_secs(1)));
    world.slack.fail_method(POST, "internal_error");
    assert!(matches!(fail(message(CHANNEL, "hi")).await, ServiceError::Uncertain(_)));

    world.slack.fail_method("conversations.history", "missing_scope");
    assert!(world.connector.find(write(&message(CHANNEL, "hi"), "t")).await.is_err());
    assert!(world.slack.posted().is_empty());
}

#[tokio::test]
async fn a_public_channel_is_joined_to_post_there() {
    let world = World::new();
    world.slack.add_unjoined_channel("C0OPS", "ops");
    world.connector.perform(write(&message("#ops", "hi"), "t")).await.unwrap();
    assert_eq!(world.slack.posted()[0].channel, "C0OPS");
}

#[tokio::test]
async fn a_press_says_who_chose_what_and_closes_the_question() {
    let world = World::new();
    let (slack, chat) = (&world.slack, world.connector.chat().unwrap());
    slack.add_user("U0GUEST", "gus", SlackRole::Guest);
    let approval_id = ApprovalId::generate();
    let effect = Effect::Question {
        service: "slack".into(),
        channel: CHANNEL.into(),
        thread: Some(slack.say(CHANNEL, ALICE, "deploy").ts),
        approval_id: approval_id.clone(),
        body: "May I?".into(),
    };
    world.connector.perform(write(&effect, "t")).await.unwrap();
    let question = slack.posted().remove(0);
    let events = [slack.press(&question, "U0GUEST", false), slack.press(&question, ALICE, true)];
    let [guests, alices] = events.each_ref().map(|event| match world.read(event) {
        Reading::Press(press) => press,
        other => panic!("{other:?}"),
    });
    assert_eq!(world.envelope(&events[0]), world.envelope(&events[0]));
    assert_ne!(world.envelope(&events[0]).id, world.envelope(&events[1]).id);
    assert_eq!((guests.allowed, alices.allowed, &alices.approval_id), (false, true, &approval_id));
    assert_eq!([&guests.actor.id, &alices.actor.id], ["U0GUEST", ALICE]);

    chat.acknowledge(&guests, false, "You may not.").await.unwrap();
    assert_eq!(slack.ephemerals(), [("U0GUEST".into(), "You may not.".into())]);
    assert_eq!(slack.posted()[0].json["blocks"][1]["type"], "actions");
    chat.acknowledge(&alices, true, "Allowed.").await.unwrap();
    let blocks = &slack.posted()[0].json["blocks"];
    assert_eq!([0, 1].map(|at| blocks[at]["text"]["text"].clone()), ["May I?", "Allowed."]);
}
