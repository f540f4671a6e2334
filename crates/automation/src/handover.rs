//! The last step of a launch, whether a bot's or autofix's: the run is queued, or steered.

use drover_engine::EngineError;
use drover_protocol::{AgentId, BotScope, CloudSpec, Confidential, Part};
use drover_store::{
    AgentRecord, BotRecord, Claim, Fate, NewCloudAgent, NewRun, NewSteer, StoreError, Waiting,
};

use crate::automations::Inbox;
use crate::hitch::Hitch;
use crate::plan::Plan;

pub(crate) struct Handover {
    pub plan: Plan,
    /// Absent: a new one.
    pub agent: Option<AgentRecord>,
    pub is_busy: bool,
    pub claim: Claim,
}

impl Handover {
    pub(crate) async fn make(&self, inbox: &Inbox, prompt: Vec<Part>) -> Result<Fate, EngineError> {
        let (engine, claim) = (&inbox.engine, Some(self.claim.clone()));
        let Waiting { delivery, bot, .. } = &self.claim.waiting;
        if let Some(agent) = self.agent.as_ref().filter(|_| self.is_busy) {
            engine.steer(&agent.id, NewSteer { message: prompt, request_key: None, claim }).await?;
            tracing::info!(%delivery, bot, agent = %agent.id, "a delivery has steered a run");
            return Ok(Fate::Steered);
        }
        let Plan { name, owner, spec, options, files } = self.plan.clone();
        let confidential = Confidential { files, ..Confidential::default() };
        let run = NewRun { prompt, options, confidential, claim, ..NewRun::default() };
        let run = match &self.agent {
            Some(agent) => engine.follow_up(&agent.id, run).await?,
            None => {
                let (id, confidential) = (AgentId::generate_for_cloud(), Confidential::default());
                let bot = run.options.assignment.as_ref().map(|assignment| assignment.bot.clone());
                engine
                    .create(NewCloudAgent { id, name, owner, bot, spec, confidential }, run)
                    .await?
            }
        };
        tracing::info!(%delivery, bot, agent = %run.agent_id, run = %run.id, "accepted a run");
        Ok(Fate::Started)
    }
}

/// What has only come at a bad moment goes on waiting.
pub(crate) fn or_waiting(handed: Result<Fate, EngineError>) -> Result<Fate, Hitch> {
    match handed {
        Err(
            EngineError::QueueFull
            | EngineError::Store(
                StoreError::ClaimLost(_)
                | StoreError::AgentBusy(_)
                | StoreError::AgentArchived(_)
                | StoreError::NoSuchAgent(_),
            ),
        ) => Ok(Fate::Waiting),
        handed => Ok(handed?),
    }
}

pub(crate) async fn check_grants(
    inbox: &Inbox,
    bot: &BotRecord,
    spec: &CloudSpec,
) -> Result<(), Hitch> {
    // An admin has saved it, and so has granted what it names.
    if bot.scope == BotScope::TeamOwned {
        return Ok(());
    }
    let user = inbox.store().user(bot.runs_as).await?;
    let user = user.ok_or_else(|| Hitch::Lasting("its owner has been removed".to_owned()))?;
    for repo in &spec.repos {
        if !inbox.store().may_use_repository(&user, &repo.url).await? {
            let (name, url) = (&user.name, &repo.url);
            let help = "An admin can grant it with `drover user grant`.";
            return Err(Hitch::Lasting(format!("{name} has not been granted {url}. {help}")));
        }
    }
    Ok(())
}
