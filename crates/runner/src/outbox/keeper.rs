//! Starts a try at each effect whose turn has come.

use std::collections::HashMap;
use std::time::Duration;

use drover_store::{Bell, StoreError};
use jiff::Timestamp;
use tokio::task::{Id, JoinSet};
use tokio::time::Instant;

use super::send::FIRST_PAUSE;
use super::{Outbox, permit};

/// A service that hangs takes no more than this, and leaves the others theirs.
const TRIES_A_SERVICE: usize = 8;
const LANES_IN_VIEW: u32 = 128;
const IDLE_PAUSE: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Tries {
    tasks: JoinSet<()>,
    /// The tag and the service of each.
    of: HashMap<Id, (String, String)>,
}

impl Outbox {
    /// Never returns. Dropping it is as safe as a crash: each try that it cuts short is in doubt.
    pub(crate) async fn keep(&self) {
        let (mut tries, mut added) = (Tries::default(), self.store.bell(Bell::EffectAdded));
        // On one machine the last keeper is known to be dead.
        let overlap = self.store.is_shared().then_some(permit::VALID_FOR + FIRST_PAUSE);
        let alone_from = Instant::now() + overlap.unwrap_or_default();
        loop {
            let pause = self.start_due(&mut tries, alone_from).await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot read the outbox");
                PAUSE_AFTER_FAULT
            });
            tokio::select! {
                () = added.rung() => {}
                () = tokio::time::sleep(pause) => {}
                Some(ended) = tries.tasks.join_next_with_id() => {
                    tries.of.remove(&ended.as_ref().map_or_else(|fault| fault.id(), |it| it.0));
                    if ended.is_err() {
                        tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    }
                }
            }
        }
    }

    /// Returns how long it is until the next is due. Before `alone_from`, what is in doubt may
    /// still be sent by the last keeper.
    async fn start_due(
        &self,
        tries: &mut Tries,
        alone_from: Instant,
    ) -> Result<Duration, StoreError> {
        let mut pause = IDLE_PAUSE;
        for record in self.store.next_effects(LANES_IN_VIEW).await? {
            let service = record.intent.effect.destination().0.to_owned();
            if tries.of.values().any(|(tag, _)| *tag == record.tag)
                || tries.of.values().filter(|(_, to)| *to == service).count() >= TRIES_A_SERVICE
            {
                continue;
            }
            if record.in_doubt && Instant::now() < alone_from {
                pause = pause.min(alone_from.duration_since(Instant::now()));
                continue;
            }
            if let Ok(left) = Duration::try_from(record.due_at.duration_since(Timestamp::now())) {
                return Ok(left.min(pause));
            }
            let (outbox, tag) = (self.clone(), record.tag.clone());
            let task = tries.tasks.spawn(async move {
                match outbox.send(&record).await {
                    Ok(()) => outbox.store.ring(Bell::EffectChanged),
                    Err(error) => {
                        tracing::error!(%error, effect = record.tag, "cannot record an effect");
                        tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    }
                }
            });
            tries.of.insert(task.id(), (tag, service));
        }
        Ok(pause)
    }
}
