//! Where a prompt comes from, and what wrong arguments and settings are told.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::Step;

use crate::support::{Fixture, Launch, assert_contains};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

fn last_prompt(fixture: &Fixture) -> String {
    fixture.model.requests().pop().unwrap().user_texts().concat()
}

#[test]
fn the_prompt_can_come_from_stdin_however_it_was_saved() {
    let fixture = Fixture::new([]);
    let utf16: Vec<_> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in ["café\n".into(), "\u{feff}café".into(), utf16] {
        fixture.command(&["run"]).feed(input).exits(0);
        assert_eq!(last_prompt(&fixture), "café");
    }
    fixture.command(&["run", "review", "this", "-"]).feed("  a diff\n").exits(0);
    assert_eq!(last_prompt(&fixture), "review this\n\n  a diff");
}

#[test]
fn a_given_prompt_leaves_stdin_alone() {
    let fixture = Fixture::new([]);
    fixture.command(&["run", "idle"]).stdin(Stdio::piped()).finish().exits(0);

    let (stdin, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"for the next command").unwrap();
    let run = fixture.command(&["run", "busy"]).stdin(stdin.try_clone().unwrap()).finish();
    run.exits(0).says("stdin was not read");
    assert_eq!(last_prompt(&fixture), "busy");
    drop(writer);
    assert_eq!(std::io::read_to_string(stdin).unwrap(), "for the next command");
}

#[test]
fn an_image_goes_to_the_model() {
    let fixture = Fixture::new([]);
    fixture.write("shot", PNG);
    fixture.run(&["--image", "shot", "look"]).exits(0);
    let request = fixture.model.requests()[0].body.to_string();
    assert_contains(&request, "data:image/png;base64,iVBORw0KGgo=");
}

#[test]
fn limits_reach_the_run() {
    let fixture = Fixture::new([Step::shell("true").with_usage(90_000, 10), Step::hang()]);
    let code = |limit| {
        let result = fixture.run(&[limit, "--output-format=json", "go"]).exits(1).json();
        result["error"]["code"].clone()
    };
    assert_eq!(code("--max-tokens=50000"), "over_budget");
    assert_eq!(code("--timeout=200ms"), "timeout");
}

#[test]
fn wrong_usage_exits_2_with_the_fix_and_starts_nothing() {
    let fixture = Fixture::new([]);
    fixture.write("huge.png", [PNG, &vec![0; 4 << 20]].concat());
    let cases: &[(&[&str], &str)] = &[
        (&[], "there is no prompt"),
        (&[" \n"], "there is no prompt"),
        (&["-"], "there is no prompt"),
        (&["--timeout", "soon", "go"], "such as 90, 90s, 5m"),
        (&["--timeout", "-5", "go"], "above 0"),
        (&["--max-cost", "NaN", "go"], "dollars above 0"),
        (&["--max-cost", "5", "go"], "--max-tokens"),
        (&["--max-tokens", "0", "go"], "--max-tokens"),
        (&["--output-format", "xml", "go"], "text, json, stream-json"),
        (&["--run-mode", "wild", "go"], "allowlist, auto-review, everything"),
        (&["--model", "nobody/coder", "go"], "[providers.nobody]"),
        (&["--cwd", "missing", "go"], "cannot work in missing"),
        (&["--cwd", "README.md", "go"], "it is not a folder"),
        (&["--image", "missing.png", "go"], "cannot attach missing.png"),
        (&["--image", "README.md", "go"], "not a PNG"),
        (&["--image", "huge.png", "go"], "Scale it down"),
        (&["--resume=a", "--continue", "go"], "cannot be used with"),
        (&["--sandbox", "disabled", "go"], "--run-mode everything"),
        (&["--sandbox", "enabled", "--run-mode", "everything", "go"], "contradicts"),
        (&["--api-key", "secret", "go"], "ANTHROPIC_API_KEY"),
        (&["-H", "A: b", "go"], "`headers`"),
    ];
    for (args, fix) in cases {
        assert_eq!(fixture.run(args).exits(2).says(fix).stdout, "");
    }
    fixture.command(&["run"]).feed([PNG, b"\0"].concat()).exits(2).says("stdin is not text");
    fixture.command(&["run"]).feed(vec![b'y'; 17 << 20]).exits(2).says("longer than 16 MiB");
    assert_eq!((fixture.model.requests().len(), fixture.agents().len()), (0, 0));
}

#[test]
fn bad_settings_exit_2_with_the_cause_and_the_fix() {
    let fixture = Fixture::new([]);
    fixture.add_config("api_key_env = \"LAB_KEY\"");
    fixture.run(&["go"]).exits(2).says("export LAB_KEY=");
    fixture.set_config("");
    fixture.run(&["go"]).exits(2).says("error: no model is configured").says("ANTHROPIC_API_KEY");
    fixture.set_config("\nmodel = lab/coder\n");
    for args in [&["run", "go"][..], &["demo"]] {
        fixture.command(args).finish().exits(2).says("config.toml:2:").says("help: ");
    }
}

#[test]
fn a_home_that_cannot_be_used_is_named() {
    let fixture = Fixture::new([]);
    let mut list = fixture.command(&["agent", "list"]);
    list.env("DROVER_HOME", "README.md").finish().exits(1).says("README.md").says("DROVER_HOME");
}

#[test]
fn a_newer_database_is_refused_before_the_model_is_asked() {
    let fixture = Fixture::new([]);
    fixture.run(&["Go"]).exits(0);
    let path = fixture.drover_home.join("drover.db");
    let mut bytes = std::fs::read(&path).unwrap();
    // SQLite's header keeps `user_version` in these bytes.
    bytes[60..64].copy_from_slice(&999_u32.to_be_bytes());
    std::fs::write(&path, &bytes).unwrap();
    let codes = [&["Go"][..], &["--continue", "Go"], &["--worktree", "apart", "Go on"]]
        .map(|args| fixture.run(args).says("a newer Drover").says("Upgrade Drover").code);
    assert_eq!(codes, [Some(1); 3]);
    assert_eq!(fixture.model.requests().len(), 1);
    assert_eq!(fixture.git(&["worktree", "list"]).lines().count(), 1);
    assert!(std::fs::read(&path).unwrap() == bytes);
}
