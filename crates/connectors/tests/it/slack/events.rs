use drover_config::Secret;
use drover_connectors::{Arrival, Connector, Needs, Reading, Refusal};
use drover_protocol::Standing;
use drover_testkit::{Slack, SlackEvent, SlackRole};
use serde_json::json;

use super::{ALICE, CHANNEL, World};

#[test]
fn only_a_fresh_signature_of_the_very_body_is_accepted() {
    let world = World::new();
    let event = world.slack.mention_event(&world.slack.say(CHANNEL, ALICE, "hi"));
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    assert!(world.receive(&event.headers_at(now - 120), event.body()).is_ok());
    let mut restamped = event.headers_at(now - 600);
    restamped[1].1 = now.to_string();
    for (headers, body) in [
        (event.headers_at(now - 600), event.body()),
        (event.headers_at(now + 600), event.body()),
        (restamped, event.body()),
        (event.headers(), [event.body(), b" ".into()].concat()),
        (event.headers()[..2].to_vec(), event.body()),
        (Vec::new(), event.body()),
    ] {
        assert!(matches!(world.receive(&headers, body), Err(Refusal::BadSignature(_))));
    }
}

#[test]
fn the_address_is_verified_by_echoing_the_challenge() {
    let event = SlackEvent { payload: json!({"type": "url_verification", "challenge": "c-1"}) };
    let arrival = World::new().receive(&event.headers(), event.body()).unwrap();
    assert!(matches!(arrival, Arrival::Handshake(text) if text == "c-1"));
}

#[test]
fn a_mention_has_one_key_whichever_event_brings_it() {
    let world = World::new();
    let message =
        world.slack.say(CHANNEL, ALICE, "<@U0DROVER> is a &lt; b? <https://x.example|see>");
    let events = [world.slack.mention_event(&message), world.slack.message_event(&message)];
    let [first, second] = events.each_ref().map(|event| world.envelope(event));
    assert_ne!(first.id, second.id);
    assert!(!String::from_utf8_lossy(&first.payload).contains("verification-token"));

    let [first, second] = events.each_ref().map(|event| world.activity(event));
    assert_eq!(first, second);
    assert_eq!(first.kinds, ["slack.mention", "slack.message"]);
    assert_eq!(first.text, "@U0DROVER is a < b? see (https://x.example)");
    assert_eq!(first.topic.unwrap().id, message.ts);
    assert_eq!(world.slack.calls("auth.test") + world.slack.calls("users.info"), 0);
}

#[tokio::test]
async fn each_event_names_its_place_and_topic() {
    let world = World::new();
    let slack = &world.slack;
    slack.add_private_channel("G0SECRET", "secret", true);
    let first = slack.say("G0SECRET", ALICE, "it is down");
    let reply = slack.reply(&first, ALICE, "still down");

    let activity = world.completed(&slack.message_event(&reply)).await;
    assert_eq!(activity.kinds, ["slack.message"]);
    assert_eq!(activity.place.unwrap().name.unwrap(), "#secret");
    assert_eq!(
        (&*activity.facts["in_thread"], activity.reply_to),
        ("true", Some(first.ts.clone()))
    );
    assert!(activity.url.unwrap().ends_with(&format!("/G0SECRET/p{}", reply.ts.replace('.', ""))));

    let activity = world.completed(&slack.reaction_event(&first, ALICE, "+1::skin-tone-2")).await;
    assert_eq!((&*activity.facts["emoji"], &*activity.text), ("+1", "it is down"));
    let activity = world.completed(&slack.reaction_event(&reply, ALICE, "eyes")).await;
    assert_eq!((activity.topic.unwrap().id, &*activity.text), (first.ts, "still down"));

    let activity =
        world.completed(&slack.message_event(&slack.say("D0ALICE", ALICE, "psst"))).await;
    assert_eq!(activity.kinds, ["slack.direct_message"]);
    assert_eq!(activity.topic.unwrap().id, "D0ALICE");

    let activity = world.completed(&slack.channel_created_event("C0NEW", "inc-7", ALICE)).await;
    assert_eq!((&*activity.kinds[0], &*activity.text), ("slack.channel_created", "inc-7"));
    assert_eq!(activity.actor.unwrap().standing, Standing::Member);
}

#[test]
fn notices_and_odd_payloads_are_ignored_with_a_reason() {
    let world = World::new();
    for (event, reason) in [
        (json!({"type": "team_join"}), "team_join"),
        (json!({"type": "message", "subtype": "message_changed"}), "message_changed"),
        (json!({"type": "message", "subtype": "channel_join", "user": ALICE}), "channel_join"),
        (json!({"type": "app_mention", "channel": {"id": 1}}), "`channel`"),
        (json!({"type": "message", "channel": "C1 and more", "ts": "1.0"}), "`channel`"),
        (json!({"type": "reaction_added", "item": {"type": "file"}}), "`item.channel`"),
    ] {
        let reading = world.read(&world.slack.event(event));
        assert!(matches!(&reading, Reading::Ignored(why) if why.contains(reason)), "{reading:?}");
    }
}

#[tokio::test]
async fn members_guests_outsiders_and_bots_are_told_apart() {
    let world = World::new();
    world.slack.add_user("U0GUEST", "gus", SlackRole::Guest);
    world.slack.add_user("U0FAR", "fay", SlackRole::Outsider);
    world.slack.add_user("U0PAGER", "Pager", SlackRole::Bot);
    for (user, name, standing) in [
        (ALICE, "alice", Standing::Member),
        ("U0GUEST", "gus", Standing::Outsider),
        ("U0FAR", "fay", Standing::Outsider),
        ("U0NOBODY", "U0NOBODY", Standing::Outsider),
        ("U0PAGER", "Pager", Standing::Bot),
        (Slack::BOT_USER, "drover", Standing::Ourselves),
    ] {
        let event = world.slack.message_event(&world.slack.say(CHANNEL, user, "hi"));
        let actor = world.completed(&event).await.actor.unwrap();
        assert_eq!((&*actor.name, actor.standing), (name, standing));
    }
    let owner = world.connector.identify(&Secret::new(Slack::token_of(ALICE))).await.unwrap();
    assert_eq!((&*owner.id, owner.standing), (ALICE, Standing::Member));
    assert!(world.connector.identify(&Secret::new(Slack::ENV[0].1)).await.is_err());
}

#[tokio::test]
async fn an_alert_is_read_from_its_blocks_and_attachments_and_named_after_its_app() {
    let world = World::new();
    world.slack.add_user("U0HOOK", "Webhooks", SlackRole::Bot);
    let alert = json!({
        "subtype": "bot_message", "bot_id": "B0HOOK", "username": "Pager", "text": "Disk  full",
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
            {"type": "section", "fields": [{"type": "mrkdwn", "text": "*Host:* db-1"}]},
            {"type": "actions", "elements": [{"type": "button", "value": "ack"}]},
        ],
        "attachments": [
            {"fallback": "unused", "title": "97%", "fields": [{"title": "Mount", "value": "/var"}]},
            {"fallback": "since 09:00"},
        ],
    });
    let activity =
        world.completed(&world.slack.message_event(&world.slack.post(CHANNEL, alert))).await;
    assert_eq!(activity.text, "Disk full\n*Host:* db-1\n97%\nMount\n/var\nsince 09:00");
    assert_eq!(activity.actor.unwrap().name, "Webhooks");
}

#[tokio::test]
async fn nobody_counts_as_a_member_while_a_scope_is_missing() {
    let world = World::new();
    world.slack.fail_method("users.info", "missing_scope");
    let event = world.slack.mention_event(&world.slack.say(CHANNEL, ALICE, "hi"));
    let error = world.connector.complete(&mut world.activity(&event), Needs::default()).await;
    assert!(error.unwrap_err().help().unwrap().contains("drover slack manifest"));
}

#[tokio::test]
async fn an_api_that_lacks_the_lookups_leaves_the_event_to_speak() {
    let world = World::new();
    world.slack.add_user("U0FAR", "fay", SlackRole::Outsider);
    for method in ["auth.test", "users.info", "conversations.info"] {
        world.slack.remove_method(method);
    }
    for (user, standing) in [(ALICE, Standing::Member), ("U0FAR", Standing::Outsider)] {
        let event = world.slack.mention_event(&world.slack.say(CHANNEL, user, "hi"));
        assert_eq!(world.completed(&event).await.actor.unwrap().standing, standing);
    }
}

#[tokio::test]
async fn a_lookup_that_goes_missing_delays_an_event_and_admits_no_guest() {
    let world = World::new();
    world.slack.add_user("U0GUEST", "gus", SlackRole::Guest);
    world.completed(&world.slack.mention_event(&world.slack.say(CHANNEL, ALICE, "hi"))).await;
    world.slack.remove_method("users.info");
    let event = world.slack.mention_event(&world.slack.say(CHANNEL, "U0GUEST", "hi"));
    let result = world.connector.complete(&mut world.activity(&event), Needs::default()).await;
    assert!(matches!(result, Err(drover_connectors::ServiceError::Unavailable { .. })));
}
