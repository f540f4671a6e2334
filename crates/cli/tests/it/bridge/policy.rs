//! Hooks and trust hold from an SDK as they do from the command line.

use drover_testkit::Step;
use serde_json::{Value, json};

use super::{Bridge, status, text};
use crate::support::{Fixture, Launch, assert_contains};

fn hooks(hook: Value) -> Value {
    json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}})
}

fn slow_denial() -> Value {
    json!({"command": r#"sleep 1; echo '{"permission": "deny"}'"#})
}

#[test]
fn a_hook_that_blocks_holds_however_it_came_to_apply() {
    for hook in [slow_denial(), json!({"command": "exit 1", "failClosed": true})] {
        for (is_the_users, is_trusted, local) in [
            (true, false, json!({})),
            (true, false, json!({"sandboxOptions": {"enabled": false}, "trust": false})),
            (false, true, json!({})),
            (false, false, json!({"trust": true})),
            (false, false, json!({"settingSources": ["SETTING_SOURCE_PROJECT"]})),
        ] {
            let fixture = Fixture::new([Step::shell("touch marker")]);
            match is_the_users {
                true => fixture.set_user_file("hooks.json", hooks(hook.clone())),
                false => fixture.set_repository_file("hooks.json", hooks(hook.clone())),
            }
            if is_trusted {
                fixture.command(&["trust"]).finish().exits(0);
            }
            let result = Bridge::start(&fixture).prompt(json!({"local": local}));
            assert_eq!(status(&result), "FINISHED");
            assert_contains(&fixture.last_request().tool_results()[0], "Denied");
            assert!(!fixture.repo.join("marker").exists(), "{hook} with {local}");
        }
    }
}

#[test]
fn an_untrusted_hook_is_skipped_only_when_asked_and_trust_is_never_stored() {
    let fixture = Fixture::new([Step::text("Nothing"), Step::shell("touch marker")]);
    let bridge = Bridge::start(&fixture);
    let early = bridge.create(json!({}));
    fixture.set_repository_file("hooks.json", hooks(slow_denial()));
    bridge.send(&early, "Go").fails("untrusted_repository");

    bridge.prompt(json!({"local": {"trust": true}}));
    assert_contains(&bridge.fails("CreateAgent", json!({}), "untrusted_repository"), "local.trust");

    for local in [json!({"trust": false}), json!({"settingSources": ["SETTING_SOURCE_USER"]})] {
        let warnings = bridge.prompt(json!({"local": local}))["warnings"].to_string();
        assert_contains(&warnings, "beforeShellExecution");
        assert_contains(&warnings, "run `drover trust` or set `local.trust`");
    }
    assert!(fixture.repo.join("marker").exists());
}

#[test]
fn asking_for_project_settings_does_not_open_the_sandbox() {
    let fixture = Fixture::new([Step::shell("touch ../home/escaped")]);
    fixture.set_repository_file("sandbox.json", json!({"type": "insecure_none"}));
    let local = json!({"settingSources": ["SETTING_SOURCE_ALL"]});
    let result = Bridge::start(&fixture).prompt(json!({"local": local}));
    assert_contains(&result["warnings"].to_string(), "skipped until the repository is trusted");
    assert_contains(&fixture.last_request().tool_results()[0], "touch:");
    assert!(!fixture.outside("escaped").exists());
}

#[test]
fn an_agent_cannot_read_the_token() {
    let fixture = Fixture::new([Step::shell("cat ../drover/bridges/* ../drover/*/bridges/*")]);
    let bridge = Bridge::start(&fixture);
    let result = bridge.prompt(json!({}));
    assert_eq!(text(&result["result"]), "done");
    let output = fixture.last_request().tool_results().remove(0);
    assert!(output.contains("cat:") && !output.contains(&bridge.token), "{output}");
}

#[test]
fn advice_about_a_model_is_for_a_program_and_auto_is_the_default() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    let refusal = |id| {
        bridge.fails("CreateAgent", json!({"options": {"model": {"id": id}}}), "invalid_model")
    };
    assert_contains(&refusal("composer-2"), "`aliases`");
    let said = refusal("claude-sonnet-5");
    assert!(said.contains("ANTHROPIC_API_KEY") && !said.contains("--model"), "{said}");
    assert_eq!(bridge.prompt(json!({"model": {"id": "auto"}}))["model"]["id"], "lab/coder");
}
