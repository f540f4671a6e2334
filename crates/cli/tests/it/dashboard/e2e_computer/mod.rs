//! The Desktop and Preview tabs, with a real desktop and a real app in the sandbox.

use std::thread;
use std::time::Duration;

use drover_protocol::EventBody;
use drover_testkit::{Latch, Step};
use serde_json::json;

use super::Visitor;
use super::e2e_dashboard::browse;
use super::previews::Preview;
use super::visitor::key_of;
use crate::support::{Fixture, Server, Started, assert_contains, wait_until};

pub(crate) const APP: &str = include_str!("app.py");
/// On the sandbox's own loopback.
const PORT: &str = "18475";

/// An agent of ada's that starts the app, and then takes `steps`.
fn with_app(steps: impl IntoIterator<Item = Step>) -> (Server, Started) {
    let start = Step::shell(format!(
        "/usr/bin/python3 app.py {PORT} > \"$TMPDIR/app\" 2>&1 &
         until grep -qs Serving \"$TMPDIR/app\"; do sleep 0.05; done; echo new > made"
    ));
    let fixture = Fixture::new([start].into_iter().chain(steps));
    fixture.write("app.py", APP);
    let server = Server::start(fixture);
    let url = server.remote("pad").url;
    let (ada, _) = server.new_member("ada", &[&url]);
    let started = ada.create(json!({"prompt": {"text": "Try the pad"}, "repos": [{"url": url}]}));
    server.model.wait_for_requests(2);
    (server, started)
}

#[test]
#[ignore = "needs Python"]
fn a_preview_keeps_drovers_cookies_from_the_app_and_outlasts_a_look_at_the_diff() {
    let latch = Latch::new();
    let (server, started) = with_app([Step::text("Done.").held_until(&latch)]);
    let (visitor, page) = (Visitor::admin(&server), format!("/agents/{}", started.agent));
    assert_contains(&visitor.page(&format!("{page}/preview")), &format!("localhost:{PORT}"));
    let preview = Preview::open(&server, &visitor, &started.agent, PORT);
    let cookies =
        format!("a=1; drover_sign_in=x; {}; __Host-drover_theme=y; b=2", preview.cookie());
    let inside = preview.with_cookies(&cookies);

    let body = "long ".repeat(200_000);
    let sender = inside.with("origin", &preview.origin).with("x-forwarded-for", "192.0.2.1");
    let seen = sender.send("POST", "/v1/agents?q=%20", &body).is(200);
    assert_eq!([&seen["path"], &seen["cookie"]], ["/v1/agents?q=%20", "a=1; b=2"]);
    assert_eq!(seen["host"], format!("localhost:{PORT}"));
    assert_eq!(seen["origin"], format!("http://localhost:{PORT}"));
    assert!(seen["body"] == body && seen["x-forwarded-for"].is_null());
    let reply = inside.get("/away");
    assert_eq!(reply.header("location"), format!("{}/there", preview.origin));
    assert_eq!(Vec::from_iter(reply.headers.get_all("set-cookie")), ["cart=tea; Path=/"]);
    assert!(!reply.headers.contains_key("x-accel-redirect"));

    latch.open();
    server.admin().finish(&started);
    // These come at once, when the sandbox may not yet count as lingering.
    visitor.page(&format!("{page}/changes"));
    server.admin().get(&format!("{}/diff", started.path())).is(409);
    assert_contains(&visitor.page(&format!("{page}/preview")), "stays up until");
    assert_contains(&inside.get("/").text, "textarea");

    let mut endless = inside.stream("/endless", None);
    assert_eq!(endless.next().unwrap().data, 1);
    visitor.post("/sign-out", &[]).is(303);
    assert_eq!(endless.next(), None);

    server.admin().stream(&format!("{}/changes", started.path()), None).wait_for_end();
    let tab = format!("{page}/preview");
    wait_until("a pull has ended it", || {
        Visitor::admin(&server).page(&tab).contains("has stopped")
    });
}

#[test]
#[ignore = "needs Chromium and Python"]
fn a_preview_opens_in_a_browser_and_its_websocket_ends_with_the_sign_in() {
    let (server, started) = with_app([Step::hang()]);
    browse(&server, "../e2e_computer/preview", json!({"agent": started.agent, "port": PORT}));
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn a_person_takes_over_the_desktop_types_and_hands_back() {
    let url = format!("http://localhost:{PORT}/");
    let read = || Step::call("browser", json!({"action": "read"}));
    let latch = Latch::new();
    let (server, started) = with_app([
        Step::call("browser", json!({"action": "navigate", "url": url, "timeout_ms": 120_000})),
        read().held_until(&latch),
        read(),
        Step::text("Done."),
    ]);
    // Once the person has control, nothing else holds the agent back.
    let (admin, watched) = (server.admin(), started.clone());
    thread::spawn(move || {
        let is_taken = |body: &EventBody| matches!(body, EventBody::ControlTaken { .. });
        while !admin.events(&watched).iter().any(|event| is_taken(&event.body)) {
            thread::sleep(Duration::from_millis(200));
        }
        latch.open();
    });
    let given = json!({"agent": started.agent, "key": key_of(&server, "ada")});
    browse(&server, "../e2e_computer/desktop", given);

    let results = server.last_request().tool_results();
    assert_contains(&results[2], "Not run: a person has used the desktop");
    assert_contains(&results[3], "value=\"Hi, Zo & g a? From a phone\"");
    let log = server.admin().get("/v1/audit?action=agent.take_control").is(200);
    assert_eq!([&log["items"][0]["user"], &log["items"][0]["target"]], ["ada", &started.agent]);
}
