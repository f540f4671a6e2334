//! What a caller can give a model, and take from it.

use drover_testkit::{MCP_SCRIPT, Site, Step};
use serde_json::{Value, json};

use super::{Bridge, CONTROL, text};
use crate::support::{Fixture, assert_contains};

/// Answers each custom tool with its arguments' `reply`.
fn callback(bridge: &Bridge) -> Site {
    let site = Site::start(|visit| {
        let call: Value = serde_json::from_slice(&visit.body).unwrap();
        match &call["args"]["reply"] {
            Value::Null => (500, json!({"code": "internal", "message": "It threw"}).to_string()),
            reply => (200, json!({"result": reply}).to_string()),
        }
    });
    let endpoint = json!({"url": site.url(""), "authToken": "secret"});
    bridge.call(&format!("{CONTROL}/SetToolCallback"), endpoint);
    site
}

fn custom(names: &[&str]) -> Value {
    let tool = json!({"description": "Looks up", "inputSchema": {"type": "object"}});
    json!({"customTools": names.iter().map(|name| (*name, tool.clone())).collect::<Value>()})
}

#[test]
fn every_model_gets_the_same_prompt_and_tools_unless_tuned() {
    let fixture = Fixture::new([]);
    fixture.add_config("[models.\"lab/patcher\"]\nedit_tool = \"apply_patch\"\nimages = false");
    let bridge = Bridge::start(&fixture);
    let offer = |model: &str, tuned: bool| {
        bridge.prompt(json!({"model": {"id": model}, "tuned": tuned}));
        let request = fixture.last_request();
        (request.system(), request.body["tools"].clone())
    };
    assert_eq!(offer("lab/coder", false), offer("lab/patcher", false));
    offer("lab/patcher", true);
    assert!(fixture.last_request().tool_names().contains(&"apply_patch".to_owned()));
}

#[test]
fn lists_of_tools_and_the_prompt_hold_for_subagents_and_after_resuming() {
    let task = Step::call("task", json!({"prompt": "Try", "subagent": "critic"}));
    let fixture = Fixture::new([task, Step::shell("touch marker")]);
    fixture.write("AGENTS.md", "Never guess.");
    let agent = Bridge::start(&fixture).prompt(json!({
        "tools": {"names": ["read_file", "Grep", "task", "shell", "semSearch"]},
        "disallowedTools": ["run_terminal_cmd"],
        "systemPrompt": "You are a pirate.",
        "agents": {"critic": {"description": "Finds fault", "prompt": "Be harsh."}},
    }))["agentId"]
        .take();
    let later = Bridge::start(&fixture);
    later.call("ResumeAgent", json!({"agentId": agent}));
    later.send(text(&agent), "More").result();

    let requests = fixture.model.requests();
    assert_contains(&requests[1].system(), "Be harsh.");
    assert_contains(&requests[2].tool_results()[0], "There is no tool `shell`");
    for request in requests {
        assert_eq!(request.tool_names(), ["read", "grep", "task"]);
        assert!(request.system().starts_with("You are a pirate."));
        assert_contains(&request.system(), "Never guess.");
    }
}

#[test]
fn a_tool_that_is_named_and_cannot_work_fails_the_run_before_the_model_is_called() {
    let fixture = Fixture::new([]);
    fixture.set_user_file("sandbox.json", json!({"type": "insecure_none"}));
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({"tools": {"names": ["browser"]}}));
    let sent = json!(bridge.send(&agent, "Go").all()).to_string();
    assert_contains(&sent, "the tool `browser` needs the full sandbox");
    assert!(fixture.model.requests().is_empty());
}

#[test]
fn an_empty_list_offers_no_tool() {
    let fixture = Fixture::new([Step::shell("touch marker")]);
    let bridge = Bridge::start(&fixture);
    let _site = callback(&bridge);
    for tools in [json!({}), json!({"names": []})] {
        bridge.prompt(json!({"tools": tools, "local": custom(&["lookup"])}));
        assert_eq!(fixture.last_request().tool_names(), [""; 0]);
    }
    assert!(!fixture.repo.join("marker").exists());
}

#[test]
fn custom_tools_run_in_the_caller() {
    let replies = [
        json!({"value": "plain"}),
        json!({"stock": 3}),
        json!({"content": [{"type": "text", "text": "Sold out"}], "isError": true}),
        Value::Null,
    ];
    let fixture = Fixture::new([Step::calls(replies.map(|it| ("lookup", json!({"reply": it}))))]);
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({"local": custom(&["lookup"])}));
    assert_contains(&bridge.send(&agent, "Go").fails("validation_error"), "callback");

    let site = callback(&bridge);
    bridge.send(&agent, "Go").result();
    let results = fixture.last_request().tool_results();
    for (result, wanted) in results.iter().zip(["plain", r#"{"stock":3}"#, "Sold out", "It threw"])
    {
        assert_contains(result, wanted);
    }
    let visits = site.visits();
    assert_eq!((visits.len(), results.len()), (4, 4));
    assert_eq!(visits[0].path, "/sdk.v1.SdkCustomToolCallbackService/CallCustomTool");
    assert_eq!(visits[0].headers["authorization"], "Bearer secret");
    assert_eq!(serde_json::from_slice::<Value>(&visits[0].body).unwrap()["agentId"], agent);
}

#[test]
fn custom_tools_pass_hooks_rules_and_modes() {
    let names = ["hooked", "ruled", "free"];
    let fixture = Fixture::new([Step::calls(names.map(|it| (it, json!({"reply": {"value": 1}}))))]);
    let hook = json!({"command": r#"grep -q hooked && echo '{"permission": "deny"}'; true"#});
    fixture.set_user_file(
        "hooks.json",
        json!({"version": 1, "hooks": {"beforeMCPExecution": [hook]}}),
    );
    let deny = json!({"permissions": {"deny": ["Mcp(custom-user-tools:ruled)"]}});
    fixture.set_user_file("cli-config.json", deny);
    let bridge = Bridge::start(&fixture);
    let site = callback(&bridge);
    bridge.prompt(json!({"local": custom(&names)}));
    let results = fixture.last_request().tool_results();
    assert_contains(&results[0], "Denied by a hook");
    assert_contains(&results[1], "Denied by the rule");
    assert_eq!((results[2].as_str(), site.visits().len()), ("1", 1));

    let mut local = custom(&names);
    local["customTools"]["free"]["annotations"] = json!({"readOnlyHint": true});
    bridge.prompt(
        json!({"local": local, "mode": "AGENT_MODE_OPTION_PLAN", "tools": {"names": ["mcp"]}}),
    );
    assert_eq!(fixture.last_request().tool_names(), ["free"]);
    bridge.prompt(json!({"local": custom(&names), "tools": {"names": ["ls", "ruled"]}}));
    assert_eq!(fixture.last_request().tool_names(), ["ls", "ruled"]);
}

#[test]
fn only_the_callers_own_servers_need_no_approval() {
    let echo = |server: &str| (format!("{server}__echo"), json!({"text": "Ahoy"}));
    let fixture = Fixture::new([Step::calls([echo("given"), echo("other")])]);
    fixture.write("server.sh", MCP_SCRIPT);
    let server = json!({"command": "sh", "args": [fixture.repo.join("server.sh")]});
    fixture.user_mcp(json!({"other": server}));
    Bridge::start(&fixture).prompt(json!({"mcpServers": {"given": {"stdio": server}}}));
    let results = fixture.last_request().tool_results();
    assert_contains(&results[0], "Ahoy");
    assert_contains(&results[1], "needs a person's approval");
}

#[test]
fn an_image_reaches_the_model() {
    let fixture = Fixture::new([]);
    let bridge = Bridge::start(&fixture);
    let send = |data: &str| {
        let message =
            json!({"text": "See", "images": [{"data": {"data": data, "mimeType": "image/jpeg"}}]});
        bridge.stream("Send", json!({"agentId": bridge.create(json!({})), "message": message}))
    };
    assert_contains(&send("dGV4dA==").fails("validation_error"), "PNG");
    send("iVBORw0KGgo=").result();
    assert_contains(&fixture.last_request().body.to_string(), "data:image/png;base64,iVBORw0KGgo=");
}
