//! Queues the follow-up for an accepted failure, or records why there is none.

use drover_bot::Bot;
use drover_protocol::{AgentMode, Checkout, CloudSpec, RepoSpec, RunOptions, Source};
use drover_store::{AgentRecord, Claim, Fate, StoreError, Waiting};

use super::Subject;
use super::errand::Skip;
use super::fixer::{Fixer, Kind};
use super::routing::is_failed_check;
use crate::automations::Inbox;
use crate::handover::{Handover, check_grants, or_waiting};
use crate::hitch::Hitch;
use crate::plan::{Plan, stand_on};
use crate::rules::Brief;

pub(crate) async fn launch(inbox: &Inbox, waiting: Waiting, brief: Brief) -> Result<Fate, Hitch> {
    let Some(mut subject) = Subject::of(inbox, &brief.activity).await? else {
        return Err(Hitch::Lasting("config.toml has no table for its forge any more".to_owned()));
    };
    let why = match subject.follow_up(&waiting, &brief).await? {
        Ok(fate) => return Ok(fate),
        Err(Skip::For(why) | Skip::ForGood(why)) => why,
    };
    let (fate, reason) = match is_failed_check(&brief.activity) {
        true => (Fate::Ignored, format!("autofix: {why}")),
        false => (Fate::Handled, format!("autofix is on, and has nothing to do: {why}")),
    };
    inbox.store().note_fate(&waiting, fate, &reason).await?;
    Ok(fate)
}

impl Subject<'_> {
    async fn follow_up(
        &mut self,
        waiting: &Waiting,
        brief: &Brief,
    ) -> Result<Result<Fate, Skip>, Hitch> {
        let (inbox, skip) = (self.inbox, |why: &str| Ok(Err(Skip::For(why.to_owned()))));
        let Some(fixer) = self.fixer().await?.filter(|fixer| fixer.name == waiting.bot) else {
            return skip("another agent has pushed since");
        };
        let attending = inbox.store().topic_agent(waiting).await?;
        let agent = match (&fixer.kind, &attending) {
            (Kind::Agent(agent), _) => Some((**agent).clone()),
            (_, Some(attending)) => match inbox.store().agent(&attending.id).await {
                Err(StoreError::NoSuchAgent(_)) => return Ok(Ok(Fate::Waiting)),
                agent => Some(agent?),
            },
            (_, None) => None,
        };
        // This is tried every second, and must not ask the forge each time.
        let is_busy = agent.as_ref().is_some_and(|agent| !agent.status.has_ended());
        if is_busy || inbox.engine.room_for(fixer.owner).await? == 0 {
            return Ok(Ok(Fate::Waiting));
        }
        // Its last push may have been stored since the pushes were read.
        let Some(fixer) = self.fixer().await?.filter(|again| again.push == fixer.push) else {
            return Ok(Ok(Fate::Waiting));
        };

        let _turn = inbox.turns.take(&self.topic.service).await;
        self.pull_request = self.forge.pull_request(self.topic).await?;
        if let Some(objection) = self.objection(&fixer) {
            return skip(&objection);
        }
        if !self.is_switched_on() && !fixer.is_agents {
            return skip("a person opened the pull request, and nobody has switched it on");
        }
        let (mut plan, push_tool) = self.plan(&fixer, waiting, brief).await?;
        if plan.options.mode != AgentMode::Agent {
            return skip("the agent's last run was only to plan or to answer");
        }
        let agent = agent.filter(|it| matches!(fixer.kind, Kind::Agent(_)) || plan.suits(it));
        let errand = match self.errand(&brief.activity, &fixer, agent.as_ref()).await? {
            Ok(errand) => errand,
            Err(Skip::ForGood(why)) => {
                let body =
                    format!("Checks still fail, and autofix stops here: {why}. Over to you.");
                self.say(Some(&fixer), "hand-off", body).await?;
                return Ok(Err(Skip::ForGood(why)));
            }
            Err(skip) => return Ok(Err(skip)),
        };
        if let Kind::Agent(agent) = &fixer.kind {
            match self.checkout_for(agent, &fixer) {
                Ok(checkout) => plan.options.checkout = checkout,
                Err(why) => return skip(why),
            }
        }

        let prompt = errand.prompt(self, push_tool);
        plan.options.autofix = Some(errand.terms);
        let (from, seen) = attending.map_or((None, None), |it| (Some(it.id), it.seen));
        let takes_topic = !matches!(fixer.kind, Kind::Agent(_));
        let claim = Claim { waiting: waiting.clone(), takes_topic, from, seen, term: inbox.term };
        let handover = Handover { plan, agent, is_busy: false, claim };
        or_waiting(handover.make(inbox, prompt).await).map(Ok)
    }

    /// With the tool through which a bot pushes.
    async fn plan(
        &self,
        fixer: &Fixer,
        waiting: &Waiting,
        brief: &Brief,
    ) -> Result<(Plan, Option<&'static str>), Hitch> {
        let (engine, store) = (&self.inbox.engine, self.inbox.store());
        let last = match &fixer.kind {
            Kind::Agent(agent) => Some(store.run(&agent.latest_run_id).await?.options),
            Kind::Bot | Kind::Person => None,
        };
        let Some(record) = store.bot(&fixer.name).await? else {
            let repos = vec![RepoSpec {
                url: self.forge.clone_url(&self.topic.place),
                ..RepoSpec::default()
            }];
            let mut spec =
                CloudSpec { repos, work_on_current_branch: true, ..CloudSpec::default() };
            let checkout = Some(stand_on(engine, &mut spec, &self.pull_request));
            let new =
                || RunOptions { source: Source::Automation, checkout, ..RunOptions::default() };
            let name = format!("Autofix of {}#{}", self.topic.place, self.pull_request.number);
            let options = last.unwrap_or_else(new);
            let plan = Plan { name, owner: fixer.owner, spec, options, files: Default::default() };
            return Ok((plan, None));
        };

        let bot = Bot::from(store.bot_revision(&record.name, record.revision).await?);
        let tool = if fixer.owns_branch() { "create_pr" } else { "push_to_pr" };
        if !bot.tools().contains(tool) {
            return Err(Hitch::Lasting(format!("autofix needs `{tool}`, which the bot has lost")));
        }
        if last.is_some() && record.runs_as != fixer.owner {
            return Err(Hitch::Lasting("autofix: the bot has another owner now".to_owned()));
        }
        let mut activity = brief.activity.clone();
        activity.pull_request = Some(self.pull_request.clone());
        let brief = Brief::of_autofix(activity, brief.trigger.clone(), brief.lineage.clone());
        let mut plan = Plan::new(engine, &record, &bot, &waiting.delivery, &brief)?;
        check_grants(self.inbox, &record, &plan.spec).await?;
        plan.options.auth = last.and_then(|options| options.auth);
        Ok((plan, Some(tool)))
    }

    /// A workspace is moved by making it anew, which would cost its other repositories their work.
    /// One that is there is told nothing: a run that resumed after its push would go back there.
    fn checkout_for(
        &self,
        agent: &AgentRecord,
        fixer: &Fixer,
    ) -> Result<Option<Checkout>, &'static str> {
        let commit = self.pull_request.head_commit.clone();
        let is_there = fixer.push.as_ref().is_some_and(|push| push.head == commit);
        match agent.cloud.as_ref().map_or(0, |cloud| cloud.spec.repos.len()) {
            _ if is_there => Ok(None),
            1 => Ok(Some(Checkout {
                commit,
                base_branch: Some(self.pull_request.base_branch.clone()),
            })),
            _ => Err("a person has pushed, and the agent has several repositories"),
        }
    }
}
