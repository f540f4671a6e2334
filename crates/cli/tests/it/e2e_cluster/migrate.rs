//! `drover migrate`, and the other commands that open a server's store.

use drover_testkit::{ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use crate::automations::{Clock, Team, names};
use crate::support::{
    ADMIN_KEY, Client, Finished, Fixture, Fleet, Launch, Running, Server, Service, Started,
    assert_contains, wait_until,
};

const NOTE: &str = "/v1/automations/helper/memory/notes/MEMORIES.md";
const OTHER_KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

/// Makes one call for each prompt, by the first of these words that it finds.
fn model() -> ScriptedModel {
    ScriptedModel::respond_with(|request| {
        let said = request.system() + &request.user_texts().concat();
        let is_about = |word: &str| said.contains(word);
        match request.tool_results().len() {
            0 if is_about("marigold") => {
                Step::shell("mkdir artifacts; echo art > artifacts/a.txt; echo kept > work.txt")
            }
            1 if is_about("MEANWHILE") => Step::shell("echo more >> work.txt"),
            count if is_about("READ-BACK") && count == 1 + usize::from(is_about("MEANWHILE")) => {
                Step::shell(r#"cat work.txt; test "$TOKEN" = "marker-"one && echo same"#)
            }
            0 if is_about("bot careful") => Step::shell("echo approved"),
            0 if is_about("bot crier") => Step::call("send_to_slack", json!({"text": "News."})),
            _ => Step::text("done"),
        }
    })
}

/// The variable that makes the home's key the cluster's.
fn own_key(server: &Server) -> (String, String) {
    ("DROVER_SECRET_KEY".to_owned(), server.read(server.drover_home.join("secret.key")))
}

#[track_caller]
fn items(client: &Client, path: &str) -> Vec<Value> {
    serde_json::from_value(client.get(path).is(200)["items"].take()).unwrap()
}

fn run_now(team: &Team, bot: &str) {
    team.admin().post(&format!("/v1/automations/{bot}/runs"), json!({})).is(202);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_lived_in_home_goes_on_in_the_cluster() {
    let mut team = Team::idle(model(), "max_runs = 1");
    team.restart();
    team.run(&["a local task"]).exits(0);
    let local = team.agent_id();
    team.member("ann");
    let key = team.admin().post("/v1/keys", json!({"user": "ann", "name": "laptop"})).is(201);
    let key = key["key"].as_str().unwrap();
    let ann = team.client(key);
    team.cli(&["secret", "set", "TOKEN", "--team"]).feed("marker-one").exits(0);

    let finished = ann.prompt("Plant a marigold \0 here");
    ann.finish(&finished);
    let log = ann.events(&finished);
    let link = ann.get(&format!("{}/artifacts/download?path=artifacts/a.txt", finished.path()));
    let link = link.is(200)["url"].as_str().unwrap().replace(&team.url, "");

    team.write("helper/bot/instructions.md", "You help.");
    team.write("helper/bot/skills/tides.md", "---\ndescription: About tides\n---\nThey turn.\n");
    team.cli(&["deploy", "--dir", "helper"]).finish().exits(0);
    let files = team.admin().get("/v1/automations/helper/files").is(200);
    team.admin().send("PUT", NOTE, r#"{"content": "Cart is flaky.", "version": 0}"#).is(200);

    let by_hand = json!([{"on": "webhook"}]);
    team.bot("reader", json!({"repos": ["acme/shop"], "triggers": [{"on": "github.pr_opened"}]}));
    let _ = team.repo.push("fix", "alice", &[("new.txt", "new\n")]);
    let opened = team.repo.open_pr("fix", "alice", "Fix");
    assert_eq!(opened.send(), 202);
    team.admin().finish(&team.started("reader", 1));

    team.bot("careful", json!({"ask": ["shell"], "triggers": by_hand}));
    run_now(&team, "careful");
    let asking = team.started("careful", 1);
    wait_until("it asks", || !items(&team.admin(), "/v1/approvals").is_empty());

    let (tools, channels) = (["send_to_slack"], [Slack::CHANNEL]);
    team.bot("crier", json!({"extra_tools": tools, "channels": channels, "triggers": by_hand}));
    team.slack.set_down(true);
    run_now(&team, "crier");
    let crying = team.started("crier", 1);
    wait_until("a try has failed", || {
        items(&team.admin(), "/v1/effects?state=waiting").iter().any(|it| it["cause"].is_string())
    });
    let queued = ann.prompt("Wait your turn");
    team.bot("later", json!({"triggers": by_hand}));
    team.admin().post("/v1/pause", json!({"bot": "later"})).is(200);
    run_now(&team, "later");
    assert_eq!(names(&team.outcomes_when("later", |all| !all.is_empty())), ["waiting"]);
    assert_eq!(ann.get(&queued.run_path()).is(200)["status"], "CREATING");
    let upload = ann.send("POST", "/v1/transfers", "a transfer").is(201);
    let audit = items(&team.admin(), "/v1/audit?limit=100");
    team.server.kill();
    team.slack.set_down(false);

    let variable = own_key(&team);
    let mut fleet = Fleet::stopped(team);
    fleet.env.push(variable);
    let moved = fleet.command(&["migrate"]).finish().exits(0).stdout;
    for table in ["agents", "events", "secrets", "effects", "dispatches", "workspaces"] {
        assert_contains(&moved, table);
    }
    assert_eq!(fleet.sql("SELECT COUNT(*) FROM agents WHERE owner IS NULL"), "0");
    assert_eq!(fleet.sql("SELECT COUNT(sealed_folder) FROM bot_revisions"), "0");
    let name = text(&upload["id"]).split_once('.').unwrap().0.to_owned();
    assert!(fleet.objects().contains(&(format!("workspaces/uploads/{name}"), 10)));
    fleet.add_front();
    fleet.add_worker();
    let (admin, ann) = (fleet.admin(), fleet.client(key));

    assert_eq!(items(&admin, "/v1/audit?limit=100"), audit);
    assert_eq!(ann.events(&finished), log);
    assert_eq!(items(&ann, "/v1/agents?q=marig")[0]["id"], finished.agent);
    assert_eq!(fleet.anonymous().get(&link).text, "art\n");
    assert_eq!(admin.get("/v1/automations/helper/files").is(200), files);
    assert_eq!(admin.get(NOTE).is(200)["content"], "Cart is flaky.");

    ann.finish(&queued);
    admin.finish(&crying);
    let question = format!("/v1/approvals/{}", text(&items(&admin, "/v1/approvals")[0]["id"]));
    admin.post(&question, json!({"allow": true})).is(200);
    admin.finish(&asking);
    assert_eq!(fleet.last_request().tool_results(), ["approved"]);
    ann.finish(&ann.follow_up(&finished, "READ-BACK"));
    assert_eq!(fleet.last_request().tool_results()[1], "kept\nsame");

    opened.send();
    admin.post("/v1/resume", json!({"bot": "later"})).is(200);
    admin.finish(&fleet.started("later", 1));
    assert_eq!(names(&fleet.outcomes("reader", 1)), ["started"]);
    let posted: Vec<_> = fleet.slack.posted().into_iter().map(|message| message.text).collect();
    assert_eq!(posted, ["News."]);

    admin.post("/bots/helper/v1/session", json!({"message": "Hello"})).is(200);
    wait_until("it has its skill", || fleet.last_request().system().contains("About tides"));
    fleet.member("bo");

    let listed: Vec<_> = fleet.agents().iter().map(|agent| text(&agent["id"])).collect();
    assert_eq!(listed, std::slice::from_ref(&local));
    fleet.run(&["--resume", &local, "go on"]).exits(0);
    fleet.command(&["agent", "show", &finished.agent]).finish().exits(2).says("--cloud");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_schedule_goes_on_from_its_last_tick() {
    let mut team = Team::idle(model(), "");
    let variables = team.env.clone();
    let clock = Clock::of(&mut team.server, "2020-12-31T12:00:00Z");
    team.restart();
    team.bot("yearly", json!({"triggers": [{"on": "cron", "schedule": "0 0 1 1 *"}]}));
    clock.set("2021-01-01T00:00:00Z");
    team.admin().finish(&team.started("yearly", 1));
    team.stop().exits(0);

    team.server.env = variables.into_iter().chain([own_key(&team)]).collect();
    let mut fleet = Fleet::stopped(team);
    assert_contains(&fleet.command(&["migrate"]).finish().exits(0).stdout, "bookmarks");
    fleet.add(1, 1);
    wait_until("the ticks since are made up for", || fleet.model.requests().len() == 2);
    assert_contains(&fleet.last_request().user_texts()[0], "while no server was running");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_in_the_old_home_takes_no_stale_copy_for_the_workspace() {
    let (mut fleet, started, _) = ready_to_move();
    drover(&fleet, &["migrate"]).exits(0);
    fleet.add(1, 1);
    let admin = fleet.admin();
    admin.finish(&admin.follow_up(&started, "MEANWHILE"));
    fleet.workers[0].stop().exits(0);

    let _worker = fleet.command(&["worker", "--listen", "0"]).start();
    let run = admin.finish(&admin.follow_up(&started, "READ-BACK"));
    assert_eq!(fleet.last_request().tool_results()[2], "kept\nmore\nsame");
    assert_eq!(
        fleet.git(&["--git-dir=../remotes/shop.git", "show", &pushed(&run)]),
        "kept\nmore\n"
    );
}

fn pushed(run: &Value) -> String {
    format!("{}:work.txt", text(&run["git"]["branches"][0]["branch"]))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A stopped server with one agent, whose config.toml now names an empty cluster; and that file
/// as it was.
fn ready_to_move() -> (Fleet, Started, String) {
    let mut server = Server::alone(Fixture::with_model(model(), drover_protocol::Api::Chat), "");
    server.restart();
    server.cli(&["secret", "set", "TOKEN", "--team"]).feed("marker-one").exits(0);
    let repos = json!([{"url": server.remote("shop").url}]);
    let started = server.admin().create(json!({"prompt": {"text": "A marigold"}, "repos": repos}));
    server.admin().finish(&started);
    server.stop().exits(0);
    let (variable, before) =
        (own_key(&server), server.read(server.drover_home.join("config.toml")));
    let mut fleet = Fleet::stopped(server);
    fleet.env.push(variable);
    (fleet, started, before)
}

#[track_caller]
fn drover(fleet: &Fleet, args: &[&str]) -> Finished {
    fleet.command(args).finish()
}

/// With the cluster's config.toml, and nothing else in its home.
#[track_caller]
fn elsewhere(fleet: &Fleet, args: &[&str]) -> Finished {
    let home = fleet.root.join("elsewhere");
    fleet.write(home.join("config.toml"), fleet.read(fleet.drover_home.join("config.toml")));
    fleet.command(args).env("DROVER_HOME", home).finish()
}

/// Does `work` while the home's config.toml is `config`.
fn with_config<T>(fleet: &Fleet, config: &str, work: impl FnOnce() -> T) -> T {
    let own = fleet.read(fleet.drover_home.join("config.toml"));
    fleet.set_config(config);
    let done = work();
    fleet.set_config(&own);
    done
}

/// Has PostgreSQL run `body` before each row of `event`, until the function `meddle` is dropped.
fn meddle(fleet: &Fleet, event: &str, body: &str) {
    fleet.sql(&format!(
        "CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
         CREATE TRIGGER meddle BEFORE {event} FOR EACH ROW EXECUTE FUNCTION meddle()"
    ));
}

fn kill_migration_at(fleet: &Fleet, event: &str) {
    const STALLED: &str =
        "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    meddle(fleet, event, "PERFORM pg_sleep(600); RETURN NEW;");
    let migration = fleet.command(&["migrate"]).start();
    wait_until("it is there", || fleet.sql(&format!("SELECT COUNT(*) {STALLED}")) == "1");
    drop(migration);
    fleet.sql(&format!("SELECT pg_terminate_backend(pid) {STALLED}"));
    fleet.sql("DROP FUNCTION meddle CASCADE");
}

const SERVE: &[&str] = &["serve", "--listen", "0"];

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_migration_that_is_cut_short_is_run_again() {
    let (mut fleet, started, alone) = ready_to_move();
    // This makes the tables.
    elsewhere(&fleet, &["key", "recover"]).exits(2).says("no server has run");
    fleet.cut(Service::Storage);
    drover(&fleet, &["migrate"]).exits(1).says("object store");
    fleet.mend(Service::Storage);

    kill_migration_at(&fleet, "INSERT ON events");
    elsewhere(&fleet, SERVE).exits(1).says("has not finished");
    elsewhere(&fleet, &["worker", "--listen", "0"]).exits(1).says("has not finished");

    with_config(&fleet, &alone, || drover(&fleet, SERVE).exits(1).says("has moved to a cluster"));

    meddle(&fleet, "INSERT ON events", "NEW.at = NEW.at + 1; RETURN NEW;");
    drover(&fleet, &["migrate"]).exits(1).says("`events` did not arrive as it was sent");
    fleet.sql("DROP FUNCTION meddle CASCADE");

    kill_migration_at(&fleet, "UPDATE OF is_finished ON arrival");
    elsewhere(&fleet, SERVE).exits(1).says("has not finished");

    // What the old server does after a migration was given up goes with the next.
    drover(&fleet, &["migrate", "--undo"]).exits(0);
    with_config(&fleet, &alone, || {
        let (_server, admin) = serve_alone(&fleet);
        admin.finish(&admin.follow_up(&started, "MEANWHILE"));
    });
    kill_migration_at(&fleet, "INSERT ON snapshots");
    elsewhere(&fleet, SERVE).exits(1).says("has not finished");
    meddle(&fleet, "INSERT ON events", "RAISE 'the rows are copied again';");
    drover(&fleet, &["migrate"]).exits(0);
    fleet.sql("DROP FUNCTION meddle CASCADE");

    fleet.add_front();
    fleet.add_worker();
    let admin = fleet.admin();
    let again = admin.follow_up(&started, "READ-BACK");
    admin.finish(&again);
    assert_eq!(fleet.last_request().tool_results()[2], "kept\nmore\nsame");
    drover(&fleet, &["migrate"]).exits(0).says("has moved already");
    admin.finish(&again);
}

#[track_caller]
fn serve_alone(fleet: &Fleet) -> (Running, Client) {
    let server = fleet.command(SERVE).start();
    let admin = Client::new(&server.listening_url());
    (server, admin.with("authorization", &format!("Bearer {ADMIN_KEY}")))
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn what_would_lose_or_double_work_is_refused() {
    let (mut fleet, _, alone) = ready_to_move();
    with_config(&fleet, &alone, || drover(&fleet, &["migrate"]).exits(2).says("[cluster]"));
    elsewhere(&fleet, &["migrate"]).exits(2).says("no server has run");
    let front = fleet.command(SERVE).env("DROVER_SECRET_KEY", OTHER_KEY).finish();
    front.exits(1).says("drover migrate");
    let wrong = fleet.command(&["migrate"]).env("DROVER_SECRET_KEY", OTHER_KEY).finish();
    wrong.exits(2).says("export DROVER_SECRET_KEY=");

    let server = with_config(&fleet, &alone, || serve_alone(&fleet));
    drover(&fleet, &["migrate"]).exits(1).says("Stop the server");
    drop(server);

    fleet.add_front();
    fleet.member("new");
    drover(&fleet, &["migrate"]).exits(1).says("is in use");
    assert_eq!(fleet.sql("SELECT COUNT(*) FROM users WHERE name = 'new'"), "1");
    assert_eq!(fleet.sql("SELECT COUNT(*) FROM agents"), "0");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_home_that_has_moved_serves_alone_again_only_when_told_to() {
    let (fleet, started, alone) = ready_to_move();
    drover(&fleet, &["migrate"]).exits(0);
    let empty = drover_testkit::cluster::Tenancy::new();
    let astray = fleet.command(SERVE).env("DROVER_DATABASE_URL", &empty.database_url).finish();
    astray.exits(1).says("another database");
    drover(&fleet, &["backup", "../all.tar.zst"]).exits(2).says("pg_dump");
    drover(&fleet, &["backup", "../local.tar.zst", "--local"]).exits(0);
    drover(&fleet, &["restore", "../local.tar.zst", "--force"]).exits(0).says("cluster");

    fleet.set_config(&alone);
    drover(&fleet, SERVE).exits(1).says("has moved to a cluster");
    drover(&fleet, &["backup", "../all.tar.zst"]).exits(2).says("pg_dump");
    drover(&fleet, &["migrate", "--undo"]).exits(0);
    let (_server, admin) = serve_alone(&fleet);
    admin.finish(&admin.follow_up(&started, "READ-BACK"));
    assert_eq!(fleet.last_request().tool_results()[1], "kept\nsame");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_key_is_recovered_and_the_services_are_checked_from_any_machine() {
    let mut fleet = Fleet::stopped(Server::alone(Fixture::new([]), ""));
    let doctor = |fleet: &Fleet| drover(fleet, &["doctor", "--cloud", "--json"]);
    assert_eq!(doctor(&fleet).exits(0).json()["cluster"].as_array().unwrap().len(), 3);
    assert_eq!(fleet.sql("SELECT COUNT(*) FROM pg_tables WHERE tablename = 'agents'"), "0");
    assert_eq!(fleet.objects(), []);
    for (index, service) in
        [Service::Postgres, Service::Storage, Service::Temporal].into_iter().enumerate()
    {
        fleet.cut(service);
        let report = doctor(&fleet).exits(1).json();
        let failed = report["cluster"].as_array().unwrap().iter().map(|it| it["ok"] == false);
        assert_eq!(failed.collect::<Vec<_>>(), [0, 1, 2].map(|it| it == index), "{report}");
        fleet.mend(service);
    }

    fleet.add_front();
    let key = drover(&fleet, &["key", "recover"]).exits(0).stdout;
    fleet.client(key.trim()).get("/v1/users").is(200);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_bots_files_are_stored_once_and_reach_every_front() {
    let fleet = Fleet::start(Server::stopped(Fixture::new([]), ""), 2, 0);
    fleet.write("helper/bot/skills/tides.md", "---\ndescription: About tides\n---\nThey turn.\n");
    for instructions in ["First.", "Second.", "First."] {
        fleet.write("helper/bot/instructions.md", instructions);
        fleet.cli(&["deploy", "--dir", "helper"]).finish().exits(0);
    }
    assert_eq!(fleet.objects().len(), 2);
    assert_eq!(fleet.sql("SELECT COUNT(*), COUNT(sealed_folder) FROM bot_revisions"), "3|0");

    let files = || fleet.fronts[1].admin().get("/v1/automations/helper/files").is(200);
    let read = files();
    assert!(read["files"]["bot/skills/tides.md"].is_string(), "{read}");
    fleet.cut(Service::Storage);
    assert_eq!(files(), read);
    fleet.mend(Service::Storage);
}
