//! Folders of Markdown and TOML, which need no Node.

use drover_testkit::Step;
use serde_json::json;

use super::{assert_each_starts, drover, listed, open_session, project, results, serve};
use crate::support::{Launch, Server, assert_contains};

#[test]
fn validate_names_every_problem_at_once() {
    let files = [
        ("agent.toml", "description = \"Helps.\"\nrequire = [\"reed\"]\n"),
        ("skills/tone.md", "Be brief."),
        ("skills/tone/SKILL.md", "---\ndescription: Tone\n---\nBe kind."),
        ("skills/bare/SKILL.md", "No front matter."),
        ("schedules/daily.md", "---\ntimezone: UTC\ncron: 0 25 * * *\n---\nSum up."),
        ("subagents/critic/instructions.md", "Find faults."),
        ("subagents/critic/tools/x.ts", ""),
        ("tool/lookup.md", ""),
    ];
    let fixture = project([], &files);
    let report = drover(&fixture, &["validate", "--dir", "helper", "--json"]).exits(1).json();
    let errors = [
        "instructions.md:null there is no bot/instructions.md",
        "schedules/daily.md:3 this is not a cron line",
        "skills/bare/SKILL.md:1 this skill has no description",
        "skills/tone/SKILL.md:1 bot/skills/tone.md is a skill called `tone` too",
        "subagents/critic/instructions.md:1 this subagent has no description",
        "agent.toml:2 there is no tool \"reed\"",
    ];
    assert_each_starts(&listed(&report["errors"]), &errors);
    let warnings = ["subagents/critic/tools:null this is not read", "tool:null this is not read"];
    assert_each_starts(&listed(&report["warnings"]), &warnings);
    let text = drover(&fixture, &["validate", "--dir", "helper"]).exits(1).stdout;
    assert_contains(&text, "helper/bot/schedules/daily.md:3: error: this is not a cron line");
    assert_contains(&text, "Did you mean `tools`?");
}

#[test]
fn a_run_has_the_folders_instructions_skills_subagents_and_files() {
    let files = [
        ("instructions/2-tone.md", "Be brief.\r\n"),
        ("instructions/1-role.md", "\u{feff}You help."),
        ("skills/release/SKILL.md", "---\ndescription: Cutting a release\n---\nRun tag.sh."),
        ("skills/release/tag.sh", "#!/bin/sh\necho tagged"),
        ("subagents/critic.md", "---\ndescription: Finds faults\n---\nYou are the critic."),
        ("sandbox/workspace/bin/hello", "#!/bin/sh\necho hello"),
    ];
    let steps = [
        Step::call("skill", json!({"name": "release"})),
        Step::call("skill", json!({"name": "release", "file": "tag.sh"})),
        Step::shell("/agent/skills/release/tag.sh; bin/hello"),
        Step::call("task", json!({"prompt": "Look.", "subagent": "critic"})),
        Step::text("It is fine."),
    ];
    let mut server = serve(project(steps, &files), "");
    server.env.push(("DROVER_NODE".to_owned(), "/nonexistent".to_owned()));
    server.restart();
    let results = results(&server, "live");
    assert_contains(&results[0], "Run tag.sh.");
    assert_eq!(results[1..3], ["#!/bin/sh\necho tagged", "tagged\nhello"]);
    assert_contains(&results[3], "It is fine.");
    let requests = server.model.requests();
    assert_contains(&requests[0].system(), "You help.\n\nBe brief.");
    assert_contains(&requests[0].system(), "Cutting a release");
    assert!(!requests[0].system().contains("Run tag.sh."));
    assert_contains(&requests[4].system(), "You are the critic.");
}

#[test]
fn code_without_node_says_what_to_install() {
    let fixture = project([], &[("instructions.md", "Help."), ("tools/a.ts", "export default 1;")]);
    let mut command = fixture.command(&["validate", "--dir", "helper"]);
    let said = command.env("DROVER_NODE", "/nonexistent").finish().exits(1).stdout;
    assert_contains(&said, "needs Node 20 or newer");
}

#[test]
fn workspace_files_stay_out_of_git_and_keep_the_agents_changes() {
    let steps = [
        Step::shell("git status --short; cat notes.md; echo new > notes.md"),
        Step::text("Done."),
        Step::shell("cat notes.md"),
    ];
    let files = [("instructions.md", "Help."), ("sandbox/workspace/notes.md", "old")];
    let mut server = Server::start(project(steps, &files));
    let settings = format!("repos = [{:?}]", server.remote("shop").url);
    server.write("helper/bot/agent.toml", settings);
    let dir = server.repo.join("helper").display().to_string();
    server.args.extend(["--bot".to_owned(), dir]);
    server.restart();
    let (admin, first) = (server.admin(), open_session(&server, "live"));
    admin.finish(&first);
    admin.finish(&admin.follow_up(&first, "Again."));
    assert_eq!(server.last_request().tool_results(), ["old", "new"]);
}

#[test]
fn validate_and_deploy_name_the_definitions_that_are_left_out() {
    let files = [
        ("instructions.md", "Help."),
        ("../.gitignore", "build*\n*.log\n"),
        ("../.droverignore", "build-draft.ts\n"),
        ("../agent/instructions.md", "The old ones."),
        ("tools/build.ts", ""),
        ("tools/build-draft.ts", ""),
        ("tools/last.log", ""),
        ("skills/build/SKILL.md", ""),
        ("skills/build/run.sh", ""),
        ("lib/build.ts", ""),
    ];
    let fixture = project([], &files);
    let report = drover(&fixture, &["validate", "--dir", "helper", "--json"]).exits(0).json();
    let warnings = [
        "skills/build:null this is not read, since .gitignore",
        "tools/build.ts:null this is not read, since .gitignore",
        "helper/agent:null this is not read, since there is a bot/",
    ];
    assert_each_starts(&listed(&report["warnings"]), &warnings);
    drover(&fixture, &["deploy", "--dir", "helper", "--dry-run"]).exits(0).says("tools/build.ts");
}
