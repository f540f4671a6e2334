//! What a front says while the database is away.

use drover_testkit::{Latch, Step};
use serde_json::json;

use super::asking;
use super::streams::logged;
use crate::dashboard::Visitor;
use crate::support::{
    ADMIN_KEY, Fixture, Fleet, Reply, Server, Service, assert_contains, wait_until,
};

#[track_caller]
fn is_unavailable(reply: &Reply) {
    assert_eq!(reply.status, 503, "{}", reply.text);
    assert_eq!(reply.header("retry-after"), "5");
    assert_contains(&reply.text, "cannot reach its database");
    assert!(!reply.text.contains("127.0.0.1"), "{}", reply.text);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn every_kind_of_request_gets_503_and_a_stream_sits_the_outage_out() {
    let latch = Latch::new();
    let fixture = Fixture::new([Step::text("Done.").held_until(&latch)]);
    let fleet = Fleet::start(Server::stopped(fixture, ""), 1, 1);
    let (admin, visitor) = (fleet.admin(), Visitor::admin(&fleet));
    let bot = json!({"name": "echo", "instructions": "Echo.", "triggers": [{"on": "webhook"}]});
    admin.post("/v1/automations", bot).is(201);
    let started = admin.prompt("Go");
    let mut stream =
        admin.stream(&format!("{}/events/stream?runId={}", started.path(), started.run), None);
    let mut frames = stream.until(|frame| frame.event == "event");
    fleet.model.wait_for_requests(1);

    fleet.cut(Service::Postgres);
    latch.open();
    let (page, stranger) = (visitor.client(), fleet.anonymous().without_redirects());
    let form = stranger.with("content-type", "application/x-www-form-urlencoded");
    let script = page.with("accept", "application/json");
    let (create, sign_in) = (asking("Go").to_string(), format!("key={ADMIN_KEY}"));
    let (agent, run_stream) = (started.path(), started.stream_path());
    let requests = [
        (&admin, "POST", "/v1/agents", &*create),
        (&admin, "GET", &*agent, ""),
        (&admin, "GET", &*run_stream, ""),
        (&admin, "GET", "/v0/agents", ""),
        (&admin, "GET", "/v1/accounts", ""),
        (&admin, "GET", "/metrics", ""),
        (&admin, "GET", "/bots/echo/v1/logs", ""),
        (&admin, "POST", "/hooks/bots/echo", "{}"),
        (&page, "GET", "/agents", ""),
        (&page, "GET", "/sign-in", ""),
        (&script, "GET", "/agents", ""),
        (&form, "POST", "/sign-in", &*sign_in),
    ];
    std::thread::scope(|scope| {
        for (client, method, path, body) in requests {
            scope.spawn(move || is_unavailable(&client.send(method, path, body)));
        }
    });
    admin.get(&agent).fails(503, "storage_unavailable");
    assert_eq!(admin.get("/bots/echo").is(503)["error"], "storage_unavailable");
    stranger.get("/healthz").is(200);
    // By the second of these, the stream has looked at the store and found it away.
    for _ in 0..2 {
        frames.extend(stream.until(|frame| frame.event == "heartbeat"));
    }

    fleet.mend(Service::Postgres);
    frames.extend(stream);
    assert_eq!(frames.last().unwrap().event, "done");
    wait_until("the front answers", || admin.get(&agent).status == 200);
    assert_eq!(logged(frames), admin.events(&started));
    assert_eq!(admin.finish(&started)["result"], "Done.");
    visitor.page("/agents");
}
