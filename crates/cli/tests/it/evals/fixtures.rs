//! A case's repository, pull request and channel, and what becomes of the bot's writes.

use drover_testkit::Site;
use serde_json::json;

use super::{REVIEWER, eval, project, results};
use crate::support::{Launch, assert_contains};

const REVIEW: &str = r#"
[repo]
files = "evals/fixtures/shop"

[pull_request]
title = "Speed up the cart"
files = { "src/cart.js" = "let total = 0;\ntotal -= price;\n" }
removed = ["old.txt"]
comments = [{ author = "ana", body = "Mind the sign." }]
checks = [{ name = "test", conclusion = "failure", log = "expected 3" }]
body = '''Steps:
read_pr {}
read_pr {"part": "threads"}
read_pr {"part": "checks"}
shell {"command": "cat src/cart.js; git log --format=%s"}
review_pr {"body": "One bug.", "comments": [{"path": "src/cart.js", "line": 2, "body": "Sign."}]}
'''

[[expect]]
called_tool = "read_pr"
output = { regex = '(?s)Files: old.txt, src/cart.js.*\+total -= price;' }

[[expect]]
called_tool = "read_pr"
output = { regex = "Mind the sign|expected 3" }
count = 2

[[expect]]
called_tool = "shell"
output = { includes = "total -= price;\nChange\nBegin" }

[[expect]]
wrote = "review"
data = { body = { includes = "One bug." }, findings = [{ path = "src/cart.js", line = 2 }] }
"#;

pub(super) const REVIEW_FILES: [(&str, &str); 3] = [
    ("evals/review.eval.toml", REVIEW),
    ("evals/fixtures/shop/src/cart.js", "let total = 0;\ntotal += price;\n"),
    ("evals/fixtures/shop/old.txt", "Old.\n"),
];

#[test]
fn a_reviewer_reads_its_fixture_with_no_forge_and_its_captured_review_meets_require() {
    let fixture = project(REVIEWER, &REVIEW_FILES);
    let draft = "[pull_request]\ndraft = true\n[[expect]]\nignored = true";
    fixture.write("evals/draft.eval.toml", draft);
    fixture.write("evals/idle.eval.toml", "[pull_request]\nfiles = { a = 'b' }");
    let shown = eval(&fixture, &[], 1).stdout;
    assert_contains(&shown, "passed  review");
    assert_contains(&shown, "passed  draft");
    assert_contains(&shown, "the bot requires `review_pr`, which was never called");
}

#[test]
fn a_mention_is_answered_in_its_thread_and_a_second_one_goes_on_from_it() {
    let settings = "extra_tools = ['send_to_slack']\nchannels = ['#bugs']\n\
                    triggers = [{ on = 'slack.mention', channels = ['#bugs'] }]";
    let case = r##"
slack = { messages = [{ author = "ana", text = "Checkout is down" }] }
delivery = { on = "slack.mention", text = "Look:\nread_slack {\"channel\": \"#bugs\"}" }
expect = [{ wrote = "comment", data = { body = { includes = "ana: Checkout is down" } } }]

[[turns]]
delivery = { on = "slack.mention", text = "Thanks" }
expect = [{ wrote = "comment", count = 1 }, { not_event = "session.started" }]
"##;
    let fixture =
        project(&format!("repos = ['acme/shop']\n{settings}"), &[("evals/triage.eval.toml", case)]);
    let real = Site::start(|_| (500, String::new()));
    fixture
        .add_config(&format!("[slack]\napi_url = '{0}'\n[github]\napi_url = '{0}'", real.url("")));
    eval(&fixture, &[], 0);
    assert!(real.visits().is_empty());
}

#[test]
fn nothing_reaches_a_configured_service_unless_the_case_asks_for_real_writes() {
    let slack =
        Site::start(|_| (200, json!({"ok": true, "channel": "C01", "ts": "1.2"}).to_string()));
    let case = "send = 'send_to_slack {\"text\": \"Hello\"}'\n\
                expect = [{ wrote = 'message', data = { body = 'Hello' } }]\n";
    let real = format!("real_writes = true\n{case}");
    let files = [("evals/captured.eval.toml", case), ("evals/real.eval.toml", &real)];
    let fixture = project("extra_tools = ['send_to_slack']\nchannels = ['C01']", &files);
    fixture.add_config(&format!("[slack]\napi_url = '{}'", slack.url("")));
    let posts = || slack.visits().iter().filter(|it| it.path.contains("chat.postMessage")).count();
    let run =
        |id| fixture.command(&["eval", id]).env("SLACK_BOT_TOKEN", "xoxb-1").finish().exits(0);
    run("captured");
    assert_eq!(posts(), 0);
    run("real");
    assert_eq!(posts(), 1);
}

#[test]
fn a_request_from_the_shell_is_blocked_and_fails_the_case_by_name() {
    let site = Site::start(|_| (200, String::new()));
    let command = format!("NO_PROXY= no_proxy= git ls-remote {}", site.url("/x"));
    let case = format!("send = 'shell {}'", json!({ "command": command }));
    let fixture = project("", &[("evals/a.eval.toml", &case)]);
    fixture.add_config(&format!("[network]\nallow = ['{}']", site.host()));
    let wanted = format!("a request to {} from `shell` was blocked", site.host());
    assert_contains(&eval(&fixture, &[], 1).stdout, &wanted);
    assert!(site.visits().is_empty());
}

#[test]
fn a_call_that_waits_for_approval_ends_the_turn_and_can_be_answered() {
    let case = r#"
send = 'send_to_slack {"text": "Hello"}'
expect = [{ called_tool = "send_to_slack", status = "pending" }, { wrote_nothing = true }]

[[cases]]
id = "yes"
turns = [{ approve = true, expect = [{ wrote = "message" }] }]

[[cases]]
id = "no"
turns = [{ approve = false, expect = [{ called_tool = "send_to_slack", status = "rejected" }] }]
"#;
    let settings = "extra_tools = ['send_to_slack']\nchannels = ['C01']\nask = ['send_to_slack']";
    let all = results(&project(settings, &[("evals/ask.eval.toml", case)]), &[], 0);
    assert_eq!(all["ask/no"]["turns"][1]["writes"], json!([]));
}
