//! The pages of automations and deliveries.

mod deliveries;
mod editing;
mod filled;
mod managing;
mod testing;

use serde_json::{Value, json};

use self::filled::Filled;
use super::Visitor;
use crate::automations::{REPO, Team};

const MARKUP: &str = "<img src=x onerror=alert(1)></textarea>\"><script>alert(2)</script>";

fn reviewer() -> Value {
    let triggers = json!([{"on": "github.pr_opened"}]);
    json!({"repos": [REPO], "extra_tools": ["review_pr"], "triggers": triggers})
}

#[track_caller]
fn saved(team: &Team, name: &str) -> Value {
    team.admin().get(&format!("/v1/automations/{name}")).is(200)
}

#[track_caller]
fn editor(visitor: &Visitor, name: &str) -> Filled {
    Filled::of(&visitor.page(&format!("/automations/{name}/edit")))
}

/// Pull request 1.
fn open_fix(team: &Team, title: &str) {
    let _ = team.repo.push("fix", "alice", &[("NEW.md", "new\n")]);
    assert_eq!(team.repo.open_pr("fix", "alice", title).send(), 202);
}

#[track_caller]
fn assert_inert(html: &str) {
    assert!(html.contains("onerror=alert(1)"), "the text is missing");
    assert!(!html.contains("<img") && !html.contains("<script>"), "{html}");
}
