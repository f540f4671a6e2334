//! Agents that work on this machine, through the same runner as `drover run`.

mod follow;
mod records;
mod request;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_engine::Progress;
use drover_protocol::{AgentId, EventBody, RunId, Update};
use drover_runner::{Attendant, RunRequest, Runner, Steering, is_working};
use drover_store::StoreError;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio_util::sync::CancellationToken;

use self::follow::{Live, follow};
use crate::agents::Change;
use crate::callback::Callback;
use crate::feed::{Feed, Wants};
use crate::runs::stopping;
use crate::scribe::Scribe;
use crate::wire::{AgentOptions, RunLifecycleStatus, RunResult, SendRequest, UserMessage};
use crate::{BridgeError, BridgeOptions};

#[derive(Clone)]
pub(crate) struct Local {
    pub callback: Callback,
    runner: Arc<Runner>,
    workspace: PathBuf,
    turns: watch::Sender<HashMap<AgentId, Turn>>,
    slots: Arc<Semaphore>,
    cancel: CancellationToken,
}

/// An agent's run, from when it is asked for until the agent can take another.
#[derive(Clone)]
struct Turn {
    /// Its id and model, once it is stored.
    run: watch::Receiver<Option<(RunId, String)>>,
    cancel: CancellationToken,
    steering: Steering,
}

/// Frees the agent, even after a panic.
struct Occupied(watch::Sender<HashMap<AgentId, Turn>>, AgentId);

impl Drop for Occupied {
    fn drop(&mut self) {
        self.0.send_modify(|turns| drop(turns.remove(&self.1)));
    }
}

impl Local {
    pub(crate) fn new(runner: Arc<Runner>, options: &BridgeOptions) -> Result<Self, BridgeError> {
        let callback = Callback::default();
        if let Some((url, token)) = &options.tool_callback {
            callback.set(url, token)?;
        }
        let slots = options.max_concurrent_agents.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Ok(Self {
            callback,
            runner,
            workspace: options.workspace.clone(),
            turns: watch::Sender::default(),
            slots: Arc::new(Semaphore::new(slots)),
            cancel: CancellationToken::new(),
        })
    }

    pub(crate) async fn vet(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        is_stored: bool,
    ) -> Result<String, BridgeError> {
        Ok(self.runner.vet(&self.request(id, options, is_stored).await?).await?)
    }

    /// Returns once the run is stored.
    pub(crate) async fn start(
        &self,
        id: &AgentId,
        options: &AgentOptions,
        send: &SendRequest,
        is_stored: bool,
        wants: Wants,
    ) -> Result<Feed, BridgeError> {
        if !send.options.cloud.env_vars.is_empty() {
            return Err(BridgeError::invalid("`cloud.envVars` is for cloud agents"));
        }
        let prompt = Some(request::parts(&send.message)?);
        let request = RunRequest { prompt, ..self.request(id, options, is_stored).await? };
        if !request.custom_tools.is_empty() && !self.callback.is_set() {
            return Err(BridgeError::invalid(
                "there are custom tools, and no callback to run them",
            )
            .with_help("Start the bridge with --tool-callback-url, or call SetToolCallback."));
        }
        if self.runner.store().is_archived(id).await? {
            return Err(StoreError::AgentArchived(id.clone()).into());
        }
        if send.options.local.force {
            self.stop(id).await;
        }

        let (reply, started) = oneshot::channel();
        let (local, id, warnings) = (self.clone(), id.clone(), options.warnings());
        tokio::spawn(async move { local.work(id, request, wants, warnings, reply).await });
        started.await.map_err(BridgeError::internal)?
    }

    async fn work(
        self,
        id: AgentId,
        request: RunRequest,
        wants: Wants,
        warnings: Vec<String>,
        reply: oneshot::Sender<Result<Feed, BridgeError>>,
    ) {
        let (stored, run) = watch::channel(None);
        let mut turn =
            Turn { run, cancel: self.cancel.child_token(), steering: Steering::default() };
        let occupied = match self.occupy(&id, &turn) {
            Ok(occupied) => occupied,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let Some(Ok(_slot)) = turn.cancel.run_until_cancelled(self.slots.acquire()).await else {
            let error = BridgeError::new("client_cancelled", "the run was stopped before it began");
            return drop(reply.send(Err(error)));
        };

        let (feeding, progress) = watch::channel(Progress::default());
        let watch = Arc::new(move |update: Update| {
            if let Update::Event(event) = &update
                && let EventBody::RunStarted { model, .. } = &event.body
            {
                stored.send_replace(Some((event.run_id.clone(), model.clone())));
            }
            feeding.send_if_modified(|progress| progress.take_in(&update));
        });
        let (cancel, steering) = (turn.cancel.clone(), turn.steering.clone());
        let attendant = Attendant { watch, cancel, steering, approver: None };
        let (runner, over) = (Arc::clone(&self.runner), CancellationToken::new());
        let ending = over.clone().drop_guard();
        let running = tokio::spawn(async move {
            let _ending = ending;
            runner.run(request, attendant).await
        });
        let failure =
            async { Ok::<_, BridgeError>(running.await.map_err(BridgeError::internal)??) };

        over.run_until_cancelled(async { drop(turn.run.wait_for(Option::is_some).await) }).await;
        let began = turn.run.borrow().clone();
        let Some((run, model)) = began else {
            let error =
                failure.await.err().unwrap_or_else(|| BridgeError::internal("no run began"));
            drop(occupied);
            return drop(reply.send(Err(error)));
        };
        let feed = Feed::new(id, run.clone(), wants);
        let mut scribe = Scribe::begin(feed.clone(), Some(&model));
        warnings.iter().for_each(|text| scribe.warn(text));
        drop(reply.send(Ok(feed)));

        let followed = follow(&self.runner, &mut scribe, Some(Live { progress, over })).await;
        let end = failure.await.and(followed).and(self.run(&run).await);
        turn.steering.close();
        if !turn.steering.take_unread().is_empty() {
            scribe.warn("the run ended before it read a steering message");
        }
        // A client that has the result may send again at once.
        drop(occupied);
        scribe.end(end);
    }

    fn occupy(&self, id: &AgentId, turn: &Turn) -> Result<Occupied, BridgeError> {
        if self.cancel.is_cancelled() {
            return Err(stopping());
        }
        let is_free = self.turns.send_if_modified(|turns| {
            !turns.contains_key(id) && turns.insert(id.clone(), turn.clone()).is_none()
        });
        if !is_free {
            return Err(StoreError::AgentBusy(id.clone()).into());
        }
        Ok(Occupied(self.turns.clone(), id.clone()))
    }

    /// For a run that another process works on, or that has ended.
    pub(crate) async fn follow(&self, scribe: &mut Scribe) -> Result<RunResult, BridgeError> {
        follow(&self.runner, scribe, None).await?;
        self.run(&scribe.feed.run).await
    }

    pub(crate) async fn cancel(&self, agent: &AgentId, run: &RunId) -> Result<(), BridgeError> {
        match (self.turn(agent, run), self.run(run).await?.status) {
            (Some(turn), RunLifecycleStatus::Running) => {
                turn.cancel.cancel();
                self.left(agent, &turn).await;
                Ok(())
            }
            (_, status) => {
                let is_going = status == RunLifecycleStatus::Running;
                let why = if is_going { "belongs to another process" } else { "has ended" };
                Err(BridgeError::new("run_not_cancellable", format!("{run} {why}")))
            }
        }
    }

    pub(crate) async fn steer(
        &self,
        agent: &AgentId,
        run: &RunId,
        message: &UserMessage,
    ) -> Result<bool, BridgeError> {
        let message = request::parts(message)?;
        let Some(turn) = self.turn(agent, run) else { return Ok(false) };
        let is_taken = turn.steering.send(message).is_ok();
        if !is_taken {
            // So that the follow-up does not find the agent busy.
            self.left(agent, &turn).await;
        }
        Ok(is_taken)
    }

    /// Cancels the agent's run, if it has one here, and waits for its end.
    pub(crate) async fn stop(&self, agent: &AgentId) {
        let turn = self.turns.borrow().get(agent).cloned();
        if let Some(turn) = turn {
            turn.cancel.cancel();
            self.left(agent, &turn).await;
        }
    }

    pub(crate) async fn change(&self, id: &AgentId, change: Change) -> Result<(), BridgeError> {
        self.record(id).await?;
        if change != Change::Unarchive {
            self.stop(id).await;
            if is_working(self.runner.home(), id) {
                return Err(StoreError::AgentBusy(id.clone()).into());
            }
        }
        let store = self.runner.store();
        Ok(match change {
            Change::Delete => store.delete_agent(id).await,
            _ => store.set_archived(id, change == Change::Archive).await,
        }?)
    }

    pub(crate) fn cancel_all(&self) {
        self.cancel.cancel();
    }

    pub(crate) async fn idle(&self) {
        drop(self.turns.subscribe().wait_for(HashMap::is_empty).await);
    }

    fn turn(&self, agent: &AgentId, run: &RunId) -> Option<Turn> {
        let is_it = |turn: &&Turn| turn.run.borrow().as_ref().is_some_and(|(id, _)| id == run);
        self.turns.borrow().get(agent).filter(is_it).cloned()
    }

    async fn left(&self, agent: &AgentId, turn: &Turn) {
        let has_left = |turns: &HashMap<AgentId, Turn>| {
            turns.get(agent).is_none_or(|other| !other.run.same_channel(&turn.run))
        };
        drop(self.turns.subscribe().wait_for(has_left).await);
    }
}
