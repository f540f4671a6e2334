//! Bad input, and limits.

use serde_json::{Value, json};

use super::{GIF_BASE64, asking, serve};
use crate::support::{Fixture, Server, assert_contains};

#[test]
fn one_machine_refuses_a_pool_and_ignores_that_of_an_environment() {
    let mut server = Server::alone(Fixture::new([]), "[environments.big]\npool = \"gpu\"");
    server.restart();
    let admin = server.admin();
    let in_pool = asking(json!({"env": {"type": "pool", "name": "gpu"}}));
    assert_contains(&admin.post("/v1/agents", in_pool).fails(403, "feature_unavailable"), "pools");
    admin.finish(&admin.create(asking(json!({"env": {"name": "big"}}))));
}

#[test]
fn a_body_beyond_the_documented_limits_is_refused_by_field_and_stores_nothing() {
    let server = serve([]);
    let images = |images: Vec<Value>| json!({"prompt": {"text": "Go", "images": images}});
    let image = json!({"data": GIF_BASE64, "mimeType": "image/gif"});
    let huge =
        json!({"data": GIF_BASE64.to_owned() + &"AAAA".repeat(5 << 20), "mimeType": "image/gif"});
    let many: serde_json::Map<_, _> = (0..51).map(|n| (format!("V{n}"), json!("x"))).collect();
    let mcp = json!({"name": "a", "command": "true"});
    let subagent = |prompt: String| json!({"name": "a", "description": "b", "prompt": prompt});
    let id = "bc-00000000-0000-4000-8000-000000000000";
    for (fields, says) in [
        (json!({"prompt": {"text": " "}}), "prompt.text"),
        (json!({"prompt": {"text": 1}}), "prompt.text"),
        (images(vec![image; 6]), "prompt.images"),
        (images(vec![huge]), "15 MiB"),
        (images(vec![json!({"data": "!", "mimeType": "image/png"})]), "base64"),
        (images(vec![json!({"data": GIF_BASE64, "mimeType": "image/svg+xml"})]), "PNG"),
        (images(vec![json!({})]), "`data` or `url`"),
        (json!({"name": "é".repeat(101)}), "`name`"),
        (json!({"agentId": "bc-../x"}), "agentId"),
        (json!({"agentId": id, "envVars": {"A": "b"}}), "envVars"),
        (json!({"envVars": many}), "50"),
        (json!({"envVars": {"CURSOR_X": "b"}}), "CURSOR_"),
        (json!({"envVars": {"a-b": "b"}}), "envVars.a-b"),
        (json!({"envVars": {"A": "x".repeat(4097)}}), "4096"),
        (json!({"mcpServers": [mcp, mcp]}), "mcpServers[1]"),
        (
            json!({"mcpServers": [{"name": "a", "type": "http", "command": "true"}]}),
            "mcpServers[0]",
        ),
        (json!({"customSubagents": [subagent("x".repeat(8193))]}), "customSubagents[0].prompt"),
        (json!({"customSubagents": vec![subagent("x".into()); 21]}), "20"),
        (json!({"env": {"type": "cloud", "name": "nowhere"}}), "nowhere"),
        (json!({"mode": "yolo"}), "`mode`"),
        (json!({"runMode": "everything"}), "`runMode`"),
        (json!({"limits": {"maxCostUsd": -1}}), "limits"),
    ] {
        let refusal = server.admin().post("/v1/agents", asking(fields));
        assert_contains(&refusal.fails(400, "validation_error"), says);
    }
    let repos = json!([{"url": server.remote("shop").url}]);
    let outside = format!("file://{}", server.repo.display());
    for (fields, status, code) in [
        (json!({"model": {"id": "nobody/nothing"}}), 400, "invalid_model"),
        (json!({"repos": [{"url": outside}]}), 400, "repository_access"),
        (json!({"repos": [{}]}), 400, "repository_required"),
        (json!({"repos": repos, "branchName": "a..b"}), 400, "invalid_branch_name"),
        (json!({"env": {"type": "machine"}}), 403, "feature_unavailable"),
    ] {
        server.admin().post("/v1/agents", asking(fields)).fails(status, code);
    }
    assert_eq!(server.admin().get("/v1/agents").is(200), json!({"items": []}));
}

#[test]
fn every_error_is_json_with_a_request_id() {
    let server = Server::with(Fixture::new([]), "max_request_size = \"1 MiB\"");
    let large = asking(json!({"name": "x".repeat(8 << 20)})).to_string();
    let deep = format!("{{\"metadata\":{{\"a\":{}", "[".repeat(10_000));
    for (method, path, body, status, code) in [
        ("POST", "/auth/exchange_user_api_key", "", 404, "not_found"),
        ("PUT", "/v1/agents", "", 405, "method_not_allowed"),
        ("POST", "/v1/agents", "", 400, "missing_body"),
        ("POST", "/v1/agents", "{\"prompt\":", 400, "validation_error"),
        ("POST", "/v1/agents", "[]", 400, "validation_error"),
        ("POST", "/v1/agents", "{}", 400, "validation_error"),
        ("POST", "/v1/agents", &deep, 400, "validation_error"),
        ("POST", "/v1/agents", &large, 413, "payload_too_large"),
        ("GET", "/v1/agents?limit=101", "", 400, "validation_error"),
        ("GET", "/v1/agents?limit=x", "", 400, "validation_error"),
        ("GET", "/v1/agents?cursor=x", "", 400, "validation_error"),
        ("GET", "/v1/agents/%ff", "", 400, "validation_error"),
        ("GET", "/v1/agents/bc-0", "", 404, "agent_not_found"),
    ] {
        let reply = server.admin().send(method, path, body);
        assert_eq!(reply.header("content-type"), "application/json", "{method} {path}");
        assert_eq!(reply.header("x-request-id").len(), 36);
        reply.fails(status, code);
    }
}

#[test]
fn metadata_as_deep_as_a_body_may_be_stays_readable() {
    let server = serve([]);
    for depth in 120..130 {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        let body = format!(r#"{{"prompt":{{"text":"Go"}},"metadata":{{"a":{nested}}}}}"#);
        assert!([201, 400].contains(&server.admin().send("POST", "/v1/agents", &body).status));
    }
    server.admin().get("/v1/agents").is(200);
}

#[test]
fn a_key_over_its_rate_is_told_when_to_come_back_and_others_go_on() {
    let server = Server::with(Fixture::new([]), "requests_a_minute = 5");
    let member = server.member("ada");
    // A window may end on a slow machine, so this goes on until one is full.
    let (allowed, refusal) =
        (0..50).map(|_| member.get("/v1/me")).enumerate().find(|(_, it)| it.status != 200).unwrap();
    assert!(allowed >= 5);
    assert!((0..=60).contains(&refusal.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(
        [refusal.header("x-ratelimit-limit"), refusal.header("x-ratelimit-remaining")],
        ["5", "0"]
    );
    assert!(refusal.header("x-ratelimit-reset").parse::<u64>().is_ok());
    refusal.fails(429, "rate_limit_exceeded");
    server.admin().get("/v1/me").is(200);
}
