//! `--record` and `--replay`

use super::fixtures::REVIEW_FILES;
use super::{REVIEWER, eval, project, results};
use crate::support::assert_contains;

/// Its output differs in every run, and the model repeats it. It ends with no review.
const VARYING: &str = r#"
send = 'shell {"command": "echo good at $(date +%FT%T.%NZ) $(cat /proc/sys/kernel/random/uuid) $(date +%N | sha1sum)"}'
expect = [{ closed_qa = "It is fine." }, { succeeded = false }]
"#;

#[test]
fn a_replay_needs_no_model_and_is_stale_only_if_what_the_model_is_told_has_changed() {
    let fixture = project(REVIEWER, &REVIEW_FILES);
    fixture.write("evals/varying.eval.toml", VARYING);
    assert_contains(
        &eval(&fixture, &["varying", "--replay"], 1).stdout,
        "there is no evals/recordings/varying.json",
    );
    let recorded = results(&fixture, &["--record"], 0);
    let asked = fixture.model.requests().len();
    let tape = fixture.read("evals/recordings/review.json");
    assert!(!tape.contains(fixture.root.to_str().unwrap()), "{tape}");

    fixture.set_config("");
    assert_contains(&eval(&fixture, &[], 2).stderr, "no model is configured");
    let replayed = results(&fixture, &["--replay"], 0);
    assert_eq!(replayed["varying"]["spend"]["cost_usd"], 0.0);
    let turn = &replayed["varying"]["turns"][0];
    assert_eq!(turn["message"], turn["toolCalls"][0]["output"]);
    assert_ne!(turn["message"], recorded["varying"]["turns"][0]["message"]);

    fixture.write("evals/fixtures/shop/src/cart.js", "let total = 1;\ntotal += price;\n");
    let shown = eval(&fixture, &["review", "--replay"], 1).stdout;
    assert_contains(&shown, "review.json is stale: the result of read_pr changed");
    assert_contains(&shown, "+-let total = 1;");

    fixture.write("evals/varying.eval.toml", VARYING.replace("It is fine", "It is rude"));
    assert_contains(&eval(&fixture, &["varying", "--replay"], 1).stdout, "+It is rude.");
    fixture.write("bot/instructions.md", "Be thorough.\n");
    let shown = eval(&fixture, &["varying", "--replay"], 1).stdout;
    assert_contains(&shown, "the instructions changed");
    assert_contains(&shown, "-Be brief.\n    +Be thorough.");
    assert_eq!(fixture.model.requests().len(), asked);
}
