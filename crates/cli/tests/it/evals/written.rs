//! Cases in TOML: what they assert, how they are picked, and what is reported.

use drover_testkit::Step;
use serde_json::json;

use super::{eval, misses, project, results};
use crate::support::{Fixture, Launch, assert_contains};

#[test]
fn each_assertion_can_pass_and_can_fail() {
    let holds = [
        r#"called_tool = "shell", input = { command = { regex = "^echo" } }, count = 1"#,
        r#"called_tool = "read", status = "completed", output = { includes = "seeded" }"#,
        r#"not_called_tool = "write""#,
        r#"tool_order = ["shell", "read"]"#,
        r#"max_tool_calls = 3"#,
        r#"no_failed_actions = true"#,
        r#"loaded_skill = "tone""#,
        r#"event = "action.result", data = { toolName = "read" }"#,
        r#"not_event = "turn.failed""#,
        r#"event_order = ["turn.started", "turn.completed"]"#,
        r#"reply = { includes = "good" }"#,
        r#"wrote_nothing = true"#,
        r#"closed_qa = "It is fine.""#,
    ];
    let fails = [
        r#"called_tool = "shell", input = { command = "ls" }"#,
        r#"called_tool = "shell", count = { min = 2 }"#,
        r#"not_called_tool = "read""#,
        r#"tool_order = ["read", "shell"]"#,
        r#"max_tool_calls = 2"#,
        r#"used_no_tools = true"#,
        r#"loaded_skill = "other""#,
        r#"called_subagent = "critic""#,
        r#"tagged_artifact = "report""#,
        r#"event = "turn.failed""#,
        r#"not_event = "turn.completed""#,
        r#"reply = "good""#,
        r#"wrote = "comment""#,
        r#"succeeded = false"#,
        r#"ignored = true"#,
    ];
    let case = |all: &[&str]| {
        format!(
            "send = '''\nskill {{\"name\": \"tone\"}}\nshell {{\"command\": \"echo hi\"}}\n\
             read {{\"path\": \"notes/a.txt\"}}'''\n\
             workspace_files = {{ \"notes/a.txt\" = \"seeded and good\" }}\nexpect = [{{ {} }}]",
            all.join(" },\n{ ")
        )
    };
    let (holding, failing) = (case(&holds), case(&fails));
    let files = [
        ("bot/skills/tone.md", "Be kind.\n"),
        ("evals/holds.eval.toml", holding.as_str()),
        ("evals/fails/index.eval.toml", failing.as_str()),
    ];
    let all = results(&project("", &files), &[], 1);
    assert_eq!((&all["holds"]["verdict"], misses(&all["holds"])), (&json!("passed"), json!([])));
    assert_eq!(all["holds"]["checks"].as_array().unwrap().len(), holds.len() + 1);
    assert_eq!(
        misses(&all["fails"]).as_array().unwrap().len(),
        fails.len(),
        "{:#}",
        all["fails"]["checks"]
    );
}

#[test]
fn a_failure_is_shown_with_its_line_and_transcript_and_lands_in_the_reports() {
    let case = "send = 'shell {\"command\": \"echo 41\"}'\n\n[[expect]]\ncalled_tool = 'shell'\n\
                output = { includes = '42' }\n\n[[expect]]\nclosed_qa = 'It is fine.'\n";
    let files = [("evals/sums/wrong.eval.toml", case), ("evals/fine.eval.toml", "send = 'hi'")];
    let fixture = project("", &files);
    let shown = eval(&fixture, &["--junit", "out/junit.xml"], 1).stdout;
    for wanted in [
        "FAILED  sums/wrong",
        "evals/sums/wrong.eval.toml:3: called_tool = \"shell\"",
        "│ → shell {\"command\":\"echo 41\"}",
        "> │ ← shell: 41",
        "the judge said: Poor.",
        "1 passed, 1 failed",
    ] {
        assert_contains(&shown, wanted);
    }
    let junit = fixture.read("out/junit.xml");
    assert_contains(&junit, r#"tests="2" "#);
    assert_contains(&junit, r#"failures="1""#);
    assert_contains(&junit, r#"<testcase name="sums/wrong""#);
    assert_eq!(fixture.read(".drover/evals/results.jsonl").lines().count(), 2);
    assert_contains(&fixture.read(".drover/evals/evals/sums/wrong.json"), "action.result");
    assert!(!fixture.git(&["status", "--short"]).contains(".drover"));
    assert_eq!(std::fs::read_dir(fixture.root.join("tmp")).unwrap().count(), 0);
}

#[test]
fn datasets_iterations_and_tags_name_and_pick_the_cases() {
    let rows = |file| {
        format!(
            "dataset = '{file}'\nsend = 'Say {{{{word}}}}'\nexpect = [{{ reply = '{{{{reply}}}}' }}]"
        )
    };
    let (yaml, lines) = (rows("evals/rows.yaml"), rows("evals/rows.jsonl"));
    let cases = "tags = ['smoke']\nsend = 'hi'\n[[cases]]\nid = 'once'\n\
                 [[cases]]\nid = 'twice'\niterations = 2\ntags = ['slow']";
    let fixture = project(
        "",
        &[
            (
                "evals/rows.yaml",
                "- {id: a, word: 1, reply: Say 1}\n- {id: b, word: x, reply: nope}",
            ),
            ("evals/rows.jsonl", "{\"word\": \"y\", \"reply\": {\"regex\": \"y$\"}}\n"),
            ("evals/yaml.eval.toml", &yaml),
            ("evals/lines.eval.toml", &lines),
            ("evals/many.eval.toml", cases),
        ],
    );
    let listed = |args: &[&str]| {
        let listed = eval(&fixture, &[args, &["--list", "--json"]].concat(), 0).json();
        listed.as_array().unwrap().iter().map(|it| it["id"].clone()).collect::<serde_json::Value>()
    };
    let all = ["lines/0000", "many/once", "many/twice/1", "many/twice/2", "yaml/a", "yaml/b"];
    assert_eq!(listed(&[]), json!(all));
    assert_eq!(listed(&["--tag=smoke"]), json!(all[1..4]));
    assert_eq!(listed(&["many", "yaml", "--tag=slow"]), json!(all[2..4]));
    assert_contains(&eval(&fixture, &["many", "yam"], 2).stderr, "no eval matches `yam`");
    eval(&fixture, &["yaml", "--tag=slow"], 2);
    assert!(fixture.model.requests().is_empty());

    let all = results(&fixture, &["yaml", "evals/lines.eval.toml"], 1);
    let verdicts = ["lines/0000", "yaml/a", "yaml/b"].map(|id| &all[id]["verdict"]);
    assert_eq!(verdicts, ["passed", "passed", "failed"]);
}

#[test]
fn a_skipped_case_fails_unless_allowed_and_a_scored_one_only_if_strict() {
    let scored = "send = 'hello'\nexpect = [{ similar_to = 'hallo', at_least = 0.9 }, \
                  { reply = 'no', soft = true }]";
    let keyless = "send = 'hi'\njudge = 'openai/gpt-5'\nexpect = [{ closed_qa = 'Fine.' }]";
    let files = [
        ("evals/scored.eval.toml", scored),
        ("evals/skipped/later.eval.toml", "skip = 'not yet'\nsend = 'hi'"),
        ("evals/skipped/keyless.eval.toml", keyless),
    ];
    let fixture = project("", &files);
    assert_contains(&eval(&fixture, &["scored"], 0).stdout, "scored 0.80 of 0.9 needed");
    eval(&fixture, &["scored", "--strict"], 1);
    assert_contains(&eval(&fixture, &["skipped/later"], 1).stdout, "not yet");
    let allowed = eval(&fixture, &["skipped", "--allow-skipped"], 0).stdout;
    assert_contains(&allowed, "the judge has no key");
    assert_contains(&allowed, "0 passed, 2 skipped");
}

#[test]
fn a_mistake_in_a_case_is_named_with_its_line_before_anything_runs() {
    let fixture = project("", &[]);
    assert_contains(&eval(&fixture, &[], 2).stderr, "there are no evals");
    for (case, wanted) in [
        ("send = 'a'\nsned = 'b'", "a.eval.toml:2: `sned`: unknown field"),
        ("send = 'a'\n[[expect]]\ncalled = 'x'", "a.eval.toml:2: `expect[0]`: unknown assertion"),
        ("send = 'a'\n[[expect]]\nreply = 'x'\ninput = 1", "`reply` takes no `input`"),
        ("send = 'a'\nexpect = [{ reply = { regex = '(' } }]", "unclosed group"),
        ("[[cases]]\nid = 'x'\nsend = 'a'\ntimeout = 'soon'", "a.eval.toml:4: `timeout`"),
        ("[[cases]]\nid = '../x'\nsend = 'a'", "cannot be the id of a case"),
        ("send = 'a'\ndataset = '../drover/x.json'", "a.eval.toml:2: `dataset`"),
        ("send = 'a'\niterations = 101", "from 1 to 100"),
        ("tags = []", "a turn has one of"),
        ("send = ", "a.eval.toml:1: not valid TOML"),
    ] {
        fixture.write("evals/a.eval.toml", case);
        assert_contains(&eval(&fixture, &[], 2).stderr, wanted);
    }
    assert!(fixture.model.requests().is_empty());
}

#[test]
fn a_model_that_fails_or_hangs_fails_the_case_whatever_it_expects() {
    let fixture =
        Fixture::new([Step::error(400, json!({"error": {"message": "no"}})), Step::hang()]);
    fixture.write("bot/instructions.md", "Be brief.\n");
    fixture.write("evals/a.eval.toml", "send = 'hi'\nexpect = [{ succeeded = false }]");
    assert_contains(&eval(&fixture, &[], 1).stdout, "the turn could not be run");
    assert_contains(&eval(&fixture, &["--timeout=1s"], 1).stdout, "it timed out after 1s");
}

#[test]
fn an_assertion_about_what_cannot_exist_fails_however_soft() {
    let case = "send = 'hi'\nexpect = [{ not_called_tool = 'shel' }, { not_wrote = 'coment' }, \
                { not_event = 'turn.faild', soft = true }, { not_called_tool = 'push_to_pr' }]";
    let fixture = project("", &[("evals/a.eval.toml", case)]);
    let result = &results(&fixture, &[], 1)["a"];
    assert_eq!(misses(result).as_array().unwrap().len(), 3);
    assert_eq!(result["checks"][3]["severity"], "gate");
    for wanted in ["no tool `shel`. Did you mean `shell`?", "write `coment`", "event `turn.faild`"]
    {
        assert_contains(&result["checks"].to_string(), wanted);
    }
}

#[test]
fn validate_names_broken_evals_and_those_that_never_run() {
    let files = [
        ("evals/a.eval.toml", "x = ="),
        ("evals/b.eval.toml", "send = 'hi'\n[[expect]]\ncalled_tol = 'shell'"),
        ("evals/c.eval.yaml", "send: hi"),
        ("evals/d.evals.ts", ""),
        ("evals/e.toml", "send = 'hi'"),
        ("evals/fine.eval.toml", "send = 'hi'"),
        ("evals/fixtures/shop/x.eval.json", "{}"),
        ("evals/rows.yaml", "- a: 1"),
    ];
    let found = project("", &files).command(&["validate", "--json"]).finish().exits(0).json();
    let warnings = found["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), 5, "{found:#}");
    let wanted = ["not valid TOML", "called_tol", "never run", "never run", "never run"];
    for ((warning, (file, _)), wanted) in warnings.iter().zip(files).zip(wanted) {
        assert_contains(warning["file"].as_str().unwrap(), file);
        assert_contains(warning["message"].as_str().unwrap(), wanted);
    }
    assert_eq!(warnings[1]["line"], 2);
}
