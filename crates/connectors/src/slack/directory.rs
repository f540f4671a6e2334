//! Who is who, and which channel is which.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use drover_config::Secret;
use drover_protocol::{Actor, Standing};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::Slack;
use super::api::{Arguments, Fault, optional};
use super::message::{is_guest, text_at};
use super::read::is_direct;
use crate::common::http::Intent;
use crate::{Channel, Chat, ServiceError};

/// How long a member who was made a guest may still count as a member.
const FRESH_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Directory {
    /// What `auth.test` says of the bot's token.
    account: OnceCell<Value>,
    users: Recent<Value>,
    /// Whether `users.info` has ever answered. If it is missing after that, it is down.
    tells_users: AtomicBool,
    /// By id, and by `#name`.
    channels: Recent<Channel>,
}

struct Recent<T>(Mutex<HashMap<String, (Instant, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    async fn get(
        &self,
        key: &str,
        fetch: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let known = self.fresh().get(key).map(|(_, value)| value.clone());
        if let Some(value) = known {
            return Ok(value);
        }
        let value = fetch.await?;
        self.fresh().insert(key.to_owned(), (Instant::now(), value.clone()));
        Ok(value)
    }

    fn fresh(&self) -> MutexGuard<'_, HashMap<String, (Instant, T)>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, (at, _)| at.elapsed() < FRESH_FOR);
        entries
    }
}

impl Slack {
    /// The actor, with the name and the standing that Slack gives them.
    pub(super) async fn vet(&self, actor: &Actor) -> Result<Actor, ServiceError> {
        let with = |standing| Actor { standing, ..actor.clone() };
        if actor.standing == Standing::Ourselves {
            return Ok(actor.clone());
        }
        let account = self.account().await?;
        if account["user_id"] == *actor.id || account["bot_id"] == *actor.id {
            return Ok(with(Standing::Ourselves));
        }
        if actor.standing == Standing::Bot {
            let name = self.bot_name(actor).await?.unwrap_or_else(|| actor.name.clone());
            return Ok(Actor { name, ..actor.clone() });
        }
        let form = [("user", actor.id.as_str())];
        let fetch = self.api.get("users.info", &form, "user");
        let answer = self.directory.users.get(&actor.id, fetch).await;
        let has_answered = self.directory.tells_users.fetch_or(answer.is_ok(), Ordering::Relaxed);
        match answer {
            Ok(user) => Ok(Actor {
                id: actor.id.clone(),
                name: text_at(&user, "/name").unwrap_or(&actor.name).to_owned(),
                standing: standing(&user, account, actor.standing),
            }),
            Err(fault) if fault.is("user_not_found") || fault.is("user_not_visible") => {
                Ok(with(Standing::Outsider))
            }
            Err(fault @ Fault::Absent(_)) if has_answered => {
                Err(ServiceError::unavailable(fault.to_string()))
            }
            Err(fault @ Fault::Absent(_)) => {
                tracing::warn!("{fault}, so only the event itself tells members from guests");
                Ok(if actor.standing == Standing::Unknown {
                    with(Standing::Member)
                } else {
                    actor.clone()
                })
            }
            Err(fault) => Err(fault.into()),
        }
    }

    pub(super) async fn owner_of(&self, token: &Secret) -> Result<Actor, ServiceError> {
        let owner = self.api.call(token, "auth.test", Arguments::Form(&[]), Intent::Read).await?;
        let id = text_at(&owner, "/user_id").filter(|_| text_at(&owner, "/bot_id").is_none());
        let id = id.ok_or_else(|| {
            ServiceError::rejected("that token is an app's, not a person's")
                .with_help("Use a user token, which starts with xoxp-.")
        })?;
        let name = text_at(&owner, "/user").unwrap_or(id).to_owned();
        let standing = standing(&owner, self.account().await?, Standing::Unknown);
        self.vet(&Actor { id: id.to_owned(), name, standing }).await
    }

    pub(super) async fn workspace_url(&self) -> Result<Option<String>, ServiceError> {
        Ok(text_at(self.account().await?, "/url").map(str::to_owned))
    }

    pub(super) async fn list_channels(&self) -> Result<Vec<Channel>, Fault> {
        let form = [("types", "public_channel,private_channel"), ("exclude_archived", "true")];
        let listed = self.api.list("conversations.list", &form, "channels", usize::MAX).await?;
        Ok(listed.iter().filter_map(channel).collect())
    }

    /// A miss is not remembered: the app may be invited the next moment.
    pub(super) async fn find_channel(&self, id_or_name: &str) -> Result<Option<Channel>, Fault> {
        let fetch = async {
            let found = if id_or_name.starts_with('#') {
                let mut all = self.list_channels().await?.into_iter();
                all.find(|channel| channel.name.eq_ignore_ascii_case(id_or_name))
            } else {
                channel(
                    &self
                        .api
                        .get("conversations.info", &[("channel", id_or_name)], "channel")
                        .await?,
                )
            };
            found.ok_or_else(no_such_channel)
        };
        match self.directory.channels.get(id_or_name, fetch).await {
            Err(fault) if fault.is("channel_not_found") => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) async fn channel_name(&self, id: &str) -> Result<Option<String>, ServiceError> {
        if is_direct(id) {
            return Ok(None);
        }
        Ok(optional(self.find_channel(id).await)?.flatten().map(|channel| channel.name))
    }

    pub(super) async fn admits(&self, place: &str, member: Option<&str>) -> Result<bool, Fault> {
        if self.is_member_id(place) {
            return Ok(member == Some(place));
        }
        let id = match is_direct(place) {
            true => place.to_owned(),
            false => match self.find_channel(place).await {
                Ok(Some(channel)) if channel.is_private => channel.id,
                // What the app cannot see, it can neither read nor write.
                Ok(_) => return Ok(true),
                Err(Fault::Absent(_)) => return Ok(!place.starts_with('G')),
                Err(fault) => return Err(fault),
            },
        };
        let Some(member) = member else { return Ok(false) };
        let form = [("channel", id.as_str())];
        let members = self.api.list("conversations.members", &form, "members", usize::MAX).await?;
        Ok(members.iter().any(|it| it == member))
    }

    /// The id under which Slack lists the messages of a channel, a `#name` or a user.
    pub(super) async fn conversation(&self, destination: &str) -> Result<String, Fault> {
        let id = if destination.starts_with('#') {
            self.find_channel(destination).await?.map(|channel| channel.id)
        } else if destination.starts_with(['U', 'W']) {
            let form = [("users", destination)];
            let opened = self.api.get("conversations.open", &form, "channel").await?;
            text_at(&opened, "/id").map(str::to_owned)
        } else {
            Some(destination.to_owned())
        };
        id.ok_or_else(no_such_channel)
    }

    /// Slack lets an app read and write only where it is a member. It can join a public channel.
    pub(super) async fn as_member<T, F>(
        &self,
        channel: &str,
        call: impl Fn() -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        match call().await {
            Err(fault) if fault.is("not_in_channel") => {
                let id = self.conversation(channel).await?;
                optional(self.api.ask("conversations.join", &[("channel", &id)]).await)?
                    .ok_or(fault)?;
                call().await
            }
            other => other,
        }
    }

    async fn account(&self) -> Result<&Value, ServiceError> {
        let fetch = || async {
            match self.api.ask("auth.test", &[]).await {
                Err(Fault::Absent(_)) => Ok(Value::Null),
                other => other,
            }
        };
        Ok(self.directory.account.get_or_try_init(fetch).await?)
    }

    /// A webhook signs its messages with any name that it likes, but has no user of its own.
    async fn bot_name(&self, actor: &Actor) -> Result<Option<String>, ServiceError> {
        if !actor.id.starts_with('B') {
            return Ok(None);
        }
        let form = [("bot", actor.id.as_str())];
        let bot =
            self.directory.users.get(&actor.id, self.api.get("bots.info", &form, "bot")).await;
        Ok(optional(bot)?.and_then(|bot| text_at(&bot, "/name").map(str::to_owned)))
    }
}

/// `presumed` is what the event suggested. It holds where Slack does not name both workspaces.
fn standing(user: &Value, account: &Value, presumed: Standing) -> Standing {
    let same = |theirs, ours| Some(text_at(user, theirs)? == text_at(account, ours)?);
    let is_colleague = same("/enterprise_user/enterprise_id", "/enterprise_id") == Some(true)
        || same("/team_id", "/team_id").unwrap_or(presumed != Standing::Outsider);
    if user["is_bot"] == true {
        Standing::Bot
    } else if is_colleague && !is_guest(user) && user["deleted"] != true {
        Standing::Member
    } else {
        Standing::Outsider
    }
}

fn channel(json: &Value) -> Option<Channel> {
    Some(Channel {
        id: text_at(json, "/id")?.to_owned(),
        name: format!("#{}", text_at(json, "/name")?),
        is_private: json["is_private"] == true,
    })
}

fn no_such_channel() -> Fault {
    Fault::Refused { method: "conversations.list", code: "channel_not_found".into() }
}
