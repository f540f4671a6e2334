//! `browser`, in local runs.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use drover_protocol::{Api, EventBody};
use drover_testkit::Site;
use serde_json::json;

use super::{Move, Processes, browser, check, click, open, play, playing, serve_site, shell};
use crate::support::{Fixture, assert_contains};

fn refused(fixture: &Fixture) -> Vec<String> {
    let hosts = fixture.log().into_iter().filter_map(|event| match event {
        EventBody::ConnectionRefused { host, port, .. } => Some(format!("{host}:{port}")),
        _ => None,
    });
    hosts.collect()
}

fn allow(fixture: &Fixture, host: &str) {
    fixture.add_config(&format!("[network]\nallow = [{host:?}]"));
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn it_works_a_page_and_makes_no_requests_of_its_own() {
    let on = |element: &str, action: &str, text: &str, expected| {
        browser(json!({"action": action, "ref": element, "text": text}), expected)
    };
    let moves = [
        serve_site(),
        open("controls.html", "Half an emoji: \u{fffd}"),
        on("textbox \"Word\"", "type", "né \"1\"", r#"Word is né \"1\""#),
        on("textbox \"Word\"", "type", "", "text \"Word is\""),
        on("Date \"Day\"", "type", "2031-02-03", "Day is 2031-02-03"),
        on("combobox", "select", "Huge", r#"Its options are ["Small","Large"]"#),
        on("combobox", "select", "Large", "Size is l"),
        on("button \"Ask\"", "type", "x", "It takes no text"),
        click("checkbox", "checkbox \"Gift\" checked"),
        click("button \"Ask\"", "A dialog is open: prompt \"Who?\""),
        browser(json!({"action": "read"}), "A dialog is open"),
        browser(json!({"action": "dialog", "accept": true, "text": "Me"}), "Answer is Me"),
        click("button \"Fail\"", "ReferenceError: nothing is not defined"),
        browser(json!({"action": "console"}), "console.error: Oh no {n: 1}"),
        browser(json!({"action": "console"}), "/absent: HTTP 404"),
        click("button \"Later\"", "Controls"),
        browser(json!({"action": "wait", "text": "At last"}), "At last"),
        browser(json!({"action": "wait", "text": "Never", "timeout_ms": 300}), "did not appear"),
        browser(json!({"action": "press", "key": "Control+b"}), "Pressed KeyB"),
        click("button \"Below\"", "covered by <i id=\"lid\""),
        click("button \"Inner\"", "From the frame"),
        browser(json!({"action": "hover", "ref": "text \"Plain text\""}), "Hovered"),
        browser(json!({"action": "scroll", "dy": 250}), "Wheel by 250"),
        click("button \"Far\"", "Reached"),
        click("link \"Shop\"", "Tab 2: \"Corner shop\""),
        click("button \"Far\"", "There is no element"),
        browser(json!({"action": "tab", "tab": 1}), "Also open: tab 2"),
        browser(json!({"action": "close_tab"}), "heading \"Corner shop\""),
        open("pad.html", "textbox \"Pad\""),
        browser(json!({"action": "back"}), "heading \"Corner shop\""),
    ];
    let fixture = play(&moves);
    fixture.run(&["go"]).exits(0);
    check(&fixture, &moves);
    assert_eq!(refused(&fixture), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn it_obeys_the_network_policy_and_a_blocked_host_is_named() {
    let barred = Site::start(|_| (200, "Private".into()));
    let page = format!("<!doctype html><p>Public<img src={:?}>", barred.url("/pixel"));
    let listed = Site::start(move |_| (200, page.clone()));
    let go = |url: String, expected| browser(json!({"action": "navigate", "url": url}), expected);
    let moves = [
        go(listed.url("/"), "text \"Public\""),
        go(barred.url("/"), "HTTP 403"),
        go(format!("https://{}", barred.host()), "ERR_TUNNEL_CONNECTION_FAILED"),
    ];
    let fixture = play(&moves);
    allow(&fixture, &listed.host());
    fixture.run(&["go"]).exits(0);
    for result in check(&fixture, &moves) {
        assert_contains(&result, &format!("The sandbox blocked {}", barred.host()));
    }
    assert!(barred.visits().is_empty());
    assert!(refused(&fixture).iter().all(|host| *host == barred.host()));
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn it_gets_over_pages_that_never_load_or_hang_and_its_own_crash_and_leaves_no_process() {
    // It accepts connections, and never answers.
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let mute = (mute.local_addr().unwrap().to_string(), mute);
    let hurried = |Move(tool, mut arguments, expected)| {
        arguments["timeout_ms"] = 2000.into();
        Move(tool, arguments, expected)
    };
    let crash = r#"lock=$(readlink "$TMPDIR/drover-browser/profile/SingletonLock")
                   kill -KILL "${lock##*-}""#;
    let none_left = "while grep -qs '^chrom' /proc/[0-9]*/comm; do sleep 0.1; done; echo none left";
    let url = format!("http://{}/", mute.0);
    let moves = [
        serve_site(),
        open("", "Corner shop"),
        hurried(browser(json!({"action": "navigate", "url": url}), "did not load within 2s")),
        open("controls.html", "Controls"),
        hurried(click("button \"Spin\"", "The page has stopped answering")),
        shell(none_left, "none left"),
        open("", "Corner shop"),
        shell(&format!("{crash}; {none_left}"), "none left"),
        click("button \"Add tea\"", "The browser has crashed"),
        open("", "Corner shop"),
    ];
    let seen = Arc::new(Mutex::new(None));
    let (noted, last) = (Arc::clone(&seen), moves.len());
    let fixture = playing(Api::Chat, &moves, move |request, step| {
        if request.tool_results().len() == last {
            *noted.lock().unwrap() = Some(Processes::of(request));
        }
        step
    });
    allow(&fixture, &mute.0);
    fixture.run(&["go"]).exits(0);
    check(&fixture, &moves);
    let processes = seen.lock().unwrap().take().unwrap();
    assert!(processes.0.iter().any(|(_, name)| name == "chromium"), "{processes:?}");
    assert_eq!(processes.running(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn with_no_sandbox_it_is_headless_and_there_is_no_desktop() {
    let site = Site::start(|_| (200, "<!doctype html><h1>Hello".into()));
    let moves = [
        browser(json!({"action": "navigate", "url": site.url("/")}), "heading \"Hello\""),
        browser(json!({"action": "screenshot", "path": "shot.png"}), "Saved as shot.png"),
        Move("computer", json!({"action": "screenshot"}), "There is no tool `computer`"),
    ];
    let fixture = play(&moves);
    fixture.run(&["--run-mode", "everything", "go"]).exits(0);
    check(&fixture, &moves);
    assert!(std::fs::read(fixture.repo.join("shot.png")).unwrap().starts_with(b"\x89PNG"));
}
