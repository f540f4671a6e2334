use drover_testkit::Step;
use serde_json::{Value, json};

use super::{ALL, at, bot, call_webhook, column, drover, is_on_disk, run_now};
use crate::support::{Fixture, Launch, Server, assert_contains};

#[test]
fn every_save_is_a_revision_and_a_run_names_the_one_that_it_used() {
    let server = Server::start(Fixture::new([]));
    let ada = server.member("ada");
    ada.post(ALL, bot("greeter", json!({}))).is(201);
    ada.finish(&run_now(&ada, "greeter"));
    assert_contains(&server.last_request().system(), "Say hello.");

    let mut copy = ada.get(&at("greeter")).is(200);
    assert_eq!(ada.send("PUT", &at("greeter"), &copy.to_string()).is(200)["revision"], 1);
    (copy["instructions"], copy["note"]) = ("Say goodbye.\n".into(), "It is late".into());
    assert_eq!(ada.send("PUT", &at("greeter"), &copy.to_string()).is(200)["revision"], 2);
    ada.finish(&run_now(&ada, "greeter"));
    assert_contains(&server.last_request().system(), "Say goodbye.");

    let restored = ada.post(&at("greeter/rollback"), json!({"revision": 1})).is(200);
    assert_eq!(
        (&restored["revision"], &restored["instructions"]),
        (&json!(3), &json!("Say hello.\n"))
    );
    ada.post(&at("greeter/rollback"), json!({"revision": 9})).fails(404, "not_found");
    assert_eq!(column(&ada, &at("greeter/runs"), "revision"), [2, 1]);
    assert_eq!(column(&ada, &at("greeter/revisions"), "author"), ["ada"; 3]);
    let second = &ada.get(&at("greeter/revisions?limit=1&cursor=2")).is(200);
    assert_eq!((&second["items"][0]["note"], &second["nextCursor"]), (&copy["note"], &json!("1")));
    let diff =
        "--- a/instructions.md\n+++ b/instructions.md\n@@ -1 +1 @@\n-Say hello.\n+Say goodbye.\n";
    assert_eq!(second["items"][0]["diff"], diff);
    assert_eq!(
        column(&server.admin(), "/v1/audit?action=automation&user=ada", "action"),
        ["save", "run", "save", "run", "create"].map(|verb| format!("automation.{verb}"))
    );
}

#[test]
fn of_many_saves_of_one_revision_only_one_is_taken() {
    let server = Server::start(Fixture::new([]));
    let admin = server.admin();
    admin.post(ALL, bot("shared", json!({}))).is(201);
    admin.post(ALL, bot("shared", json!({}))).fails(409, "conflict");
    let put = |body: Value| admin.send("PUT", &at("shared"), &body.to_string());
    assert_contains(&put(bot("shared", json!({}))).fails(400, "validation_error"), "`revision`");
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let save = |n| {
            move || {
                put(bot("shared", json!({"revision": 1, "instructions": format!("{n}")}))).status
            }
        };
        let saves: Vec<_> = (0..6).map(|n| scope.spawn(save(n))).collect();
        saves.into_iter().map(|save| save.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409]);
    assert_eq!(column(&admin, &at("shared/revisions"), "revision"), [2, 1]);
}

#[test]
fn a_bad_definition_is_refused_by_field() {
    let server = Server::start(Fixture::new([]));
    let on =
        |trigger: Value| json!({"repos": ["acme/shop"], "triggers": [{"on": "webhook"}, trigger]});
    let cron = |schedule, zone| on(json!({"on": "cron", "schedule": schedule, "timezone": zone}));
    for (fields, field, words) in [
        (json!({"name": "../up"}), "name", "not a name"),
        (json!({"instructions": " "}), "instructions", "none"),
        (json!({"scope": "everyone"}), "scope", "team_visible"),
        (json!({"trigger": []}), "trigger", "`triggers`?"),
        (json!({"model": "nobody/x"}), "model", "no provider"),
        (json!({"budget": {"run_usd": 5}}), "budget.run_usd", "or add `budget.run_tokens`"),
        (json!({"budget": {"day_tokens": 0}}), "budget.day_tokens", "above 0"),
        (json!({"timeout": "30"}), "timeout", "unit"),
        (json!({"run_mode": "everything"}), "run_mode", "sandboxed"),
        (json!({"environment": "gpu"}), "environment", "no environment"),
        (json!({"repos": ["shop"]}), "repos[0]", "acme/shop"),
        (json!({"repos": ["acme/shop", "file:///no/such/root"]}), "repos[1]", "file_repos"),
        (json!({"repos": ["acme/shop"], "branch": "a..b"}), "branch", "a..b"),
        (json!({"extra_tools": ["memory", "reviw_pr"]}), "extra_tools[1]", "`review_pr`?"),
        (json!({"extra_tools": ["review_pr"]}), "extra_tools[0]", "needs a repository"),
        (json!({"tools": ["read", "send_to_slack"]}), "tools[1]", "extra_tools"),
        (json!({"require": ["send_to_slack"]}), "require[0]", "not one of this bot's"),
        (json!({"channels": ["eng"]}), "channels[0]", "#eng"),
        (json!({"mcp_servers": {"db": {}}}), "mcp_servers.db", "`url`"),
        (json!({"triggers": [{"on": "github.pr_opened"}]}), "triggers[0].on", "needs a repository"),
        (cron("0 25 * * *", "UTC"), "triggers[1].schedule", "not a cron line"),
        (cron("daily", "Mars/Olympus"), "triggers[1].timezone", "no zone"),
        (on(json!({"on": "github.pr_opend"})), "triggers[1].on", "`github.pr_opened`?"),
        (on(json!({"on": "slack.message", "regex": "("})), "triggers[1].regex", "unclosed group"),
        (on(json!({"on": "slack.message", "paths": ["a"]})), "triggers[1].paths", "means nothing"),
        (on(json!({"on": "github.pr_opened", "paths": ["{a"]})), "triggers[1].paths[0]", "glob"),
        (
            on(json!({"on": "github.review_submitted", "when": {"state": ["aproved"]}})),
            "triggers[1].when.state[0]",
            "`approved`?",
        ),
    ] {
        let error = server.admin().post(ALL, bot("bad", fields)).is(400)["error"].take();
        assert_eq!(error["problems"].as_array().unwrap().len(), 1, "{error}");
        assert_eq!(error["problems"][0]["field"], field, "{error}");
        assert_contains(error["message"].as_str().unwrap(), words);
    }
    assert!(column(&server.admin(), ALL, "name").is_empty());
}

#[test]
fn a_webhook_key_is_shown_once_and_ends_with_a_rotation_or_its_bot() {
    let server = Server::start(Fixture::new([Step::hang()]));
    let admin = server.admin();
    let first = admin.post(ALL, bot("hook", json!({}))).is(201)["webhook"].take();
    assert_eq!(first["url"], format!("{}/hooks/bots/hook", server.url));
    assert_eq!(admin.get(&at("hook")).is(200)["webhook"], json!({"url": first["url"]}));
    assert!(!is_on_disk(&server, first["key"].as_str().unwrap()));

    let second = json!(drover(&server, "automation rotate-key hook").exits(0).stdout.trim());
    assert_eq!(call_webhook(&server, "hook", &first["key"]), 401);
    assert_eq!(call_webhook(&server, "hook", &second), 202);
    server.model.wait_for_requests(1);
    let agent = column(&admin, &at("hook/runs"), "agentId").remove(0);

    drover(&server, "automation disable hook").exits(0);
    assert_contains(&admin.post(&at("hook/runs"), json!({})).text, "disabled");
    drover(&server, "automation delete hook").exits(0);
    let runs = format!("/v1/agents/{}/runs", agent.as_str().unwrap());
    assert_eq!(column(&admin, &runs, "status"), ["CANCELLED"]);
    admin.get(&at("hook")).fails(404, "not_found");

    // Its memory and its runs go by its name.
    server.member("ada").post(ALL, bot("hook", json!({}))).fails(409, "conflict");
    assert_eq!(admin.post(ALL, bot("hook", json!({}))).is(201)["revision"], 2);
    assert_eq!(call_webhook(&server, "hook", &second), 401);
}

#[test]
fn the_command_line_takes_a_bot_from_a_folder_to_a_run_and_back() {
    let server = Server::start(Fixture::new([Step::text("Good morning.")]));
    let settings = |line| format!("# Mornings\n[[triggers]]\non = \"cron\"\nschedule = {line:?}\n");
    server.write("digest/bot/instructions.md", "Greet the team.\n");
    server.write("digest/bot/agent.toml", settings("0 9 * 13 *"));
    drover(&server, "automation create digest")
        .exits(2)
        .says("bot/agent.toml:4: `triggers[0].schedule`");
    server.write("digest/bot/agent.toml", settings("0 9 29 2 *"));
    drover(&server, "automation create digest").exits(0).says("-02-29");
    assert_contains(
        &drover(&server, "automation list").exits(0).stdout,
        "digest  enabled  private",
    );
    assert_eq!(drover(&server, "automation run digest --wait").exits(0).stdout, "Good morning.\n");
    assert_contains(&drover(&server, "automation history digest").exits(0).stdout, "manual");
    drover(&server, "automation export digest copy").exits(0).says("--from copy --base 1");
    drover(&server, "automation export digest copy").exits(2).says("holds a bot already");

    let edit =
        |editor: &str| server.cli(&["automation", "edit", "digest"]).env("EDITOR", editor).finish();
    edit("true").exits(0).says("Nothing has changed");
    edit("f() { echo 'Be brief.' >> \"$1\"; }; f").exits(0).says("revision 2");
    let refused = edit("f() { echo 'oops = 1' >> \"$2\"; }; f").exits(2).says("`triggers[0].oops`");
    let kept = refused.stderr.split("--from").nth(1).unwrap().split_whitespace().next().unwrap();
    assert_contains(&server.read(format!("{kept}/bot/agent.toml")), "oops");

    drover(&server, "automation edit digest --from copy --base 1").exits(1).says("revision 2");
    assert_contains(&drover(&server, "automation show digest").exits(0).stdout, "Be brief.");
    assert_contains(
        &drover(&server, "automation revisions digest --diff").exits(0).stdout,
        "+Be brief.",
    );
    drover(&server, "automation rollback digest 1").exits(0).says("revision 3");
    drover(&server, "automation show nobody").exits(2).says("no automation `nobody`");
}
