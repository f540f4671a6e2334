//! One attempt at a server's run: it makes its workspace ready, works, and saves what came of it.

use std::sync::Arc;

use drover_agent::{Conversation, Ending, Latitude, Log, Person};
use drover_protocol::{EventBody, Failure, FailureCode, Outcome, RunId, SandboxLevel, Update};
use drover_sandbox::SERVER_WORKSPACE;
use drover_store::{Bell, RunRecord, RunStatus, Sender, StoreError};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::inbox::StoredQuestions;
use super::limits::{advise, worked_ms};
use super::secrets::Secrets;
use super::snapshots::Stops;
use super::{CloudRunner, Job, admission};
use crate::attempt::Attempt;
use crate::bots::Equipment;
use crate::budget::Budget;
use crate::log::{RunLog, replay};
use crate::mcp::Mcp;
use crate::opening::close;
use crate::{Attendant, RunError};

const PUSHING: &str = "When you finish, what you leave is committed and pushed for you. You may \
                       commit, but you cannot push, and need not.";

impl CloudRunner {
    /// Works on a stored run from wherever its log ends. The caller makes one attempt at a time
    /// for an agent. `None` means that the run has ended or waits for an answer. An error means
    /// that the store failed, and that the run is still to be done.
    pub async fn attempt(
        &self,
        run: RunRecord,
        attendant: Attendant,
        suspend: CancellationToken,
    ) -> Result<Option<Ending>, RunError> {
        let run_id = &run.id.clone();
        let attempt = async {
            if run.status.has_ended() || run.status == RunStatus::Waiting && !run.cancel_requested {
                return Ok(None);
            }
            self.try_attempt(run, attendant, suspend).await.map(Some)
        };
        match attempt.await {
            // No later attempt would fare better.
            Err(RunError::Store(
                error @ (StoreError::Key { .. }
                | StoreError::Unreadable { .. }
                | StoreError::NoSuchRevision { .. }),
            )) => self.give_up(run_id, &error.to_string()).await.map(Some),
            ending => ending,
        }
    }

    /// Ends a run that cannot be worked on.
    pub async fn give_up(&self, run_id: &RunId, cause: &str) -> Result<Ending, RunError> {
        let run = self.store().run(run_id).await?;
        let outcome = cannot_start(format!("the server cannot go on with this run: {cause}"));
        let conversation = replay(self.store(), &run.agent_id, None, 0).await.unwrap_or_default();
        self.close(&run, conversation, outcome, &Attendant::default()).await
    }

    async fn try_attempt(
        &self,
        mut run: RunRecord,
        attendant: Attendant,
        suspend: CancellationToken,
    ) -> Result<Ending, RunError> {
        let store = self.store();
        self.stop_lingering(&run.agent_id).await;
        let mut conversation = replay(store, &run.agent_id, None, 0).await?;
        if run.cancel_requested {
            let outcome = match run.options.assignment {
                Some(_) => store.explain_stop(&run.id, Outcome::Cancelled).await?,
                None => Outcome::Cancelled,
            };
            return self.close(&run, conversation, outcome, &attendant).await;
        }
        let agent = store.agent(&run.agent_id).await?;
        let cloud = agent.cloud.ok_or_else(|| StoreError::NoSuchAgent(agent.id.to_string()))?;
        let duty = self.take_up_duty(&run, cloud.owner).await?;
        if let Some(refusal) = duty.as_ref().and_then(|duty| duty.assignment.refusal.clone()) {
            return self.close(&run, conversation, cannot_start(refusal), &attendant).await;
        }
        let mut secrets = Secrets::of_run(store, &cloud, &run).await?;
        if let Some(duty) = &duty {
            match self.bot_servers(duty, &run.agent_id).await {
                Ok(own) => secrets.confidential.mcp_servers.get_or_insert_default().extend(own),
                Err(cause) => {
                    return self.close(&run, conversation, cannot_start(cause), &attendant).await;
                }
            }
        }
        let redactor = Arc::new(secrets.redactor());

        let started = EventBody::RunStarted {
            model: run.options.model.clone().unwrap_or(agent.model),
            workspace: SERVER_WORKSPACE.to_owned(),
            run_mode: run.options.run_mode.unwrap_or_default(),
            sandbox: SandboxLevel::Full,
        };
        let (lease, events) =
            store.resume_run(&run.id, run.attempts, &run.options, vec![started]).await?;
        let fenced = self.fenced(lease.clone());
        let log = RunLog::new(store.clone(), lease, Arc::clone(&attendant.watch));
        let log = Arc::new(log.redacting(Arc::clone(&redactor)));
        log.announce(events).iter().for_each(|event| conversation.apply(event));
        if self.may_be_at_work(&run) {
            conversation = replay(store, &run.agent_id, None, 0).await?;
            run.spend = store.run(&run.id).await?.spend;
        }

        let (run_id, agent_id, owner) = (run.id.clone(), agent.id, cloud.owner);
        let sender =
            Sender { run_id, agent_id, owner, origin: duty.as_ref().map(|it| it.origin()) };
        let captured = duty.as_ref().is_some_and(|duty| duty.assignment.captured);
        let mailbox = fenced.mailbox(sender, captured, Arc::clone(&redactor));
        let (name, is_stuck) = (agent.name, watch::Sender::new(false));
        let job = Job { name, cloud, run, duty, secrets, redactor, log, mailbox, is_stuck };
        fenced.carry_out(&Arc::new(job), conversation, attendant, suspend).await
    }

    async fn carry_out(
        &self,
        job: &Arc<Job>,
        conversation: Conversation,
        attendant: Attendant,
        suspend: CancellationToken,
    ) -> Result<Ending, RunError> {
        if let Some(duty) = &job.duty {
            self.announce(duty, &job.mailbox).await?;
        }
        let cancel = attendant.cancel.clone();
        let (mut ending, mut events) =
            self.work(job, conversation, attendant, suspend.clone()).await?;
        if let (Some(duty), Ending::Ended(outcome)) = (&job.duty, &ending) {
            let concluded = self.conclude(job, duty, outcome.clone(), [&cancel, &suspend]).await?;
            ending = concluded.0;
            events.extend(concluded.1);
        }
        // A run that is told to stop while it saves its work still finishes.
        let is_stopped = cancel.is_cancelled() || suspend.is_cancelled();
        if is_stopped || !matches!(ending, Ending::Ended(Outcome::Finished { .. })) {
            self.stop_lingering(&job.run.agent_id).await;
        }
        events.push(match &ending {
            Ending::Ended(outcome) => EventBody::RunEnded { outcome: outcome.clone() },
            Ending::Suspended => EventBody::RunSuspended,
        });
        let stored = job.log.append(None, events).await.map_err(RunError::Log)?;
        self.note_end(&job.run);
        // The stored outcome is the one without secrets.
        Ok(match stored.last().map(|event| &event.body) {
            Some(EventBody::RunEnded { outcome }) => Ending::Ended(outcome.clone()),
            _ => ending,
        })
    }

    /// Returns how the attempt ends, and the events to store with that.
    async fn work(
        &self,
        job: &Arc<Job>,
        mut conversation: Conversation,
        attendant: Attendant,
        suspend: CancellationToken,
    ) -> Result<(Ending, Vec<EventBody>), RunError> {
        let stop = |outcome| Ok((Ending::Ended(outcome), conversation.abandon_calls()));
        let ready = tokio::select! {
            biased;
            () = attendant.cancel.cancelled() => return stop(Outcome::Cancelled),
            () = suspend.cancelled() => return Ok((Ending::Suspended, Vec::new())),
            ready = self.set_up(job) => match ready {
                Ok(ready) => ready,
                Err(error @ (RunError::Log(_) | RunError::Store(_))) => return Err(error),
                Err(error) => return stop(Outcome::Error(setup_failure(&error))),
            },
        };
        if !ready.events.is_empty() {
            let stored = job.log.append(None, ready.events).await.map_err(RunError::Log)?;
            stored.iter().for_each(|event| conversation.apply(event));
        }

        let workspace = Arc::new(ready.workspace);
        let stops = Stops { cancel: attendant.cancel.clone(), suspend: suspend.clone() };
        let telling = Box::pin(self.tell_of_losses(job, &workspace, &mut conversation));
        match stops.unless_stuck(job, telling).await {
            Ok(told) => told?,
            Err(Ending::Suspended) => return Ok((Ending::Suspended, Vec::new())),
            Err(cancelled) => return Ok((cancelled, conversation.abandon_calls())),
        }
        self.pace_snapshots(job, &workspace, &stops);
        let Equipment { sources, budget, asked_about } = match &job.duty {
            Some(duty) => self.equip(job, duty, &workspace, &ready.settings).await?,
            None => Equipment {
                sources: Vec::new(),
                budget: Arc::new(Budget::new(
                    admission::spendable(&job.run.options),
                    job.run.spend,
                )),
                asked_about: Vec::new(),
            },
        };
        let restraint = job.duty.as_ref().map(|duty| duty.restraint()).unwrap_or_default();
        let secrets = (!restraint.captured).then(|| job.secrets.describe());
        let pushing = job.pushes_at_end().then(|| PUSHING.to_owned());
        let briefing = [Some(workspace.description()), pushing, secrets];
        let inbox = Arc::new(StoredQuestions { server: self.clone(), job: Arc::clone(job) });
        let mut options = job.run.options.clone();
        let worked_ms = worked_ms(self.store(), &job.run).await?;
        options.limits.timeout_ms =
            options.limits.timeout_ms.map(|it| it.saturating_sub(worked_ms));
        let (agent, bot) = (job.run.agent_id.clone(), job.cloud.bot.clone());
        let (owner, settings) = (job.cloud.owner, self.config().server());
        let listing = self.live.listing(agent, owner, bot, !restraint.captured, settings);
        let specs = job.duty.iter().map(|duty| &duty.bot.spec);
        let named = specs.flat_map(|spec| spec.extra_tools.iter().chain(&spec.require));
        let named = named.cloned().collect();
        let attempt = Attempt {
            log: Arc::clone(&job.log),
            conversation,
            options,
            run_mode: ready.run_mode,
            latitude: Latitude {
                force: false,
                asks_about_unlisted: job.run.options.run_mode.is_some(),
                may_leave_sandbox: false,
            },
            briefing: briefing.into_iter().flatten().collect::<Vec<_>>().join("\n"),
            mcp: Mcp::restrained(self.logins(job.cloud.owner), &ready.settings, restraint),
            granted: Vec::new(),
            sources,
            named,
            listing: Some(&listing),
            person: Person::away(inbox, Arc::clone(&ready.settings)).asked_about(asked_about),
            settings: ready.settings,
            models: ready.models,
            sandboxes: ready.sandboxes,
            connections: ready.connections,
            budget,
            steering: attendant.steering,
            cancel: attendant.cancel,
            suspend,
        };
        let (mut ending, mut events) = attempt.work().await.map_err(RunError::Log)?;
        let saving = async {
            if let Ending::Ended(outcome) = &mut ending {
                advise(outcome, &job.run.options);
                events.extend(self.save(job, &workspace, outcome).await?);
            }
            events.extend(self.store_files(job, &workspace, !listing.will_linger()).await?);
            Ok::<_, RunError>(())
        };
        match stops.unless_stuck(job, saving).await {
            Ok(saved) => saved?,
            Err(Ending::Suspended) => ending = Ending::Suspended,
            // One that was to wait for an answer has open calls. The next attempt ends those.
            Err(_) if ending == Ending::Suspended => {}
            Err(cancelled) => ending = cancelled,
        }
        let shelf = ready.shelf;
        let release = async move {
            drop(shelf);
            if let Some(workspace) = Arc::into_inner(workspace) {
                workspace.close().await;
            }
        };
        listing.close(release).await;
        Ok((ending, events))
    }

    /// Ends a run without its workspace.
    async fn close(
        &self,
        run: &RunRecord,
        mut conversation: Conversation,
        outcome: Outcome,
        attendant: &Attendant,
    ) -> Result<Ending, RunError> {
        let store = self.store();
        let events = if self.may_be_at_work(run) {
            let (lease, _) =
                store.resume_run(&run.id, run.attempts, &run.options, Vec::new()).await?;
            let mut ending = match replay(store, &run.agent_id, None, 0).await {
                Err(error) if error.is_unavailable() => return Err(error.into()),
                latest => latest.unwrap_or(conversation).abandon_calls(),
            };
            ending.push(EventBody::RunEnded { outcome: outcome.clone() });
            store.append(&lease, None, ending).await?
        } else {
            close(store, run, &mut conversation, outcome.clone()).await?
        };
        for event in events {
            (attendant.watch)(Update::Event(Arc::new(event)));
        }
        self.note_end(run);
        Ok(Ending::Ended(outcome))
    }

    /// If so, its last attempt can add to the log until the next has the lease, and what was read
    /// before that is out of date.
    fn may_be_at_work(&self, run: &RunRecord) -> bool {
        self.store().is_shared() && run.status == RunStatus::Running
    }

    fn note_end(&self, run: &RunRecord) {
        if run.options.assignment.is_some() {
            self.store.ring(Bell::BotRunEnded);
        }
    }
}

fn cannot_start(message: String) -> Outcome {
    Outcome::Error(Failure { code: FailureCode::Setup, message, help: None })
}

fn setup_failure(error: &RunError) -> Failure {
    let code = match error {
        RunError::Sandbox(_) => FailureCode::Sandbox,
        RunError::Model(_) => FailureCode::Model,
        _ => FailureCode::Setup,
    };
    Failure { code, message: error.to_string(), help: error.help() }
}
