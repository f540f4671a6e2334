//! `computer`, and a server's agent that shows its work.

use std::path::PathBuf;

use drover_protocol::Api;
use drover_testkit::Step;
use serde_json::json;

use super::{
    Move, Processes, assert_playable, browser, check, click, computer, open, play, playing,
    serve_site, shell,
};
use crate::support::{Server, Started};

/// Into the target folder, where a person can look at it.
fn download(server: &Server, agent: &Started, name: &str) -> PathBuf {
    let link = format!("{}/artifacts/download?path=artifacts/{name}", agent.path());
    let link = server.admin().get(&link).is(200);
    let mut reply = ureq::get(link["url"].as_str().unwrap()).call().unwrap();
    let file = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, reply.body_mut().read_to_vec().unwrap()).unwrap();
    file
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn an_agent_fixes_an_app_clicks_through_it_and_attaches_a_screenshot_and_a_video() {
    let fix = json!({
        "path": "index.html",
        "old_string": "sum += button.dataset.price",
        "new_string": "sum += Number(button.dataset.price)",
    });
    let order = json!({"action": "type", "ref": "textbox", "text": "Zoë", "submit": true});
    let moves = [
        serve_site(),
        Move("load_tools", json!({"names": ["browser", "computer"]}), "browser, computer"),
        open("", "Total: $0"),
        click("button \"Add tea\"", "Total: $04"),
        Move("edit", fix, "index.html"),
        open("", "Total: $0"),
        computer(json!({"action": "start_recording", "path": "artifacts/shop.mp4"}), "Recording"),
        click("button \"Add tea\"", "Total: $4"),
        click("button \"Add cake\"", "Total: $10"),
        browser(order, "Thank you, Zoë. You paid $10."),
        browser(json!({"action": "screenshot", "path": "artifacts/shop.png"}), "Saved as"),
        computer(json!({"action": "stop_recording"}), "Saved as artifacts/shop.mp4"),
    ];
    let server = Server::start(play(&moves));
    let (remote, admin) = (server.remote("shop"), server.admin());
    let prompt = json!({"text": "The total is wrong."});
    let started = admin.create(json!({"prompt": prompt, "repos": [{"url": remote.url}]}));
    admin.finish(&started);
    check(&server, &moves);

    let pushed = server.git_in(&remote, &["log", "--all", "-1", "--format=", "--name-only"]);
    assert_eq!(pushed, "index.html\n");
    assert!(
        std::fs::read(download(&server, &started, "shop.png")).unwrap().starts_with(b"\x89PNG")
    );
    assert_playable(&download(&server, &started, "shop.mp4"));
    assert!(!server.log().contains("a connection was refused"));

    // The app outlives its run, until the workspace is needed again.
    let processes = Processes::of(&server.last_request());
    assert!(processes.running().contains(&"python3"), "{processes:?}");
    admin.finish(&admin.follow_up(&started, "Thanks."));
    assert_eq!(processes.running(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn a_recording_is_finished_when_its_run_is_cancelled_and_nothing_lingers() {
    let moves = [
        serve_site(),
        computer(json!({"action": "start_recording", "path": "artifacts/a:cut.mp4"}), "Recording"),
    ];
    let server = Server::start(playing(Api::Chat, &moves, |request, step| {
        if request.tool_results().len() == 2 { Step::hang() } else { step }
    }));
    let admin = server.admin();
    let started = admin.prompt("Go");
    server.model.wait_for_requests(3);
    check(&server, &moves);
    let processes = Processes::of(&server.last_request());
    assert!(processes.running().contains(&"ffmpeg"), "{processes:?}");
    admin.post(&format!("{}/cancel", started.run_path()), json!({})).is(200);
    assert_eq!(admin.wait(&started)["status"], "CANCELLED");
    assert_playable(&download(&server, &started, "a:cut.mp4"));
    assert_eq!(processes.running(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn the_mouse_and_the_keyboard_reach_the_browsers_window() {
    let moves = [
        serve_site(),
        open("pad.html", "textbox \"Pad\""),
        computer(json!({"action": "click", "x": 600, "y": 500}), "1280 by 800"),
        computer(json!({"action": "type", "text": "--help; $(no) Üëx"}), "The screen"),
        computer(json!({"action": "press", "key": "Backspace"}), "The screen"),
        computer(json!({"action": "press", "key": "+"}), "The screen"),
        computer(json!({"action": "scroll", "x": 600, "y": 500, "dy": 2}), "The screen"),
        computer(json!({"action": "drag", "x": 9, "y": 500, "to_x": 90, "to_y": 600}), "screen"),
        computer(json!({"action": "click", "x": 1280, "y": 0}), "off the screen"),
        computer(json!({"action": "stop_recording"}), "Nothing is being recorded"),
        browser(json!({"action": "read"}), "value=\"--help; $(no) Üë+\""),
        shell("DISPLAY=:0 xdotool getactivewindow getwindowname", "Pad"),
    ];
    let fixture = play(&moves);
    fixture.run(&["go"]).exits(0);
    check(&fixture, &moves);
}

#[test]
#[ignore = "needs Chromium and a desktop"]
fn each_wire_format_carries_screenshots_and_old_ones_are_left_out() {
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        let moves = [(); 9].map(|()| computer(json!({"action": "screenshot"}), "The screen"));
        let fixture = playing(api, &moves, |_, step| step);
        fixture.run(&["go"]).exits(0);
        check(&fixture, &moves);
        let requests = fixture.model.requests();
        let pngs = requests.iter().map(|it| it.body.to_string().matches("iVBORw0KGgo").count());
        assert_eq!(pngs.collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 3], "{api:?}");
    }
}
