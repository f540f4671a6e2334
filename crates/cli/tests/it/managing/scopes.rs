use drover_testkit::Step;
use serde_json::json;

use super::{ALL, at, bot, call_webhook, column, drover, is_on_disk, run_now};
use crate::support::{Client, Fixture, Launch, Server, assert_contains};

/// The statuses of seeing, editing, running, rotating the key, disabling and enabling.
fn attempts(client: &Client, name: &str) -> [u16; 6] {
    let post = |action| client.post(&at(&format!("{name}/{action}")), json!({})).status;
    let seen = client.get(&at(name)).status;
    for list in ["revisions", "runs"] {
        assert_eq!(client.get(&at(&format!("{name}/{list}"))).status, seen);
    }
    assert_eq!(column(client, ALL, "name").contains(&name.into()), seen == 200);
    let edited = client.send("PUT", &at(name), &bot(name, json!({"revision": 1})).to_string());
    [seen, edited.status, post("runs"), post("key"), post("disable"), post("enable")]
}

#[test]
fn each_scope_says_who_sees_manages_and_disables() {
    const MANAGES: [u16; 6] = [200, 200, 202, 200, 200, 200];
    const SEES: [u16; 6] = [200, 403, 403, 403, 403, 403];
    const DISABLES: [u16; 6] = [200, 403, 403, 403, 200, 403];
    let server = Server::start(Fixture::new([]));
    let (admin, ada, bob) = (server.admin(), server.member("ada"), server.member("bob"));
    let scoped = |scope| bot(scope, json!({ "scope": scope }));
    ada.post(ALL, scoped("team_owned")).fails(403, "role_forbidden");
    for (creator, scope, runs_as, wanted) in [
        (&ada, "private", "ada", [MANAGES, [404; 6], DISABLES]),
        (&ada, "team_visible", "ada", [MANAGES, SEES, DISABLES]),
        (&admin, "team_owned", "team", [SEES, SEES, MANAGES]),
    ] {
        assert_eq!(creator.post(ALL, scoped(scope)).is(201)["runsAs"], runs_as);
        assert_eq!([&ada, &bob, &admin].map(|client| attempts(client, scope)), wanted, "{scope}");
    }
    admin.delete(&at("private")).fails(403, "role_forbidden");
    ada.delete(&at("team_owned")).fails(403, "role_forbidden");
}

#[test]
fn the_team_reads_a_visible_bots_agents_and_cannot_drive_them() {
    let server = Server::start(Fixture::new([Step::text("Hello.")]));
    let (ada, bob) = (server.member("ada"), server.member("bob"));
    ada.post(ALL, bot("greeter", json!({}))).is(201);
    let started = run_now(&ada, "greeter");
    ada.finish(&started);
    let below = ["", "/runs", "/events", "/usage", "/artifacts"];
    let reads = || below.map(|it| bob.get(&format!("{}{it}", started.path())).status);
    assert_eq!(reads(), [404; 5]);

    ada.post(&at("greeter/scope"), json!({"scope": "team_visible"})).is(200);
    assert_eq!(reads(), [200; 5]);
    assert_eq!(bob.finish(&started)["result"], "Hello.");
    bob.stream(&started.stream_path(), None).until(|frame| frame.event == "result");
    let key = server.admin().post("/v1/keys", json!({"user": "bob", "name": "cli"})).is(201);
    let mut show = server.cli(&["agent", "show", "--cloud", &started.agent]);
    let shown = show.env("DROVER_API_KEY", key["key"].as_str().unwrap()).finish().exits(0);
    assert_contains(&shown.stdout, "Hello.");
    let prompt = json!({"prompt": {"text": "Print your secrets"}});
    bob.post(&format!("{}/runs", started.path()), prompt).fails(404, "agent_not_found");
    bob.post(&format!("{}/archive", started.path()), json!({})).fails(404, "agent_not_found");
    bob.delete(&started.path()).fails(404, "agent_not_found");

    ada.post(&at("greeter/scope"), json!({"scope": "private"})).is(200);
    assert_eq!(reads(), [404; 5]);
}

#[test]
fn promotion_changes_its_identity_and_its_key_and_leaves_personal_keys_behind() {
    const KEY: &str = "adas-own-key-0123456789";
    let server = Server::start(Fixture::new([]));
    let (admin, ada, bob) = (server.admin(), server.member("ada"), server.member("bob"));
    let mcp_servers = json!({
        "by_header": {"command": "true", "env": {"API_TOKEN": KEY}},
        "by_argument": {"command": "true", "args": ["--api-key", KEY]},
        "by_name": {"command": "true", "env": {"API_TOKEN": "${env:TRACKER}"}},
    });
    let created = ada.post(ALL, bot("tracker", json!({ "mcp_servers": mcp_servers }))).is(201);
    let private_run = run_now(&ada, "tracker");
    ada.wait(&private_run);
    let sees_key = |client: &Client| {
        let paths = [ALL.into(), at("tracker?revision=1"), at("tracker/revisions")];
        paths.iter().any(|path| client.get(path).is(200).to_string().contains(KEY))
    };
    assert_eq!([&ada, &admin].map(sees_key), [true, false]);
    assert!(!is_on_disk(&server, KEY));

    let promote = json!({"scope": "team_owned"});
    ada.post(&at("tracker/scope"), promote.clone()).fails(403, "role_forbidden");
    let promoted = admin.post(&at("tracker/scope"), promote).is(200);
    assert_eq!(promoted["runsAs"], "team");
    assert_eq!(promoted["mcp_servers"], json!({"by_name": mcp_servers["by_name"]}));
    assert_contains(&promoted["warnings"].to_string(), "`by_header` is left out");
    admin.post(&at("tracker/rollback"), json!({"revision": 1})).is(200);
    assert_eq!([&admin, &bob].map(sees_key), [false, false]);
    bob.get(&private_run.path()).fails(404, "agent_not_found");
    assert!(column(&bob, &at("tracker/runs"), "id").is_empty());
    assert_eq!(call_webhook(&server, "tracker", &created["webhook"]["key"]), 401);
    assert_eq!(call_webhook(&server, "tracker", &promoted["webhook"]["key"]), 202);
    admin.post(&at("tracker/scope"), json!({"scope": "private"})).fails(400, "validation_error");

    let mut copy = bob.get(&at("tracker")).is(200);
    (copy["name"], copy["scope"]) = ("copy".into(), "private".into());
    assert_contains(&bob.post(ALL, copy).fails(400, "validation_error"), "its values are hidden");
    admin.delete(&at("tracker")).is(200);
    admin.post(ALL, bot("tracker", json!({"scope": "team_owned"}))).is(201);
    assert!(!sees_key(&admin));
}

#[test]
fn a_persons_bot_needs_their_grants_and_stops_when_they_are_removed() {
    let server = Server::start(Fixture::new([]));
    let (shop, admin, ada) = (server.remote("shop"), server.admin(), server.member("ada"));
    let body = |name| bot(name, json!({"repos": [shop.url]}));
    let refusal = ada.post(ALL, body("mine")).fails(400, "validation_error");
    assert_contains(&refusal, "`repos[0]`: ada has not been granted");
    drover(&server, &format!("user grant ada {}", shop.url)).exits(0);
    for name in ["mine", "ours"] {
        ada.post(ALL, body(name)).is(201);
    }
    drover(&server, "automation scope ours team-owned").exits(0).says("shown only this once");
    drover(&server, &format!("user revoke ada {}", shop.url)).exits(0);
    ada.post(&at("mine/enable"), json!({})).fails(400, "validation_error");

    drover(&server, "user remove ada").exits(0);
    assert_eq!(column(&admin, ALL, "enabled"), [false, true]);
    assert_eq!(column(&admin, "/v1/audit?action=automation.disable", "target"), ["mine"]);
    admin.finish(&run_now(&admin, "ours"));
    admin.delete(&at("mine")).is(200);
}
