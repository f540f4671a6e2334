//! Linear, Jira, Sentry and PagerDuty, against their stand-ins.

mod e2e_linear;
mod events;
mod writes;

use std::sync::Arc;

use drover_config::{Config, Home};
use drover_connectors::{
    Arrival, Connector, Connectors, Identity, Needs, Reading, Refusal, ServiceError, Webhook, Write,
};
use drover_protocol::{Activity, Effect, IssueChange, Landed, Topic, text_of};
use drover_testkit::conformance::Signed;
use drover_testkit::trackers::{Tracker, Who};
use jiff::Timestamp;
use serde_json::Value;

const TAG: &str = "0123456789abcdef0123";

/// A tracker with one issue.
struct Desk {
    tracker: Tracker,
    connector: Arc<dyn Connector>,
    opened: Signed,
    since: Timestamp,
}

fn all() -> [Desk; 4] {
    Tracker::SERVICES.map(Desk::start)
}

impl Desk {
    fn start(service: &str) -> Self {
        let (tracker, folder) = (Tracker::start(service), tempfile::tempdir().unwrap());
        let settings = tracker.settings(&tracker.api_url());
        std::fs::write(folder.path().join("config.toml"), settings).unwrap();
        let config =
            Config::load_with(&Home::at(folder.path()), tracker.env().into_iter().collect());
        let connector = Arc::clone(Connectors::new(&config.unwrap()).get(service).unwrap());
        let opened = tracker.open(Who::Alice, "Checkout fails", "There is no coupon");
        Self { tracker, connector, opened, since: Timestamp::now() }
    }

    fn service(&self) -> &'static str {
        self.tracker.service()
    }

    fn receive(&self, Signed { headers, body }: &Signed) -> Result<Reading, Refusal> {
        let headers = headers.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
        let webhook = Webhook { headers: &headers.collect(), body: &body.clone().into() };
        let Arrival::Delivery(envelope) = self.connector.receive(webhook)? else { panic!() };
        Ok(self.connector.read(&envelope))
    }

    async fn hear(&self, hook: &Signed) -> Activity {
        let reading = self.receive(hook).unwrap();
        let Reading::Activity(mut activity) = reading else { panic!("{reading:?}") };
        self.connector.complete(&mut activity, Needs::default()).await.unwrap();
        *activity
    }

    /// The hook's payload with a change, signed anew.
    fn altered(&self, hook: &Signed, change: impl FnOnce(&mut Value)) -> Signed {
        let mut payload = serde_json::from_slice(&hook.body).unwrap();
        change(&mut payload);
        self.tracker.sign(&payload)
    }

    async fn told(&self, activity: &Activity, seen: Option<&str>) -> (String, Option<String>) {
        let background = self.connector.background(activity, seen).await.unwrap();
        (text_of(&background.parts), background.seen)
    }

    async fn topic(&self) -> Topic {
        self.connector.tracker().unwrap().locate(&self.tracker.name(1)).await.unwrap().0
    }

    async fn update(&self, change: Value) -> Effect {
        let change: IssueChange = serde_json::from_value(change).unwrap();
        Effect::UpdateIssue { topic: self.topic().await, change }
    }

    async fn comment(&self, body: &str) -> Effect {
        Effect::Comment { topic: self.topic().await, body: body.into(), reply_to: None }
    }

    fn write<'a>(&self, effect: &'a Effect) -> Write<'a> {
        Write { effect, tag: TAG, identity: &Identity::Server, since: self.since }
    }

    async fn perform(&self, effect: &Effect) -> Result<Landed, ServiceError> {
        self.connector.perform(self.write(effect)).await
    }

    async fn find(&self, effect: &Effect) -> Result<Option<Landed>, ServiceError> {
        self.connector.find(self.write(effect)).await
    }

    /// Two that an issue can be given, as its API spells them.
    fn statuses(&self) -> [&'static str; 2] {
        match self.service() {
            "linear" | "jira" => ["In Progress", "Done"],
            "sentry" => ["resolved", "ignored"],
            _ => ["acknowledged", "resolved"],
        }
    }
}
