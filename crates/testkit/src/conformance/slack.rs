use serde_json::{Value, json};

use super::{Signed, Subject};
use crate::{Slack, SlackEvent, SlackMessage, Step};

pub(super) struct Scene {
    slack: Slack,
    first: SlackMessage,
}

impl Scene {
    pub(super) fn start() -> Self {
        let slack = Slack::start();
        Self { first: slack.say(Slack::CHANNEL, Slack::MEMBER, "The cart is broken."), slack }
    }
}

impl Subject for Scene {
    fn api_url(&self) -> String {
        self.slack.api_url()
    }

    fn settings(&self, api_url: &str) -> String {
        self.slack.config().replace(&self.api_url(), api_url)
    }

    fn token(&self) -> (&'static str, &'static str) {
        Slack::ENV[0]
    }

    fn secret(&self) -> (&'static str, &'static str) {
        Slack::ENV[1]
    }

    fn news(&self) -> Signed {
        let text = format!("<@{}> have a look", Slack::BOT_USER);
        signed(&self.slack.mention_event(&self.slack.reply(&self.first, Slack::MEMBER, &text)))
    }

    fn echo(&self) -> Option<Signed> {
        Some(signed(&self.slack.message_event(&self.slack.posted().pop()?)))
    }

    fn crowd(&self) {
        self.slack.set_page_size(2);
        for _ in 0..5 {
            self.news();
        }
    }

    fn texts(&self) -> Vec<String> {
        self.slack.posted().into_iter().map(|message| message.text).collect()
    }

    fn bot(&self) -> Value {
        json!({"triggers": [{"on": "slack.mention", "channels": [Slack::CHANNEL]}]})
    }

    /// A bot's answer goes to the thread that woke it.
    fn say(&self, text: &str) -> Step {
        Step::text(text)
    }
}

fn signed(event: &SlackEvent) -> Signed {
    Signed::new(event.headers(), event.body())
}
