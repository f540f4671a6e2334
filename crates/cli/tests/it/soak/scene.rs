//! The server, its bots and its services.

use drover_testkit::Slack;
use drover_testkit::conformance::Gateway;
use drover_testkit::trackers::Tracker;
use fastrand::Rng;
use serde_json::{Value, json};

use super::machine::{Footprint, Machine};
use super::model::{self, Mishaps};
use crate::automations::{REPO, Team};

/// Workspaces are packed so soon that follow-ups meet packed ones.
const SETTINGS: &str = r#"max_runs = 8
snapshot_after = "5s"
requests_a_minute = 0
[automations]
failures_before_notice = 1000"#;

pub(super) struct Scene {
    pub team: Team,
    pub machine: Machine,
    pub jira: Tracker,
    pub jira_gateway: Gateway,
    pub mishaps: Mishaps,
    pub hook_key: String,
}

impl Scene {
    pub(super) fn start(rng: Rng) -> Self {
        let (jira, mishaps) = (Tracker::start("jira"), Mishaps::default());
        let jira_gateway = Gateway::start(&jira.api_url());
        let settings = format!("{SETTINGS}\n{}", jira.settings(&jira_gateway.url()));
        let mut team = Team::idle(model::start(rng, mishaps.clone()), &settings);
        team.server.env.extend(jira.env().map(|(name, it)| (name.to_owned(), it.to_owned())));
        let machine = Machine::start(&team);
        let mut scene =
            Self { team, machine, jira, jira_gateway, mishaps, hook_key: String::new() };
        scene.launch();

        let bot = |name, trigger: Value, tools: &[&str], mut spec: Value| {
            spec["triggers"] = json!([trigger]);
            (spec["tools"], spec["extra_tools"]) = (json!(["shell"]), json!(tools));
            scene.team.bot(name, spec)
        };
        let comments = json!({"on": "github.issue_comment", "keywords": ["job-"]});
        bot(
            "reviewer",
            json!({"on": "github.pr_opened"}),
            &["review_pr"],
            json!({"repos": [REPO]}),
        );
        bot("commenter", comments, &["comment_on_pr"], json!({"repos": [REPO]}));
        bot("helper", json!({"on": "slack.mention"}), &[], json!({}));
        bot("triage", json!({"on": "jira.issue_created"}), &["comment_on_issue"], json!({}));
        let channels = json!({"channels": [Slack::CHANNEL]});
        let crier = bot("crier", json!({"on": "webhook"}), &["send_to_slack"], channels);
        scene.hook_key = crier["webhook"]["key"].as_str().unwrap().to_owned();
        scene
    }

    pub(super) fn launch(&mut self) {
        let binary = std::env::var("DROVER_SOAK_BINARY");
        let binary = binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_drover"));
        let mut command = self.machine.program(&self.team, binary);
        command.args(["serve", "--listen", "127.0.0.1:0"]);
        self.team.launch(command);
    }

    pub(super) fn footprint(&self) -> Footprint {
        self.machine.footprint(self.team.process().child.id())
    }

    /// Deliveries that have no run yet, and runs that have not ended.
    pub(super) fn unfinished(&self) -> u64 {
        self.gauges(&["deliveries_unrouted", "deliveries_waiting", "runs_queued", "runs_running"])
    }

    pub(super) fn gauges(&self, names: &[&str]) -> u64 {
        let page = self.team.admin().get("/metrics").text;
        let value = |name| {
            let prefix = format!("drover_{name} ");
            let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
            value.unwrap_or_else(|| panic!("no {name} in {page}")).parse::<u64>().unwrap()
        };
        names.iter().map(value).sum()
    }

    pub(super) fn effects(&self, state: &str) -> Vec<Value> {
        self.list(&format!("/v1/effects?state={state}&limit=100"))
    }

    /// The items of every page.
    pub(super) fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut next) = (Vec::new(), path.to_owned());
        loop {
            let page = self.team.admin().get(&next).is(200);
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(cursor) = page["nextCursor"].as_str() else { return items };
            next = format!("{path}&cursor={cursor}");
        }
    }
}
