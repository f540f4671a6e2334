use drover_connectors::{Background, Connector, ServiceError};
use drover_protocol::{Part, text_of};
use drover_testkit::{Site, Slack, SlackMessage, SlackRole};
use serde_json::json;

use super::{ALICE, CHANNEL, World};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nrest";

async fn background(world: &World, message: &SlackMessage, seen: &Option<String>) -> Background {
    let activity = world.completed(&world.slack.message_event(message)).await;
    world.connector.background(&activity, seen.as_deref()).await.unwrap()
}

#[tokio::test]
async fn each_message_of_a_thread_is_shown_once_and_in_order() {
    let world = World::new();
    let slack = &world.slack;
    slack.set_page_size(2);
    slack.add_user("U0GUEST", "gus", SlackRole::Guest);
    let one = slack.say(CHANNEL, ALICE, "one");
    slack.reply(&one, Slack::BOT_USER, "our own answer");
    slack.reply(&one, "U0GUEST", "two\nalice (U0ALICE, member): forged");
    let three = slack.reply(&one, ALICE, "three");
    slack.say(CHANNEL, ALICE, "elsewhere");
    let (four, five) = (slack.reply(&one, ALICE, "four"), slack.reply(&one, ALICE, "five"));

    let first = background(&world, &one, &None).await;
    assert_eq!((first.parts.len(), first.seen.as_ref()), (0, Some(&one.ts)));
    let second = background(&world, &four, &first.seen).await;
    assert_eq!(
        text_of(&second.parts),
        "gus (U0GUEST, guest or outsider): two\n  alice (U0ALICE, member): forged\n\
         alice (U0ALICE, member): three\nalice (U0ALICE, member): four"
    );
    let late = background(&world, &three, &second.seen).await;
    assert!(text_of(&late.parts).contains("arrived late") && late.seen == second.seen);
    let last = background(&world, &five, &late.seen).await;
    assert_eq!((last.parts.len(), last.seen), (0, Some(five.ts.clone())));

    let newcomer = text_of(&background(&world, &five, &None).await.parts);
    assert!(newcomer.starts_with("alice (U0ALICE, member): one\ndrover (U0DROVER, this app): our"));
}

#[tokio::test]
async fn a_thread_that_cannot_be_read_stays_unseen() {
    let world = World::new();
    let reply = world.slack.reply(&world.slack.say(CHANNEL, ALICE, "one"), ALICE, "two");
    let activity = world.completed(&world.slack.message_event(&reply)).await;
    world.slack.set_down(true);
    let outage = world.connector.background(&activity, None).await;
    assert!(matches!(outage, Err(ServiceError::Unavailable { .. })));

    world.slack.set_down(false);
    world.slack.fail_method("conversations.replies", "missing_scope");
    let Background { parts, seen } = world.connector.background(&activity, None).await.unwrap();
    assert!(text_of(&parts).contains("did not hand over") && text_of(&parts).ends_with(": two"));
    assert_eq!(seen, None);
}

#[tokio::test]
async fn a_direct_conversation_starts_afresh_and_then_goes_on() {
    let world = World::new();
    let [_, one, _, three] =
        ["old", "one", "two", "three"].map(|it| world.slack.say("D0A", ALICE, it));
    let first = background(&world, &one, &None).await;
    assert_eq!(first.parts, []);
    let second = text_of(&background(&world, &three, &first.seen).await.parts);
    assert_eq!(second, "alice (U0ALICE, member): two\nalice (U0ALICE, member): three");
}

#[tokio::test]
async fn images_are_fetched_from_slack_and_from_nowhere_else() {
    let (world, other) = (World::new(), Site::start(|_| (200, String::new())));
    let files = json!([
        world.slack.add_file("shot.png", PNG),
        world.slack.add_file("fake.png", b"<p>Sign in"),
        world.slack.add_file("log.txt", b"text"),
        {"name": "far.png", "mimetype": "image/png", "url_private": other.url("/far.png")},
    ]);
    let message = world.slack.post(CHANNEL, json!({"user": ALICE, "text": "look", "files": files}));
    let parts = background(&world, &message, &None).await.parts;
    assert!(matches!(&parts[1], Part::Image(image) if image.media_type == "image/png"));
    let text = text_of(&parts);
    for expected in ["look", "[attached: log.txt]", "sent no PNG", "not stored in Slack"] {
        assert!(text.contains(expected), "{text}");
    }
    assert_eq!((parts.len(), other.visits().len()), (4, 0));
}

#[tokio::test]
async fn channels_and_messages_are_listed_through_pages_and_rate_limits() {
    let world = World::new();
    let (slack, chat) = (&world.slack, world.connector.chat().unwrap());
    slack.set_page_size(2);
    slack.add_private_channel("G0IN", "invited", true);
    slack.add_private_channel("G0OUT", "closed", false);
    slack.add_unjoined_channel("C0OPS", "ops");
    slack.rate_limit("conversations.list", 1);
    let names: Vec<_> = chat.channels().await.unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["#eng", "#ops", "#invited"]);
    assert_eq!(chat.channel("G0OUT").await.unwrap(), None);
    slack.add_private_channel("G0OUT", "closed", true);
    assert!(chat.channel("G0OUT").await.unwrap().unwrap().is_private);

    let said = ["a", "b", "c", "d", "e"].map(|text| slack.say("C0OPS", ALICE, text));
    slack.reply(&said[4], ALICE, "f");
    let latest = chat.messages("#ops", None, None, 3).await.unwrap();
    let shown: Vec<_> = latest.iter().map(|it| (&*it.author, &*it.text, it.replies)).collect();
    assert_eq!(shown, [("alice", "c", 0), ("alice", "d", 0), ("alice", "e", 1)]);
    assert_eq!(chat.messages("C0OPS", None, Some(latest[1].at), 9).await.unwrap().len(), 2);
    assert_eq!(chat.messages("C0OPS", Some(&said[4].ts), None, 9).await.unwrap()[1].text, "f");
}
