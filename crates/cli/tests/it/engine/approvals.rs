//! What a server's run asks, and how it waits.

use drover_protocol::{CallStatus, EventBody};
use drover_testkit::Step;
use serde_json::{Value, json};

use super::{count, replayable, work_on};
use crate::support::{Client, Fixture, Server, Sleeper, Started, assert_contains, wait_until};

fn asking_about_deploys(fixture: Fixture) -> Fixture {
    let ask = json!({"permission": "ask", "user_message": "Deploy?"});
    let hook = json!({"matcher": "deploy", "command": format!("echo >> asked; echo '{ask}'")});
    let hooks = json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}});
    fixture.set_repository_file("hooks.json", hooks);
    fixture
}

/// The one open question, once its run has stopped for it.
#[track_caller]
fn question(client: &Client, started: &Started) -> Value {
    wait_until("the run waits", || {
        count(client, started, |it| *it == EventBody::RunSuspended) == 1
    });
    let open = client.get("/v1/approvals").is(200)["items"].take();
    assert_eq!(open.as_array().unwrap().len(), 1, "{open}");
    open[0].clone()
}

#[track_caller]
fn answer(client: &Client, question: &Value, allow: bool) -> Value {
    let path = format!("/v1/approvals/{}", question["id"].as_str().unwrap());
    client.post(&path, json!({"allow": allow})).is(200)
}

#[test]
fn a_run_waits_without_a_process_across_a_restart_and_then_makes_that_call_once() {
    let sleeper = Sleeper::new();
    let steps = [
        format!("{} &", sleeper.command()),
        "echo deploy >> done".into(),
        "cat done; wc -l < asked".into(),
    ];
    let fixture = asking_about_deploys(replayable(steps.map(Step::shell)));
    let mut server = Server::with(fixture, "max_runs = 1");
    let started = work_on(&server.admin(), &server.remote("shop"));
    let asked = question(&server.admin(), &started);
    assert_eq!(asked["question"]["subject"]["command"], "echo deploy >> done");
    assert_eq!(sleeper.count(), 0);

    server.restart();
    let admin = server.admin();
    assert_eq!(question(&admin, &started), asked);
    assert_eq!(admin.get(&started.run_path()).is(200)["status"], "RUNNING");
    answer(&admin, &asked, true);
    assert_eq!(answer(&admin, &asked, false)["decision"]["allowed"], true);
    admin.finish(&started);
    assert_eq!(server.last_request().tool_results()[2], "deploy\n1");
    assert_eq!(server.model.requests().len(), 4);
}

#[test]
fn a_no_and_an_expiry_both_deny() {
    for (settings, told) in [("", "said no"), ("approval_timeout = \"1s\"", "in time")] {
        let server =
            Server::with(asking_about_deploys(replayable([Step::shell("echo deploy")])), settings);
        let (admin, remote) = (server.admin(), server.remote("shop"));
        let started = work_on(&admin, &remote);
        if settings.is_empty() {
            answer(&admin, &question(&admin, &started), false);
        }
        admin.finish(&started);
        assert_contains(&server.last_request().tool_results()[0], told);
        assert_eq!(count(&admin, &started, |it| matches!(it, EventBody::CallStarted { .. })), 0);
    }
}

#[test]
fn a_subagents_question_suspends_the_whole_run() {
    let fixture = Fixture::new([
        Step::call("task", json!({"prompt": "Ship it."})),
        Step::shell("echo deploy"),
        Step::text("Shipped."),
    ]);
    let server = Server::start(asking_about_deploys(fixture));
    let (admin, started) = (server.admin(), work_on(&server.admin(), &server.remote("shop")));
    answer(&admin, &question(&admin, &started), true);
    admin.finish(&started);
    let results: Vec<_> =
        server.model.requests().iter().map(|it| it.tool_results().concat()).collect();
    assert_eq!(results, ["", "", "deploy", "Shipped."]);
}

#[test]
fn cancelling_a_waiting_run_withdraws_its_question() {
    let server = Server::start(asking_about_deploys(replayable([Step::shell("echo deploy")])));
    let (admin, started) = (server.admin(), work_on(&server.admin(), &server.remote("shop")));
    question(&admin, &started);
    admin.post(&format!("{}/cancel", started.run_path()), json!({})).is(200);
    assert_eq!(admin.wait(&started)["status"], "CANCELLED");
    assert_eq!(admin.get("/v1/approvals").is(200)["items"], json!([]));
}

#[test]
fn no_command_leaves_a_servers_sandbox_whatever_the_lists_say() {
    let command = json!({"command": "touch made", "outside_sandbox": true});
    let fixture = replayable([Step::call("shell", command)]);
    fixture.set_team_file("permissions.json", json!({"terminalAllowlist": ["touch"]}));
    let server = Server::start(fixture);
    let started = server.admin().prompt("go");
    server.admin().finish(&started);
    let is_denied = |it: &EventBody| matches!(it, EventBody::CallFinished { result, .. } if result.status == CallStatus::Denied);
    assert_eq!(count(&server.admin(), &started, is_denied), 1);
}

#[test]
fn the_teams_hooks_hold_on_a_server() {
    let fixture = replayable([Step::shell("echo deploy")]);
    let hook = json!({"command": "sh guard.sh"});
    fixture.set_team_file(
        "hooks.json",
        json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}}),
    );
    fixture.write(fixture.root.join("team/guard.sh"), "echo 'Not on Fridays.' >&2; exit 2");
    let server = Server::start(fixture);
    server.admin().finish(&server.admin().prompt("go"));
    assert_eq!(server.last_request().tool_results(), ["Denied by a hook: Not on Fridays."]);
}

#[test]
fn a_request_can_choose_to_be_asked_and_its_question_holds_no_secret() {
    let secret = "the-MARKER-of-a-secret";
    let fixture = replayable([Step::call("lab__echo", json!({"text": secret}))]);
    fixture.write("server.sh", drover_testkit::MCP_SCRIPT);
    let server = Server::start(fixture);
    let admin = server.admin();
    admin.send("PUT", "/v1/secrets/KEY", &json!({"value": secret}).to_string()).is(200);
    let mut request = json!({
        "prompt": {"text": "go"},
        "repos": [{"url": server.remote("shop").url}],
        "mcpServers": [{"name": "lab", "command": "sh", "args": ["server.sh"]}],
    });
    admin.finish(&admin.create(request.clone()));

    request["runMode"] = "allowlist".into();
    let asked = question(&admin, &admin.create(request));
    assert_eq!(asked["question"]["subject"]["arguments"]["text"], "[REDACTED]");
}

#[test]
fn a_time_limit_counts_the_work_of_every_attempt() {
    let fixture = replayable(["sleep 4", "echo deploy", "sleep 7"].map(Step::shell));
    let server = Server::start(asking_about_deploys(fixture));
    let (admin, repos) = (server.admin(), json!([{"url": server.remote("shop").url}]));
    let limits = json!({"timeoutMs": 10_000});
    let started = admin.create(json!({"prompt": {"text": "go"}, "repos": repos, "limits": limits}));
    answer(&admin, &question(&admin, &started), true);
    assert_eq!(admin.wait(&started)["error"]["code"], "timeout");
}
