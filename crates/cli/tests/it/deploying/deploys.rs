//! `drover deploy`, with bots that need no Node.

use drover_testkit::{Latch, Step};
use serde_json::json;

use super::{Chat, deploy, write_project};
use crate::support::{Fixture, Launch, Server, assert_contains};

const FILES: &str = "/v1/automations/helper/files";

#[test]
fn a_run_keeps_its_revision_a_bad_deploy_changes_nothing_and_a_rollback_goes_back() {
    let latch = Latch::new();
    let server = Server::start(Fixture::new([Step::shell("true").held_until(&latch)]));
    write_project(&server, "You are the first.");
    let address = deploy(&server, &[]).exits(0).says("as revision 1").stdout;
    assert_eq!(address, format!("{}/bots/helper\n", server.url));
    deploy(&server, &[]).exits(0).says("Nothing has changed");
    deploy(&server, &["--rollback"]).exits(1).says("no earlier revision");

    let mut chat = Chat::open(&server.admin(), json!({"message": "Go"}));
    server.model.wait_for_requests(1);
    write_project(&server, "You are the second.");
    deploy(&server, &[]).exits(0).says("as revision 2");
    latch.open();
    chat.after(1);
    assert_contains(&server.last_request().system(), "You are the first.");

    // Only the server can tell that this one is wrong.
    server.write("helper/bot/agent.toml", "\nenvironment = \"nowhere\"\n");
    deploy(&server, &[]).exits(2).says("bot/agent.toml:2");
    std::fs::remove_file(server.repo.join("helper/bot/instructions.md")).unwrap();
    deploy(&server, &[]).exits(2).says("instructions.md");
    chat.say("Again");
    chat.after(2);
    assert_contains(&server.last_request().system(), "You are the second.");

    deploy(&server, &["--rollback"]).exits(0).says("back to revision 1");
    chat.say("Once more");
    chat.after(3);
    assert_contains(&server.last_request().system(), "You are the first.");
    assert_contains(&server.last_request().system(), "About tides");
}

#[test]
fn export_gives_back_what_was_sent_which_is_never_an_ignored_file() {
    let server = Server::start(Fixture::new([]));
    write_project(&server, "You help.");
    server.write("helper/bot/sandbox/workspace/logo.bin", [0, 159, 255]);
    server.write("helper/.gitignore", "*.log\n");
    for private in [".env", "bot/.env.local", "bot/debug.log", "bot/node_modules/x/a.md"] {
        server.write(format!("helper/{private}"), "KEY=private");
    }
    let sent = "bot/instructions.md\nbot/sandbox/workspace/logo.bin\nbot/skills/tides.md\n";
    assert_eq!(deploy(&server, &["--dry-run"]).exits(0).stdout, sent);
    server.admin().get(FILES).is(404);
    deploy(&server, &[]).exits(0);
    let stored = server.admin().get(FILES).is(200);
    let paths: Vec<_> = stored["files"].as_object().unwrap().keys().collect();
    assert_eq!(paths, sent.lines().collect::<Vec<_>>());

    server.cli(&["automation", "export", "helper", "copy/helper"]).finish().exits(0);
    let logo = std::fs::read(server.repo.join("copy/helper/bot/sandbox/workspace/logo.bin"));
    assert_eq!(logo.unwrap(), [0, 159, 255]);
    server.cli(&["deploy", "--dir", "copy/helper"]).finish().exits(0).says("Nothing has changed");
    let edit = json!({"instructions": "Less.", "revision": 1}).to_string();
    let refused = server.admin().send("PUT", "/v1/automations/helper", &edit);
    assert_contains(&refused.fails(409, "conflict"), "drop its files");
}

#[test]
fn only_its_manager_deploys_a_bot_reads_its_files_or_sets_its_secrets() {
    let server = Server::start(Fixture::new([]));
    let (ann, bo) = (server.member("ann"), server.member("bo"));
    let upload =
        |scope: &str, path: &str| json!({"files": {path: "SGku"}, "scope": scope}).to_string();
    let good = upload("team_visible", "bot/instructions.md");
    ann.send("PUT", FILES, &upload("team_owned", "bot/instructions.md")).is(403);
    ann.send("PUT", FILES, &upload("private", "../instructions.md")).is(400);
    ann.send("PUT", "/v1/automations/a%20b/files", &good).is(400);
    ann.send("PUT", FILES, &good).is(200);
    let secret = json!({"value": "a long secret", "scope": "bot:helper"}).to_string();
    for other in [bo, server.admin()] {
        other.send("PUT", FILES, &good).is(403);
        other.get(FILES).is(403);
        other.send("PUT", "/v1/secrets/TOKEN", &secret).is(403);
    }
    ann.send("PUT", "/v1/secrets/TOKEN", &secret).is(200);
    assert_eq!(ann.get("/v1/secrets").is(200)["items"][0]["scope"], "bot:helper");

    // They were a person's.
    server.cli(&["automation", "scope", "helper", "team_owned"]).finish().exits(0);
    assert_eq!(server.admin().get("/v1/secrets").is(200)["items"], json!([]));
}

#[test]
fn a_failing_eval_stops_a_deploy_that_requires_them() {
    let server = Server::start(Fixture::new([Step::text("Ebb."), Step::text("Flood.")]));
    write_project(&server, "You help.");
    let case = "send = \"Which?\"\n[[expect]]\nreply = { includes = \"Flood\" }\n";
    server.write("helper/evals/tide.eval.toml", case);
    deploy(&server, &["--require-evals"]).exits(1);
    server.admin().get(FILES).is(404);
    deploy(&server, &["--require-evals"]).exits(0).says("as revision 1");
}

#[test]
fn a_bots_files_are_stored_encrypted() {
    let server = Server::start(Fixture::new([]));
    write_project(&server, "You help.");
    deploy(&server, &[]).exits(0);
    assert_contains(&server.admin().get(FILES).text, "tides.md");
    assert!(server.database_holds("helper") && !server.database_holds("tides.md"));
}
