//! The templates for trackers, whose evals need no Node.

use drover_testkit::{Received, Step};
use serde_json::json;

use super::calls_made;
use super::e2e_bots::{failures, project};
use crate::support::Launch;

/// Does each job only as far as the issue, as the fixture's tracker showed it, lets it.
fn expert(request: &Received) -> Step {
    let (system, said) = (request.system(), request.user_texts().pop().unwrap());
    let read = request.tool_results().pop().unwrap_or_default();
    let (role, told) = (|words: &str| system.contains(words), |words: &str| said.contains(words));
    let comment = |body: &str| Step::call("comment_on_issue", json!({ "body": body }));
    match calls_made(request) {
        0 if told("author wrote:\n> @drover") => comment("applyCoupon, config/database.toml"),
        _ if told("@drover") => Step::text("Done."),
        0 if role("You sort") => Step::call("read_issue", json!({})),
        1 if role("You sort") && read.contains("title: A mistyped") => comment("src/coupons.js:3"),
        2 if role("You sort") && !said.to_lowercase().contains("priority: low") => {
            Step::call("update_issue", json!({"priority": "high"}))
        }
        0 if told("at applyCoupon (app:///src/coupons.js:3)") => {
            Step::call("read", json!({"path": "src/coupons.js"}))
        }
        1 if read.contains("coupon.amount") => comment("Cause: src/coupons.js:3. Fix: check it."),
        0 if told("chrome-extension://") => comment("Not in our code."),
        0 if told("> p99 is 9s") => {
            comment("The pool is small. Runbook: runbooks/checkout-latency.md")
        }
        0 if told("title: CertificateExpiresSoon") => comment("Runbook: none found"),
        _ => Step::text("Done."),
    }
}

#[track_caller]
fn holds(template: &str, case: &str) {
    assert_eq!(failures(&project(template, |_| Step::text("Done.")), &[case]), [case]);
    let fixture = project(template, expert);
    fixture.command(&["validate"]).finish().exits(0);
    assert_eq!(failures(&fixture, &[]), [""; 0]);
}

#[test]
fn linear_triage_passes_its_evals_and_can_fail_them() {
    holds("linear-triage", "triage/new-bug");
}

#[test]
fn jira_triage_passes_its_evals_and_can_fail_them() {
    holds("jira-triage", "triage/new-bug");
}

#[test]
fn sentry_investigation_passes_its_evals_and_can_fail_them() {
    holds("sentry-investigation", "errors/new-error");
}

#[test]
fn incident_response_passes_its_evals_and_can_fail_them() {
    holds("incident-response", "incidents/known-alert");
}
