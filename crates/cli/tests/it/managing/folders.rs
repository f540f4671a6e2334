use drover_testkit::Step;
use serde_json::json;

use super::{ALL, at, bot, call_webhook, column, run_now};
use crate::support::{Fixture, Launch, Server};

fn serve(server: &mut Server, folders: &[&str]) {
    let flags = folders.iter().map(|name| format!("--bot={}", server.repo.join(name).display()));
    server.args = flags.collect();
    server.restart();
}

#[test]
fn a_served_folder_is_the_teams_and_changes_only_with_its_files() {
    let mut server = Server::stopped(Fixture::new([]), "");
    server.write("one/bot/instructions.md", "First.");
    server.write("one/package.json", r#"{"name": "@acme/greeter"}"#);
    server.write("two/bot/instructions.md", "Second.");
    server.write("two/bot/agent.toml", "[[triggers]]\non = \"webhook\"");
    serve(&mut server, &["one", "two/bot"]);
    let printed = server.printed();
    let key = json!(printed.split_whitespace().find(|it| it.starts_with("drover_hook_")).unwrap());
    let admin = server.admin();
    assert_eq!(column(&admin, ALL, "name"), ["greeter", "two"]);
    assert_eq!(column(&admin, ALL, "scope"), ["team_owned"; 2]);
    assert_eq!(column(&admin, ALL, "runsAs"), ["team"; 2]);
    admin.finish(&run_now(&admin, "greeter"));
    for (method, below, body) in [
        ("PUT", "two", bot("two", json!({"revision": 1}))),
        ("POST", "two/rollback", json!({"revision": 1})),
        ("POST", "two/disable", json!({})),
        ("POST", "two/scope", json!({"scope": "private"})),
        ("DELETE", "two", json!({})),
    ] {
        admin.send(method, &at(below), &body.to_string()).fails(409, "conflict");
    }
    let mut edit = server.cli(&["automation", "edit", "two"]);
    edit.env("EDITOR", "false").finish().exits(1).says("served from a folder");

    server.write("one/bot/instructions.md", "First, again.");
    server.restart();
    assert_eq!(column(&server.admin(), ALL, "revision"), [2, 1]);
    assert!(!server.printed().contains("drover_hook_"));
    assert_eq!(call_webhook(&server, "two", &key), 202);
}

#[test]
fn a_bot_whose_flag_is_dropped_stops_and_can_come_back() {
    let mut server = Server::stopped(Fixture::new([Step::hang()]), "");
    server.write("greeter/bot/instructions.md", "Greet.");
    serve(&mut server, &["greeter"]);
    let started = run_now(&server.admin(), "greeter");
    server.model.wait_for_requests(1);
    server.command(&["serve", "--listen", "0"]).finish().exits(1);
    assert_eq!(column(&server.admin(), ALL, "enabled"), [true], "a second server changes nothing");

    serve(&mut server, &[]);
    assert_eq!(column(&server.admin(), ALL, "enabled"), [false]);
    assert_eq!(server.admin().wait(&started)["status"], "CANCELLED");
    assert_eq!(server.model.requests().len(), 1);

    serve(&mut server, &["greeter"]);
    let back = server.admin().get(&at("greeter")).is(200);
    assert_eq!((&back["enabled"], &back["revision"]), (&json!(true), &json!(1)));
}

#[test]
fn a_bad_folder_stops_the_start_by_file_and_line_and_changes_nothing() {
    let mut server = Server::start(Fixture::new([]));
    server.member("ada").post(ALL, bot("taken", json!({}))).is(201);
    server.kill();
    for name in ["good", "bad", "taken", "coded", "other/good"] {
        server.write(format!("{name}/bot/instructions.md"), "Go.");
    }
    server.write("coded/bot/tools/add.ts", "const = 1;");
    server.write(
        "bad/bot/agent.toml",
        "extra_tools = [\n  \"memory\",\n  \"shout\",\n]\n\n[[triggers]]\non = \"webhook\"\n\n\
         [[triggers]]\non = \"cron\"\ntimezone = \"Berlin\"\n",
    );
    let flags = ["good", "bad", "taken", "coded", "other/good", "other", "nowhere"];
    let mut command = server.command(&["serve", "--listen", "0"]);
    command
        .args(flags.map(|dir| format!("--bot={dir}")))
        .finish()
        .exits(2)
        .says("bad/bot/agent.toml:3: `extra_tools[1]`")
        .says("bad/bot/agent.toml:9: `triggers[1].schedule`")
        .says("bad/bot/agent.toml:11: `triggers[1].timezone`")
        .says("a user's automation has the name `taken`")
        .says("coded/bot/tools/add.ts:1: ")
        .says("another --bot is called `good`")
        .says("other/bot/instructions.md: there is no bot/instructions.md")
        .says("nowhere: cannot be read");
    server.restart();
    assert_eq!(column(&server.admin(), ALL, "name"), ["taken"]);
}
