//! Which workspaces are live, and how long one lingers after its run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use drover_agent::{Ending, Harness};
use drover_computer::{Computer, Facility};
use drover_config::ServerSettings;
use drover_protocol::{AgentId, Outcome, UserId};
use drover_sandbox::Sandbox;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{LiveWorkspace, Shared};

use crate::lock;

#[derive(Clone, Default)]
pub(crate) struct LiveWorkspaces(Arc<Mutex<HashMap<AgentId, LiveWorkspace>>>);

/// One attempt's place in the list. Dropping it takes the workspace off.
pub(crate) struct Listing {
    all: LiveWorkspaces,
    agent: AgentId,
    owner: UserId,
    bot: Option<String>,
    may_linger: bool,
    settings: Limits,
    listed: OnceLock<LiveWorkspace>,
    kept: OnceLock<(Arc<Computer>, Arc<Sandbox>)>,
}

struct Limits {
    linger: Duration,
    max_lingering: usize,
    control_timeout: Duration,
}

impl LiveWorkspaces {
    pub(crate) fn get(&self, agent: &AgentId) -> Option<LiveWorkspace> {
        self.lock().get(agent).cloned()
    }

    pub(crate) fn listing(
        &self,
        agent: AgentId,
        owner: UserId,
        bot: Option<String>,
        may_linger: bool,
        &ServerSettings { linger, max_lingering, control_timeout, .. }: &ServerSettings,
    ) -> Listing {
        Listing {
            all: self.clone(),
            agent,
            owner,
            bot,
            may_linger: may_linger && !linger.is_zero(),
            settings: Limits { linger, max_lingering, control_timeout },
            listed: OnceLock::new(),
            kept: OnceLock::new(),
        }
    }

    /// Returns once the agent's workspace is free, if it was lingering.
    pub(crate) async fn stop_lingering(&self, agent: &AgentId) {
        stop(self.get(agent).into_iter().filter(is_lingering).collect()).await;
    }

    /// For one bot's agents, or all.
    pub(crate) async fn stop_all_lingering(&self, bot: Option<&str>) {
        let mut meant = self.lingering();
        meant.retain(|live| bot.is_none() || live.0.bot.as_deref() == bot);
        stop(meant).await;
    }

    pub(crate) async fn stop_lingering_of(&self, owner: UserId) {
        stop(self.lingering().into_iter().filter(|live| live.0.owner == owner).collect()).await;
    }

    /// The oldest first.
    fn lingering(&self) -> Vec<LiveWorkspace> {
        let mut all: Vec<_> = self.lock().values().filter(|it| is_lingering(it)).cloned().collect();
        all.sort_by_key(|live| live.0.lingers_until.get().copied());
        all
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<AgentId, LiveWorkspace>> {
        lock(&self.0)
    }
}

impl Listing {
    pub(crate) fn open(&self, harness: &Harness) {
        let live = self.listed.get_or_init(|| {
            LiveWorkspace(Arc::new(Shared {
                computer: Arc::downgrade(&harness.computer),
                control: harness.control.clone(),
                control_timeout: self.settings.control_timeout,
                has_browser: harness.provisions.iter().any(|it| it.facility == Facility::Browser),
                owner: self.owner,
                bot: self.bot.clone(),
                lingers_until: OnceLock::new(),
                stop_lingering: CancellationToken::new(),
                ended: CancellationToken::new(),
            }))
        });
        self.all.lock().insert(self.agent.clone(), live.clone());
    }

    /// Takes charge of the agent's sandbox, if it has shown something and its run has finished.
    pub(crate) fn keep(&self, harness: &Harness, ending: &Ending) -> bool {
        let has_finished = matches!(ending, Ending::Ended(Outcome::Finished { .. }));
        let kept = (Arc::clone(&harness.computer), Arc::clone(harness.sandboxes.agent()));
        self.may_linger && has_finished && kept.0.was_used() && self.kept.set(kept).is_ok()
    }

    /// Whether a sandbox will stay at work in the workspace.
    pub(crate) fn will_linger(&self) -> bool {
        self.kept.get().is_some()
    }

    /// Lets go of the workspace by `release`: now, or when a sandbox that was kept has lingered.
    pub(crate) async fn close(mut self, release: impl Future<Output = ()> + Send + 'static) {
        let (Some((computer, sandbox)), Some(live)) =
            (self.kept.take(), self.listed.get().cloned())
        else {
            drop(self);
            return release.await;
        };
        let Limits { linger, max_lingering, .. } = self.settings;
        let until = Timestamp::now().checked_add(linger).unwrap_or(Timestamp::MAX);
        live.0.lingers_until.get_or_init(|| until);
        for oldest in self.all.lingering().iter().rev().skip(max_lingering) {
            oldest.0.stop_lingering.cancel();
        }
        tokio::spawn(async move {
            live.0.stop_lingering.run_until_cancelled(tokio::time::sleep(linger)).await;
            computer.close().await;
            for warning in sandbox.shutdown().await {
                tracing::warn!(agent = %self.agent, "{warning}");
            }
            drop((computer, sandbox));
            release.await;
            drop(self);
        });
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let Some(live) = self.listed.get() else { return };
        let mut all = self.all.lock();
        if all.get(&self.agent).is_some_and(|listed| Arc::ptr_eq(&listed.0, &live.0)) {
            all.remove(&self.agent);
        }
        live.0.ended.cancel();
    }
}

fn is_lingering(live: &LiveWorkspace) -> bool {
    live.0.lingers_until.get().is_some()
}

async fn stop(lingering: Vec<LiveWorkspace>) {
    lingering.iter().for_each(|live| live.0.stop_lingering.cancel());
    for live in &lingering {
        live.ended().await;
    }
}
