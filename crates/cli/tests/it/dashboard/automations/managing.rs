//! An automation's pages beside its form, and who may use them.

use drover_testkit::Step;
use serde_json::json;

use super::super::visitor::between;
use super::{Filled, MARKUP, Team, Visitor, assert_inert, editor, saved};
use crate::support::{Launch, assert_contains};

const PAGES: [&str; 7] =
    ["", "/runs", "/tests", "/memory", "/memory/notes/a", "/revisions", "/settings"];

fn write_note(team: &Team, bot: &str, content: &str) {
    let (path, body) =
        (format!("/v1/automations/{bot}/memory/notes/a"), json!({"content": content}));
    team.admin().send("PUT", &path, &body.to_string()).is(200);
}

#[test]
fn a_member_reads_what_the_team_sees_and_changes_none_of_it() {
    let team = Team::start([]);
    team.member("eve");
    let servers = json!({"docs": {"url": "https://docs.test/mcp?key=hunter2"}});
    for (name, scope) in [("open", "team_visible"), ("secret", "private")] {
        team.bot(name, json!({"scope": scope, "mcp_servers": servers}));
        write_note(&team, name, "A note.");
    }
    let eve = Visitor::user(&team, "eve");
    let list = eve.page("/automations");
    assert!(list.contains("/automations/open") && !list.contains("/automations/secret"));
    for below in PAGES {
        let html = eve.page(&format!("/automations/open{below}"));
        let main = between(&html, "<main", "</main>");
        assert!(!main.contains("hunter2") && !main.contains("method=\"post\""), "{main}");
        eve.get(&format!("/automations/secret{below}")).html(404);
    }
    eve.get("/automations/open/edit").html(403);

    let fields = [("revision", "1"), ("version", "1"), ("scope", "private"), ("note", "b")];
    let actions = [
        "edit",
        "enable",
        "disable",
        "run",
        "tests",
        "rollback",
        "key",
        "scope",
        "delete",
        "memory/new",
        "memory/notes/a",
        "memory/notes/a/delete",
        "memory/history/1/undo",
    ];
    for action in actions {
        eve.post(&format!("/automations/open/{action}"), &fields).html(403);
        eve.post(&format!("/automations/secret/{action}"), &fields).html(404);
    }
    let form = Filled::of(&eve.page("/automations/new/form"));
    let form = form.with(&[("name", "mine"), ("instructions", "Go.")]);
    form.clone().with(&[("scope", "team_owned")]).send(&eve).html(403);
    form.with(&[("repos", "acme/shop")]).send(&eve).refuses(400, "repos");
}

#[test]
fn foreign_text_stays_text_on_every_page() {
    let team = Team::start([Step::text(MARKUP)]);
    let triggers = json!([{"on": "webhook", "topic": MARKUP}]);
    let spec = json!({
        "description": MARKUP, "instructions": MARKUP, "note": MARKUP, "triggers": triggers,
    });
    let bot = team.bot("odd", spec);
    write_note(&team, "odd", MARKUP);
    let call = team.caller_of(&bot).send("POST", "/hooks/bots/odd", MARKUP).is(202);
    team.admin().finish(&team.started("odd", 1));

    let admin = Visitor::admin(&team);
    let own = PAGES.iter().chain(&["/edit"]).map(|below| format!("/automations/odd{below}"));
    let delivery = format!("/deliveries/{}", call["id"].as_str().unwrap());
    own.chain(["/automations".to_owned(), delivery]).for_each(|it| assert_inert(&admin.page(&it)));
}

#[test]
fn a_key_is_shown_once_and_a_new_one_ends_the_old() {
    let team = Team::start([]);
    let admin = Visitor::admin(&team);
    let key_in =
        |html: String| between(between(&html, "webhook-key", "</div>"), "<code>", "<").to_owned();
    let typed = [("name", "hook"), ("instructions", "Go."), ("triggers[0].on", "webhook")];
    let made = Filled::of(&admin.page("/automations/new/form")).with(&typed).send(&admin);
    assert_contains(made.header("cache-control"), "no-store");
    let old = key_in(made.html(200));
    assert!(!admin.page("/automations/hook/settings").contains(&old));

    let new = key_in(admin.post("/automations/hook/key", &[]).html(200));
    let call = |key: &str| team.client(key).post("/hooks/bots/hook", json!({})).status;
    assert_eq!((call(&old), call(&new)), (401, 202));
}

#[test]
fn an_automation_is_rolled_back_switched_run_and_deleted() {
    let team = Team::start([Step::text("All is well.")]);
    team.bot("bot", json!({"instructions": "First."}));
    let admin = Visitor::admin(&team);
    editor(&admin, "bot").with(&[("instructions", "Second.")]).send(&admin).location();
    assert_contains(&admin.submit("/automations/bot/rollback", &[("revision", "1")]), "-Second.");
    assert_eq!(saved(&team, "bot")["instructions"], "First.");

    assert_contains(&admin.submit("/automations/bot/disable", &[]), "Disabled");
    admin.post("/automations/bot/run", &[]).html(409);
    admin.submit("/automations/bot/enable", &[]);
    admin.submit("/automations/bot/scope", &[("scope", "team_visible")]);
    assert_eq!(saved(&team, "bot")["scope"], "team_visible");

    admin.post("/automations/bot/run", &[("text", "Look at db-2")]).location();
    team.admin().finish(&team.started("bot", 1));
    assert_contains(&team.model.requests()[0].user_texts().concat(), "Look at db-2");
    assert_contains(&admin.page("/automations/bot/runs"), "All is well.");
    assert_contains(&admin.submit("/automations/bot/delete", &[]), "No automations yet");
}

#[test]
fn a_note_that_changed_meanwhile_is_neither_overwritten_nor_deleted() {
    let team = Team::start([]);
    team.bot("bot", json!({}));
    let admin = Visitor::admin(&team);
    let blank = Filled::of(&admin.page("/automations/bot/memory/new")).with(&[("content", "Old.")]);
    blank.clone().with(&[("note", "no name")]).send(&admin).refuses(400, "note");
    let first = blank.with(&[("note", "a")]);
    first.send(&admin).location();
    first.send(&admin).refuses(409, "note");

    let (path, delete) =
        ("/automations/bot/memory/notes/a", "/automations/bot/memory/notes/a/delete");
    let late = Filled::of(&admin.page(path));
    write_note(&team, "bot", "Theirs.");
    admin.post(delete, &[("version", late.get("version"))]).html(409);
    let html = late.with(&[("content", "Mine.")]).send(&admin).refuses(409, "content");
    assert_contains(&html, "+Theirs.");
    let content = || team.admin().get(&format!("/v1{path}")).is(200)["content"].clone();
    assert_eq!(content(), "Theirs.");
    Filled::of(&html).send(&admin).location();
    assert_eq!(content(), "Mine.");

    let open = Filled::of(&admin.page(path));
    assert_contains(
        &admin.submit(delete, &[("version", open.get("version"))]),
        "remembers nothing",
    );
    let html = open.with(&[("content", "Back.")]).send(&admin).refuses(409, "content");
    Filled::of(&html).send(&admin).location();
    assert_eq!(content(), "Back.");
}

#[test]
fn a_bot_from_a_folder_is_read_only_and_names_its_commit() {
    let mut team = Team::start([]);
    for name in ["served", "sent"] {
        team.write(format!("{name}/bot/instructions.md"), "Help.");
    }
    team.git(&["add", "."]);
    team.git(&["commit", "-m", "Add two bots"]);
    let commit = team.git(&["rev-parse", "HEAD"]).trim().to_owned();
    let [served, sent] =
        ["served", "sent"].map(|it| team.server.repo.join(it).display().to_string());
    team.server.args.extend(["--bot".to_owned(), served]);
    team.restart();
    team.cli(&["deploy", "--dir", &sent]).start().wait().exits(0);

    let admin = Visitor::admin(&team);
    for name in ["served", "sent"] {
        assert_eq!(saved(&team, name)["commit"], commit);
        let (html, edit) =
            (admin.page(&format!("/automations/{name}")), format!("/automations/{name}/edit"));
        assert!(html.contains("Read-only") && html.contains(&commit) && !html.contains(&edit));
        admin.get(&edit).html(409);
        admin.post(&edit, &[("revision", "1"), ("instructions", "Mine.")]).html(409);
        assert_eq!(saved(&team, name)["revision"], 1);
    }
}
