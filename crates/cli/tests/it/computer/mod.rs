//! The `browser` and `computer` tools, and people who look in. Here: what needs none of their programs.

mod e2e_computer;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use drover_testkit::Step;
use serde_json::json;

use crate::support::{Fixture, Launch, assert_contains};

/// `drover ARGS`, on a machine whose only Chromium is this script, if any.
fn with_chromium(fixture: &Fixture, script: Option<&str>, args: &[&str]) -> Command {
    let bin = fixture.repo.join("bin");
    fs::create_dir_all(&bin).unwrap();
    for name in ["sh", "git", "id", "mkdir", "rm"] {
        let found = fixture.program("sh").args(["-c", &format!("command -v {name}")]).finish();
        let _ = symlink(found.exits(0).stdout.trim(), bin.join(name));
    }
    if let Some(script) = script {
        fs::write(bin.join("chromium"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(bin.join("chromium"), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut command = fixture.command(args);
    command.env("PATH", bin);
    command
}

#[test]
fn without_their_programs_the_tools_are_absent_and_doctor_says_why() {
    let fixture = Fixture::new([]);
    with_chromium(&fixture, None, &["run", "go"]).finish().exits(0);
    let tools = fixture.last_request().tool_names();
    assert!(tools.iter().all(|it| !["browser", "computer", "load_tools"].contains(&it.as_str())));
    let shown = with_chromium(&fixture, None, &["doctor"]).finish().exits(0).stdout;
    assert_contains(&shown, "off, as it needs chromium");
    assert_contains(&shown, "apt-get install xvfb openbox xdotool ffmpeg");
}

#[test]
fn an_agent_that_does_not_load_the_browser_sees_only_its_name_and_never_starts_it() {
    let fixture = Fixture::new([Step::call("load_tools", json!({"names": ["browser"]}))]);
    with_chromium(&fixture, Some(": > started"), &["run", "go"]).finish().exits(0);
    let requests = fixture.model.requests();
    assert_eq!(requests[0].tool_names().last().unwrap(), "load_tools");
    assert_contains(&requests[0].body["tools"].to_string(), "They are: browser\"");
    assert_eq!(requests[1].tool_names().last().unwrap(), "browser");
    assert!(!fixture.repo.join("started").exists());
}

#[test]
fn hooks_rules_and_checks_come_before_the_browser_and_one_that_cannot_start_says_why() {
    let calls = [
        json!({"action": "back"}),
        json!({"action": "navigate", "url": "http://LOCALHOST./"}),
        json!({"action": "screenshot", "path": "private/a.png"}),
        json!({"action": "screenshot", "path": "README.md"}),
        json!({"action": "navigate", "url": "javascript:alert(1)"}),
        json!({"action": "click"}),
        json!({"action": "read"}),
    ];
    let fixture = Fixture::new(calls.map(|arguments| Step::call("browser", arguments)));
    let deny = ["WebFetch(localhost)", "Write(private/**)"];
    fixture.set_repository_file("cli.json", json!({"permissions": {"deny": deny}}));
    let hook = r#"read -r call; case "$call" in *'"back"'*) echo '{"permission":"deny"}';; esac"#;
    let hooks = json!({"preToolUse": [{"matcher": "browser", "command": hook}]});
    fixture.set_repository_file("hooks.json", json!({"version": 1, "hooks": hooks}));
    let broken = Some("echo libnss3.so is missing; exit 127");
    with_chromium(&fixture, broken, &["run", "--trust", "go"]).finish().exits(0);
    let expected = [
        "Denied by a hook",
        "WebFetch(localhost)",
        "Write(private/**)",
        "must end in .png",
        "is not an http://",
        "needs `ref`",
        "libnss3.so is missing",
    ];
    let results = fixture.last_request().tool_results();
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, words)| assert_contains(result, words));
}
