//! A server's agents, through the bridge.

use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::{Bridge, messages, result_of, run_id, said, status, text};
use crate::support::{Fixture, Server, assert_contains};

fn bridge_to(server: &Server) -> Bridge {
    Bridge::of(&mut server.cli(&["bridge"]))
}

#[test]
fn a_cloud_agent_reports_its_branch_and_artifacts() {
    let script = "printf $COLOUR$SHAPE | wc -c > new; mkdir -p /workspace/artifacts; \
                  echo hi > /workspace/artifacts/a.txt";
    let server = Server::start(Fixture::new([Step::shell(script), Step::text("Pushed.")]));
    let (remote, bridge) = (server.remote("shop"), bridge_to(&server));
    let cloud = json!({"repos": [{"url": remote.url}], "envVars": {"COLOUR": "red"}});
    let agent = bridge.create(json!({"cloud": cloud, "disallowedTools": ["webFetch"]}));
    let options = json!({"cloud": {"envVars": {"SHAPE": "round"}}});
    let send = json!({"agentId": agent, "message": {"text": "Go"}, "options": options});
    let stream = bridge.stream("Send", send).all();

    let result = result_of(&stream);
    assert_eq!((status(&result), said(&stream).as_str()), ("FINISHED", "Pushed."));
    assert_eq!(result["model"]["id"], "lab/coder");
    let branch = text(&result["git"]["branches"][0]["branch"]);
    assert_eq!(server.git_in(&remote, &["show", &format!("{branch}:new")]).trim(), "8");
    assert!(!server.last_request().tool_names().contains(&"web_fetch".to_owned()));

    let (other, about) = (bridge_to(&server), json!({"agentId": agent}));
    let path = other.call("ListArtifacts", about.clone())["artifacts"][0]["path"].take();
    let chunks = other.stream("DownloadArtifact", json!({"agentId": agent, "path": path})).all();
    assert_eq!(chunks, [json!({"data": "aGkK"})]);
    let listed = other.call("ListAgents", json!({"options": {"runtime": "RUNTIME_CLOUD"}}));
    assert_eq!(listed["items"][0]["cloud"]["repos"], json!([remote.url]));
    assert_eq!(other.call("ListRuns", about.clone())["items"][0]["usage"], result["usage"]);
    assert_eq!(
        said(&other.stream("ObserveRun", json!({"runId": result["runId"]})).all()),
        "Pushed."
    );
    assert_eq!(other.call("ListAgentMessages", about.clone())["messages"][1]["type"], "assistant");

    other.call("ResumeAgent", about.clone());
    assert_eq!(status(&other.send(&agent, "More").result()), "FINISHED");
    other.call("ArchiveAgent", about.clone());
    other.send(&agent, "More").fails("agent_archived");
    other.call("DeleteAgent", about.clone());
    other.fails("GetAgent", about, "agent_not_found");
}

#[test]
fn a_run_that_waits_for_approval_says_so_once() {
    let fixture = Fixture::new([Step::shell("true")]);
    let hook = json!({"command": r#"echo '{"permission": "ask", "user_message": "Deploy?"}'"#});
    let hooks = json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}});
    fixture.set_repository_file("hooks.json", hooks);
    let server = Server::start(fixture);
    let (repos, bridge) = (json!([{"url": server.remote("shop").url}]), bridge_to(&server));
    let mut stream = bridge.send(&bridge.create(json!({"cloud": {"repos": repos}})), "Go");
    let start = stream.until("request");
    let request = &messages(&start, "request")[0];
    assert_contains(text(&request["text"]), "Deploy?");

    let path = format!("/v1/approvals/{}", text(&request["request_id"]));
    server.admin().post(&path, json!({"allow": true})).is(200);
    let rest = stream.all();
    assert_eq!((status(&result_of(&rest)), messages(&rest, "request").len()), ("FINISHED", 0));
}

#[test]
fn a_stream_outlasts_a_restart_of_the_server() {
    let steps = [Step::shell("true").with_text("One. "), Step::hang(), Step::text("Two.")];
    let mut server = Server::start(Fixture::new(steps));
    let bridge = bridge_to(&server);
    let mut stream = bridge.send(&bridge.create(json!({"cloud": {}})), "Go");
    let start = [stream.until("tool_call"), stream.until("tool_call")].concat();
    server.model.wait_for_requests(2);

    server.restart_in_place();
    let whole = [start, stream.all()].concat();
    assert_eq!((said(&whole).as_str(), messages(&whole, "tool_call").len()), ("One. Two.", 2));
}

#[test]
fn a_cloud_run_is_steered_and_cancelled() {
    let latch = Latch::new();
    let server =
        Server::start(Fixture::new([Step::shell("true").held_until(&latch), Step::hang()]));
    let bridge = bridge_to(&server);
    let mut stream = bridge.send(&bridge.create(json!({"cloud": {}})), "Go");
    let run = run_id(&stream.until("user")).clone();
    server.model.wait_for_requests(1);
    let steer = json!({"runId": run, "message": {"text": "Left"}});
    assert_eq!(bridge.call("drover.v1.BridgeService/Steer", steer)["delivered"], true);
    latch.open();
    server.model.wait_for_requests(2);
    assert_eq!(server.last_request().user_texts(), ["Go", "Left"]);
    bridge.call("CancelRun", json!({"runId": run}));
    assert_eq!(status(&stream.result()), "CANCELLED");
}

#[test]
fn a_servers_refusals_keep_their_codes() {
    let server = Server::start(Fixture::new([]));
    let bridge = bridge_to(&server);
    let cursor =
        |method: &str| bridge.call(&format!("sdk.v1.SdkCursorService/{method}"), json!({}));
    assert_eq!(cursor("ListModels")["items"][0]["id"], "lab/coder");
    assert_eq!(cursor("ListRepositories"), json!({"items": []}));
    assert!(matches!(cursor("Me")["user"]["apiKeyName"], Value::String(_)));

    let (status, error) =
        bridge.try_call("CreateAgent", json!({"options": {"cloud": {}, "apiKey": "wrong"}}));
    assert_eq!((status, text(&error["code"])), (401, "unauthenticated"));
    let agent = bridge.create(json!({"cloud": {}, "model": {"id": "nowhere/x"}}));
    assert_contains(&bridge.send(&agent, "Go").fails("invalid_model"), "nowhere/x");
}
