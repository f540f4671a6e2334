//! The GitHub connector, against the stand-in.

mod access;
mod e2e_github;
mod effects;
mod events;
mod listening;

use std::sync::Arc;

use drover_config::{Config, Home};
use drover_connectors::{
    Arrival, Connector, Connectors, Envelope, Forge, Identity, Needs, Reading, ServiceError,
    Webhook, Write,
};
use drover_protocol::{Activity, CheckState, Effect, Finding, Landed, Topic, TopicKind, Verdict};
use drover_testkit::github::{GitHub, Hook, Repo};
use jiff::Timestamp;
use tempfile::TempDir;

const REPO: &str = "acme/shop";

/// A repository whose pull request 1, from alice's branch `fix`, changes line 2 of `cart.rs`.
struct Scene {
    hub: GitHub,
    repo: Repo,
    opened: Hook,
    config: Config,
    github: Arc<dyn Connector>,
}

impl Scene {
    fn with_token() -> Self {
        Self::with(GitHub::settings)
    }

    fn with_app() -> Self {
        Self::with(GitHub::app_settings)
    }

    fn with(settings: impl FnOnce(&GitHub) -> String) -> Self {
        let hub = GitHub::start();
        let lines = "one\ntwo\nthree\n4\n5\n6\n7\n8\n9\n10\n";
        let repo = hub.repo(REPO, &[("cart.rs", lines)]);
        repo.push("fix", "alice", &[("cart.rs", &lines.replace("two", "2"))]);
        let opened = repo.open_pr("fix", "alice", "Fix the cart");
        let config = config(&settings(&hub));
        Self { github: connector(&config), hub, repo, opened, config }
    }

    fn forge(&self) -> &dyn Forge {
        self.github.forge().unwrap()
    }

    fn envelope(&self, hook: &Hook) -> Envelope {
        let headers = hook.headers().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        let webhook =
            Webhook { headers: &headers.into_iter().collect(), body: &hook.body().into() };
        let Arrival::Delivery(envelope) = self.github.receive(webhook).unwrap() else { panic!() };
        envelope
    }

    fn read(&self, hook: &Hook) -> Result<Activity, String> {
        read(&*self.github, &self.envelope(hook))
    }

    async fn complete(&self, hook: &Hook) -> Activity {
        let mut activity = self.read(hook).unwrap();
        self.github.complete(&mut activity, Needs { paths: true }).await.unwrap();
        activity
    }

    async fn perform(&self, effect: &Effect, tag: &str) -> Result<Landed, ServiceError> {
        self.github.perform(write(effect, tag, &Identity::Server)).await
    }

    /// As after a restart.
    async fn find(&self, effect: &Effect, tag: &str) -> Option<Landed> {
        connector(&self.config).find(write(effect, tag, &Identity::Server)).await.unwrap()
    }

    fn review(&self, verdict: Verdict, lines: &[u64]) -> Effect {
        let finding = |&line: &u64| Finding {
            path: "cart.rs".into(),
            start_line: (line > 1).then_some(1),
            line,
            on_old_side: false,
            body: "Why?".into(),
            fingerprint: format!("line-{line}"),
        };
        let (commit, findings) =
            (self.repo.head("fix").unwrap(), lines.iter().map(finding).collect());
        Effect::Review { topic: topic(), commit, verdict, body: "A look.".into(), findings }
    }

    fn check(&self, state: CheckState, summary: &str) -> Effect {
        Effect::Check {
            service: "github".into(),
            repo: REPO.into(),
            commit: self.repo.head("fix").unwrap(),
            name: "reviewer".into(),
            key: "run-1".into(),
            state,
            summary: summary.into(),
            url: "https://drover.test/agents/1".into(),
        }
    }
}

fn config(text: &str) -> Config {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("config.toml"), text).unwrap();
    Config::load_with(&Home::at(folder.path()), GitHub::VARIABLES.into_iter().collect()).unwrap()
}

fn connector(config: &Config) -> Arc<dyn Connector> {
    Arc::clone(Connectors::new(config).get("github").unwrap())
}

/// The error is why it is ignored.
fn read(github: &dyn Connector, envelope: &Envelope) -> Result<Activity, String> {
    match github.read(envelope) {
        Reading::Activity(activity) => Ok(*activity),
        Reading::Ignored(why) => Err(why),
        Reading::Press(press) => panic!("{press:?}"),
    }
}

fn write<'a>(effect: &'a Effect, tag: &'a str, identity: &'a Identity) -> Write<'a> {
    Write { effect, tag, identity, since: Timestamp::now() }
}

fn topic() -> Topic {
    Topic {
        service: "github".into(),
        kind: TopicKind::PullRequest,
        place: REPO.into(),
        id: "1".into(),
    }
}

fn comment(body: &str, reply_to: Option<&str>) -> Effect {
    Effect::Comment { topic: topic(), body: body.into(), reply_to: reply_to.map(str::to_owned) }
}

fn proposal(head: &str) -> Effect {
    Effect::OpenPullRequest {
        service: "github".into(),
        repo: REPO.into(),
        head: head.into(),
        base: None,
        title: "Tidy".into(),
        body: "It was untidy.".into(),
        draft: false,
    }
}
