//! Acts on what other processes signal. A signal can be lost, so the store is also read now and
//! then.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drover_protocol::AgentId;
use drover_store::{EngineSignal, Errand, RunRecord, RunStatus, Signal, StoreError};

use super::Cluster;
use crate::housekeeping::report;
use crate::schedule::Live;
use crate::{Engine, lock};

const LOOK_EVERY: Duration = Duration::from_secs(3);
const POKE_FOLLOWERS_EVERY: u32 = 5;
/// For a worker's answer. A dead one gives none.
const PATIENCE: Duration = Duration::from_secs(2);

impl Cluster {
    pub(super) fn listen(&self, engine: &Engine) {
        let (cluster, own, mut signals) = (self.clone(), engine.clone(), engine.store().signals());
        engine.spawn(async move {
            loop {
                cluster.hear(&own, signals.next().await);
            }
        });
        let (cluster, own) = (self.clone(), engine.clone());
        engine.spawn(async move {
            for round in (0..POKE_FOLLOWERS_EVERY).cycle() {
                tokio::time::sleep(LOOK_EVERY).await;
                cluster.renew_interest(&own);
                own.0.ended.send_modify(|_| {});
                if round == 0 {
                    own.followed().iter().for_each(|agent| own.0.feeds.poke(agent, 0));
                }
            }
        });
        if self.worker.is_some() {
            let (cluster, own) = (self.clone(), engine.clone());
            engine.spawn(async move {
                loop {
                    tokio::time::sleep(LOOK_EVERY).await;
                    report("look for news of its runs", cluster.look_at_all(&own).await);
                }
            });
        }
    }

    /// Announces an attempt that this worker is about to make.
    pub(super) fn begin(&self, engine: &Engine, live: &Live, run: &RunRecord) {
        if run.status == RunStatus::Running {
            engine.store().tell_others(EngineSignal::Look(run.agent_id.clone()));
        }
        lock(&self.assigned).insert(run.agent_id.clone());
        self.relay(engine, live);
    }

    pub(crate) async fn ask(
        &self,
        engine: &Engine,
        agent: &AgentId,
        errand: Errand,
    ) -> Option<bool> {
        let worker = engine.store().worker_of(agent).await.ok()??;
        if self.is(&worker.id) || worker.is_leaving && errand == Errand::StopLingering {
            return None;
        }
        let (asked, mut signals) = (uuid::Uuid::new_v4().to_string(), engine.store().signals());
        let (id, worker, agent) = (asked.clone(), worker.id, agent.clone());
        engine.store().tell_others(EngineSignal::Ask { id, worker, agent, errand });
        let answer = async {
            loop {
                if let Signal::Engine(EngineSignal::Answer { id, yes }) = signals.next().await
                    && id == asked
                {
                    return yes;
                }
            }
        };
        tokio::time::timeout(PATIENCE, answer).await.ok()
    }

    fn is(&self, worker: &str) -> bool {
        self.worker.as_ref().is_some_and(|own| own.id == worker)
    }

    /// It never waits, so that one slow matter holds up no other.
    fn hear(&self, engine: &Engine, signal: Signal) {
        let (cluster, own, is_worker) = (self.clone(), engine.clone(), self.worker.is_some());
        match signal {
            Signal::Missed => {
                for agent in engine.followed() {
                    engine.0.feeds.poke(&agent, 0);
                    engine.store().tell_others(EngineSignal::Followed(agent));
                }
                engine.0.ended.send_modify(|_| {});
                // One of them may belong to somebody who has just lost their access.
                engine.spawn(async move { own.0.runner.stop_all_lingering(None).await });
            }
            Signal::AgentDeleted(agent) => {
                engine.0.feeds.poke(&agent, 0);
                if is_worker {
                    engine.spawn(async move { own.forget(&agent).await });
                }
            }
            Signal::Engine(signal) => match signal {
                EngineSignal::Stored { agent, seq } => engine.0.feeds.poke(&agent, seq),
                EngineSignal::AttemptOver { agent, tally } => {
                    if !is_worker {
                        *lock(&engine.0.tally) += tally;
                    }
                    engine.note_over(&agent, tally);
                }
                EngineSignal::Followed(agent) => self.interest.add([agent], true),
                EngineSignal::StillFollowed(agents) => self.interest.add(agents, false),
                EngineSignal::Progress(advance) => engine.take_in(*advance),
                EngineSignal::Look(agent) => {
                    if let Some(live) = engine.live(&agent) {
                        engine.spawn(async move {
                            report("look for news of a run", cluster.look_at(&own, &live).await);
                        });
                    }
                }
                EngineSignal::Pauses if is_worker => {
                    engine.spawn(async move { report("read the pauses", own.obey_pauses().await) });
                }
                EngineSignal::StopLingeringOf(owner) => {
                    engine.spawn(async move { own.0.runner.stop_lingering_of(owner).await });
                }
                EngineSignal::Ask { id, worker, agent, errand } if self.is(&worker) => {
                    engine.spawn(async move {
                        if let Ok(yes) = own.run_errand(&agent, errand).await {
                            own.store().tell_others(EngineSignal::Answer { id, yes });
                        }
                    });
                }
                _ => {}
            },
            _ => {}
        }
    }

    async fn look_at_all(&self, engine: &Engine) -> Result<(), StoreError> {
        let Some(worker) = &self.worker else { return Ok(()) };
        engine.obey_pauses().await?;
        let attempts: Vec<_> = lock(&engine.0.schedule).live.values().cloned().collect();
        if attempts.is_empty() {
            return Ok(());
        }
        let has_news: HashMap<_, _> =
            engine.store().agents_of(&worker.id).await?.into_iter().collect();
        for live in attempts.iter().filter(|it| has_news.get(&it.run.agent_id) != Some(&false)) {
            self.look_at(engine, live).await?;
        }
        Ok(())
    }

    async fn look_at(&self, engine: &Engine, live: &Live) -> Result<(), StoreError> {
        let (store, agent) = (engine.store(), &live.run.agent_id);
        let run = match store.run(&live.run.run_id).await {
            Err(StoreError::NoSuchRun(_)) => {
                live.cancel.cancel();
                return Ok(());
            }
            run => run?,
        };
        if run.cancel_requested {
            live.cancel.cancel();
        }
        // It can store nothing more, and its commands should not go on either.
        if run.status == RunStatus::Running
            && store.worker_of(agent).await?.is_some_and(|worker| !self.is(&worker.id))
            && lock(&self.assigned).contains(agent)
        {
            live.suspend.cancel();
        }
        let _turn = engine.0.turns.take(agent).await;
        engine.pass_on_steers(live).await.map(drop)
    }
}

impl Engine {
    fn live(&self, agent: &AgentId) -> Option<Live> {
        lock(&self.0.schedule).live.get(agent).cloned()
    }

    async fn obey_pauses(&self) -> Result<(), StoreError> {
        let paused: HashSet<_> = self.store().pauses().await?.into_iter().collect();
        let (stopping, new): (Vec<_>, Vec<_>) = {
            let mut schedule = lock(&self.0.schedule);
            let before = std::mem::replace(&mut schedule.paused, paused);
            let stopping = schedule.live.values().filter(|live| schedule.is_paused(&live.run));
            (stopping.cloned().collect(), schedule.paused.difference(&before).cloned().collect())
        };
        stopping.iter().for_each(|live| live.suspend.cancel());
        for bot in new {
            self.0.runner.stop_all_lingering(bot.as_deref()).await;
        }
        Ok(())
    }

    async fn run_errand(&self, agent: &AgentId, errand: Errand) -> Result<bool, StoreError> {
        match errand {
            Errand::StopLingering => {
                self.0.runner.stop_lingering(agent).await;
                Ok(true)
            }
            Errand::IsAtWork(run) => Ok(lock(&self.0.schedule).live_run(agent, &run).is_some()),
            Errand::Steer(run) => {
                let _turn = self.0.turns.take(agent).await;
                match self.live(agent).filter(|live| live.run.run_id == run) {
                    Some(live) => self.pass_on_steers(&live).await,
                    None => Ok(!self.store().run(&run).await?.status.has_ended()),
                }
            }
        }
    }

    async fn forget(&self, agent: &AgentId) {
        if let Some(live) = self.live(agent) {
            live.cancel.cancel();
            live.done.cancelled().await;
        }
        self.0.runner.stop_lingering(agent).await;
        lock(&self.0.unrecorded).remove(agent);
        report("remove a deleted agent's files", self.workspaces().forget(agent).await);
    }
}
