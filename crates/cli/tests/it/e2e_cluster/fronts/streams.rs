//! Streams that begin at one front, and go on or are ended at another.

use drover_protocol::Event;
use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::fleet;
use crate::dashboard::Visitor;
use crate::support::{Client, Fixture, Fleet, Frame, Server, wait_until};

fn last_id(frames: &[Frame]) -> Option<&str> {
    frames.iter().rev().find_map(|frame| frame.id.as_deref())
}

fn text(frames: &[Frame]) -> String {
    let frames = frames.iter().filter(|frame| frame.event == "assistant");
    frames.map(|frame| frame.data["text"].as_str().unwrap()).collect()
}

pub(super) fn logged(frames: Vec<Frame>) -> Vec<Event> {
    let events = frames.into_iter().filter(|frame| frame.event == "event");
    events.map(|frame| serde_json::from_value(frame.data).unwrap()).collect()
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_stream_goes_on_at_another_front_with_no_gap_and_no_repeat() {
    let latch = Latch::new();
    let first = Step::shell("echo working; sleep 1").with_text("Looking. ");
    let mut fleet = fleet([first, Step::text("Found.").held_until(&latch)], "");
    let [here, there] = [0, 1].map(|front| fleet.fronts[front].admin());
    let started = here.prompt("Go");
    let (path, native) =
        (started.stream_path(), format!("{}/events/stream?runId={}", started.path(), started.run));
    let mut frames = here.stream(&path, None).until(|it| it.event == "tool_call");
    let mut own = here.stream(&native, None).until(|it| it.event == "event");

    fleet.fronts[0].kill();
    let rest = (there.stream(&path, last_id(&frames)), there.stream(&native, last_id(&own)));
    latch.open();
    frames.extend(rest.0);
    own.extend(rest.1);
    assert_eq!(text(&frames), "Looking. Found.");
    assert_eq!(frames.iter().filter(|frame| frame.event == "tool_call").count(), 2);
    assert_eq!(logged(own), there.events(&started));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_front_that_drains_leaves_its_streams_to_another() {
    let latch = Latch::new();
    let mut fleet = fleet([Step::text("Done.").held_until(&latch)], "");
    let [here, there] = [0, 1].map(|front| fleet.fronts[front].admin());
    let bot = json!({"name": "chat", "instructions": "Chat.", "triggers": [{"on": "webhook"}]});
    here.post("/v1/automations", bot).is(201);
    let session = here.post("/bots/chat/v1/session", json!({"message": "Go"})).is(200);
    let id = session["sessionId"].as_str().unwrap();
    let (path, lines) = (format!("/v1/agents/{id}/stream"), format!("/bots/chat/v1/session/{id}"));
    fleet.model.wait_for_requests(1);
    let stream = here.stream(&path, None);
    let first_lines = std::thread::scope(|scope| {
        let reading = scope.spawn(|| here.get(&format!("{lines}/stream")).text);
        wait_until("both are open", || fleet.fronts[0].metric("streams_open") == 2.0);
        fleet.fronts[0].stop().exits(0);
        reading.join().unwrap()
    });
    let frames: Vec<_> = stream.collect();
    assert_eq!(frames.last().unwrap().data["code"], "stream_unavailable");

    let mut rest = there.stream(&path, last_id(&frames));
    latch.open();
    assert_eq!(text(&rest.until(|frame| frame.data["type"] == "turn-ended")), "Done.");
    there.post(&format!("/v1/agents/{id}/archive"), json!({})).is(200);
    let last: Value = serde_json::from_str(first_lines.lines().last().unwrap()).unwrap();
    let next = last["index"].as_u64().unwrap() + 1;
    let other_lines = there.get(&format!("{lines}/stream?startIndex={next}")).text;
    assert_eq!(first_lines + &other_lines, there.get(&format!("{lines}/events")).text);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn half_a_reply_is_not_sent_again_by_another_front() {
    let fleet = fleet([Step::text("Voilà the answer").stalled()], "");
    let started = fleet.fronts[0].admin().prompt("Go");
    let stream = |front: usize, after: Option<&str>| {
        fleet.fronts[front].admin().stream(&started.stream_path(), after)
    };
    let is_text = |frame: &Frame| frame.data["type"] == "text-delta";
    let frames = stream(0, None).until(is_text);
    // The other front has the draft as well, and so could repeat it.
    let mut fresh = stream(1, None);
    assert_eq!(text(&fresh.until(is_text)), text(&frames));
    let resumed = stream(1, last_id(&frames));
    fleet.admin().send("POST", &format!("{}/cancel", started.run_path()), "").is(200);
    assert_eq!(text(&resumed.collect::<Vec<_>>()), "");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn what_is_changed_at_one_front_ends_streams_at_another() {
    let mut fleet = fleet([], "");
    fleet.prefer(1);
    let (member, key) = fleet.new_member("ada", &[]);
    let [kept, archived] = ["One", "Two"].map(|text| member.prompt(text));
    member.finish(&kept);
    member.finish(&archived);
    let elsewhere = fleet.fronts[0].admin();
    // A stream's own look at the store comes with its first heartbeat.
    let last_of = |client: &Client, path: &str, change: &dyn Fn()| {
        let mut stream = client.stream(&format!("{path}/stream"), None);
        stream.until(|frame| frame.data["type"] == "turn-ended");
        change();
        let mut rest: Vec<_> = stream.collect();
        assert!(rest.iter().all(|frame| frame.event != "heartbeat"), "{rest:?}");
        rest.pop().unwrap()
    };

    let archive =
        || drop(elsewhere.post(&format!("{}/archive", archived.path()), json!({})).is(200));
    assert_eq!(last_of(&member, &archived.path(), &archive).event, "done");
    let revoke = || drop(elsewhere.delete(&format!("/v1/keys/{key}")).is(200));
    assert_eq!(last_of(&member, &kept.path(), &revoke).data["code"], "api_key_not_found");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_browser_that_signed_in_at_one_front_is_known_at_another() {
    let fleet = fleet([], "");
    let visitor = Visitor::admin(&fleet);
    let signed_in = visitor.send("/sign-in", &[("key", crate::support::ADMIN_KEY)]);
    let (cookie, _) = signed_in.header("set-cookie").split_once(';').unwrap();
    let there = fleet.fronts[1].anonymous().without_redirects().with("cookie", cookie);
    assert_eq!(there.get("/agents").status, 200);

    let form = there.with("content-type", "application/x-www-form-urlencoded");
    form.send("POST", "/sign-out", &format!("csrf={}", visitor.token())).is(303);
    assert!(visitor.get("/agents").location().starts_with("/sign-in"));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_stream_is_told_of_a_runs_end_and_does_not_wait_for_its_next_heartbeat() {
    let fleet = Fleet::start(Server::stopped(Fixture::new([]), ""), 2, 0);
    let [here, there] = [0, 1].map(|front| fleet.fronts[front].admin());
    let cancel = |run: String| here.post(&format!("{run}/cancel"), json!({})).is(200);
    let first = here.prompt("Go");
    cancel(first.run_path());
    let mut stream = there.stream(&format!("{}/events/stream", first.path()), None);
    // Now the other front has both heard of the latest event and read it.
    let second = here.follow_up(&first, "More");
    let prompt = here.events(&second).pop().unwrap().seq;
    stream.until(|frame| frame.data["seq"] == prompt);

    stream.until(|frame| frame.event == "heartbeat");
    cancel(second.run_path());
    let next = stream.next().unwrap();
    assert_eq!(next.data["seq"], prompt + 1, "{next:?}");
}
