//! Starting agents, watching them and answering them.

use drover_testkit::{Site, Step};
use serde_json::json;

use super::browse;
use crate::dashboard::agents::asking_about_deploys;
use crate::support::{Fixture, Server};

#[test]
#[ignore = "needs Chromium"]
fn a_person_signs_in_starts_an_agent_and_watches_it_finish() {
    let steps = [
        Step::call("write", json!({"path": "total.py", "content": "def total():\n    return 1\n"})),
        Step::call("task", json!({"prompt": "Check the total"})).with_text("Now a **check**."),
        Step::shell("seq 1000 1200"),
        Step::text("It holds."),
        Step::text("The total is fixed."),
        Step::text("You are welcome."),
    ];
    let server = Server::start(Fixture::new(steps));
    browse(&server, "agent_start", json!({"repository": server.remote("shop").url}));
    assert_eq!(server.admin().get("/v1/agents").is(200)["items"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn a_waiting_call_is_approved_with_its_command_in_view() {
    let server = asking_about_deploys([Step::shell("echo deploy  \"to <prod>\"")]);
    browse(&server, "agent_approval", json!(null));
    assert_eq!(server.model.requests()[1].tool_results(), ["deploy to <prod>"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_dropped_connection_resumes_with_no_gap_and_no_repeat() {
    let step =
        |number| Step::shell(format!("echo step {number}")).with_text(format!("Step {number}."));
    let mut steps: Vec<_> = (0..45).map(step).collect();
    // The run stops at each of these until the script answers.
    (steps[1], steps[40]) = (Step::shell("echo deploy one"), Step::shell("echo deploy two"));
    browse(&asking_about_deploys(steps), "agent_resuming", json!(null));
}

#[test]
#[ignore = "needs Chromium"]
fn what_a_model_writes_runs_no_script_and_loads_nothing() {
    let site = Site::start(|_| (200, String::new()));
    let url = site.url("/seen");
    let markup = format!("<script>alert(1)</script><img src=\"{url}\" onerror=\"alert(2)\">");
    let text =
        format!("{markup}\n\n![picture]({url}) [link](javascript:alert(3)) <iframe src={url}>");
    let svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" onload=\"alert(4)\"><image href=\"{url}\"/></svg>"
    );
    let write = |path: &str, content: &str| ("write", json!({"path": path, "content": content}));
    let files = [
        write("<img src=x onerror=alert(5)>.js", &markup),
        write("artifacts/page.html", &markup),
        write("artifacts/drawing.svg", &svg),
        write("artifacts/drawing.png", &svg),
    ];
    let steps = [
        Step::calls(files).with_text(&text).with_reasoning(&text),
        Step::call("todo", json!({"todos": [{"content": markup, "status": "pending"}]})),
        Step::shell(format!("echo '{markup}'")),
        Step::text(text.repeat(4)).stalled(),
    ];
    let server = Server::start(Fixture::new(steps));
    browse(&server, "agent_markup", json!({"markup": markup}));
    assert!(site.visits().is_empty());
}
