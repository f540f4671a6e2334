//! Tools' names and arguments as a model is shown them. Hooks, policies and evals name them too.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use drover_bot::BOT_TOOLS;
use drover_protocol::BUILTIN_TOOLS;
use drover_testkit::trackers::Tracker;
use drover_testkit::{Received, ScriptedModel, Slack, Step};
use serde_json::json;

use super::{Items, add_schema, list, pin};
use crate::automations::{REPO, Team};
use crate::support::{Fixture, Launch};

#[test]
fn built_in_tools() {
    let fixture =
        Fixture::new([Step::call("load_tools", json!({"names": ["browser", "computer"]}))]);
    // Those two are offered where their programs are found. None is started.
    for program in ["chromium", "Xvfb", "openbox", "xdotool", "ffmpeg"] {
        let file = fixture.repo.join("bin").join(program);
        fixture.write(&file, "#!/bin/sh\n");
        fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}/bin:{}", fixture.repo.display(), std::env::var("PATH").unwrap());
    fixture.command(&["run", "go"]).env("PATH", path).finish().exits(0);
    fixture.add_config("[models.\"lab/coder\"]\nedit_tool = \"apply_patch\"");
    fixture.run(&["go"]).exits(0);
    pin("built_in_tools", &offered(&fixture.model.requests(), BUILTIN_TOOLS));
}

#[test]
fn bots_tools() {
    let linear = Tracker::start("linear");
    let mut team = Team::idle(ScriptedModel::start([]), &linear.settings(&linear.api_url()));
    team.server.env.extend(linear.env().map(|(name, it)| (name.to_owned(), it.to_owned())));
    team.restart();
    let spec = json!({
        "tools": [], "extra_tools": BOT_TOOLS, "allow_approvals": true,
        "repos": [REPO], "channels": [Slack::CHANNEL], "projects": ["linear:*"],
        "triggers": [{"on": "github.pr_opened"}],
    });
    team.bot("all", spec);
    // On a pull request it has `push_to_pr`, and elsewhere `create_pr`.
    team.repo.push("fix", "alice", &[("NEW.md", "new\n")]);
    assert_eq!(team.repo.open_pr("fix", "alice", "Fix it").send(), 202);
    team.admin().finish(&team.started("all", 1));
    team.admin().post("/v1/automations/all/runs", json!({})).is(202);
    team.admin().finish(&team.started("all", 2));
    pin("bots_tools", &offered(&team.model.requests(), &BOT_TOOLS));
}

#[track_caller]
fn offered(requests: &[Received], expected: &[&str]) -> Items {
    let mut items = Items::new();
    for tool in requests.iter().flat_map(|request| list(&request.body["tools"])) {
        let name = tool["function"]["name"].as_str().unwrap();
        items.insert(name.to_owned());
        add_schema(&mut items, name, &tool["function"]["parameters"]);
    }
    let unseen: Vec<_> = expected.iter().filter(|name| !items.contains(**name)).collect();
    assert!(unseen.is_empty(), "no run of this test was offered {unseen:?}");
    items
}
