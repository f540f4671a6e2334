//! What a bot's code says to its sessions: `send`, `getSession`, `steer` and `waitForCompletion`.

use std::collections::BTreeMap;

use drover_bot::manifest::{ChannelKind, ChannelManifest};
use drover_engine::Steered;
use drover_protocol::{AgentId, Outcome, Part, RunId, Session, Topic, TopicKind};
use drover_store::{Expected, NewSteer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::scope::Scope;
use super::unmet::{Reply, Unmet, invalid};
use crate::{Admission, AutomationError, Automations, Message, Sent};

/// A message in the code's words.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Outgoing {
    #[serde(flatten)]
    pub session: Session,
    pub message: String,
    pub context: Vec<String>,
    pub session_id: Option<AgentId>,
    pub admission: Admission,
    pub state: Option<Value>,
    pub delivery_id: Option<String>,
    pub workspace_files: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct About {
    channel_id: String,
    continuation_key: Option<String>,
    session_id: Option<AgentId>,
    turn_id: Option<RunId>,
    message: String,
    delivery_id: Option<String>,
}

impl From<Outgoing> for Message {
    fn from(it: Outgoing) -> Self {
        Self {
            session: it.session,
            text: it.message,
            context: it.context,
            to: it.session_id,
            admission: it.admission,
            state: it.state,
            request_id: it.delivery_id,
            files: it.workspace_files,
            ..Self::default()
        }
    }
}

impl Scope {
    pub(super) async fn send(&self, outgoing: Outgoing) -> Reply {
        let key = outgoing.session.key.clone();
        let message = self.address(outgoing.into()).await?;
        let Sent { agent, run, is_new, coalesced, .. } =
            self.automations().send(&self.bot().name, message).await?;
        Ok(json!({
            "sessionId": agent, "turnId": run, "continuationKey": key, "isNew": is_new,
            "coalesced": coalesced, "url": self.envoy.server.transcript_url(&agent),
        }))
    }

    /// Adds what the code cannot say for itself.
    pub(super) async fn address(&self, mut message: Message) -> Result<Message, Unmet> {
        // The key may have been made up for this one message, so it cannot help to know it again.
        let content = json!([message.session.channel, message.text, message.files]);
        message.request_id.get_or_insert_with(|| self.envoy.keys.next(&content));
        message.captured = self.envoy.captured;
        message.caused_by.clone_from(&self.run);
        message.lineage = self.run.is_none().then(|| self.lineage.clone());
        if self.is_rehearsal() {
            message.session.dry_run = true;
            message.to = message.to.filter(|to| self.session.as_ref() == Some(to));
            message.session.key = message.session.key.map(|key| self.own_name(&key));
            message.request_id = message.request_id.map(|id| self.own_name(&id));
            return Ok(message);
        }

        let Some(channel) = self.channel(&message.session.channel) else { return Ok(message) };
        message.was_asked = channel.deliver_replies && channel.kind != ChannelKind::Custom;
        let topic = message.session.key.as_deref().and_then(|key| topic_of(channel, key));
        let Some(topic) = topic.filter(|_| message.to.is_none()) else { return Ok(message) };
        message.activity = self.activity.clone().filter(|it| it.topic.as_ref() == Some(&topic));
        if message.activity.is_none() {
            let name = message.own_name(&topic.to_string());
            message.to = self.store().agent_on_topic(&self.bot().name, &name).await?;
            if message.to.is_none() {
                message.trigger = Some(topic.service.clone());
                message.activity = Some(self.envoy.activity_in(topic).await?);
            }
        }
        Ok(message)
    }

    pub(super) async fn get_session(&self, about: About) -> Reply {
        let found = match (about.session_id, &about.continuation_key) {
            (None, Some(key)) => self.find_session(&about.channel_id, key).await?,
            (id, _) => id,
        };
        let Some(id) = found else { return Ok(Value::Null) };
        match self.own_session(&id).await {
            Err(drover_store::StoreError::NoSuchAgent(_)) => return Ok(Value::Null),
            latest => latest?,
        };
        let info = self.store().session_info(&id).await?;
        let is_its =
            [about.channel_id.as_str(), Session::TRIGGER].contains(&&*info.session.channel);
        Ok(if is_its { json!(info) } else { Value::Null })
    }

    pub(super) async fn steer(&self, about: About) -> Reply {
        let id = about.session_id.ok_or_else(|| invalid("there is no session to steer"))?;
        let latest = self.own_session(&id).await?;
        if about.message.trim().is_empty() {
            return Err(invalid("the message is empty"));
        }
        if self.is_rehearsal() && self.session.as_ref() != Some(&id) {
            return Ok(json!({"outcome": "not_delivered"}));
        }
        let (store, shelf) = (self.store(), self.shelf(&format!("steers {id}"), Some(id.clone())));
        let key = about.delivery_id.unwrap_or_else(|| self.envoy.keys.next(&json!(about.message)));
        let outcome = if store.value(&shelf, &key).await?.is_some() {
            "steered"
        } else if store.run(&latest).await?.status.has_ended() {
            "no_turn"
        } else if !store.set_value(&shelf, &key, Some(&[]), &Expected::Nothing).await? {
            "steered"
        } else {
            let steer =
                NewSteer { message: vec![Part::text(about.message)], ..NewSteer::default() };
            match self.inbox.engine.steer(&id, steer).await {
                // A turn that has just ended leaves the message to start the next.
                Ok(Steered::Taken(_) | Steered::Queued(_)) => "steered",
                Err(error) => {
                    store.set_value(&shelf, &key, None, &Expected::Anything).await?;
                    self.inbox.log_for(&self.bot().name, format!("cannot steer {id}: {error}"));
                    "not_delivered"
                }
            }
        };
        Ok(json!({"outcome": outcome}))
    }

    pub(super) async fn wait(&self, about: About) -> Reply {
        let id = about.session_id.ok_or_else(|| invalid("there is no session to wait for"))?;
        let latest = self.own_session(&id).await?;
        let run = about.turn_id.unwrap_or(latest);
        if self.log.is_some() && self.run.as_ref() == Some(&run) {
            return Err(invalid("a tool cannot wait for the turn that waits for it"));
        }
        let (status, result) = match self.automations().ended(&id, &run).await? {
            Outcome::Finished { answer } => ("completed", Some(answer)),
            Outcome::Error(failure) if failure.code == drover_protocol::FailureCode::Superseded => {
                ("cancelled", Some(failure.message))
            }
            Outcome::Error(failure) => ("failed", Some(failure.message)),
            Outcome::Cancelled => ("cancelled", None),
        };
        Ok(json!({"status": status, "result": result}))
    }

    pub(super) async fn find_session(
        &self,
        channel: &str,
        key: &str,
    ) -> Result<Option<AgentId>, AutomationError> {
        let bot = &self.bot().name;
        match self.channel(channel).and_then(|channel| topic_of(channel, key)) {
            Some(topic) => Ok(self.store().agent_on_topic(bot, &topic.to_string()).await?),
            None => self.automations().find_session(bot, channel, key).await,
        }
    }

    pub(super) fn channel(&self, name: &str) -> Option<&ChannelManifest> {
        self.bot().manifest.channels.iter().find(|channel| channel.origin.name == name)
    }

    pub(super) fn automations(&self) -> Automations {
        Automations(self.inbox.clone())
    }
}

/// The pull request, issue or thread that a continuation key names.
pub(super) fn topic_of(channel: &ChannelManifest, key: &str) -> Option<Topic> {
    let (service, kind, (place, id)) = match (channel.kind.forge(), key.split_once(':')) {
        (Some(forge), Some(("pr", it))) => (forge, TopicKind::PullRequest, it.split_once('#')?),
        (Some(forge), Some(("issue", it))) => (forge, TopicKind::Issue, it.split_once('#')?),
        (_, thread) if channel.kind == ChannelKind::Slack => {
            ("slack", TopicKind::Thread, thread.unwrap_or((key, key)))
        }
        _ => return None,
    };
    let is_number = !id.is_empty() && id.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let is_conversation = id == key && id.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9'));
    let (service, place, id) = (service.to_owned(), place.to_owned(), id.to_owned());
    (is_number || is_conversation).then_some(Topic { service, kind, place, id })
}
