//! Any request may go to any front.

mod bots;
mod outages;
mod pools;
mod streams;

use std::fs::File;
use std::process::Stdio;
use std::sync::Barrier;
use std::thread;

use drover_protocol::Api;
use drover_testkit::{Latch, RemoteMcp, ScriptedModel, Site, Step};
use serde_json::{Value, json};

use crate::support::{Client, Fixture, Fleet, Launch, Server, Started, wait_until};

fn fleet(steps: impl IntoIterator<Item = Step>, settings: &str) -> Fleet {
    Fleet::start(Server::stopped(Fixture::new(steps), settings), 2, 1)
}

fn asking(text: &str) -> Value {
    json!({"prompt": {"text": text}})
}

/// The answers to one request that is sent to each front several times at once.
fn together(fleet: &Fleet, key: &str, path: &str, body: &Value) -> Vec<Value> {
    let clients = fleet.fronts.iter().cycle().take(8);
    let clients: Vec<_> = clients.map(|it| it.admin().with("idempotency-key", key)).collect();
    let start = Barrier::new(clients.len());
    let send = |client: &Client| {
        start.wait();
        let reply = client.post(path, body.clone());
        assert!(reply.status < 300, "{reply:?}");
        reply.body
    };
    thread::scope(|scope| {
        let sent: Vec<_> = clients.iter().map(|client| scope.spawn(|| send(client))).collect();
        sent.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn one_idempotency_key_at_every_front_at_once_starts_one_thing() {
    let fleet = fleet([Step::text("One."), Step::hang()], "");
    let the_run = |answers: Vec<Value>| {
        assert!(answers.iter().all(|it| it["run"]["id"] == answers[0]["run"]["id"]), "{answers:?}");
        Started::of(&answers[0])
    };
    let first = the_run(together(&fleet, "create", "/v1/agents", &asking("Go")));
    fleet.admin().finish(&first);
    let runs = format!("{}/runs", first.path());
    the_run(together(&fleet, "follow up", &runs, &asking("More")));
    fleet.model.wait_for_requests(2);
    together(&fleet, "steer", &runs, &json!({"prompt": {"text": "Left"}, "delivery": "steer"}));

    let count = |table| fleet.sql(&format!("select count(*) from {table}"));
    assert_eq!(["agents", "runs", "steers"].map(|it| count(it).trim().to_owned()), ["1", "2", "1"]);
    let other = fleet.fronts[1].admin().with("idempotency-key", "create");
    other.post("/v1/agents", asking("Something else")).fails(409, "idempotency_conflict");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_webhook_is_sent_once_whichever_front_is_left() {
    let receiver = Site::start(|_| (204, String::new()));
    let mut fleet = fleet([], "");
    let body = json!({"prompt": {"text": "Go"}, "webhook": {"url": receiver.url("/")}});
    let report = |fleet: &Fleet, front: usize, total: usize| {
        let front = &fleet.fronts[front];
        for _ in 0..3 {
            front.admin().post("/v0/agents", body.clone()).is(201);
        }
        wait_until("they arrive", || receiver.visits().len() >= total);
        wait_until("none is owed", || front.metric("webhooks_owed") == 0.0);
    };
    report(&fleet, 1, 3);
    fleet.fronts[0].kill();
    report(&fleet, 1, 6);

    let visits = receiver.visits();
    let ids: std::collections::HashSet<_> =
        visits.iter().map(|visit| &visit.headers["x-webhook-id"]).collect();
    assert_eq!((visits.len(), ids.len()), (6, 6));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn an_mcp_login_serves_every_worker_and_they_take_turns_to_refresh_it() {
    let latch = Latch::new();
    let model = ScriptedModel::respond_with({
        let latch = latch.clone();
        move |request| match request.tool_results().pop() {
            Some(result) => Step::text(result),
            None => Step::call("lab__whoami", json!({})).held_until(&latch),
        }
    });
    let remote = RemoteMcp::guarded();
    let settings = "max_runs = 2\n[network]\nallow = [\"127.0.0.1\"]";
    let fleet =
        Fleet::start(Server::stopped(Fixture::with_model(model, Api::Chat), settings), 2, 2);
    let said = fleet.root.join("said");
    let mut command = fleet.cli(&["account", "link", "mcp", &remote.url(), "--no-browser"]);
    let mut linking = command.stdin(Stdio::piped()).stderr(File::create(&said).unwrap()).start();
    wait_until("it names a page", || linking.has_exited() || fleet.read(&said).contains("paste"));
    let said = fleet.read(&said);
    let page = said.lines().find(|line| line.starts_with("http")).expect(&said);
    Client::new(&remote.consent(page)).get("").is(200);
    linking.wait().exits(0);
    let admin = fleet.fronts[1].admin();
    assert_eq!(admin.get("/v1/accounts").is(200)["items"][0]["id"], remote.url());
    assert!(!fleet.sql("select * from mcp_logins").contains("access-1"));

    // Four runs fill both workers. The stand-in takes each refresh token only once.
    let lab = json!([{"name": "lab", "url": remote.url()}]);
    let runs = [(); 4].map(|()| admin.create(json!({"prompt": {"text": "Go"}, "mcpServers": lab})));
    fleet.model.wait_for_requests(4);
    remote.expire_tokens();
    latch.open();
    for run in &runs {
        let result = admin.finish(run)["result"].take();
        assert!(result.as_str().unwrap().starts_with("Bearer access-"), "{result}");
    }
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn every_front_counts_the_runs_of_the_whole_fleet() {
    let fleet = fleet([Step::hang()], "max_runs = 1");
    fleet.fronts[0].admin().prompt("First");
    fleet.model.wait_for_requests(1);
    fleet.fronts[1].admin().prompt("Second");
    for front in &fleet.fronts {
        assert_eq!(["runs_running", "runs_queued"].map(|name| front.metric(name)), [1.0, 1.0]);
    }
}
