//! Stops work without losing it: a pause, and a drain.

use std::time::Duration;

use drover_store::EngineSignal;

use crate::engine::STOP_PATIENCE;
use crate::schedule::{Live, Schedule};
use crate::{Engine, EngineError, Role, lock};

const POLL: Duration = Duration::from_millis(100);

impl Engine {
    /// Pauses or resumes one bot's work, or all. A pause stops calls in flight, and loses no run.
    pub async fn set_paused(&self, bot: Option<&str>, paused: bool) -> Result<(), EngineError> {
        let bot = bot.map(str::to_owned);
        self.detached(async move |engine| match paused {
            true => engine.pause(bot).await,
            false => engine.resume(bot).await,
        })
        .await
    }

    /// Starts nothing more, gives runs time to end, and suspends the rest for another process.
    pub async fn drain(&self) {
        let live: Vec<_> = {
            let mut schedule = lock(&self.0.schedule);
            schedule.draining = true;
            schedule.live.values().cloned().collect()
        };
        let finishing = async {
            wait_for(&live, self.config().server().drain_timeout).await;
            self.suspend(|_, _| true).await;
            self.0.runner.stop_all_lingering(None).await;
        };
        match &self.0.cluster {
            Some(cluster) => cluster.leave(self, finishing).await,
            None => finishing.await,
        }
    }

    async fn pause(&self, bot: Option<String>) -> Result<(), EngineError> {
        // An emergency must not wait for the database, which may be its cause.
        lock(&self.0.schedule).paused.insert(bot.clone());
        let stopping = self.suspend(|schedule, live| schedule.is_paused(&live.run));
        let stored = tokio::join!(stopping, self.store().set_paused(bot.as_deref(), true));
        self.0.runner.stop_all_lingering(bot.as_deref()).await;
        stored.1?;
        if self.role() != Role::Alone {
            self.store().tell_others(EngineSignal::Pauses);
            let stopped = async {
                while self.store().load(None, bot.as_deref()).await.is_ok_and(|it| it.running > 0) {
                    tokio::time::sleep(POLL).await;
                }
            };
            let _ = tokio::time::timeout(STOP_PATIENCE, stopped).await;
        }
        Ok(())
    }

    async fn resume(&self, bot: Option<String>) -> Result<(), EngineError> {
        self.store().set_paused(bot.as_deref(), false).await?;
        lock(&self.0.schedule).paused.remove(&bot);
        self.store().tell_others(EngineSignal::Pauses);
        self.wake_outbox();
        match self.role() {
            Role::Alone => self.dispatch(),
            // A paused run has no workflow.
            Role::Front | Role::Worker => self.take_up(None).await?,
        }
        Ok(())
    }

    async fn suspend(&self, is_meant: impl Fn(&Schedule, &Live) -> bool) {
        let live: Vec<_> = {
            let schedule = lock(&self.0.schedule);
            schedule.live.values().filter(|live| is_meant(&schedule, live)).cloned().collect()
        };
        live.iter().for_each(|live| live.suspend.cancel());
        wait_for(&live, self.suspend_patience()).await;
    }

    /// A worker that is leaving has its workspaces to upload.
    fn suspend_patience(&self) -> Duration {
        match self.role() {
            Role::Worker => 6 * STOP_PATIENCE,
            Role::Alone | Role::Front => STOP_PATIENCE,
        }
    }
}

async fn wait_for(attempts: &[Live], patience: Duration) {
    let all_done = async {
        for live in attempts {
            live.done.cancelled().await;
        }
    };
    let _ = tokio::time::timeout(patience, all_done).await;
}
