//! Local runs: their streams, and what is kept of them.

use drover_protocol::{Api, Source};
use drover_store::Store;
use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::{Value, json};

use super::{AGENTS, Bridge, CONTROL, messages, result_of, run_id, said, status, text};
use crate::support::{Client, Fixture, assert_contains};

fn steps(conversation: &Value) -> Vec<Value> {
    let turns: Value = serde_json::from_str(text(&conversation["conversationJson"])).unwrap();
    turns[0]["turn"]["steps"].as_array().unwrap().clone()
}

#[test]
fn a_run_is_streamed_and_can_be_read_again_by_another_bridge() {
    let first = Step::shell("echo hi").with_reasoning("Hm.").with_text("Looking. ");
    let fixture = Fixture::new([first.with_usage(10, 2), Step::text("Done.").with_usage(20, 3)]);
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({"name": "Greeter", "local": {"cwd": [fixture.repo]}}));
    let stream = bridge.send(&agent, "Greet").all();

    assert_eq!(stream[0]["sdkMessage"]["message"]["subtype"], "init");
    assert_eq!(said(&stream), "Looking. Done.");
    let calls = messages(&stream, "tool_call");
    assert_eq!([&calls[0]["status"], &calls[1]["status"]], ["running", "completed"]);
    assert_contains(text(&calls[1]["result"]["success"]["stdout"]), "hi");
    let result = result_of(&stream);
    assert_eq!((status(&result), text(&result["result"])), ("FINISHED", "Done."));
    assert_eq!([&result["model"]["id"], &result["usage"]["totalTokens"]], ["lab/coder", "35"]);
    let live: Vec<_> =
        stream.iter().filter_map(|it| Some(it.get("step")?["step"].clone())).collect();
    let kinds: Vec<_> = live.iter().map(|step| text(&step["type"])).collect();
    assert_eq!(kinds, ["thinkingMessage", "assistantMessage", "toolCall", "assistantMessage"]);

    let (other, run) = (Bridge::start(&fixture), json!({"runId": run_id(&stream)}));
    assert_eq!(said(&other.stream("ObserveRun", run.clone()).all()), "Looking. Done.");
    assert_eq!(steps(&other.call("GetRunConversation", run.clone()))[1..], live[1..]);
    assert_eq!(other.call("WaitLiveRun", run.clone())["result"], result);
    other.fails("CancelRun", run, "run_not_cancellable");
    other.call("ResumeAgent", json!({"agentId": agent}));
    assert_eq!(status(&other.send(&agent, "Again").result()), "FINISHED");
    assert_eq!(fixture.last_request().user_texts(), ["Greet", "Again"]);

    let about = json!({"agentId": agent});
    assert_eq!(other.call("GetAgent", about.clone())["agent"]["name"], "Greeter");
    assert_eq!(other.call("ListAgentMessages", about.clone())["messages"][3]["type"], "user");
    assert_eq!(other.call("GetUsage", about)["usage"]["runs"][1]["usage"], result["usage"]);
    let page = other.call("ListRuns", json!({"agentId": agent, "options": {"limit": 1}}));
    let next = json!({"agentId": agent, "options": {"cursor": page["nextCursor"]}});
    assert_eq!(other.call("ListRuns", next), json!({"items": [result]}));
}

#[tokio::test]
async fn usage_is_counted_under_sdk() {
    let fixture = Fixture::new([]);
    let result = Bridge::start(&fixture).prompt(json!({}));
    let home = drover_config::Home::at(&fixture.drover_home);
    let store = Store::open(home.data_dir()).await.unwrap();
    let run = store.run(&drover_protocol::RunId::new(text(&result["runId"]))).await.unwrap();
    assert_eq!(run.options.source, Source::Sdk);
}

#[test]
fn a_stream_resumes_from_any_offset_without_doubling() {
    let fixture = Fixture::new([Step::shell("true").with_text("One. "), Step::text("Two.")]);
    let (bridge, other) = (Bridge::start(&fixture), Bridge::start(&fixture));
    let whole = bridge.send(&bridge.create(json!({})), "Go").all();
    for cut in 1..whole.len() - 1 {
        let resume = json!({"runId": run_id(&whole), "afterOffset": whole[cut - 1]["offset"]});
        assert_eq!(bridge.stream("ObserveRun", resume.clone()).all(), whole[cut..]);

        let joined = [&whole[..cut], &other.stream("ObserveRun", resume).all()].concat();
        assert_eq!(said(&joined), "One. Two.", "at {cut}");
        for kind in ["user", "tool_call", "usage"] {
            assert_eq!(messages(&joined, kind), messages(&whole, kind), "at {cut}");
        }
    }
    for offset in ["nonsense", "1.0-0"] {
        let resume = json!({"runId": run_id(&whole), "afterOffset": offset});
        bridge.stream("ObserveRun", resume).fails("validation_error");
    }
}

#[test]
fn a_run_outlasts_its_stream_and_takes_steering() {
    let latch = Latch::new();
    let fixture = Fixture::new([Step::shell("true").held_until(&latch)]);
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({}));
    let start = bridge.send(&agent, "Go").until("user");
    fixture.model.wait_for_requests(1);
    bridge.send(&agent, "Too soon").fails("agent_busy");

    let steer = json!({"runId": run_id(&start), "message": {"text": "Left"}});
    assert_eq!(bridge.call("drover.v1.BridgeService/Steer", steer.clone())["delivered"], true);
    latch.open();
    let ended = bridge.call("WaitLiveRun", json!({"runId": run_id(&start)}));
    assert_eq!(status(&ended["result"]), "FINISHED");
    assert_eq!(fixture.last_request().user_texts(), ["Go", "Left"]);
    assert_eq!(bridge.call("drover.v1.BridgeService/Steer", steer)["delivered"], false);
}

#[test]
fn what_a_cancelled_run_had_said_stays_readable() {
    let fixture = Fixture::new([Step::text("A long answer that never ends").stalled()]);
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({}));
    let mut stream = bridge.send(&agent, "Go");
    let start = stream.until("assistant");
    let run = json!({"runId": run_id(&start)});
    bridge.call("CancelRun", run.clone());
    let whole = [start, stream.all()].concat();
    assert_eq!(status(&result_of(&whole)), "CANCELLED");
    assert_eq!(steps(&bridge.call("GetRunConversation", run))[0]["message"]["text"], said(&whole));
    assert_eq!(status(&bridge.send(&agent, "More").result()), "FINISHED");
}

#[test]
fn a_reply_that_broke_off_is_no_part_of_the_transcript() {
    let fixture = Fixture::new([Step::text("A false start").dropped(), Step::text("Right.")]);
    let bridge = Bridge::start(&fixture);
    let run = json!({"runId": bridge.prompt(json!({}))["runId"]});
    let answer = json!({"type": "assistantMessage", "message": {"text": "Right."}});
    assert_eq!(steps(&bridge.call("GetRunConversation", run)), [answer]);
}

#[test]
fn a_failed_run_is_a_stream_that_ends_well() {
    let fixture = Fixture::new([Step::error(400, json!({"error": {"message": "No such luck"}}))]);
    let bridge = Bridge::start(&fixture);
    let stream = bridge.send(&bridge.create(json!({})), "Go").all();
    let result = result_of(&stream);
    assert_eq!((status(&result), text(&result["errorCode"])), ("ERROR", "model"));
    assert_contains(text(&result["errorMessage"]), "No such luck");
    assert_eq!(messages(&stream, "status").pop().unwrap()["message"], result["errorMessage"]);
}

#[test]
fn a_repeated_key_starts_nothing_more() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    let create = || bridge.call("CreateAgent", json!({"idempotencyKey": "a"}))["agentId"].clone();
    let send = json!({"agentId": create(), "message": {"text": "Go"}, "idempotencyKey": "b"});
    assert_eq!(send["agentId"], create());
    assert_eq!(bridge.stream("Send", send.clone()).all(), bridge.stream("Send", send).all());
    assert_eq!(fixture.model.requests().len(), 1);
}

#[test]
fn agents_are_listed_archived_and_deleted() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    let [old, new] = ["old", "new"].map(|id| bridge.prompt(json!({"agentId": id})));
    let listed = |options: Value| {
        let reply = bridge.call("ListAgents", json!({"options": options}));
        let ids = reply["items"].as_array().unwrap().iter().map(|it| it["agentId"].clone());
        (ids.collect::<Vec<_>>(), reply["nextCursor"].clone())
    };
    let (first, cursor) = listed(json!({"limit": 1}));
    assert_eq!(first, [new["agentId"].clone()]);
    assert_eq!(listed(json!({"cursor": cursor})), (vec![old["agentId"].clone()], Value::Null));

    bridge.call("ArchiveAgent", json!({"agentId": "old"}));
    assert_eq!(listed(json!({"includeArchived": false})).0, ["new"]);
    bridge.send("old", "Go").fails("agent_archived");
    bridge.call("UnarchiveAgent", json!({"agentId": "old"}));
    assert_eq!(status(&bridge.send("old", "Go").result()), "FINISHED");
    bridge.call("DeleteAgent", json!({"agentId": "old"}));
    bridge.fails("GetAgent", json!({"agentId": "old"}), "agent_not_found");
    bridge.fails("CreateAgent", json!({"options": {"agentId": "new"}}), "agent_id_conflict");
}

#[test]
fn bad_options_are_typed_errors_that_name_their_cause() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    for (options, code, named) in [
        (json!({"local": {"cwd": ["no-such-folder"]}}), "folder_not_found", "no-such-folder"),
        (json!({"model": {"id": "nowhere/x"}}), "invalid_model", "nowhere/x"),
        (json!({"tools": {"names": ["raed"]}}), "unknown_tool", "raed"),
        (json!({"disallowed_tools": ["shel"]}), "unknown_tool", "shel"),
        (json!({"tools": {"name": ["read"]}}), "validation_error", "options.tools"),
        (json!({"limits": {"maxTokens": 0}}), "validation_error", "limits"),
        (json!({"limits": {"maxCostUsd": 1}}), "validation_error", "price"),
        (json!({"local": {"cwd": [".", ".."]}}), "feature_unavailable", "one folder"),
        (json!({"local": {"store": {"type": "custom"}}}), "feature_unavailable", "SQLite"),
        (json!({"local": {"customTools": {"shell": {}}}}), "validation_error", "shell"),
        (json!({"agents": {"idle": {}}}), "validation_error", "idle"),
        (json!({"agentId": "../up"}), "validation_error", "agentId"),
        (json!({"cloud": {}}), "validation_error", "DROVER_URL"),
    ] {
        assert_contains(&bridge.fails("CreateAgent", json!({"options": options}), code), named);
    }
    bridge.fails("ResumeAgent", json!({"agentId": "nobody"}), "agent_not_found");
    bridge.fails("GetRun", json!({"runId": "run-0"}), "run_not_found");
    bridge.send(&bridge.create(json!({})), " ").fails("validation_error");
    assert!(fixture.agents().is_empty());
}

#[test]
fn every_call_needs_the_token_and_json() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    let ping = format!("{CONTROL}/Ping");
    assert_eq!(bridge.call(&ping, json!({}))["message"], "pong");
    for stranger in
        [Client::new(&bridge.url), Client::new(&bridge.url).with("authorization", "Bearer ")]
    {
        assert_eq!(
            stranger.post(&format!("/{ping}"), json!({})).is(401)["code"],
            "unauthenticated"
        );
    }
    assert_eq!(bridge.post(&ping, "proto", Vec::new()).status(), 415);
    assert_eq!(bridge.post(&ping, "json", b"{".into()).status(), 400);
    assert_eq!(bridge.client().get(&format!("/{ping}")).status, 405);
    bridge.fails(&format!("{AGENTS}/Nothing"), json!({}), "feature_unavailable");
    let models = bridge.call("sdk.v1.SdkCursorService/ListModels", json!({}));
    assert_eq!(models["items"][0]["id"], "lab/coder");
}

#[test]
fn a_hundred_agents_work_at_once() {
    const AGENTS: usize = 100;
    let latch = Latch::new();
    let held = latch.clone();
    let model = ScriptedModel::respond_with(move |request| match request.tool_results().pop() {
        None => Step::shell(format!("echo {}", request.user_texts()[0])).held_until(&held),
        Some(output) => Step::text(output),
    });
    let fixture = Fixture::with_model(model, Api::Chat);
    let bridge = Bridge::start(&fixture);
    let start = |number| bridge.send(&bridge.create(json!({})), &format!("agent-{number}."));
    let streams: Vec<_> = (0..AGENTS).map(start).collect();
    fixture.model.wait_for_requests(AGENTS);
    latch.open();
    for (number, stream) in streams.into_iter().enumerate() {
        assert_contains(text(&stream.result()["result"]), &format!("agent-{number}."));
    }
}
