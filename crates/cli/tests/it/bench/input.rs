//! Files of tasks, good and bad.

use super::*;
use crate::support::assert_contains;

#[test]
fn every_bad_line_is_named_before_anything_runs() {
    let fixture = with_model(obey);
    let lines = [
        task("good", json!({})).to_string(),
        String::new(),
        r#"{"id": "cut", "repo""#.to_owned(),
        task("good", json!({})).to_string(),
        task("a", json!({"prompt": " "})).to_string(),
        task("b", json!({"check": null})).to_string(),
        task("c", json!({"repo": "repos/nowhere"})).to_string(),
        task("d", json!({"hide": ["../x"]})).to_string(),
        task("e", json!({"check": ["true"]})).to_string(),
        task("f\0", json!({})).to_string(),
        task("g", json!({"repo": "."})).to_string(),
    ];
    fixture.write(fixture.suite("tasks.jsonl"), lines.join("\n"));
    let said = fixture.bench(&[]).finish().exits(2).stderr;
    for cause in [
        "line 3: it is not JSON",
        "line 4: line 1 has the id \"good\" too",
        "line 5: it has no `prompt`",
        "line 6: it has no `check`",
        "line 7: there is no folder",
        "repos/nowhere",
        "line 8: \"../x\" in `hide`",
        "line 9: `check` must be a string",
        "line 10: `id` holds a NUL",
        "suite is not the top of a git repository",
    ] {
        assert_contains(&said, cause);
    }

    let patch = "--- a/absent\n+++ b/absent\n@@ -1 +1 @@\n-a\n+b\n";
    fixture.set_tasks(&[
        task("good", json!({})),
        task("a", json!({"ref": "no-such-branch"})),
        task("b", json!({"test_patch": patch})),
        task("c", json!({"hide": ["tests/hiden"]})),
    ]);
    let run = fixture.bench(&[]).finish().exits(2);
    run.says("line 2: ")
        .says("no-such-branch")
        .says("line 3: `test_patch` does not apply")
        .says("line 4: \"tests/hiden\" in `hide` matches no file");

    fixture.write(fixture.suite("tasks.jsonl"), format!("{:#}", json!([task("a", json!({}))])));
    let said = fixture.bench(&[]).finish().exits(2).says("a JSON array").stderr;
    assert!(!said.contains("line 2"), "{said}");
    assert!(fixture.model.requests().is_empty());
}

#[test]
fn a_missing_file_model_price_or_git_is_named() {
    let fixture = with_model(obey);
    fixture.bench(&[]).finish().exits(2).says("tasks.jsonl");
    fixture.set_tasks(&[]);
    fixture.bench(&[]).finish().exits(2).says("holds no tasks");
    fixture.set_tasks(&[task("a", json!({}))]);
    fixture.bench(&["-m", "nowhere/coder"]).finish().exits(2).says("nowhere");
    fixture.bench(&["-m", "lab/idle", "--max-cost=1"]).finish().exits(2).says("price of lab/idle");
    fixture.bench(&["-m", "lab/idle,lab/idle"]).finish().exits(2).says("named twice");
    fixture.bench(&[]).env("PATH", "/nowhere").finish().exits(1).says("cannot run git");
    assert!(fixture.model.requests().is_empty());
}

#[test]
fn a_program_that_the_check_lacks_is_not_the_models_failure() {
    let fixture = with_model(obey);
    fixture.set_tasks(&[
        task("tool", json!({"check": "cd . && no-such-runner -q"})),
        task("unwritten", json!({"check": "./solution"})),
        task("miswritten", json!({"prompt": "echo ehco > solution", "check": "sh solution"})),
    ]);
    let results = fixture.results(&[], 1);
    assert_eq!(statuses(&results), json!(["error", "failed", "failed"]));
    assert_contains(&results["trials"][0]["reason"].to_string(), "needs `no-such-runner`");
}

#[test]
fn a_file_saved_on_windows_is_read_and_a_mistyped_field_is_reported() {
    let fixture = with_model(obey);
    let line = task("a", json!({"id": 7, "setpu": "true"}));
    fixture.write(fixture.suite("tasks.jsonl"), format!("\u{feff}{line}\r\n\r\n"));
    let run = fixture.bench(&["--json"]).finish().exits(0).says("not read: `setpu`");
    assert_eq!(column(&run.json()["trials"], "task"), json!(["7"]));
    assert_eq!(statuses(&run.json()), json!(["passed"]));
}

#[test]
fn swe_benchs_tasks_give_predictions_and_with_a_check_a_score() {
    let fixture = with_model(obey);
    let base = fixture.commit(&[("answer", "41\n")]);
    fixture.commit(&[("later", "")]);
    fixture.remote("acme/shop");
    fixture.write(
        fixture.home.join(".gitconfig"),
        format!(
            "[url \"file://{}/remotes/\"]\ninsteadOf = https://github.com/\n",
            fixture.root.display()
        ),
    );
    fixture.set_tasks(&[json!({
        "instance_id": "acme__shop-1",
        "repo": "acme/shop",
        "base_commit": base,
        "problem_statement": SOLVE,
        "hints_text": "the hint",
        "patch": "the gold patch",
        "test_patch": "--- /dev/null\n+++ b/t/new.sh\n@@ -0,0 +1 @@\n+grep -x 42 answer",
        "FAIL_TO_PASS": "[\"t/new.sh\"]",
        "PASS_TO_PASS": [],
        "version": "1.0",
    })]);
    let run = fixture.bench(&["--json"]).finish().exits(0).says("no score here");
    assert_eq!(statuses(&run.json()), json!(["unchecked"]));
    let prediction: Value = fixture.output("predictions/lab__coder.jsonl").parse().unwrap();
    let patch = fixture.output("trials/acme__shop-1/lab__coder/1/patch.diff");
    assert_contains(&patch, "-41\n+42\n");
    let expected = json!({"instance_id": "acme__shop-1", "model_name_or_path": "lab/coder", "model_patch": patch});
    assert_eq!(prediction, expected);

    let results = fixture.results(&["--check", "test ! -e later && xargs sh < $DROVER_TESTS"], 0);
    assert_eq!(statuses(&results), json!(["passed"]));
    assert_eq!(results["trials"][0]["output"], "42");
    let requests = fixture.model.requests();
    assert_eq!(requests.len(), 2);
    let sent = requests[1].body.to_string();
    assert!(!["the hint", "gold", "new.sh"].iter().any(|secret| sent.contains(secret)), "{sent}");
}
