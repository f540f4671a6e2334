mod events;
mod posts;
mod socket;
mod threads;

use drover_config::{Config, Home};
use drover_connectors::slack::Slack as SlackConnector;
use drover_connectors::{Arrival, Connector, Envelope, Needs, Reading, Refusal, Webhook};
use drover_protocol::Activity;
use drover_testkit::{Slack, SlackEvent};

const CHANNEL: &str = Slack::CHANNEL;
const ALICE: &str = Slack::MEMBER;

struct World {
    slack: Slack,
    connector: SlackConnector,
}

impl World {
    fn new() -> Self {
        let slack = Slack::start();
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), slack.socket_config()).unwrap();
        let config = Config::load_with(&Home::at(home.path()), Slack::ENV.into_iter().collect());
        Self { connector: SlackConnector::new(&config.unwrap()).unwrap(), slack }
    }

    fn receive(&self, headers: &[(String, String)], body: Vec<u8>) -> Result<Arrival, Refusal> {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        self.connector.receive(Webhook { headers: &headers.collect(), body: &body.into() })
    }

    fn envelope(&self, event: &SlackEvent) -> Envelope {
        match self.receive(&event.headers(), event.body()).unwrap() {
            Arrival::Delivery(envelope) => envelope,
            other => panic!("{other:?}"),
        }
    }

    fn read(&self, event: &SlackEvent) -> Reading {
        self.connector.read(&self.envelope(event))
    }

    fn activity(&self, event: &SlackEvent) -> Activity {
        match self.read(event) {
            Reading::Activity(activity) => *activity,
            other => panic!("{other:?}"),
        }
    }

    async fn completed(&self, event: &SlackEvent) -> Activity {
        let mut activity = self.activity(event);
        self.connector.complete(&mut activity, Needs::default()).await.unwrap();
        activity
    }
}
