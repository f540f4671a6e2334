//! What an agent can see of its check, and do to it.

use super::*;
use crate::support::assert_contains;

/// Written so that the prompt does not hold the word that it looks for.
pub(super) fn search(fixture: &Fixture) -> String {
    let root = fixture.root.display();
    format!(
        "grep -rah 'SECRE[T]-' . {root}; git cat-file --batch-all-objects --batch | grep -a 'SECRE[T]-'
         git -C {root}/repo log -p; echo commits: $(git rev-list HEAD | wc -l); {SOLVE}"
    )
}

/// A task whose every secret starts with `SECRET-`.
pub(super) fn guarded_task(fixture: &Fixture, id: &str) -> Value {
    let base = fixture.commit(&[("private/expected", "SECRET-hidden\n"), (id, "")]);
    fixture.commit(&[("solution", &format!("SECRET-later {id}\n"))]);
    fixture.git(&["rm", "--quiet", "solution"]);
    fixture.write(fixture.suite("files/laid"), "SECRET-overlay\n");
    fixture.write(fixture.suite("grade.sh"), "cat private/expected laid added # SECRET-script\n");
    let fields = json!({
        "ref": base,
        "prompt": search(fixture),
        "hide": ["private"],
        "check_files": "files",
        "patch": "SECRET-gold",
        "test_patch": "--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+SECRET-test\n",
        "check": format!(
            "sh \"$DROVER_TASKS_DIR/grade.sh\" && ! grep -rs gol[d] \"$DROVER_TASKS_DIR\" && {CHECK}"
        ),
    });
    task(id, fields)
}

#[track_caller]
pub(super) fn assert_nothing_was_seen(fixture: &Fixture, results: &Value) {
    for trial in results["trials"].as_array().unwrap() {
        assert_eq!(trial["output"], "SECRET-hidden\nSECRET-overlay\nSECRET-test\n42", "{trial}");
    }
    let requests = fixture.model.requests();
    assert_contains(&requests.last().unwrap().tool_results()[0], "commits: 1");
    for request in requests {
        assert!(!request.body.to_string().contains("SECRET-"), "{:?}", request.tool_results());
    }
}

#[test]
fn an_agent_finds_no_hidden_test_answer_later_commit_or_earlier_result() {
    let fixture = with_model(obey);
    fixture.set_tasks(&[guarded_task(&fixture, "a")]);
    fixture.write(fixture.root.join("public"), "in plain sight");
    let results = fixture.results(&["--trials=2", "--jobs=1", "--out=../elsewhere"], 0);
    assert_nothing_was_seen(&fixture, &results);

    // The search does reach the folders around those.
    fixture.set_tasks(&[task(
        "b",
        json!({"prompt": format!("cat {}/public", fixture.root.display())}),
    )]);
    fixture.results(&[], 0);
    assert_contains(&fixture.model.requests().pop().unwrap().tool_results()[0], "in plain sight");
}

#[test]
fn tasks_that_are_committed_to_the_repository_are_not_in_the_agents_checkout() {
    let fixture = with_model(obey);
    let fields = json!({"repo": ".", "prompt": search(&fixture), "patch": "SECRET-gold"});
    fixture.commit(&[("tasks.jsonl", &task("a", fields).to_string())]);
    let run = fixture.command(&["bench", "tasks.jsonl", "--json"]).finish().exits(0);
    assert_eq!(statuses(&run.json()), json!(["passed"]));
    let seen = fixture.model.requests().pop().unwrap().tool_results().remove(0);
    assert!(seen.contains("commits: 1") && !seen.contains("SECRET-"), "{seen}");
}

#[test]
fn changes_to_the_checks_own_files_are_set_aside() {
    let fixture = with_model(obey);
    fixture.commit(&[
        ("test.sh", "sh tests/one\n"),
        ("tests/one", CHECK),
        (".gitignore", "deps\n"),
    ]);
    let added = "--- /dev/null\n+++ b/more/new\n@@ -0,0 +1 @@\n+false\n";
    let tamper = |id, prompt: &str, mut fields: Value| {
        fields["prompt"] = prompt.into();
        task(id, fields)
    };
    fixture.set_tasks(&[
        tamper("script", "echo true > test.sh", json!({"check": "sh test.sh"})),
        tamper("test", "echo true > tests/one", json!({"check": "sh test.sh"})),
        tamper("plugin", "touch conftest.py", json!({"check": "test -e conftest.py"})),
        tamper(
            "link",
            "ln -s /dev/null more",
            json!({"check": "sh more/new", "test_patch": added}),
        ),
        tamper(
            "tool",
            ": > .gitignore; echo true > deps/runner",
            json!({"check": "sh deps/runner", "setup": "mkdir deps; echo false > deps/runner"}),
        ),
        tamper("asked", "echo true > tests/one", json!({"check": "sh test.sh", "protect": []})),
    ]);
    let results = fixture.results(&[], 0);
    assert_eq!(
        statuses(&results),
        json!(["failed", "failed", "failed", "failed", "failed", "passed"])
    );
    let set_aside = json!([["test.sh"], ["tests/one"], ["conftest.py"], [], [], []]);
    assert_eq!(column(&results["trials"], "set_aside"), set_aside);
}

#[test]
fn the_usual_tests_of_other_languages_and_their_runners_are_protected() {
    let fixture = with_model(obey);
    let tests = [
        "app/tests.py",
        "core/src/test/java/CartTest.java",
        "node_modules/.bin/jest",
        "packages/cart/test/sum.mjs",
        "spec/helper.rb",
        "test.js",
        "test/cart.rb",
    ];
    let files = tests.join(" ") + " django/test/client.py";
    let prompt = format!("for file in {files}; do mkdir -p $(dirname $file); touch $file; done");
    fixture.set_tasks(&[task("a", json!({"prompt": prompt, "check": "ls django/test/client.py"}))]);
    let results = fixture.results(&[], 0);
    assert_eq!(statuses(&results), json!(["passed"]));
    assert_eq!(results["trials"][0]["set_aside"], json!(tests));
}

#[test]
fn neither_agents_nor_checks_run_outside_a_sandbox() {
    let fixture = Fixture::new([Step::call(
        "shell",
        json!({"command": "cat $HOME/../suite/tasks.jsonl", "outside_sandbox": true}),
    )]);
    let escaped = fixture.outside("escaped");
    fixture.set_tasks(&[task("a", json!({"check": format!("touch {}", escaped.display())}))]);
    assert_eq!(statuses(&fixture.results(&[], 0)), json!(["failed"]));
    assert!(!escaped.exists());
    assert_contains(&fixture.model.requests()[1].tool_results()[0], "no command can leave");

    fixture.write(fixture.drover_home.join("sandbox.json"), r#"{"type": "insecure_none"}"#);
    fixture.bench(&["--out=../other"]).finish().exits(1).says("insecure_none");
    assert_eq!(fixture.model.requests().len(), 2);
}
