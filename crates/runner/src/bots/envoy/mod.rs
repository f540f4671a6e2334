//! Speaks to forges and Slack for a bot's code, which holds no token. Reads go straight to the
//! connector, and writes through the outbox.

mod forge;
mod github;
mod pulls;
mod routes;
mod slack;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use drover_bot::Bot;
use drover_connectors::{Answer, Connector, Inquiry, ServiceError};
use drover_protocol::{Activity, Effect, Landed, Place, Topic, TopicKind};
use drover_store::{EffectState, Intent, Sender, StoreError, outlast};
use serde_json::Value;

pub use self::forge::ForgeRequest;
pub use self::pulls::PullCall;
use super::tools::patiently;
use crate::CloudRunner;
use crate::folders::name_for;
use crate::lock;
use crate::redact::Redactor;

/// One call of a bot's tool or handler.
pub struct Envoy {
    pub server: CloudRunner,
    pub bot: Arc<Bot>,
    pub sender: Sender,
    pub captured: bool,
    /// The tool that is at work, for whose `require` its writes count.
    pub tool: Option<String>,
    /// What woke the bot.
    pub topic: Option<Topic>,
    pub keys: Keys,
}

/// Names what one call asks for, so that the same call made again finds it done.
pub struct Keys {
    call: String,
    uses: Mutex<HashMap<String, u32>>,
}

#[derive(Debug, thiserror::Error)]
pub enum EnvoyError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}. Do not send it again")]
    OutcomeUnknown(String),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What came of a write.
enum Written {
    /// With nothing in it, if it was only recorded.
    Made(Landed),
    /// It is stored, and will be sent once the service is back.
    Delayed,
    Rejected(String),
}

impl Keys {
    /// `call` is the same each time that the call is made.
    pub fn of(call: String) -> Self {
        Self { call, uses: Mutex::default() }
    }

    /// By content and not by order, since code that is run again may skip what it knows is done.
    pub fn next(&self, content: &Value) -> String {
        let name = name_for(format!("{}\n{content}", self.call).as_bytes());
        let mut uses = lock(&self.uses);
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        format!("{name}-{count}")
    }
}

impl EnvoyError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Refused(_) => None,
            Self::OutcomeUnknown(_) => Some("`drover effect list` shows it.".to_owned()),
            Self::Service(error) => error.help(),
            Self::Store(error) => error.help(),
        }
    }
}

impl Envoy {
    /// What a turn is about that the code starts in a topic of its choice, if the bot may act there.
    pub async fn activity_in(&self, mut topic: Topic) -> Result<Activity, EnvoyError> {
        let mut pull_request = None;
        if let Some(forge) = self.connector(&topic.service)?.forge() {
            topic.place = self.repository_named(&topic.service, &topic.place).await?.name;
            if topic.kind == TopicKind::PullRequest {
                pull_request = Some(patiently(|| forge.pull_request(&topic)).await?);
            }
        } else {
            let post = serde_json::json!({"channel": topic.place, "thread_ts": topic.id});
            topic.place = self.channel_for(slack::POST, &post).await?;
        }
        let place = Some(Place { id: topic.place.clone(), name: None });
        let summary = format!("A message about {topic}");
        Ok(Activity { summary, place, topic: Some(topic), pull_request, ..Activity::default() })
    }

    fn connector(&self, service: &str) -> Result<&Arc<dyn Connector>, EnvoyError> {
        let absent = || refused(format!("this server's config.toml has no [{service}]"));
        self.server.connectors().get(service).ok_or_else(absent)
    }

    async fn read(&self, service: &str, inquiry: Inquiry<'_>) -> Result<Answer, EnvoyError> {
        let connector = self.connector(service)?;
        Ok(patiently(|| connector.inquire(inquiry)).await?)
    }

    async fn write(&self, key: &str, effect: Effect) -> Result<Written, EnvoyError> {
        let secrets = outlast(|| self.server.store().bot_secrets(&self.bot.name)).await?;
        let redactor = Redactor::new(secrets.values().map(String::as_str));
        let mailbox = self.server.mailbox(self.sender.clone(), self.captured, Arc::new(redactor));
        let reported = match &effect {
            Effect::Review { findings, .. } => {
                findings.iter().map(|finding| finding.fingerprint.clone()).collect()
            }
            _ => Vec::new(),
        };
        mailbox.put(key, Intent { tool: self.tool.clone(), reported, ..effect.into() }).await?;
        let Some(record) = mailbox.outcome(key).await? else { return Ok(Written::Delayed) };
        let cause = record.cause.unwrap_or_default();
        match record.state {
            EffectState::Landed | EffectState::Recorded => {
                Ok(Written::Made(record.landed.unwrap_or_default()))
            }
            EffectState::Waiting => Ok(Written::Delayed),
            EffectState::Unknown => Err(EnvoyError::OutcomeUnknown(cause)),
            EffectState::Rejected | EffectState::Outdated | EffectState::Dropped => {
                Ok(Written::Rejected(cause))
            }
        }
    }
}

/// The built-in tool whose work an effect does.
pub(super) fn tool_for(effect: &Effect) -> Option<&'static str> {
    let is_slack = effect.destination().0 == slack::SLACK;
    Some(match effect {
        Effect::Comment { .. } | Effect::Message { .. } if is_slack => "send_to_slack",
        Effect::Request { method, .. } if is_slack && method == slack::POST => "send_to_slack",
        Effect::Comment { .. } => "comment_on_pr",
        Effect::Review { .. } => "review_pr",
        Effect::RequestReviewers { .. } => "request_reviewers",
        Effect::OpenPullRequest { .. } => "create_pr",
        _ => return None,
    })
}

fn refused(why: impl Into<String>) -> EnvoyError {
    EnvoyError::Refused(why.into())
}
