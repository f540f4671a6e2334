//! Home folders that releases have written, a `VERSION.tar.zst` each. This build must open every
//! one whole and go on working in it. An archive never changes once its version is released.

mod writing;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use drover_testkit::{ScriptedModel, Slack, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::automations::run_of;
use crate::support::{Fixture, Launch, Server, Started, assert_contains, wait_until};

/// These stand in an archive's `config.toml` for the stand-ins' addresses.
const MODEL_URL: &str = "http://model.invalid/v1";
const SLACK_URL: &str = "http://slack.invalid/api";

/// Where homes are written. Paths are stored, and this one says nothing of the writer's machine.
const ROOT: &str = "/tmp/drover-sample";

const SECRET: &str = "a-sample-secret";
const CONTENTS: &str = "contents.json";

/// What only the writer of a home knew. It lies in the home, as [`CONTENTS`].
#[derive(Serialize, Deserialize)]
struct Contents {
    member_key: String,
    revoked_key: String,
    hook_key: String,
    local_agent: String,
    /// Of an agent and its run.
    packed: [String; 2],
    asking: [String; 2],
    seen_delivery: String,
}

#[test]
fn every_old_home_opens_whole_and_work_goes_on() {
    let files = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = files.filter(|it| it.extension().unwrap() == "zst").collect();
    assert!(!archives.is_empty());
    for archive in archives {
        println!("{}", archive.display());
        let slack = Slack::start();
        let (mut server, contents) = unpack(&archive, &slack);
        local_agent_goes_on(&server, &contents);
        server.restart();
        people_are_known(&server, &contents);
        packed_agent_goes_on(&server, &contents);
        wait_until("the owed effect is sent", || posted(&slack, "Owed.") > 0);
        waiting_run_goes_on(&server, &contents);
        bot_remembers(&server, &contents);
        folder_bot_rolls_back(&server);
        assert_eq!([posted(&slack, "Owed."), posted(&slack, "Sent.")], [1, 0]);
        let log = server.stop().exits(0).stderr;
        assert!(!log.contains("ERROR") && !log.contains("unknown key"), "{log}");
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/old_homes")
}

/// Obeys the last `<<shell COMMAND>>` or `<<TOOL TEXT>>`, and answers with the tool's result.
fn stopped_server() -> Server {
    let model = ScriptedModel::respond_with(|request| {
        if request.history().last().unwrap()["role"] == "tool" {
            return Step::text(request.tool_results().pop().unwrap());
        }
        let prompts = request.user_texts().concat();
        let order = prompts.rsplit_once("<<").and_then(|it| it.1.split_once(">>"));
        match order.and_then(|it| it.0.split_once(' ')) {
            Some(("shell", command)) => Step::shell(command),
            Some(("memory", text)) => {
                Step::call("memory", json!({"action": "append", "text": text}))
            }
            Some((tool, text)) => Step::call(tool, json!({"text": text})),
            None => Step::text("Nothing to do."),
        }
    });
    let mut server = Server::alone(Fixture::with_model(model, drover_protocol::Api::Chat), "");
    server.env.extend(Slack::ENV.map(|(name, value)| (name.to_owned(), value.to_owned())));
    server
}

fn unpack(archive: &Path, slack: &Slack) -> (Server, Contents) {
    let server = stopped_server();
    let home = &server.drover_home;
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(archive).unwrap()).unwrap());
    archive.set_preserve_permissions(true);
    archive.unpack(home).unwrap();
    let config = server.read(home.join("config.toml")).replace(MODEL_URL, &server.model.base_url());
    server.set_config(&config.replace(SLACK_URL, &slack.api_url()));
    let contents = serde_json::from_str(&server.read(home.join(CONTENTS))).unwrap();
    (server, contents)
}

fn local_agent_goes_on(server: &Server, contents: &Contents) {
    let shown = server.command(&["agent", "show", &contents.local_agent]).finish();
    assert_contains(&shown.exits(0).stdout, "from-a-local-run");
    // An agent goes on only in its own folder, which is no part of a home.
    fs::create_dir_all(Path::new(ROOT).join("shop")).unwrap();
    server.run(&["--resume", &contents.local_agent, "<<shell echo again>>"]).exits(0);
    assert_eq!(server.last_request().tool_results(), ["from-a-local-run", "again"]);
}

fn people_are_known(server: &Server, contents: &Contents) {
    let member = server.client(&contents.member_key);
    assert_eq!(member.get("/v1/me").is(200)["userEmail"], "member@example.com");
    member.get("/v1/audit").is(403);
    server.client(&contents.revoked_key).get("/v1/me").is(401);
    assert_contains(&server.admin().get("/v1/users").text, "example.com/acme/*");
    assert_contains(&server.admin().get("/v1/audit?limit=100").text, "TOKEN");
    assert!(!server.admin().get("/v1/usage?since=2020-01-01").is(200)["items"][0].is_null());
}

fn packed_agent_goes_on(server: &Server, contents: &Contents) {
    let (member, before) = (server.client(&contents.member_key), started(&contents.packed));
    member.finish(&before);
    let link = format!("{}/artifacts/download?path=artifacts/report.txt", before.path());
    let link = text(&member.get(&link).is(200)["url"]);
    assert_eq!(server.anonymous().get(&link[link.find("/downloads/").unwrap()..]).text, "report\n");
    let (start, end) = SECRET.split_at(4);
    let order = format!("<<shell cat link ~/note; test $TOKEN = {start}'{end}' && echo known>>");
    let run = member.finish(&member.follow_up(&before, &order));
    assert_eq!(run["result"], "in the workspace\nat home\nknown");
}

fn waiting_run_goes_on(server: &Server, contents: &Contents) {
    let admin = server.admin();
    let question = admin.get("/v1/approvals").is(200)["items"][0].clone();
    assert_eq!(question["question"]["subject"]["command"], "echo approved");
    admin.post(&format!("/v1/approvals/{}", text(&question["id"])), json!({"allow": true})).is(200);
    assert_eq!(admin.finish(&started(&contents.asking))["result"], "approved");
}

fn bot_remembers(server: &Server, contents: &Contents) {
    let (seen, _) = call(server, &contents.hook_key, "seen", writing::SEEN);
    assert_eq!(seen, contents.seen_delivery);
    let (_, run) = call(server, &contents.hook_key, "new", "Hello");
    server.admin().finish(&run);
    assert_contains(&server.last_request().system(), "You are the second crier.");
    assert_contains(&server.last_request().system(), "A note from before.");
}

fn folder_bot_rolls_back(server: &Server) {
    let admin = server.admin();
    admin.post("/v1/automations/helper/rollback", json!({"revision": 1})).is(200);
    let delivery = admin.post("/v1/automations/helper/runs", json!({})).is(202);
    admin.finish(&run_for(server, &text(&delivery["id"])));
    assert_contains(&server.last_request().system(), "You are the first helper.");
    assert_contains(&server.last_request().system(), "About tides");
}

/// The delivery that a call of the bot `crier` makes, and its run.
fn call(server: &Server, key: &str, once: &str, body: &str) -> (String, Started) {
    let caller = server.client(key).with("idempotency-key", once);
    let delivery = text(&caller.send("POST", "/hooks/bots/crier", body).is(202)["id"]);
    let run = run_for(server, &delivery);
    (delivery, run)
}

fn run_for(server: &Server, delivery: &str) -> Started {
    let path = format!("/v1/deliveries/{delivery}");
    let outcome = || server.admin().get(&path).is(200)["bots"].get(0).cloned().unwrap_or_default();
    wait_until("the delivery has its run", || outcome()["runId"].is_string());
    run_of(&outcome())
}

fn posted(slack: &Slack, text: &str) -> usize {
    slack.posted().iter().filter(|message| message.text == text).count()
}

fn started([agent, run]: &[String; 2]) -> Started {
    Started { agent: agent.clone(), run: run.clone() }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
