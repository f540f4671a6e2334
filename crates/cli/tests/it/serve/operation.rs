//! Starting, watching, pausing and stopping a server.

use drover_testkit::{Latch, Step};
use serde_json::{Value, json};

use super::{asking, column, names, serve};
use crate::support::{ADMIN_KEY, Fixture, Launch, Server, assert_contains, wait_until};

#[test]
fn only_the_first_start_prints_the_admins_key() {
    let mut server = Server::stopped(Fixture::new([]), "");
    server.env.clear();
    server.restart();
    assert_eq!(server.anonymous().get("/healthz").is(200)["status"], "ok");
    let first = server.stop().exits(0);
    let key = first.stdout.lines().next().unwrap().rsplit(' ').next().unwrap();
    assert!(!first.stderr.contains(key));

    server.restart();
    server.client(key).get("/v1/users").is(200);
    let url = server.url.clone();
    assert_eq!(
        server.stop().exits(0).stdout,
        format!("Listening on {url}\nThe dashboard is at {url}\n")
    );
}

#[test]
fn a_taken_address_or_home_is_named() {
    let server = serve([]);
    let second = |address: &str| server.command(&["serve", "--listen", address]).finish();
    second(server.url.strip_prefix("http://").unwrap()).exits(1).says("cannot listen on 127.0.0.1");
    second("0").exits(1).says("another server");
    second("somewhere").exits(2).says("127.0.0.1:7433");
}

#[test]
fn the_log_is_json_on_request_and_holds_no_key_or_secret() {
    let mut server = Server::stopped(Fixture::new([]), "log_format = \"json\"");
    server.env.push(("DROVER_LOG".into(), "trace".into()));
    server.restart();
    let reply =
        server.admin().post("/v1/agents", asking(json!({"envVars": {"TOKEN": "a-marker-value"}})));
    server.anonymous().get(&format!("/v1/agents/{ADMIN_KEY}?key={ADMIN_KEY}"));
    let log = server.stop().exits(0).stderr;
    assert!(!log.contains(ADMIN_KEY) && !log.contains("a-marker-value"));
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["status"] == 201).unwrap();
    assert_eq!(line["route"], "/v1/agents");
    assert_eq!(line["span"]["id"], reply.header("x-request-id"));
}

#[test]
fn metrics_count_runs_and_requests_and_are_not_for_members() {
    let server = serve([]);
    let member = server.member("ada");
    member.finish(&member.prompt("Go"));
    member.get("/metrics").fails(403, "role_forbidden");
    let (service, _) = server.new_key("team");
    let page = || service.get("/metrics").text;
    wait_until("the run is counted", || {
        page().contains("drover_runs_ended_total{status=\"finished\"} 1\n")
    });
    assert_contains(&page(), "drover_tokens_total{kind=\"input\"} 100\n");
    assert_contains(
        &page(),
        "drover_http_request_seconds_count{route=\"/v1/agents\",status=\"201\"} 1\n",
    );
}

#[test]
fn an_admin_pauses_work_which_waits_across_a_restart() {
    let mut server = serve([]);
    let member = server.member("ada");
    member.send("POST", "/v1/pause", "").fails(403, "role_forbidden");
    server.admin().post("/v1/pause", json!({"bot": "reviewer"})).is(200);
    let paused = server.admin().send("POST", "/v1/pause", "").is(200);
    assert_eq!(paused, json!({"all": true, "bots": ["reviewer"]}));
    let started = member.prompt("Go");

    server.restart();
    let admin = server.admin();
    admin.post("/v1/resume", json!({"bots": "reviewer"})).fails(400, "validation_error");
    assert_eq!(admin.get("/v1/pauses").is(200), paused);
    assert_eq!(admin.get(&started.run_path()).is(200)["status"], "CREATING");
    admin.post("/v1/resume", json!({})).is(200);
    admin.finish(&started);
    assert!(server.audited().contains(&json!("work.pause")));
}

#[test]
fn sigterm_lets_a_run_finish_and_its_streams_deliver() {
    let latch = Latch::new();
    let mut server = serve([Step::text("Done").held_until(&latch)]);
    let started = server.admin().prompt("Go");
    let of_run = server.admin().stream(&started.stream_path(), None);
    let of_agent = server.admin().stream(&format!("{}/stream", started.path()), None);
    server.model.wait_for_requests(1);
    server.drain();
    wait_until("it is draining", || server.anonymous().get("/healthz").status == 503);
    let late = server.admin().prompt("Later");

    latch.open();
    assert!(names(&of_run.collect::<Vec<_>>()).ends_with(&["result", "done"]));
    assert_eq!(of_agent.last().unwrap().data["code"], "stream_unavailable");
    server.wait().exits(0);
    assert_eq!(server.model.requests().len(), 1);
    server.restart();
    server.admin().finish(&late);
}

#[test]
fn a_second_signal_ends_it_at_once_and_loses_no_run() {
    let mut server = Server::with(Fixture::new([Step::hang()]), "drain_timeout = \"1h\"");
    let started = server.admin().prompt("Go");
    server.model.wait_for_requests(1);
    server.drain();
    // Two signals within a tenth of a second count as one.
    std::thread::sleep(std::time::Duration::from_millis(150));
    server.stop().exits(130);
    server.restart();
    server.admin().finish(&started);
}

/// A limit on the size of files fails the same writes as a full disk, and needs no mount.
#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_is_refused_with_nothing_kept_and_the_server_recovers() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let server = serve([]);
    let admin = server.admin();
    admin.finish(&admin.prompt("Before"));
    let limit_files = |current| {
        let pid = Pid::from_child(&server.process().child);
        prlimit(Some(pid), Resource::Fsize, Rlimit { current, ..getrlimit(Resource::Fsize) })
            .unwrap();
    };
    limit_files(Some(0));
    let refusal = admin
        .with("idempotency-key", "k")
        .post("/v1/agents", json!({"prompt": {"text": "During"}}));
    assert_eq!(refusal.header("retry-after"), "5");
    refusal.fails(503, "storage_unavailable");
    assert_eq!(column(&admin.get("/v1/agents").is(200)["items"], "name"), ["Before"]);

    limit_files(getrlimit(Resource::Fsize).current);
    admin.finish(&admin.with("idempotency-key", "k").prompt("During"));
    assert_eq!(column(&admin.get("/v1/agents").is(200)["items"], "name"), ["During", "Before"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_limit_on_open_files_is_raised() {
    let fixture = Fixture::new([]);
    let script = "ulimit -Sn 256; ulimit -Hn 1000; exec \"$0\" serve --listen 0";
    let server = fixture.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_drover")]).start();
    server.wait_for_stderr("ready");
    let limits = fixture.read(format!("/proc/{}/limits", server.child.id()));
    let files = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
    assert_eq!(files.split_whitespace().nth(3), Some("1000"));
}
