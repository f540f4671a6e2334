//! An automation as JSON: the keys of agent.toml, with Drover's own beside them.

use drover_bot::{Bot, CRON, Problems, Saved, Schedule, read_spec};
use drover_protocol::{BotScope, UserId};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::registry;
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::wire::objects::Time;

const MAX_NOTE_CHARACTERS: usize = 200;
/// A client may send back what it was given.
const ONLY_IN_REPLIES: [&str; 10] = [
    "commit",
    "deployed",
    "owner",
    "runsAs",
    "folder",
    "webhook",
    "nextRunAt",
    "warnings",
    "createdAt",
    "updatedAt",
];

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Automation {
    pub name: String,
    #[schema(value_type = String, pattern = "^(private|team_visible|team_owned)$")]
    pub scope: BotScope,
    pub enabled: bool,
    pub revision: u32,
    /// Both are absent once that user has been removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_as: Option<String>,
    /// Set while it is served from a folder, and so is read-only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Set if it has files, so that only a deploy can change it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<bool>,
    /// The one that was checked out in the folder from which its newest revision was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub webhook: AutomationWebhook,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_run_at: Option<Time>,
    pub instructions: String,
    /// The keys of agent.toml that are set.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub created_at: Time,
    pub updated_at: Time,
}

/// It takes calls once the automation has a `webhook` trigger.
#[derive(Serialize, ToSchema)]
pub(crate) struct AutomationWebhook {
    pub url: String,
    /// Only in the reply that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Automation {
    pub(super) async fn of(
        app: &App,
        caller: &Caller,
        Saved { record, key, mut warnings }: Saved,
        revision: u32,
    ) -> Result<Self, ApiError> {
        let bot = registry(app).revision(caller, &record, revision).await?;
        let name_of =
            async |id: UserId| Ok::<_, ApiError>(app.store().user(id).await?.map(|it| it.name));
        warnings.extend(bot.warnings(app.engine.connectors()));
        let source = registry(app).source(&record).await?;
        Ok(Self {
            commit: source.and_then(|it| it.commit).filter(|_| revision == record.revision),
            scope: record.scope,
            enabled: record.enabled,
            revision,
            owner: name_of(record.owner).await?,
            runs_as: name_of(record.runs_as).await?,
            folder: record.folder,
            deployed: (!bot.files.is_empty()).then_some(true),
            webhook: AutomationWebhook {
                url: format!("{}/hooks/bots/{}", caller.base_url, bot.name),
                key,
            },
            next_run_at: next_run(&bot).filter(|_| record.enabled && revision == record.revision),
            fields: bot.fields(),
            name: bot.name,
            instructions: bot.instructions,
            warnings,
            created_at: Time(record.created_at),
            updated_at: Time(record.updated_at),
        })
    }
}

pub(super) fn check_note(note: &str) -> Result<(), Problems> {
    let mut problems = Problems::default();
    if note.chars().count() > MAX_NOTE_CHARACTERS || note.contains(char::is_control) {
        problems.add("note", "it is too long", "Write one line of up to 200 characters.");
    }
    problems.or(())
}

pub(crate) fn next_run(bot: &Bot) -> Option<Time> {
    let schedules = bot.spec.triggers.iter().filter(|trigger| trigger.on == CRON);
    let ticks = schedules.filter_map(|it| Schedule::of(it).ok()?.next_after(Timestamp::now()));
    ticks.min().map(Time)
}

/// The keys of agent.toml, with `name` and `instructions`. A new one may have `scope` and
/// `enabled`; an edit needs `revision`; either may have a `note`.
#[derive(Deserialize, ToSchema)]
#[schema(as = AutomationRequest, value_type = Object)]
pub(crate) struct Written(pub Map<String, Value>);

pub(crate) struct Submission {
    pub bot: Bot,
    pub scope: Option<BotScope>,
    pub enabled: Option<bool>,
    pub revision: Option<u32>,
    pub note: String,
}

impl Written {
    pub(crate) fn read(mut self) -> Result<Submission, Problems> {
        let mut problems = Problems::default();
        let name = self.take("name", "text", &mut problems).unwrap_or_default();
        let instructions = self.take("instructions", "text", &mut problems).unwrap_or_default();
        let scope = self.take("scope", "`private`, `team_visible` or `team_owned`", &mut problems);
        let enabled = self.take("enabled", "true or false", &mut problems);
        let revision = self.take("revision", "a whole number", &mut problems);
        let note: String = self.take("note", "text", &mut problems).unwrap_or_default();
        problems.0.extend(check_note(&note).err().unwrap_or_default().0);
        self.0.retain(|key, _| !ONLY_IN_REPLIES.contains(&key.as_str()));
        let spec =
            read_spec(self.0).map_err(|found| problems.0.extend(found.0)).unwrap_or_default();
        problems.or(Submission {
            bot: Bot { name, instructions, spec, ..Bot::default() },
            scope,
            enabled,
            revision,
            note,
        })
    }

    fn take<T: DeserializeOwned>(
        &mut self,
        key: &str,
        expected: &str,
        problems: &mut Problems,
    ) -> Option<T> {
        let value = serde_json::from_value(self.0.shift_remove(key)?);
        let refuse =
            |_| problems.add(key, "its value cannot be used", &format!("Set it to {expected}."));
        value.map_err(refuse).ok()?
    }
}
