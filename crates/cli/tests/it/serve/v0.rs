//! The older API, and its webhooks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::{Site, Step};
use ring::hmac;
use serde_json::{Value, json};

use super::{asking, column, serve};
use crate::support::{Client, Server, assert_contains, wait_until};

const SECRET: &str = "a-webhook-secret-of-32-characters";

fn create(client: &Client, fields: Value) -> String {
    let agent = client.post("/v0/agents", asking(fields)).is(201);
    format!("/v0/agents/{}", agent["id"].as_str().unwrap())
}

fn wait_for(client: &Client, path: &str, status: &str) -> Value {
    wait_until(status, || client.get(path).is(200)["status"] == status);
    client.get(path).is(200)
}

fn wait_until_nothing_is_owed(server: &Server) {
    wait_until("no webhook is owed", || {
        server.admin().get("/metrics").text.contains("drover_webhooks_owed 0")
    });
}

#[test]
fn an_agent_is_created_followed_up_stopped_and_deleted() {
    let server = serve([Step::shell("touch made"), Step::text("Made it."), Step::hang()]);
    let (admin, remote) = (server.admin(), server.remote("shop"));
    let source = json!({"repository": remote.url, "ref": "main"});
    let path = create(
        &admin,
        json!({"model": "lab/coder", "source": source, "target": {"branchName": "mine"}}),
    );
    let agent = wait_for(&admin, &path, "FINISHED");
    assert_eq!((&agent["source"], &agent["summary"]), (&source, &json!("Made it.")));
    assert_eq!(agent["target"]["branchName"], "mine");
    assert_contains(&server.git_in(&remote, &["ls-tree", "mine"]), "made");

    admin.post(&format!("{path}/followup"), json!({"prompt": {"text": "More"}})).is(200);
    server.model.wait_for_requests(3);
    admin.send("POST", &format!("{path}/stop"), "").is(200);
    wait_for(&admin, &path, "EXPIRED");
    let messages = &admin.get(&format!("{path}/conversation")).is(200)["messages"];
    assert_eq!(column(messages, "text"), ["Do it", "Made it.", "More"]);
    assert_eq!(column(messages, "type"), ["user_message", "assistant_message", "user_message"]);
    assert_eq!(admin.get("/v0/models").is(200), json!({"models": ["lab/coder"]}));
    admin.delete(&path).is(200);
    assert_eq!(admin.get("/v0/agents").is(200), json!({"agents": []}));
}

#[test]
fn a_webhook_is_signed_and_retried_under_one_id_across_a_kill() {
    let elsewhere = Site::start(|_| (200, String::new()));
    let (is_up, moved) = (Arc::new(AtomicBool::new(false)), elsewhere.url("/"));
    let receiver = Site::start({
        let is_up = Arc::clone(&is_up);
        move |_| {
            if is_up.load(Ordering::SeqCst) { (200, String::new()) } else { (307, moved.clone()) }
        }
    });
    let mut server = serve([Step::text("All done.")]);
    let webhook = json!({"url": receiver.url("/hook?token=in-the-address"), "secret": SECRET});
    let path = create(&server.admin(), json!({"webhook": webhook}));
    wait_until("it is tried again", || receiver.visits().len() >= 2);
    server.wait_for_log("a webhook did not arrive");
    let log = server.log();
    assert!(!log.contains("in-the-address") && !log.contains(SECRET));

    server.kill();
    let before = receiver.visits().len();
    is_up.store(true, Ordering::SeqCst);
    server.restart();
    wait_until_nothing_is_owed(&server);
    let visits = receiver.visits();
    assert!(visits.len() > before && elsewhere.visits().is_empty());
    for visit in &visits {
        let signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), &visit.body);
        let hex: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(visit.headers["x-webhook-signature"], format!("sha256={hex}"));
        assert_eq!(visit.headers["x-webhook-id"], visits[0].headers["x-webhook-id"]);
        assert_eq!(visit.headers["x-webhook-event"], "statusChange");
        let body: Value = serde_json::from_slice(&visit.body).unwrap();
        assert!(path.ends_with(body["id"].as_str().unwrap()));
        assert_eq!((&body["status"], &body["summary"]), (&json!("FINISHED"), &json!("All done.")));
    }
}

#[test]
fn a_failed_run_is_reported_and_a_stopped_one_is_not() {
    let receiver = Site::start(|_| (204, String::new()));
    let server = serve([Step::hang(), Step::error(401, json!({}))]);
    let admin = server.admin();
    let path = create(&admin, json!({"webhook": {"url": receiver.url("/")}}));
    server.model.wait_for_requests(1);
    admin.send("POST", &format!("{path}/stop"), "").is(200);
    wait_for(&admin, &path, "EXPIRED");
    admin.post(&format!("{path}/followup"), asking(json!({}))).is(200);
    wait_for(&admin, &path, "ERROR");
    wait_until_nothing_is_owed(&server);
    let bodies =
        receiver.visits().into_iter().map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    assert_eq!(column(&bodies.collect(), "status"), ["ERROR"]);
}

#[test]
fn a_members_webhook_cannot_lead_to_loopback_and_a_secret_must_be_long() {
    let receiver = Site::start(|_| (200, String::new()));
    let server = serve([]);
    let member = server.member("ada");
    let refusal = |client: &Client, webhook: Value| {
        client
            .post("/v0/agents", asking(json!({"webhook": webhook})))
            .fails(400, "validation_error")
    };
    assert_contains(&refusal(&member, json!({"url": receiver.url("/")})), "not a public address");
    assert_contains(
        &refusal(&server.admin(), json!({"url": receiver.url("/"), "secret": "short"})),
        "32",
    );
    assert!(receiver.visits().is_empty());
}
