use std::path::Path;

use drover_config::{Layer, Permissions, Verdict, WarningKind};
use drover_protocol::RunMode;
use serde_json::json;

use crate::explain;
use crate::project::{Project, assert_has};

fn listing(side: &str, entry: &str) -> Permissions {
    let file = json!({ "permissions": { side: [entry] } }).to_string();
    Project::new(&[("repo/.cursor/cli.json", &file)]).trusted().permissions().clone()
}

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

#[test]
fn command_patterns() {
    // The pattern, a command, and whether it matches as an allow entry and as a deny entry.
    for (pattern, line, allows, denies) in [
        ("git", "git log", true, true),
        ("git", "gitk", false, false),
        ("git", "Git", false, false),
        ("git", "./git", false, true),
        ("git push", "git push origin", true, true),
        ("git  push", "git pushed", false, false),
        ("git push", "git 'push me'", false, false),
        ("git push", "git -C dir --no-pager push", false, true),
        ("git push", "git stash push", false, false),
        ("git *", "git", true, true),
        ("git push*--force*", "git push origin --force-with-lease", true, true),
        ("*--force*", "git push a --force", false, true),
        ("* -f", "git push a -f b", false, true),
        ("* -f", "git push -fx", false, false),
        ("git:push", "git push origin", false, true),
        ("*", "/any/thing at all", true, true),
        ("npm:run *", "npm run lint", true, true),
        ("npm:run *", "npm install", false, false),
        ("docker compose up:*", "docker compose up", true, true),
        ("docker compose up:*", "docker compose down", false, false),
        ("npm run test:ci", "npm run test:ci -- x", true, true),
        ("npm run test:ci", "npm run test ci", false, false),
        ("npm run test:*", "npm run test:unit", true, true),
        ("pwsh:*sync.ps1", "pwsh -File a/sync.ps1", true, true),
        ("node tools/", "node tools/a.js", true, true),
        ("node tools/", "node tools/../../a.js", false, true),
        ("node tools/*", "node tools/../../a.js", false, true),
        ("tools/*", "tools/../../a", false, true),
        ("rm -rf /", "rm -rf /tmp/x", false, false),
        ("sh \"a b*\"", "sh 'a b*'", true, true),
        ("sh \"a b*\"", "sh 'a bc'", false, false),
    ] {
        let entry = format!("Shell({pattern})");
        let allowed = listing("allow", &entry).command(&words(line)).is_allowed();
        let denied = listing("deny", &entry).command(&words(line)).is_denied();
        assert_eq!((allowed, denied), (allows, denies), "{pattern} / {line}");
    }
}

#[test]
fn path_host_and_tool_patterns() {
    for (glob, path, expected) in [
        (".env*", ".env.local", true),
        (".env*", "a/.env", false),
        ("**/*.{pem,key}", "a.key", true),
        ("**/*.{pem,  key}", "a.key", true),
        ("**/*.pem", "a/b/../c.pem", true),
        ("**/*.pem", "/elsewhere/c.pem", false),
        ("secrets", "./secrets/a/b", true),
        ("*/keys/**", "a/keys", true),
        ("src/*.r?", "src/a/b.rs", false),
        ("app/[id]/*.ts", "app/[id]/a.ts", true),
        ("/etc/**", "/etc/hosts", true),
        ("~/.aws", "../home/.aws/config", true),
        ("**", "../home", false),
    ] {
        let permissions = listing("deny", &format!("Read({glob})"));
        assert_eq!(permissions.read(Path::new(path)).is_denied(), expected, "{glob} / {path}");
        let sent = serde_json::to_value(permissions.denied_reads()[0]).unwrap();
        let received: drover_config::PathGlob = serde_json::from_value(sent.clone()).unwrap();
        assert_eq!(serde_json::to_value(received).unwrap(), sent);
        assert_eq!(permissions.write(Path::new(path)), Verdict::Unlisted);
        assert_eq!((permissions.denied_reads().len(), permissions.denied_writes().len()), (1, 0));
    }
    assert!(listing("deny", "Edit(a)").write(Path::new("a")).is_denied());
    assert!(listing("deny", "Shell").denies_commands());

    let fetch = listing("allow", "WebFetch(*.example.com)");
    let hosts = ["A.Example.com.", "example.com", "badexample.com"];
    assert_eq!(hosts.map(|host| fetch.fetch(host).is_allowed()), [true, false, false]);

    for entry in ["Mcp(db:*)", "Mcp(D*:DROP_*)", "Mcp(user-db:drop_table)", "mcp__db"] {
        assert!(listing("deny", entry).mcp("db", "drop_table").is_denied(), "{entry}");
        assert!(!listing("deny", entry).mcp("other", "drop_table").is_denied(), "{entry}");
    }
}

#[test]
fn a_repository_restricts_without_trust_and_never_opens_the_sandbox() {
    let project = Project::new(&[
        ("home/.cursor/permissions.json", r#"{ "terminalAllowlist": ["ls", "rm"] }"#),
        // Cursor would lose a denial in this file.
        (
            "repo/.cursor/permissions.json",
            r#"{ "terminalAllowlist": ["ls", "make"],
            "permissions": { "deny": ["Shell(rm)"] }, "approvalMode": "unrestricted",
            "autoRun": { "allow_instructions": ["a"], "block_instructions": ["b"] } }"#,
        ),
    ]);
    let (untrusted, trusted) = (project.untrusted(), project.trusted());
    let (before, after) = (untrusted.permissions(), trusted.permissions());
    assert!(before.command(&["rm"]).is_denied());
    assert_eq!(before.command(&["make"]), Verdict::Unlisted);
    assert_eq!((before.allow_instructions.len(), before.block_instructions.len()), (0, 1));
    assert_eq!(after.allow_instructions[0].text, "a");
    assert!(after.command(&["make"]).is_allowed() && !after.command(&["make"]).may_leave_sandbox());
    assert!(after.command(&["ls"]).may_leave_sandbox());
    assert_eq!(after.run_mode(None).unwrap(), RunMode::Allowlist);
}

#[test]
fn the_teams_list_replaces_the_others_and_the_systems_replaces_that() {
    let project = Project::new(&[
        ("team/permissions.json", r#"{ "terminalAllowlist": ["git"] }"#),
        ("drover/permissions.json", r#"{ "terminalAllowlist": ["ls"], "mcpAllowlist": ["db:*"] }"#),
    ]);
    let settings = project.trusted();
    let permissions = settings.permissions();
    assert!(
        matches!(permissions.command(&["git"]), Verdict::Allowed(by) if by.layer == Layer::Team)
    );
    assert_eq!(permissions.command(&["ls"]), Verdict::Unlisted);
    assert!(permissions.mcp("db", "x").is_allowed());
    let text = project.warnings(&settings, WarningKind::NotEnforced);
    assert_has(&text, &["drover/permissions.json:1: `terminalAllowlist`: has no effect"]);

    project.write("system/permissions.json", r#"{ "terminalAllowlist": [] }"#);
    assert_eq!(project.trusted().permissions().command(&["git"]), Verdict::Unlisted);
}

#[test]
fn the_teams_run_mode_is_a_ceiling() {
    let mut project = Project::new(&[
        ("home/.cursor/cli-config.json", r#"{ "approvalMode": "unrestricted", "hints": true }"#),
        ("team/cli.json", r#"{ "approvalMode": "unrestricted" }"#),
    ]);
    assert_eq!(project.trusted().permissions().run_mode(None).unwrap(), RunMode::Everything);
    assert_eq!(project.trusted().warnings(), []);

    project.write("system/permissions.json", r#"{ "approvalMode": "auto-review" }"#);
    let permissions = project.trusted().permissions().clone();
    assert_eq!(permissions.run_mode(None).unwrap(), RunMode::AutoReview);
    assert_eq!(permissions.run_mode(Some(RunMode::Allowlist)).unwrap(), RunMode::Allowlist);
    let refusal = explain(permissions.run_mode(Some(RunMode::Everything)));
    assert_has(&refusal, &["`auto-review`", "system/permissions.json:1"]);

    project.write("moved/cli-config.json", r#"{ "approvalMode": "allowlist" }"#);
    let moved = project.path("moved").display().to_string();
    project.variables.push(("CURSOR_CONFIG_DIR", moved.leak()));
    assert_eq!(project.trusted().permissions().run_mode(None).unwrap(), RunMode::Allowlist);
}
