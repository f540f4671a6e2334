//! Writes this version's home through the real binary.

use std::fs;
use std::path::Path;

use drover_protocol::EventBody;
use drover_testkit::Slack;
use serde_json::json;

use super::{
    CONTENTS, Contents, MODEL_URL, ROOT, SECRET, SLACK_URL, call, folder, stopped_server, text,
};
use crate::support::{Launch, Server, Started, wait_until};

pub(super) const SEEN: &str = "<<memory A note from before.>>";

/// Nothing in the home may expire.
const SETTINGS: &str = r#"
[server]
public_url = "https://drover.example.com"
approval_timeout = "36500 days"
run_timeout = "never"
snapshot_after = "1s"

[automations]
delivery_retention = "never"
"#;

const CRIER: &str = r##"channels = ["#eng"]
extra_tools = ["send_to_slack"]
ask = ["shell"]

[[triggers]]
on = "webhook"
"##;

#[test]
#[ignore = "writes this version's archive, for a release"]
fn write_the_home_of_this_version() {
    let archive = folder().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.zst"));
    assert!(!archive.exists(), "delete {} first, unless it is released", archive.display());
    let (slack, mut server) = (Slack::start(), stopped_server());
    let root = Path::new(ROOT);
    let _ = fs::remove_dir_all(root);
    server.fixture.repo = root.join("shop");
    server.fixture.drover_home = root.join("home");
    server.write("README.md", "# Shop\n");
    let config = server.model.config_toml(drover_protocol::Api::Chat) + SETTINGS + &slack.config();
    server.write(server.drover_home.join("config.toml"), &config);

    server.run(&["<<shell echo from-a-local-run>>"]).exits(0);
    let local_agent = server.agent_id();
    server.restart();
    let contents = fill(&server, &slack, local_agent);
    server.stop().exits(0);

    let config = config.replace(&server.model.base_url(), MODEL_URL);
    server.set_config(&config.replace(&slack.api_url(), SLACK_URL));
    server.write(server.drover_home.join(CONTENTS), format!("{:#}\n", json!(contents)));
    // It may be deleted at any time, and has the names of the writer's temporary folders.
    fs::remove_dir_all(server.drover_home.join("cache")).unwrap();
    pack(&server, &archive);
    fs::remove_dir_all(root).unwrap();
}

fn fill(server: &Server, slack: &Slack, local_agent: String) -> Contents {
    let admin = server.admin();
    server.new_member("member", &["example.com/acme/*"]);
    let new_key = |name| admin.post("/v1/keys", json!({"user": "member", "name": name})).is(201);
    let (key, revoked) = (new_key("kept"), new_key("revoked"));
    admin.delete(&format!("/v1/keys/{}", text(&revoked["id"]))).is(200);
    server.cli(&["secret", "set", "TOKEN", "--team"]).feed(SECRET).exits(0);

    let member = server.client(&text(&key["key"]));
    let packed = member.prompt(
        "<<shell echo in the workspace > file; ln -s file link; echo at home > ~/note; \
         mkdir artifacts; echo report > artifacts/report.txt>>",
    );
    member.finish(&packed);

    server.write("helper/bot/skills/tides.md", "---\ndescription: About tides\n---\nThey turn.\n");
    for nth in ["first", "second"] {
        server.write("helper/bot/instructions.md", format!("You are the {nth} helper."));
        server.cli(&["deploy", "--dir", "helper"]).finish().exits(0);
    }
    server.write("crier/bot/agent.toml", CRIER);
    server.write("crier/bot/instructions.md", "You are the first crier.");
    server.cli(&["automation", "create", "crier"]).finish().exits(0);
    server.write("crier/bot/instructions.md", "You are the second crier.");
    server
        .cli(&["automation", "edit", "crier", "--from", "crier", "--base", "1"])
        .finish()
        .exits(0);
    let hook_key =
        text(&admin.post("/v1/automations/crier/key", json!({})).is(200)["webhook"]["key"]);

    let (seen_delivery, noting) = call(server, &hook_key, "seen", SEEN);
    admin.finish(&noting);
    admin.finish(&call(server, &hook_key, "sent", "<<send_to_slack Sent.>>").1);
    let (_, asking) = call(server, &hook_key, "asking", "<<shell echo approved>>");
    wait_until("the run waits, and has asked in Slack", || {
        let is_suspended =
            admin.events(&asking).iter().any(|it| it.body == EventBody::RunSuspended);
        is_suspended && slack.posted().len() == 2
    });
    slack.rate_limit("chat.postMessage", usize::MAX);
    admin.finish(&call(server, &hook_key, "owed", "<<send_to_slack Owed.>>").1);

    let workspace = server.drover_home.join("workspaces/agents").join(&packed.agent);
    wait_until("the workspace is packed", || workspace.join("snapshot.tar.zst").exists());
    let ids = |Started { agent, run }| [agent, run];
    Contents {
        member_key: text(&key["key"]),
        revoked_key: text(&revoked["key"]),
        hook_key,
        local_agent,
        packed: ids(packed),
        asking: ids(asking),
        seen_delivery,
    }
}

/// An archive keeps the modes, links and empty folders that git would not.
fn pack(server: &Server, archive: &Path) {
    let mut builder = tar::Builder::new(Vec::new());
    builder.follow_symlinks(false);
    builder.append_dir_all(".", &server.drover_home).unwrap();
    let bytes = builder.into_inner().unwrap();
    let readable = String::from_utf8_lossy(&bytes);
    for private in [server.root.to_str().unwrap(), env!("CARGO_BIN_EXE_drover"), SECRET] {
        assert!(!readable.contains(private), "the home holds {private}");
    }
    let packed = zstd::encode_all(&bytes[..], 15).unwrap();
    assert!(packed.len() < 300_000, "it has {} bytes", packed.len());
    fs::write(archive, packed).unwrap();
}
