//! `drover dev`, with bots that need no Node.

use std::os::unix::fs::MetadataExt;

use drover_testkit::Step;
use serde_json::json;

use super::{API, Chat, develop, write_project};
use crate::questions::answer;
use crate::support::{Fixture, Terminal, assert_contains};

#[test]
fn a_save_reloads_and_a_broken_one_leaves_the_last_good_version() {
    let fixture = Fixture::new([]);
    write_project(&fixture, "You are the first.");
    let mut server = develop(fixture, &[]);
    let mut chat = Chat::open(&server.anonymous(), json!({"message": "Go"}));
    chat.after(1);
    server.write("helper/bot/instructions.md", "You are the second.");
    server.process().wait_for_stderr("Reloaded in");
    server.write("helper/bot/agent.toml", "\nmodel = \n");
    server.process().wait_for_stderr("agent.toml:2");
    server.process().wait_for_stderr("last good version");
    chat.say("Again");
    chat.after(2);
    assert_contains(&server.last_request().system(), "You are the second.");

    server.stop().exits(0);
    assert!(!server.drover_home.join("drover.db").exists());
    assert_eq!(std::fs::read_dir(server.root.join("tmp")).unwrap().count(), 0);
}

#[test]
fn programs_here_need_no_key_and_web_pages_get_nothing() {
    let fixture = Fixture::new([]);
    write_project(&fixture, "You help.");
    let server = develop(fixture, &[]);
    let info = |name, value: &str| server.anonymous().with(name, value).get(&format!("{API}/info"));
    assert_eq!(info("origin", &server.url).is(200)["skills"], json!(["tides"]));
    info("host", "localhost:3000").is(200);
    for origin in ["https://example.com", "null", "http://127.0.0.1:1"] {
        assert_eq!(info("origin", origin).is(403)["error"], "cross_origin");
    }
    info("sec-fetch-site", "cross-site").is(403);
    info("host", "localhost.example.com").is(401);
    info("x-forwarded-for", "192.0.2.1").is(401);
    server.anonymous().get("/v1/keys").is(401);
}

#[test]
fn the_terminal_chats_with_the_newest_version_and_answers_its_questions() {
    let note = Step::call("memory", json!({"action": "append", "text": "Likes tea."}));
    let fixture = Fixture::new([note, Step::text("Noted."), Step::text("Second answer.")]);
    write_project(&fixture, "You are the first.");
    fixture.write("helper/bot/agent.toml", "ask = [\"memory\"]\n");
    let mut terminal = Terminal::start(&fixture.command(&["dev", "helper", "--listen", "0"]));
    terminal.wait_for_prompt_after("Type to talk to it");
    terminal.press("I like tea\r");
    answer(&mut terminal, "Likes tea.", "y\r");
    terminal.wait_for_prompt_after("Noted.");
    fixture.write("helper/bot/instructions.md", "You are the second.");
    terminal.wait_for_prompt_after("Reloaded in");
    terminal.press("And now?\r");
    terminal.wait_for_prompt_after("Second answer.");
    terminal.press("\x04");
    assert_eq!(terminal.exits(0).matches("And now?").count(), 1);
    let last = fixture.last_request();
    assert_contains(&last.system(), "You are the second.");
    assert_contains(&last.system(), "Likes tea.");
    assert_eq!(last.user_texts(), ["I like tea", "And now?"]);
}

#[test]
fn other_users_cannot_enter_its_state() {
    let fixture = Fixture::new([]);
    write_project(&fixture, "You help.");
    let server = develop(fixture, &[]);
    let folders = std::fs::read_dir(server.root.join("tmp")).unwrap().map(|it| it.unwrap().path());
    let states = folders.filter(|folder| folder.join("drover.db").exists());
    let modes: Vec<_> = states.map(|it| it.metadata().unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o700]);
}
