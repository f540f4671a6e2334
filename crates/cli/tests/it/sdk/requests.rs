//! What the SDKs need of a server's requests.

use drover_testkit::Step;
use serde_json::json;

use crate::support::{Fixture, Server, assert_contains};

#[test]
fn a_client_can_claim_to_be_an_sdk_or_a_benchmark_and_nothing_else() {
    let server = Server::start(Fixture::new([]));
    let client = |kind| server.admin().with("x-cursor-client-type", kind);
    let first = client("sdk").prompt("Go");
    server.admin().finish(&first);
    assert_eq!(server.sources(), ["sdk"]);
    server.admin().finish(&client("bench").follow_up(&first, "Again"));
    server.admin().finish(&client("automation").prompt("Go"));
    assert_eq!(server.sources(), ["api", "bench", "sdk"]);
}

#[test]
fn a_follow_up_keeps_the_tools_until_it_names_others() {
    let server = Server::start(Fixture::new([Step::text("one")]));
    let (admin, prompt) = (server.admin(), json!({"text": "Go"}));
    let first = admin.create(json!({"prompt": prompt, "tools": ["read"]}));
    let run = admin.finish(&first);
    assert_eq!(
        (&run["model"]["id"], &run["usage"]["totalTokens"]),
        (&json!("lab/coder"), &json!(110))
    );
    admin.finish(&admin.follow_up(&first, "Again"));

    let runs = format!("{}/runs", first.path());
    let misspelt = admin.post(&runs, json!({"prompt": prompt, "disallowedTools": ["shel"]}));
    assert_contains(&misspelt.fails(400, "validation_error"), "shel");
    let steer = json!({"prompt": prompt, "delivery": "steer", "tools": ["shell"]});
    assert_contains(&admin.post(&runs, steer).fails(400, "validation_error"), "tools");
    admin.post(&runs, json!({"prompt": prompt, "tools": ["ls"]})).is(201);
    server.model.wait_for_requests(3);
    let offered: Vec<_> = server.model.requests().iter().map(|it| it.tool_names()).collect();
    assert_eq!(offered, [["read"], ["read"], ["ls"]]);
}
