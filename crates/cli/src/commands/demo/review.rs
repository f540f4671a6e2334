//! The pull request of `drover demo --web`, and the replies that review it.

use drover_protocol::{Message, text_of};
use serde_json::{Value, json};

use super::project::FILES;
use super::script::{History, Step, replies};

pub(super) const CHANGED_FILE: &str = "split.sh";
const TITLE: &str = "Simplify the shares";
/// The pull request puts the first in the place of the second.
const WRONG: &str = "share=$((total / people))";
const RIGHT: &str = "share=$(((total + people - person) / people))";
const LINE: u64 = 9;

const OFF_SCRIPT: &str = "This demo's model is scripted, and knows only the sample pull request. \
    For a real one, set a key such as `ANTHROPIC_API_KEY` or `OPENAI_API_KEY` and run `drover serve`.";

pub(super) fn fixture() -> Value {
    let base: Value =
        FILES.into_iter().map(|(name, text)| (name, text.replace(WRONG, RIGHT))).collect();
    let head: Value = FILES.into_iter().collect();
    json!({
        "repo": {"name": "acme/split", "files": base},
        "pullRequest": {
            "title": TITLE,
            "body": "Everyone pays the same, so a plain division will do.",
            "branch": "simpler-shares",
            "files": head,
        },
    })
}

/// Each news of the pull request begins the script anew.
pub(super) fn step(history: &History) -> Step {
    let is_news = |it: &Message| matches!(it, Message::User(it) if text_of(it).contains(TITLE));
    let begun = history.iter().rposition(|message| is_news(message));
    match begun.map(|at| replies(&history[at..])) {
        Some(0) => ("I'll read the change first.", vec![("read_pr", json!({}))]),
        Some(1) => (
            "Each share is now rounded down. I'll check what the project promises, and run its tests.",
            vec![
                ("read", json!({"path": "README.md"})),
                ("shell", json!({"command": "sh test.sh"})),
            ],
        ),
        Some(2) => {
            let finding = format!(
                "This drops the remainder: 1000 cents among 3 gives `333 333 333`, which is 999. \
                 The first people must pay the odd cents, as `{RIGHT}` had them do."
            );
            let review = json!({
                "body": "One bug: the shares no longer add up to the bill, and two tests fail.",
                "comments": [{"path": CHANGED_FILE, "line": LINE, "body": finding}],
            });
            (
                "Two tests fail, both for bills that don't divide evenly.",
                vec![("review_pr", review)],
            )
        }
        Some(3) => (
            "I found one bug, at `split.sh:9`: the odd cents are lost. My review is above.",
            Vec::new(),
        ),
        _ => (OFF_SCRIPT, Vec::new()),
    }
}
