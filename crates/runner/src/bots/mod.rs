//! What a bot's run has beyond any other: its instructions and tools, what it must achieve, and
//! whom it tells.

pub(crate) mod code;
mod ending;
mod envoy;
mod privacy;
mod report;
mod require;
mod review;
mod telling;
mod tools;

use std::sync::Arc;

use drover_agent::{Meter, ToolSource};
use drover_bot::Bot;
use drover_config::Settings;
use drover_protocol::{Assignment, BotScope, CheckState, UserId};
use drover_store::{Bell, BotRun, Origin, RunRecord, StoreError};
use drover_workspace::Workspace;

pub use self::envoy::{Envoy, EnvoyError, ForgeRequest, Keys, PullCall};
pub use self::privacy::Visitor;
pub use self::review::identity::recognise;
pub(crate) use self::review::without_anchors;
pub(crate) use self::telling::MAX_BODY_CHARACTERS;
use self::tools::Kit;
use crate::budget::StoredBudget;
use crate::cloud::Job;
use crate::memory::Memory;
use crate::outbox::Mailbox;
use crate::{CloudRunner, RunError};

/// A run's assignment, with the revision of the bot that it names.
pub(crate) struct Duty {
    pub(crate) bot: Bot,
    pub(crate) assignment: Assignment,
    /// Whether the team owns the bot, and this run is its service account's.
    pub(crate) is_teams: bool,
    /// Who made the bot, and is told if it fails.
    creator: UserId,
    run: BotRun,
}

/// What a duty adds to an attempt.
pub(crate) struct Equipment {
    pub(crate) sources: Vec<Arc<dyn ToolSource>>,
    pub(crate) budget: Arc<dyn Meter>,
    /// The tools whose calls wait for a person.
    pub(crate) asked_about: Vec<String>,
}

impl CloudRunner {
    /// From here on the run's end is reported, whatever becomes of this process.
    pub(crate) async fn take_up_duty(
        &self,
        run: &RunRecord,
        owner: UserId,
    ) -> Result<Option<Arc<Duty>>, StoreError> {
        let Some(assignment) = run.options.assignment.clone() else { return Ok(None) };
        let run = BotRun {
            run_id: run.id.clone(),
            agent_id: run.agent_id.clone(),
            owner,
            options: run.options.clone(),
            was_delivered: self.store().was_delivered(&run.id).await?,
        };
        self.store().enrol_bot_run(&assignment.bot, &run).await?;
        let duty = self.duty(run, assignment).await?;
        let manifest = &duty.bot.manifest;
        if !manifest.hooks.is_empty() || manifest.channels.iter().any(|it| !it.events.is_empty()) {
            self.store().add_hearing(&duty.run.agent_id, &duty.run.run_id).await?;
            self.store().ring(Bell::HearingAdded);
        }
        Ok(Some(Arc::new(duty)))
    }

    async fn duty(&self, run: BotRun, assignment: Assignment) -> Result<Duty, StoreError> {
        let bot = self.store().bot_revision(&assignment.bot, assignment.revision).await?.into();
        let record = self.store().bot(&assignment.bot).await?;
        let creator = record.as_ref().map_or(run.owner, |record| record.owner);
        let is_teams =
            record.is_some_and(|it| it.scope == BotScope::TeamOwned && it.runs_as == run.owner);
        Ok(Duty { bot, assignment, is_teams, creator, run })
    }

    /// Shows on the pull request that the run has begun.
    pub(crate) async fn announce(&self, duty: &Duty, mailbox: &Mailbox) -> Result<(), StoreError> {
        match self.check(duty, CheckState::Running, "At work.".into()) {
            Some(check) => mailbox.put("check-begun", check).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn equip(
        &self,
        job: &Arc<Job>,
        duty: &Arc<Duty>,
        workspace: &Arc<Workspace>,
        settings: &Settings,
    ) -> Result<Equipment, RunError> {
        let (store, assignment) = (self.store(), &duty.assignment);
        let kit = Kit::new(self.clone(), job.clone(), duty.clone(), workspace.clone());
        let mut sources = vec![kit.into_source()];
        let beside = workspace.spec([]).settings(settings);
        sources.extend(self.folder_tools(job, duty, &beside).await?);
        if duty.bot.tools().contains("memory") {
            sources.push(Arc::new(Memory::open(store.clone(), assignment, &job.run.id).await?));
        }
        let (settings, budget) = (self.config().automations(), duty.bot.spec.budget);
        let budget = StoredBudget::new(store.clone(), settings, job, assignment, budget);
        Ok(Equipment { sources, budget: Arc::new(budget), asked_about: duty.bot.spec.ask.clone() })
    }
}

impl Duty {
    pub(crate) fn origin(&self) -> Origin {
        let Assignment { bot, lineage, .. } = self.assignment.clone();
        Origin { bot, lineage, run_id: self.run.run_id.clone() }
    }
}

/// The first `limit` characters, with a sign if there were more.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
