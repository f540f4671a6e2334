//! A server whose disk is really full.

use drover_protocol::Api;
use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::json;

use crate::support::{Fixture, Server, wait_until};

/// Its home is a small file system of its own. "fill" fills that; any other prompt waits for `go`.
fn on_a_small_disk(go: &Latch) -> Server {
    let go = go.clone();
    let model = ScriptedModel::respond_with(move |request| {
        match (request.user_texts()[0].as_str(), request.tool_results().len()) {
            ("fill", 0) => Step::shell("cat /dev/zero > big"),
            _ => Step::text("word ".repeat(20_000)).held_until(&go),
        }
    });
    let mut server = Server::stopped(Fixture::with_model(model, Api::Chat), "");
    let script = r#"cd "$DROVER_HOME"; mount -t tmpfs -o size=48m home "$PWD"
        cp config.toml "$DROVER_HOME"; cd /; exec "$0" serve --listen 127.0.0.1:0"#;
    let mut command = server.program("unshare");
    command.args(["-Urm", "sh", "-ec", script, env!("CARGO_BIN_EXE_drover")]);
    server.launch(command);
    server
}

#[test]
#[ignore = "needs unshare and mount"]
fn runs_end_although_an_agent_has_filled_the_disk_and_deleting_it_makes_room() {
    let go = Latch::new();
    let server = on_a_small_disk(&go);
    let admin = server.admin();
    let bystander = admin.prompt("wait");
    server.model.wait_for_requests(1);
    let filler = admin.prompt("fill");
    server.model.wait_for_requests(3);
    go.open();
    admin.finish(&bystander);
    admin.finish(&filler);
    server.wait_for_log("disk is full");

    let failures = || server.log().matches("the attempt has stopped").count();
    let (before, second) = (failures(), admin.prompt("fill"));
    wait_until("the reserve has gone too", || failures() > before);
    admin.delete(&second.path()).is(200);
    admin.delete(&filler.path()).is(200);
    admin.finish(&admin.create(json!({"prompt": {"text": "afterwards"}})));
}
