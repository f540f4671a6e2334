//! The scores, and the files that hold them.

use super::*;
use crate::support::assert_contains;

#[test]
fn the_matrix_is_scored_with_the_infrastructures_failures_apart() {
    let fixture = with_model(obey);
    let hostile = "../<script>alert(1)</script>";
    fixture.set_tasks(&[
        task("easy", json!({})),
        task(hostile, json!({"check": "printf '<img src=x>]]>\\033[31m'; false"})),
        task("broken", json!({"setup": "echo no compiler; exit 3"})),
    ]);
    let run = fixture.bench(&["-m", "lab/coder", "-m", "lab/idle", "--trials=2"]).finish();
    let run = run.exits(1).says("the set-up failed with status 3").says("no compiler");
    let rows: Vec<Vec<_>> = run.stdout.lines().map(|it| it.split_whitespace().collect()).collect();
    assert_eq!(rows[1][..8], ["lab/coder", "50.0%", "9.5%", "to", "90.5%", "2/4", "2", "$0.80"]);
    assert_eq!(rows[2][..8], ["lab/idle", "0.0%", "0.0%", "to", "65.8%", "0/4", "2", "unknown"]);

    let junit = fixture.output("junit.xml");
    assert_contains(&junit, r#"tests="12""#);
    assert_eq!([junit.matches("<failure").count(), junit.matches("<error").count()], [6, 4]);
    let report = fixture.output("report.html");
    for part in ["<svg", "the same prompt and the same tools", "9.5% – 90.5%", "alert(1)"] {
        assert_contains(&report, part);
    }
    for text in [&junit, &report] {
        assert!(!text.contains("<script") && !text.contains("<img"), "{text}");
    }
    assert!(!junit.contains('\x1b'));
    let folders = std::fs::read_dir(fixture.suite("tasks-results/trials")).unwrap();
    assert_eq!(folders.count(), 2);
    assert_eq!(fixture.output("predictions/lab__idle.trial-2.jsonl").lines().count(), 2);
    assert_eq!(fixture.git(&["status", "--porcelain"]), "");
}

#[test]
fn models_get_the_same_tools_unless_tuned_and_the_report_says_which() {
    let fixture = with_model(|_| Step::text("done"));
    fixture.add_config("edit_tool = \"apply_patch\"");
    fixture.set_tasks(&[task("a", json!({}))]);
    let have_same_tools = |args: &[&str]| {
        fixture.bench(&["-m", "lab/coder,lab/idle"]).args(args).finish().exits(0);
        let requests = fixture.model.requests();
        let [.., one, other] = &requests[..] else { unreachable!() };
        one.body["tools"] == other.body["tools"]
    };
    assert!(have_same_tools(&[]));
    assert!(!have_same_tools(&["--tuned", "--out=../tuned"]));
    assert_contains(&fixture.read("../tuned/report.html"), "not the same tools");
}

#[test]
fn the_trajectory_pairs_calls_with_results_and_nests_subagents() {
    let fixture = Fixture::new([
        Step::raw_call("shell", "not json").with_reasoning("Let me see."),
        Step::call("task", json!({"prompt": "Look around."})).with_usage(200, 20),
        Step::text("Nothing here."),
    ]);
    fixture.set_tasks(&[task("a", json!({}))]);
    fixture.results(&[], 0);
    let trajectory: Value =
        fixture.output("trials/a/lab__coder/1/trajectory.json").parse().unwrap();
    let steps = &trajectory["steps"];
    assert_eq!(column(steps, "source"), json!(["system", "user", "agent", "agent", "agent"]));
    assert_eq!(column(steps, "step_id"), json!([1, 2, 3, 4, 5]));
    assert_eq!(steps[2]["reasoning_content"], "Let me see.");
    assert_eq!(steps[2]["tool_calls"][0]["arguments"], json!({}));
    assert_eq!(steps[3]["metrics"]["prompt_tokens"], 200);
    let (result, subagent) =
        (&steps[3]["observation"]["results"][0], &trajectory["subagent_trajectories"][0]);
    assert_eq!(result["source_call_id"], steps[3]["tool_calls"][0]["tool_call_id"]);
    assert_eq!(result["subagent_trajectory_ref"][0]["trajectory_id"], subagent["trajectory_id"]);
    assert_eq!(subagent["steps"][2]["message"], "Nothing here.");
    assert_eq!(trajectory["final_metrics"]["total_prompt_tokens"], 500);
}

#[test]
fn the_patch_holds_the_agents_work_whatever_it_did_to_git_and_none_of_the_set_up() {
    let fixture = with_model(obey);
    fixture.commit(&[("old", "old\n")]);
    let prompt = r"cp deps/tool copy && printf 'caf\351\n' > latin && git rm -q old && chmod +x copy
        git add copy && git commit -qm Mine && rm -rf .git/objects/*";
    let check =
        r"test -x copy && test ! -e old && printf 'caf\351\n' | cmp - latin && cmp copy deps/tool";
    let setup = "mkdir deps && echo tool > deps/tool && echo log > setup.log";
    fixture.set_tasks(&[task("a", json!({"setup": setup, "prompt": prompt, "check": check}))]);
    assert_eq!(statuses(&fixture.results(&[], 0)), json!(["passed"]));
    let patch = fixture.output("trials/a/lab__coder/1/patch.diff");
    let files = patch.lines().filter_map(|line| line.strip_prefix("diff --git a/"));
    assert_eq!(files.collect::<Vec<_>>(), ["copy b/copy", "latin b/latin", "old b/old"]);
}
