//! A server with its services' stand-ins, and a repository for its bots.

use std::ops::{Deref, DerefMut};

use drover_protocol::Api;
use drover_testkit::github::{GitHub, Repo};
use drover_testkit::{ScriptedModel, Slack, Step};
use serde_json::{Value, json};

use crate::support::{Client, Fixture, Installation, Server, Started, wait_until};

pub(crate) const REPO: &str = "acme/shop";

pub(crate) struct Team {
    /// First, so that it ends before its services do.
    pub server: Server,
    pub hub: GitHub,
    pub slack: Slack,
    /// [`REPO`], whose `main` has `README.md` and `src/cart.rs`.
    pub repo: Repo,
}

impl Deref for Team {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl DerefMut for Team {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.server
    }
}

impl Installation for Team {
    fn server(&self) -> &Server {
        &self.server
    }

    fn server_mut(&mut self) -> &mut Server {
        &mut self.server
    }

    fn moved(&self) {
        self.hub.send_hooks_to(format!("{}/hooks/github", self.server.url));
    }
}

impl Team {
    /// The model plays `steps`, and after them says "done". GitHub knows the server as an App.
    #[track_caller]
    pub(crate) fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with(ScriptedModel::start(steps), "")
    }

    /// `settings` goes on from `[server]` in config.toml, and may open other tables.
    #[track_caller]
    pub(crate) fn with(model: ScriptedModel, settings: &str) -> Self {
        let mut team = Self::idle(model, settings);
        team.restart();
        team
    }

    /// As [`Team::with`], not yet launched.
    pub(crate) fn idle(model: ScriptedModel, settings: &str) -> Self {
        Self::stopped(model, |hub, slack| {
            format!("{settings}\n{}\n{}", hub.app_settings(), slack.config())
        })
    }

    /// To adjust before [`Team::restart`] launches it. `settings` must give the services' tables.
    pub(crate) fn stopped(
        model: ScriptedModel,
        settings: impl FnOnce(&GitHub, &Slack) -> String,
    ) -> Self {
        let (hub, slack) = (GitHub::start(), Slack::start());
        let cart = "pub fn total(prices: &[u32]) -> u32 {\n    prices.iter().sum()\n}\n";
        let repo = hub.repo(REPO, &[("README.md", "# Shop\n"), ("src/cart.rs", cart)]);
        let fixture = Fixture::with_model(model, Api::Chat);
        let mut server = Server::stopped(fixture, &settings(&hub, &slack));
        let variables = GitHub::VARIABLES.into_iter().chain(Slack::ENV);
        server.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Self { server, hub, slack, repo }
    }

    /// Kills the server if it runs, launches it, and gives GitHub its new address.
    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.server.restart();
        self.moved();
    }

    /// Saves a bot as the admin's own, and returns the reply. `spec` needs no name or instructions.
    #[track_caller]
    pub(crate) fn bot(&self, name: &str, spec: Value) -> Value {
        self.bot_of(&self.admin(), name, spec)
    }

    #[track_caller]
    pub(crate) fn bot_of(&self, owner: &Client, name: &str, mut spec: Value) -> Value {
        spec["name"] = json!(name);
        if spec["instructions"].is_null() {
            spec["instructions"] = json!(format!("You are the bot {name}."));
        }
        owner.post("/v1/automations", spec).is(201)
    }

    /// A client with the key of the webhook of a bot that [`Team::bot`] returned.
    #[track_caller]
    pub(crate) fn caller_of(&self, bot: &Value) -> Client {
        self.client(bot["webhook"]["key"].as_str().unwrap())
    }

    /// The latest hundred, the oldest first.
    #[track_caller]
    pub(crate) fn deliveries(&self) -> Vec<Value> {
        let mut page = self.admin().get("/v1/deliveries?limit=100").is(200);
        let newest_first: Vec<Value> = serde_json::from_value(page["items"].take()).unwrap();
        newest_first.into_iter().rev().collect()
    }

    /// What has become of each delivery for `bot`, the oldest first, once `is_ready` holds of that.
    #[track_caller]
    pub(crate) fn outcomes_when(
        &self,
        bot: &str,
        is_ready: impl Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        let mut seen = Seen(Vec::new());
        wait_until(&format!("the deliveries to {bot} are as expected"), || {
            std::thread::sleep(std::time::Duration::from_millis(40));
            let deliveries = self.deliveries();
            let all = deliveries.iter().flat_map(|it| it["bots"].as_array().unwrap());
            seen.0 = all.filter(|it| it["bot"] == bot).cloned().collect();
            is_ready(&seen.0)
        });
        std::mem::take(&mut seen.0)
    }

    /// As [`Team::outcomes_when`] there are at least `count`, and none of them waits.
    #[track_caller]
    pub(crate) fn outcomes(&self, bot: &str, count: usize) -> Vec<Value> {
        let waits = |it: &Value| it["outcome"] == "waiting" || it["outcome"] == "delayed";
        self.outcomes_when(bot, |all| all.len() >= count && !all.iter().any(waits))
    }

    /// The `nth` run, from 1, that a delivery has started for `bot`. It waits for that.
    #[track_caller]
    pub(crate) fn started(&self, bot: &str, nth: usize) -> Started {
        let runs = |all: &[Value]| {
            let own = all.iter().filter(|it| it["runId"].is_string() && it["outcome"] != "steered");
            own.map(run_of).collect::<Vec<_>>()
        };
        runs(&self.outcomes_when(bot, |all| runs(all).len() >= nth)).swap_remove(nth - 1)
    }
}

pub(crate) fn names(outcomes: &[Value]) -> Vec<&str> {
    outcomes.iter().map(|it| it["outcome"].as_str().unwrap()).collect()
}

#[track_caller]
pub(crate) fn run_of(outcome: &Value) -> Started {
    let [agent, run] = ["agentId", "runId"].map(|key| outcome[key].as_str().unwrap().to_owned());
    Started { agent, run }
}

/// Shows what a wait that fails had last seen.
struct Seen(Vec<Value>);

impl Drop for Seen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the outcomes: {:#}", json!(self.0));
        }
    }
}
