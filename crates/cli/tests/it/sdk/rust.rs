//! The crate `drover-sdk`.

use std::time::Duration;

use drover_sdk::{AgentOptions, Client, ErrorKind, Event, Events, McpServer, Mode, Status};
use drover_testkit::{Latch, MCP_SCRIPT, Step};
use serde_json::json;

use crate::support::{ADMIN_KEY, Fixture, Server, Sleeper, assert_contains};

async fn local(fixture: &Fixture) -> Client {
    Client::local_with(fixture.command(&[])).await.unwrap()
}

/// Runs `test` through a bridge and through a server, each with a model that plays `steps`.
async fn in_both(
    steps: impl Fn() -> Vec<Step>,
    test: impl AsyncFn(Client, AgentOptions, &Fixture),
) {
    let fixture = Fixture::new(steps());
    test(local(&fixture).await, AgentOptions::new().folder(&fixture.repo), &fixture).await;
    let server = Server::start(Fixture::new(steps()));
    test(Client::server(&server.url, ADMIN_KEY).unwrap(), AgentOptions::new(), &server).await;
}

async fn rest(events: &mut Events) -> Vec<Event> {
    let mut all = Vec::new();
    while let Some(event) = events.next().await.unwrap() {
        all.push(event);
    }
    all
}

async fn first_text(events: &mut Events) -> String {
    loop {
        if let Event::Text(text) = events.next().await.unwrap().unwrap() {
            return text;
        }
    }
}

fn text(events: &[Event]) -> String {
    events.iter().map(|event| if let Event::Text(text) = event { text } else { "" }).collect()
}

#[tokio::test]
async fn a_run_is_streamed_and_its_agent_resumed() {
    let steps = || vec![Step::shell("echo hi").with_text("Looking. "), Step::text("Caffè.")];
    in_both(steps, async |client, options, fixture| {
        assert_eq!(client.models().await.unwrap()[0].id, "lab/coder");
        let mut agent = client.create(options).await.unwrap();
        let run = agent.send("Go").await.unwrap();
        let events = rest(&mut run.events()).await;
        assert_eq!(text(&events), "Looking. Caffè.");
        let calls = events.iter().filter_map(|event| match event {
            Event::CallStarted(call) => Some(&call.arguments["command"]),
            Event::CallEnded(call) => Some(&call.result["success"]["exitCode"]),
            _ => None,
        });
        assert_eq!(Vec::from_iter(calls), [&json!("echo hi"), &json!(0)]);
        let result = run.wait().await.unwrap();
        assert_eq!((&result.status, result.usage.total()), (&Status::Finished, 220));
        assert_eq!((&*result.answer, &*result.model), ("Caffè.", "lab/coder"));

        let id = agent.id().to_owned();
        agent.close().await.unwrap();
        let mut agent = client.resume(&id, AgentOptions::new()).await.unwrap();
        assert_eq!(agent.send("And?").await.unwrap().wait().await.unwrap().answer, "done");
        assert_eq!(fixture.model.requests()[2].tool_results().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn the_options_reach_the_model() {
    let steps = || {
        let task = Step::call("task", json!({"prompt": "Judge", "subagent": "critic"}));
        vec![Step::call("shop__eval", json!({"code": "say $WORD"})), task]
    };
    in_both(steps, async |client, options, fixture| {
        let shop = McpServer::stdio("sh", &["-c", MCP_SCRIPT], &[("WORD", "welcome")]);
        let given = options.clone().mcp_server("shop", shop).system_prompt("Rhyme.");
        let given = given.subagent("critic", "Finds faults.", "Be harsh.");
        let given = given.tools(["task", "ls", "read", "shop__eval"]).disallowed_tools(["ls"]);
        client.prompt("Go", given).await.unwrap();
        client.prompt("Plan", options.mode(Mode::Plan)).await.unwrap();

        let requests = fixture.model.requests();
        assert_eq!(requests[0].tool_names(), ["read", "task", "shop__eval"]);
        assert_contains(&requests[0].system(), "Rhyme.");
        assert_contains(&requests[1].tool_results()[0], "welcome");
        assert_contains(&requests[2].system(), "Be harsh.");
        assert!(!requests[4].tool_names().contains(&"write".to_owned()));
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_run_keeps_what_it_had_said() {
    let steps = || vec![Step::text("The first half, and the second").stalled(), Step::hang()];
    in_both(steps, async |client, options, _| {
        let mut agent = client.create(options.clone()).await.unwrap();
        let run = agent.send("Go").await.unwrap();
        let mut events = run.events();
        assert!(first_text(&mut events).await.starts_with('T'));
        assert_eq!(agent.send("More").await.unwrap_err().kind(), ErrorKind::Busy);
        run.cancel().await.unwrap();
        assert_eq!(run.wait().await.unwrap().status, Status::Cancelled);
        run.cancel().await.unwrap();
        assert!(!run.steer("Too late").await.unwrap());

        let late = client.prompt("Go", options.timeout(Duration::from_millis(50))).await.unwrap();
        assert!(matches!(late.status, Status::Failed(failure) if failure.code == "timeout"));
    })
    .await;
}

#[tokio::test]
async fn steering_reaches_the_run_at_work() {
    let latches = [Latch::default(), Latch::default()];
    let turn = std::cell::Cell::new(0);
    let steps = || vec![Step::shell("true").held_until(&latches[turn.get()])];
    in_both(steps, async |client, options, fixture| {
        let run = client.create(options).await.unwrap().send("Go").await.unwrap();
        fixture.model.wait_for_requests(1);
        assert!(run.steer("Use tabs").await.unwrap());
        latches[turn.replace(1)].open();
        run.wait().await.unwrap();
        assert_contains(&fixture.model.requests()[1].user_texts().concat(), "Use tabs");
    })
    .await;
}

#[tokio::test]
async fn a_server_gives_branches_and_artifacts() {
    let script =
        "echo new > a.txt; mkdir -p /workspace/artifacts; printf hi > '/workspace/artifacts/a &é'";
    let server = Server::start(Fixture::new([Step::shell(script)]));
    let (remote, client) = (server.remote("shop"), Client::server(&server.url, ADMIN_KEY).unwrap());
    let options = AgentOptions::new().repository_at(&remote.url, "main");
    let mut agent = client.create(options).await.unwrap();
    let result = agent.send("Go").await.unwrap().wait().await.unwrap();
    let file = format!("{}:a.txt", result.branches[0].name);
    assert_eq!(server.git_in(&remote, &["show", &file]), "new\n");
    let artifacts = agent.artifacts().await.unwrap();
    assert_eq!(agent.download(&artifacts[0].path).await.unwrap(), b"hi");
    assert_eq!(server.sources(), ["sdk"]);
}

#[tokio::test]
async fn a_stream_goes_on_across_a_restart_with_nothing_doubled() {
    let reply = "The first half, and the second";
    let mut server = Server::start(Fixture::new([Step::text(reply).stalled(), Step::text(reply)]));
    let client = Client::server(&server.url, ADMIN_KEY).unwrap();
    let run = client.create(AgentOptions::new()).await.unwrap().send("Go").await.unwrap();
    let mut events = run.events();
    let before = first_text(&mut events).await;
    server.restart_in_place();
    assert_eq!(before + &text(&rest(&mut events).await), reply);
}

#[tokio::test]
async fn dropping_a_local_client_stops_its_agents() {
    let sleeper = Sleeper::new();
    let fixture = Fixture::new([Step::shell(sleeper.command())]);
    let options = AgentOptions::new().folder(&fixture.repo);
    let run = local(&fixture).await.create(options).await.unwrap().send("Go").await.unwrap();
    sleeper.wait_for_count(1);
    drop(run);
    sleeper.wait_for_count(0);
}

#[tokio::test]
async fn bad_input_is_a_typed_error_that_names_it() {
    let server = Server::start(Fixture::new([]));
    let (here, there) = (local(&server).await, Client::server(&server.url, ADMIN_KEY).unwrap());
    let options = || AgentOptions::new().folder(&server.repo);
    for (client, options, code, named) in [
        (&here, AgentOptions::new().folder("/nowhere/shop"), "folder_not_found", "/nowhere/shop"),
        (&here, options().model("composer-9"), "invalid_model", "composer-9"),
        (&here, options().tools(["shel"]), "unknown_tool", "shel"),
        (&here, options().max_cost_usd(f64::NAN), "validation_error", "max_cost_usd"),
        (&here, options().repository("acme/shop"), "unsupported_option", "repository"),
        (&there, options(), "unsupported_option", "folder"),
        (&there, AgentOptions::new().model("composer-9"), "invalid_model", "composer-9"),
    ] {
        let error = client.prompt("Go", options).await.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Configuration, code), "{error}");
        assert_contains(&error.to_string(), named);
    }
    for client in [&here, &there] {
        let error = client.resume("agent-absent", AgentOptions::new()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
    }
    let stranger = Client::server(&server.url, "wrong").unwrap();
    assert_eq!(stranger.models().await.unwrap_err().kind(), ErrorKind::Authentication);
    assert!(server.model.requests().is_empty());

    server.set_config("not toml");
    let error = Client::local_with(server.command(&[])).await.unwrap_err();
    assert_contains(&error.to_string(), "config.toml");
}
