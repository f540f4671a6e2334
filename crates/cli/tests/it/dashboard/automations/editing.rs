//! The form that creates and changes an automation.

use drover_bot::Template;
use drover_connectors::SERVICES;
use drover_testkit::Step;
use serde_json::json;

use super::{Filled, MARKUP, REPO, Team, Visitor, assert_inert, editor, saved};
use crate::support::assert_contains;

const BLANK: &str = "/automations/new/form";

#[test]
fn a_save_keeps_every_setting_also_those_that_have_no_field() {
    let team = Team::start([]);
    let spec = json!({
        "description": "Two\nlines", "instructions": "\n  Indented.\n\n", "repos": [REPO],
        "branch": "main", "tools": [], "extra_tools": ["send_to_slack", "review_pr"],
        "disallowed_tools": ["shell", "memory"], "require": ["review_pr"],
        "ask": ["docs__write", "send_to_slack"], "allow_approvals": true, "channels": ["#eng", "*"],
        "mcp_servers": {"docs": {"url": "https://docs.test/mcp", "headers": {"X-Key": "k"}}},
        "run_mode": "auto-review", "timeout": "30m", "tool_timeout": "1m", "autofix": false,
        "budget": {"run_usd": 2.0, "day_usd": 0.05, "run_tokens": 100, "day_tokens": 1000},
        "triggers": [
            {"on": "cron", "schedule": "daily", "timezone": "UTC", "missed": "once", "topic": "t"},
            {"on": "github.check_completed", "when": {"conclusion": ["Failure"]}, "busy": "steer"},
            {"on": "github.pr_pushed", "paths": ["src/{a,b}.rs", "!docs"], "base": ["main"]},
            {"on": "slack.message", "regex": " a ", "allow_anyone": true, "allow_bots": ["x"]},
        ],
    });
    team.bot("full", spec);
    let (admin, mut before) = (Visitor::admin(&team), saved(&team, "full"));
    let unchanged = admin.page(&editor(&admin, "full").send(&admin).location());
    assert_contains(&unchanged, "Nothing has changed.");

    editor(&admin, "full").with(&[("timeout", "1h"), ("note", "Slow")]).send(&admin).location();
    let after = saved(&team, "full");
    for key in ["updatedAt", "nextRunAt"] {
        before[key] = after[key].clone();
    }
    (before["timeout"], before["revision"]) = (json!("1h"), json!(2));
    assert_eq!(after, before);

    assert_eq!(editor(&admin, "full").get("autofix"), "false");
    for (chosen, stored) in [("true", json!(true)), ("", json!(null))] {
        editor(&admin, "full").with(&[("autofix", chosen)]).send(&admin).location();
        assert_eq!(saved(&team, "full")["autofix"], stored);
    }
}

#[test]
fn every_problem_is_marked_at_its_field_and_all_that_was_typed_is_kept() {
    let team = Team::start([]);
    let admin = Visitor::admin(&team);
    let typed = [
        ("name", "no name"),
        ("model", "nowhere/none"),
        ("repos", "acme/shop\nnot a repository"),
        ("timeout", "soon"),
        ("budget.run_usd", "plenty"),
        ("budget.day_tokens", "0"),
        ("triggers[0].schedule", "61 * * * *"),
        ("triggers[0].timezone", "Mars/Olympus"),
        ("triggers[1].regex", "("),
        ("tool.dismiss_review", "on"),
        ("ask", "shel"),
        ("other", "{\"mcp_servers\": "),
    ];
    let form = Filled::of(&admin.page(BLANK)).with(&typed).with(&[
        ("instructions", MARKUP),
        ("triggers[0].on", "cron"),
        ("triggers[1].on", "slack.message"),
    ]);
    let html = form.send(&admin).html(400);
    let again = Filled::of(&html);
    for (field, value) in typed {
        assert_contains(&html, &format!(r#"name="{field}" aria-invalid="true""#));
        assert_eq!(again.get(field), value);
    }
    assert_eq!(again.get("instructions"), MARKUP);
    assert_inert(&html);

    team.bot("taken", json!({}));
    let fine = Filled::of(&admin.page(BLANK)).with(&[("name", "taken"), ("instructions", "Go.")]);
    fine.send(&admin).refuses(409, "name");
    let fine = fine.with(&[("name", "free")]);
    fine.clone().with(&[("other", r#"{"colour": 1}"#)]).send(&admin).refuses(400, "other");
    fine.clone().with(&[("other", r#"{"enabled": false}"#)]).send(&admin).refuses(400, "other");
    fine.with(&[("name", "new")]).send(&admin).refuses(400, "name");
}

#[test]
fn triggers_are_added_and_removed_without_a_script_and_have_their_events_filters() {
    let team = Team::start([]);
    let admin = Visitor::admin(&team);
    let mut form = Filled::of(&admin.page(BLANK)).with(&[("instructions", "Half a thou")]);
    for on in ["webhook", "cron", "github.pr_opened"] {
        form = form.step(&admin, &[("step", "add"), ("new_trigger", on), ("zone", "UTC")]);
    }
    let form = form.step(&admin, &[("triggers[2].paths", "src/**"), ("step", "remove 0")]);
    let wanted = [
        ("instructions", "Half a thou"),
        ("triggers[0].on", "cron"),
        ("triggers[0].timezone", "UTC"),
        ("triggers[1].paths", "src/**"),
    ];
    wanted.iter().for_each(|(field, value)| assert_eq!(form.get(field), *value));
    assert!(!form.has("triggers[2].on") && !form.has("triggers[1].channels"));

    for event in SERVICES.iter().flat_map(|service| service.events) {
        let form = form.clone().step(&admin, &[("triggers[1].on", event.name), ("step", "redraw")]);
        assert_eq!(form.get("triggers[1].on"), event.name);
        assert_eq!(form.get("triggers[1].paths"), "src/**", "a change of event loses nothing");
        for key in drover_bot::trigger_keys(event.name) {
            let is_ticked = ["when", "allow_anyone"].contains(&key.as_str());
            assert!(is_ticked || form.has(&format!("triggers[1].{key}")), "{key}");
        }
    }
    let times = admin.get("/automations/new/times?schedule=30+9+29+2+*").text;
    assert_eq!(times.matches("29 Feb").count(), 3, "{times}");
    assert_contains(&times, "09:30 UTC");
}

#[test]
fn the_second_of_two_editors_sees_what_changed_and_overwrites_nothing() {
    let team = Team::start([]);
    team.bot("shared", json!({"instructions": "Old.", "scope": "team_owned"}));
    let (first, second) = (Visitor::admin(&team), Visitor::admin(&team));
    let late = editor(&second, "shared");
    let theirs = [("instructions", "Theirs."), ("timeout", "5m"), ("budget.run_tokens", "5")];
    editor(&first, "shared").with(&theirs).send(&first).location();

    let mine = [("instructions", "Mine."), ("description", "Told"), ("budget.day_tokens", "9")];
    let html = late.with(&mine).send(&second).refuses(409, "instructions");
    assert_contains(&html, "+Theirs.");
    assert_eq!(html.matches("aria-invalid").count(), 1);
    assert_eq!(saved(&team, "shared")["instructions"], "Theirs.");

    Filled::of(&html).send(&second).location();
    let bot = saved(&team, "shared");
    assert_eq!(
        [&bot["instructions"], &bot["timeout"], &bot["description"]],
        ["Mine.", "5m", "Told"]
    );
    assert_eq!(bot["budget"], json!({"run_tokens": 5, "day_tokens": 9}));
}

#[test]
fn each_template_is_saved_as_it_is_or_says_that_it_needs_a_folder() {
    let team = Team::start([]);
    let admin = Visitor::admin(&team);
    let choice = admin.page("/automations/new");
    for template in Template::all() {
        assert_contains(&choice, template.title());
        let opened = admin.get(&format!("{BLANK}?template={}", template.name));
        let Some(bot) = template.bot() else {
            assert!(template.files.iter().any(|(path, _)| path.ends_with(".ts")));
            assert_contains(&choice, &format!("--template {}", template.name));
            assert_contains(&opened.html(400), "needs a folder");
            continue;
        };
        let made = Filled::of(&opened.html(200)).send(&admin);
        assert!(made.status < 400, "{}", made.text);
        let stored = saved(&team, template.name);
        assert_eq!(stored["instructions"], bot.instructions);
        for (key, mut value) in bot.fields() {
            let mut kept = stored[&key].clone();
            for list in [&mut value, &mut kept].into_iter().filter_map(|it| it.as_array_mut()) {
                list.sort_by_key(ToString::to_string);
            }
            assert_eq!(kept, value, "`{key}` of {}", template.name);
        }
    }
}

#[test]
fn a_description_fills_the_form_and_saves_nothing() {
    let draft = json!({
        "name": "digest", "instructions": "Sum up.", "tool_timeout": "1m",
        "triggers": [{"on": "cron", "schedule": "0 9 * * 1-5"}],
    });
    let answers = [json!({"question": "Which channel?"}), draft];
    let team = Team::start(answers.map(|answer| Step::text(answer.to_string())));
    let admin = Visitor::admin(&team);
    let ask =
        |text| admin.post("/automations/new/draft", &[("description", text), ("zone", "UTC")]);
    let html = ask("Post a digest").refuses(400, "description");
    assert_contains(&html, "Which channel?");
    assert_contains(&html, "\nPost a digest</textarea>");

    let form = Filled::of(&ask("Sum up each weekday").html(200));
    assert_contains(&team.model.requests()[1].user_texts().concat(), "time zone is UTC");
    assert_eq!(team.admin().get("/v1/automations").is(200)["items"], json!([]));
    assert_eq!(form.send(&admin).location(), "/automations/digest");
    let bot = saved(&team, "digest");
    assert_eq!([&bot["triggers"][0]["schedule"], &bot["tool_timeout"]], ["0 9 * * 1-5", "1m"]);
}
