//! What a request can give its run.

use drover_testkit::{MCP_SCRIPT, Site, Step};
use serde_json::json;

use super::{GIF, GIF_BASE64, asking, serve};
use crate::support::{Fixture, Server, Started, assert_contains};

#[test]
fn nulls_and_unknown_fields_pass_and_what_has_no_effect_is_named() {
    let server = serve([]);
    let repo = json!({"url": server.remote("shop").url, "startingRef": null, "prUrl": null});
    let body = json!({
        "prompt": {"text": "Go", "images": null}, "name": null, "repos": [repo], "env": null,
        "model": {"id": "default", "maxMode": true, "params": [{"id": "fast", "value": "true"}]},
        "autoCreatePr": true, "openAsCursorGithubApp": false, "metadata": {"ticket": "T-1"},
    });
    let created = server.admin().post("/v1/agents", body).is(201);
    assert_eq!(created["agent"]["autoCreatePR"], true);
    assert_eq!(created["agent"]["metadata"], json!({"ticket": "T-1"}));
    assert_contains(created["warnings"][0].as_str().unwrap(), "model.params");
    server.admin().finish(&Started::of(&created));
}

#[test]
fn an_agents_variables_last_and_a_runs_do_not() {
    let print = || Step::shell("echo ${#KEPT}-${#FIRST}-${#SECOND}");
    let server = serve([print(), Step::text("One"), print()]);
    let admin = server.admin();
    let first =
        admin.create(asking(json!({"envVars": {"KEPT": "a"}, "runEnvVars": {"FIRST": "bb"}})));
    admin.finish(&first);
    let second = admin
        .post(&format!("{}/runs", first.path()), asking(json!({"envVars": {"SECOND": "ccc"}})));
    admin.finish(&Started::of(&second.is(201)));
    let printed = server.model.requests()[3].tool_results();
    assert_contains(&printed[0], "1-2-0");
    assert_contains(&printed[1], "1-0-3");
}

#[test]
fn inline_servers_and_subagents_are_offered_to_the_model() {
    let server = serve([
        Step::call("lab__echo", json!({"text": "ping"})),
        Step::call("task", json!({"prompt": "Look", "subagent": "critic"})),
    ]);
    server.write("server.sh", MCP_SCRIPT);
    let subagent = json!({"name": "critic", "description": "Finds fault", "prompt": "Be harsh.", "model": "inherit"});
    let started = server.admin().create(asking(json!({
        "repos": [{"url": server.remote("shop").url}],
        "mcpServers": [{"name": "lab", "command": "sh", "args": ["server.sh"], "env": null}],
        "customSubagents": [subagent],
    })));
    server.admin().finish(&started);
    let requests = server.model.requests();
    assert_contains(&requests[1].tool_results()[0], "ping");
    assert_contains(&requests[2].system(), "Be harsh.");
}

#[test]
fn plan_mode_changes_nothing_and_limits_hold() {
    let server = serve([Step::shell("touch made"), Step::text("A plan"), Step::hang()]);
    let (admin, repos) = (server.admin(), json!([{"url": server.remote("shop").url}]));
    let run = admin.finish(&admin.create(asking(json!({"mode": "plan", "repos": repos}))));
    assert_contains(&server.model.requests()[1].tool_results()[0], "Read-only");
    assert_eq!(run.get("git"), None);

    let run = admin.wait(&admin.create(asking(json!({"limits": {"timeoutMs": 50}}))));
    assert_eq!(run["error"]["code"], "timeout");
}

#[test]
fn images_arrive_as_data_or_from_an_address_that_the_caller_may_reach() {
    let closed = Site::start(|_| (200, GIF.into()));
    let elsewhere = closed.url("/a.gif");
    let listed = Site::start(move |visit| match visit.path.as_str() {
        "/a.gif" => (200, GIF.into()),
        "/moved" => (302, elsewhere.clone()),
        _ => (200, "<html>".into()),
    });
    let server =
        Server::with(Fixture::new([]), &format!("[network]\nallow = [{:?}]", listed.host()));
    let member = server.member("ada");
    let showing = |image| json!({"prompt": {"text": "Look", "images": [image]}});
    let refusal = |url: String| {
        member.post("/v1/agents", showing(json!({"url": url}))).fails(400, "validation_error")
    };

    assert_contains(&refusal(closed.url("/a.gif")), "not a public address");
    assert_contains(
        &refusal(closed.url("/a.gif").replace("127.0.0.1", "localhost")),
        "not a public address",
    );
    assert_contains(&refusal(listed.url("/moved")), "redirects");
    assert_contains(&refusal(listed.url("/page")), "PNG, JPEG, GIF or WebP");
    assert_contains(&refusal(format!("file://{}", server.repo.display())), "http or https");
    assert!(closed.visits().is_empty());

    member.finish(&member.create(showing(json!({"data": GIF_BASE64, "mimeType": "image/gif"}))));
    member.finish(&member.create(showing(json!({"url": listed.url("/a.gif")}))));
    member.finish(&member.prompt("No image"));
    server.admin().finish(&server.admin().create(showing(json!({"url": closed.url("/a.gif")}))));
    let image = format!("data:image/gif;base64,{GIF_BASE64}");
    let seen = server
        .model
        .requests()
        .into_iter()
        .map(|it| json!(it.history()).to_string().contains(&image));
    assert_eq!(seen.collect::<Vec<_>>(), [true, true, false, true]);
}

#[test]
fn a_follow_up_keeps_the_mode_unless_it_gives_one_and_a_steer_can_give_none() {
    let touch = || Step::shell("touch made && echo written");
    let server = serve([Step::text("A plan"), touch(), Step::text("Still"), touch()]);
    let admin = server.admin();
    let first = admin.create(json!({"prompt": {"text": "é".repeat(300)}, "mode": "plan"}));
    admin.finish(&first);
    assert_eq!(admin.get(&first.path()).is(200)["name"], "é".repeat(100));
    admin.finish(&admin.follow_up(&first, "More"));
    let post = |fields| admin.post(&format!("{}/runs", first.path()), asking(fields));
    let refusal = post(json!({"delivery": "steer", "mode": "agent"}));
    assert_contains(&refusal.fails(400, "validation_error"), "`mode`");
    admin.finish(&Started::of(&post(json!({"mode": "agent"})).is(201)));

    let results = server.model.requests()[4].tool_results();
    assert_contains(&results[0], "Read-only");
    assert_contains(&results[1], "written");
}
