//! The session API.

use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::{API, Chat, deploy, of_type, write_project};
use crate::support::{Fixture, Launch, Server, assert_contains};

fn serve(steps: impl IntoIterator<Item = Step>) -> Server {
    let server = Server::start(Fixture::new(steps));
    write_project(&server, "You help.");
    deploy(&server, &[]).exits(0);
    server
}

#[test]
fn a_session_gets_its_files_tells_its_events_and_goes_on_by_its_latest_token() {
    let read = Step::call("read", json!({"path": "in/order.txt"})).with_text("Looking.");
    let server = serve([read, Step::text("Three."), Step::text("Welcome.")]);
    let admin = server.admin();
    let opening = json!({"message": "How many?", "workspaceFiles": {"in/order.txt": "3 hats"}});
    let mut chat = Chat::open(&admin, opening);
    let events = chat.after(1);
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    let step = "model_call.completed step.started message.appended message.completed";
    let expected = format!(
        "session.started message.received turn.queued turn.started {step} actions.requested \
         action.result actions.completed step.completed {step} step.completed turn.completed \
         session.waiting"
    );
    assert_eq!(
        kinds.into_iter().filter(|it| *it != "warning").collect::<Vec<_>>().join(" "),
        expected
    );
    assert!(events.iter().zip(0..).all(|(event, index)| event["index"] == index));
    assert_contains(of_type(&events, "action.result")[0]["output"].as_str().unwrap(), "3 hats");
    assert_eq!(of_type(&events, "message.completed")[0]["finishReason"], "tool_call");
    assert_eq!(of_type(&events, "turn.completed")[0]["result"], "Three.");

    let stale = json!({"continuationToken": chat.token, "message": "Again"});
    chat.say("Thanks");
    assert_eq!(admin.post(&chat.path(""), stale).is(409)["error"], "stale_continuation_token");
    assert_eq!(chat.after(2)[..events.len()], events);
    assert_eq!(server.last_request().user_texts(), ["How many?", "Thanks"]);
    let later = admin.get(&chat.path(&format!("/events?format=json&startIndex={}", events.len())));
    assert_eq!(later.is(200)["events"][0]["data"]["text"], "Thanks");
    assert!(admin.get(&chat.path("/cost")).is(200)["usage"]["outputTokens"].as_u64() > Some(0));
    let listed = &admin.get(&format!("{API}/sessions")).is(200)["sessions"][0];
    assert_eq!((&listed["sessionId"], &listed["status"]), (&json!(chat.id), &json!("waiting")));
    let logs = server.cli(&["logs", "helper", "--once", "--session", &chat.id]).finish().exits(0);
    assert_contains(&logs.stdout, "Welcome.");
}

#[test]
fn a_tasks_stream_is_live_and_ends_with_it() {
    let latch = Latch::new();
    let server = serve([Step::text("Filed.").held_until(&latch)]);
    let task = json!({"message": "File it", "mode": "task", "deliveryId": "once"});
    let chat = Chat::open(&server.admin(), task.clone());
    let following = server.cli(&["logs", "helper", "--json", "--session", &chat.id]).start();
    server.wait_for_log("{id}/stream");
    latch.open();
    let streamed: Vec<Value> = following.wait().exits(0).lines();
    assert_eq!(streamed.last().unwrap()["type"], "session.completed");
    assert_eq!(streamed, chat.after(1));

    assert_eq!(Chat::open(&server.admin(), task).id, chat.id);
    let more = json!({"continuationToken": chat.token, "message": "And this"});
    assert_eq!(server.admin().post(&chat.path(""), more).is(409)["error"], "session_ended");
    assert_eq!(server.model.requests().len(), 1);
}

#[test]
fn a_follow_up_takes_the_place_of_a_turn_and_stop_ends_one() {
    let server = serve([Step::hang(), Step::hang()]);
    let mut chat = Chat::open(&server.admin(), json!({"message": "One"}));
    server.model.wait_for_requests(1);
    chat.say("Two");
    server.model.wait_for_requests(2);
    let stop = || server.admin().post(&chat.path("/stop"), json!({})).is(200)["stopped"].take();
    assert_eq!([stop(), stop()], [true, false]);
    let events = chat.after(2);
    let ends = of_type(&events, "turn.failed");
    assert_eq!([&ends[0]["status"], &ends[1]["status"]], ["cancelled", "cancelled"]);
}

#[test]
fn a_follow_up_can_join_a_turn_or_wait_for_its_end() {
    let latch = Latch::new();
    let server = serve([Step::shell("true").held_until(&latch)]);
    let mut chat = Chat::open(&server.admin(), json!({"message": "One"}));
    server.model.wait_for_requests(1);
    for (text, admission) in [("Two", "coalesce"), ("Three", "queue")] {
        let body =
            json!({"continuationToken": chat.token, "message": text, "admission": admission});
        let mut accepted = server.admin().post(&chat.path(""), body).is(200);
        assert_eq!(accepted["coalesced"] == true, admission == "coalesce");
        chat.token = accepted["continuationToken"].take();
    }
    latch.open();
    let events = chat.after(2);
    assert_eq!(of_type(&events, "nudge.delivered"), [&json!({"text": "Two"})]);
    assert_eq!(of_type(&events, "message.received")[1]["text"], "Three");
    assert_eq!(of_type(&events, "turn.completed").len(), 2);
}

#[test]
fn a_dry_run_writes_nothing_in_any_turn_and_talk_is_not_held_to_require() {
    let post = || Step::call("send_to_slack", json!({"channel": "C0123ABCD", "text": "Hi"}));
    let team = crate::automations::Team::start([Step::text("Hello."), post()]);
    let tools = ["send_to_slack"];
    team.bot("helper", json!({"extra_tools": tools, "require": tools, "channels": ["*"]}));
    let mut chat = Chat::open(&team.admin(), json!({"message": "Hello", "dryRun": true}));
    assert_eq!(of_type(&chat.after(1), "turn.completed").len(), 1);
    team.slack.add_channel("C0123ABCD", "general");
    chat.say("Post it");
    let events = chat.after(2);
    assert_eq!(of_type(&events, "effect.made")[0]["captured"], true, "{events:#?}");
    assert_eq!(of_type(&events, "action.result")[0]["stubbed"], true);
    assert!(team.slack.posted().is_empty());

    let task = Chat::open(&team.admin(), json!({"message": "Do nothing", "mode": "task"}));
    assert_eq!(of_type(&task.after(1), "turn.failed")[0]["code"], "unmet");
}

#[test]
fn strangers_and_bad_requests_are_refused_and_start_nothing() {
    let server = serve([]);
    let (path, hello) = (format!("{API}/session"), json!({"message": "Hello"}));
    assert_eq!(server.anonymous().post(&path, hello.clone()).is(401)["ok"], false);
    let member = server.member("bo");
    member.post(&path, hello.clone()).is(404);
    server.cli(&["automation", "scope", "helper", "team_visible"]).finish().exits(0);
    member.post(&path, hello.clone()).is(403);
    member.get(&format!("{API}/logs")).is(403);
    for bad in [
        json!({"message": " "}),
        json!({"message": "Hi", "dry_run": true}),
        json!({"message": "Hi", "asOf": "yesterday"}),
        json!({"message": "Hi", "workspaceFiles": {"../out": ""}}),
        json!({"message": "Hi", "workspaceFiles": {"/etc/out": ""}}),
        json!({"message": "Hi", "workspaceFiles": {".git/config": ""}}),
    ] {
        assert_eq!(server.admin().post(&path, bad).is(400)["error"], "validation_error");
    }
    server.admin().post(&format!("{API}/dev/schedules/daily"), json!({})).is(404);
    assert_eq!(server.admin().get("/v1/deliveries").is(200)["items"], json!([]));

    let other = server.admin().prompt("Not the bot's");
    let found = server.admin().get(&format!("{path}/{}/events", other.agent)).is(404);
    assert_eq!(found["error"], "session_not_found");
}
