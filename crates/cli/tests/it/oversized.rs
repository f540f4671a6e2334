//! Input that is too deep or too long gets a refusal, and never a crash or a hang.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::CallStatus::{Denied, Failed, Succeeded};
use drover_testkit::Step;
use serde_json::json;

use crate::support::{Fixture, Launch, Server, assert_contains};

const MANY: usize = 100_000;
const TOO_DEEP: &str = "nested more than 64 deep";

/// Its keys and its brackets are each within what the parser allows.
fn deep_toml() -> String {
    format!("{}a = {{", "a.".repeat(60)).repeat(60) + &"}".repeat(60)
}

/// What `validate` says of a bot with these files.
fn validate(files: &[(&str, &str)], exit: i32) -> String {
    let fixture = Fixture::new([]);
    fixture.write("bot/instructions.md", "Help.");
    files.iter().for_each(|(path, text)| fixture.write(path, text));
    fixture.command(&["validate"]).finish().exits(exit).stdout
}

#[test]
fn settings_that_are_too_deep_or_too_long_are_named_in_a_short_message() {
    let deny = json!({"permissions": {"deny": [format!("Read({})", "*a".repeat(MANY))]}});
    for (file, text, exit, says) in [
        (".cursor/hooks.json", "[".repeat(MANY), 2, "nesting depth"),
        (".cursor/hooks.json", " ".repeat(2 << 20), 2, "1 MiB"),
        (".cursor/cli.json", deny.to_string(), 2, "too long"),
        (".cursorignore", "{a,".repeat(MANY), 2, "too long"),
        (
            ".cursor/rules/a.mdc",
            format!("---\nglobs: {}\n---\nA", "*a".repeat(MANY)),
            0,
            "too long",
        ),
        ("../drover/config.toml", deep_toml(), 2, TOO_DEEP),
    ] {
        let fixture = Fixture::new([]);
        fixture.write(file, text);
        let said = fixture.run(&["go"]).exits(exit).says(says).stderr;
        assert!(said.len() < 2000, "{file}: {} bytes", said.len());
    }
}

#[test]
fn toml_is_measured_by_its_depth_and_not_by_its_length() {
    let rows = "a.b = [[1.5, 2.5], { c.d = \"[[{..\" }] # [[..\n";
    let long: String = (0..100).map(|n| format!("[t{n}.u]\n{rows}[[t{n}.v]]\n{rows}")).collect();
    let fixture = Fixture::new([]);
    fixture.add_config(&format!("[models.\"lab/coder\"]\n{long}"));
    fixture.run(&["go"]).exits(0);
    fixture.add_config(&format!("[{0}a]\n{0}a = 1", "a.".repeat(40)));
    fixture.run(&["go"]).exits(2).says(TOO_DEEP);
}

#[test]
fn a_bots_toml_that_is_too_deep_is_refused_here_and_on_a_server() {
    let deep = deep_toml();
    let subagent = ("bot/subagents/a/instructions.md", "Help.");
    assert_contains(&validate(&[("bot/agent.toml", &deep)], 1), TOO_DEEP);
    assert_contains(&validate(&[subagent, ("bot/subagents/a/agent.toml", &deep)], 1), TOO_DEEP);
    let evals = [("evals/a.eval.toml", deep.as_str()), ("evals/stray.toml", &deep)];
    assert_contains(&validate(&evals, 0), TOO_DEEP);

    let server = Server::start(Fixture::new([]));
    let files =
        json!({"bot/instructions.md": "SGku", "bot/agent.toml": BASE64_STANDARD.encode(deep)});
    let body = json!({ "files": files }).to_string();
    let refusal = server.member("ada").send("PUT", "/v1/automations/deep/files", &body);
    assert_contains(&refusal.fails(400, "validation_error"), TOO_DEEP);
}

#[test]
fn a_dataset_cannot_nest_or_multiply_without_end() {
    let layers = |count, each| {
        let layer = |n: usize| format!("- &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(each));
        "- &a0 x\n".to_owned() + &(1..count).map(layer).collect::<String>()
    };
    for (rows, says) in [
        ("- ".repeat(MANY), TOO_DEEP),
        (layers(100, 1), TOO_DEEP),
        (layers(20, 9), "over 8 MiB"),
        ("- &row { a: [1] }\n- *row".to_owned(), "0 warnings"),
    ] {
        let case = ("evals/a.eval.toml", "dataset = 'evals/rows.yaml'\nsend = 'Hi'");
        assert_contains(&validate(&[case, ("evals/rows.yaml", &rows)], 0), says);
    }
}

#[test]
fn a_call_that_is_too_deep_or_too_long_fails_and_the_run_goes_on() {
    let fixture = Fixture::new([
        Step::call("glob", json!({"pattern": "*a".repeat(513)})),
        Step::call("grep", json!({"pattern": "a", "glob": "*a".repeat(513)})),
        Step::call("grep", json!({"pattern": "(".repeat(1000) + &")".repeat(1000)})),
        Step::shell(format!("echo {}{}", "$(echo ".repeat(1000), ")".repeat(1000))),
        Step::shell("true && ".repeat(400) + "true"),
    ]);
    fixture.set_repository_file("cli.json", json!({"permissions": {"deny": ["Shell(rm)"]}}));
    let results = fixture.results_of(&[]);
    assert_eq!(fixture.statuses(), [Failed, Failed, Failed, Denied, Succeeded]);
    results[..2].iter().for_each(|result| assert_contains(result, "longer than 1024 bytes"));
}

mod e2e_bots {
    use super::{MANY, assert_contains, validate};

    #[test]
    #[ignore = "needs Node"]
    fn code_that_is_too_deep_is_refused() {
        let said = validate(&[("bot/tools/a.ts", &"(".repeat(MANY))], 1);
        assert_contains(&said, "brackets are nested more than 1000 deep");
        // A comment hides this nesting from the count, and so pays for the stack that it needs.
        let hidden = format!("{}/*{}*/", "(".repeat(999), ")".repeat(999)).repeat(50);
        assert_contains(&validate(&[("bot/tools/a.ts", &hidden)], 1), "a.ts:1");
    }
}
