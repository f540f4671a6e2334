//! Against the schema that Linear publishes.

use std::io::Write;
use std::process::{Command, Stdio};

use drover_protocol::Effect;
use drover_testkit::trackers::Who;
use serde_json::{Value, json};

use super::Desk;
use super::writes::update_everything;

const OPERATIONS: &str = include_str!("../../../src/trackers/linear/operations.graphql");

fn faults(requests: &[Value]) -> Vec<String> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/trackers/validate.cjs");
    let mut node = Command::new("node");
    let mut node = node.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    node.stdin.take().unwrap().write_all(json!(requests).to_string().as_bytes()).unwrap();
    let output = node.wait_with_output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs Node and @linear/sdk"]
async fn every_operation_and_its_variables_fit_the_schema() {
    let desk = Desk::start("linear");
    desk.tracker.set_page_size(1);
    desk.tracker.comment(1, Who::Bob, "A first page");
    let question = desk.hear(&desk.tracker.comment(1, Who::Alice, "Why?")).await;
    desk.told(&question, None).await;
    let (topic, reply_to) = (desk.topic().await, question.reply_to);
    desk.perform(&Effect::Comment { topic, body: "Because".into(), reply_to }).await.unwrap();
    desk.hear(&desk.tracker.end_cycle()).await;
    update_everything(&desk).await;

    let requests = desk.tracker.requests();
    for operation in OPERATIONS.split("\n\n").skip(1) {
        assert!(requests.iter().any(|it| it["query"] == operation), "never sent: {operation}");
    }
    assert_eq!(faults(&requests), [""; 0]);

    let update = requests.iter().rfind(|it| it["operationName"] == "Update").unwrap();
    let slips = [
        ("success", "succeeded"),
        ("stateId", "statusId"),
        ("\"priority\":2", "\"priority\":2.5"),
        ("(id:", "(key:"),
        ("String!", "String"),
    ];
    for (right, wrong) in slips {
        let slipped = serde_json::from_str(&update.to_string().replace(right, wrong)).unwrap();
        assert_ne!(faults(&[slipped]), [""; 0], "{wrong} passes");
    }
}
