//! Keeps a bot to the repositories and channels that it was given.

use std::time::Duration;

use drover_agent::ToolError;
use drover_connectors::{Channel, Chat, Forge, ServiceError};
use drover_protocol::{Topic, TopicKind};

use super::{Kit, failed, halt};

const READ_PAUSES: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
const LONGEST_READ_PAUSE: Duration = Duration::from_secs(10);

pub(super) const SLACK: &str = "slack";

/// A pull request or an issue on which the bot may act.
pub(super) struct Target<'a> {
    pub(super) forge: &'a dyn Forge,
    pub(super) topic: Topic,
    /// Whether it is what woke the bot.
    pub(super) is_own: bool,
}

impl Kit {
    /// What is left out is taken from the event that woke the bot.
    pub(super) async fn target(
        &self,
        repo: Option<String>,
        number: Option<u64>,
    ) -> Result<Target<'_>, ToolError> {
        let connectors = self.server.connectors();
        let is_on_forge =
            |it: &&Topic| connectors.get(&it.service).is_some_and(|it| it.forge().is_some());
        let own = self.duty.assignment.topic.as_ref().filter(is_on_forge);
        let repos = self.repos();
        let is_named = |(service, _, name): &&(&str, _, String)| match (&repo, own) {
            (Some(wanted), _) => [name, &format!("{service}:{name}")]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(wanted)),
            (None, Some(own)) => own.service == *service && own.place.eq_ignore_ascii_case(name),
            (None, None) => true,
        };
        let named: Vec<_> = repos.iter().filter(is_named).collect();
        // Two forges may have a repository of one name.
        let found = match named[..] {
            [only] => Some(only),
            _ => named.into_iter().find(|it| own.is_some_and(|own| own.service == it.0)),
        };
        let Some((service, forge, repo)) = found.cloned() else {
            let is_mixed = repos.iter().any(|it| it.0 != repos[0].0);
            let shown = |(service, _, name): &(&str, _, String)| {
                if is_mixed { format!("{service}:{name}") } else { name.clone() }
            };
            let names: Vec<_> = repos.iter().map(shown).collect();
            return Err(failed(match names.is_empty() {
                true => {
                    "This bot has no repository on a forge that the server is set up for.".into()
                }
                false => {
                    format!("This bot can act only on {}. Name one as `repo`.", names.join(", "))
                }
            }));
        };
        let url = forge.clone_url(&repo);
        if !self.server.may_reach(&self.job, &url).await.map_err(halt)? {
            return Err(failed(format!("This bot's owner has not been granted {repo}.")));
        }

        let id = number.map(|number| number.to_string());
        let own = own.filter(|own| {
            own.service == service
                && own.place.eq_ignore_ascii_case(&repo)
                && id.as_ref().is_none_or(|id| *id == own.id)
        });
        let topic = match (own, id) {
            (Some(own), _) => own.clone(),
            (None, Some(id)) => {
                Topic { service: service.to_owned(), kind: TopicKind::PullRequest, place: repo, id }
            }
            (None, None) => return Err(failed("Say which pull request or issue, as `number`.")),
        };
        Ok(Target { forge, topic, is_own: own.is_some() })
    }

    /// Its own, or where it names none, those of its environment.
    fn repos(&self) -> Vec<(&'static str, &dyn Forge, String)> {
        let urls = match self.duty.bot.spec.repos.is_empty() {
            true => self.job.cloud.spec.repos.iter().map(|it| it.url.clone()).collect(),
            false => self.duty.bot.repo_urls(self.server.config()),
        };
        urls.iter().filter_map(|url| self.server.connectors().forge_of(url)).collect()
    }

    pub(super) fn slack(&self) -> Result<&dyn Chat, ToolError> {
        let chat = self.server.connectors().get(SLACK).and_then(|connector| connector.chat());
        chat.ok_or_else(|| failed("This server is not set up for Slack."))
    }

    /// The channel's id, or its `#name` while Slack cannot be asked. `None` if it is not the bot's.
    pub(super) async fn channel(&self, wanted: &str) -> Result<Option<String>, ToolError> {
        let is_id = wanted.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        let wanted = match is_id {
            true => wanted.to_owned(),
            false => format!("#{}", wanted.trim_start_matches('#')),
        };
        let is_listed = self.duty.bot.spec.channels.contains(&wanted);
        if is_listed && (is_id || self.job.mailbox.captured) {
            return Ok(Some(wanted));
        }
        let chat = self.slack()?;
        match patiently(|| chat.channel(&wanted)).await {
            Ok(channel) => Ok(channel.filter(|it| self.has_channel(it)).map(|it| it.id)),
            Err(_) if is_listed => Ok(Some(wanted)),
            Err(error) => Err(super::unanswered(error)),
        }
    }

    pub(super) fn has_channel(&self, channel: &Channel) -> bool {
        is_among(&self.duty.bot.spec.channels, channel)
    }
}

/// A private channel must be named: `*` would open each to every bot on the server.
pub(crate) fn is_among(channels: &[String], channel: &Channel) -> bool {
    channels.iter().any(|given| {
        *given == channel.id
            || given.eq_ignore_ascii_case(&channel.name)
            || given == "*" && !channel.is_private
    })
}

/// Rides out a moment's outage.
pub(crate) async fn patiently<T, Answer>(ask: impl Fn() -> Answer) -> Result<T, ServiceError>
where
    Answer: Future<Output = Result<T, ServiceError>>,
{
    for pause in READ_PAUSES {
        match ask().await {
            Err(ServiceError::Unavailable { retry_after, .. })
                if retry_after.is_none_or(|it| it <= LONGEST_READ_PAUSE) =>
            {
                tokio::time::sleep(retry_after.unwrap_or(pause)).await;
            }
            answer => return answer,
        }
    }
    ask().await
}
