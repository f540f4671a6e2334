//! Appends to a log. On SQLite, those that wait for the database at the same time share one
//! transaction. On PostgreSQL each has its own, and outlasts an outage.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_protocol::{CallId, Event, EventBody};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::sql::Scope;
use crate::{Lease, Store, StoreError, events, lock};

const MOST_AT_ONCE: usize = 64;
const LONGEST_OUTAGE: Duration = Duration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// `None` while nothing is writing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Appends(Arc<Mutex<Option<Vec<Append>>>>);

#[derive(Debug)]
struct Append {
    lease: Lease,
    parent_call: Option<CallId>,
    bodies: Vec<EventBody>,
    /// Closed without an answer if it has to be tried alone.
    reply: oneshot::Sender<Vec<Event>>,
}

impl Store {
    /// Stores all of `bodies` or none, unless the lease has lapsed. If PostgreSQL is away it waits
    /// for some minutes, so that a working run loses nothing.
    pub async fn append(
        &self,
        lease: &Lease,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> Result<Vec<Event>, StoreError> {
        let Some(pool) = self.pool.sqlite() else {
            return Box::pin(self.append_through_outages(lease, parent_call, bodies)).await;
        };
        // Only where it would have to wait anyway.
        if pool.num_idle() == 0
            && let Ok(events) = self.join_others(lease, parent_call, bodies.clone()).await
        {
            return Ok(events);
        }
        let mut transaction = self.write().await?;
        let events = events::append(&mut transaction, lease, parent_call, bodies).await?;
        transaction.commit().await?;
        Ok(events)
    }

    async fn append_through_outages(
        &self,
        lease: &Lease,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> Result<Vec<Event>, StoreError> {
        // Of the last try that got as far as its commit.
        let mut in_doubt: Option<Vec<Event>> = None;
        let (deadline, mut pause) = (Instant::now() + LONGEST_OUTAGE, FIRST_PAUSE);
        loop {
            let one_try = async {
                // The lock comes only once the earlier try has been committed or rolled back.
                let mut transaction = self.write_in(&[Scope::Agent(&lease.agent_id)]).await?;
                if let Some(events) = &in_doubt
                    && events::are_stored(&mut transaction, &lease.agent_id, events).await?
                {
                    return Ok(());
                }
                let events = events::append(&mut transaction, lease, parent_call, bodies.clone());
                in_doubt = Some(events.await?);
                Ok::<_, StoreError>(transaction.commit().await?)
            };
            match one_try.await {
                Err(error) if error.is_unavailable() && Instant::now() < deadline => {
                    if pause == FIRST_PAUSE {
                        tracing::warn!(run = %lease.run_id, "a run waits, because {error}");
                    }
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                done => return done.map(|()| in_doubt.unwrap_or_default()),
            }
        }
    }

    fn join_others(
        &self,
        lease: &Lease,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> oneshot::Receiver<Vec<Event>> {
        let (reply, stored) = oneshot::channel();
        let mut waiting = lock(&self.appends.0);
        if waiting.is_none() {
            tokio::spawn(self.clone().write_waiting());
        }
        let (lease, parent_call) = (lease.clone(), parent_call.cloned());
        waiting.get_or_insert_default().push(Append { lease, parent_call, bodies, reply });
        stored
    }

    async fn write_waiting(self) {
        loop {
            // After a failure each tries alone, and so gets the error that is its own.
            let _ = self.write_some().await;
            if lock(&self.appends.0).take_if(|waiting| waiting.is_empty()).is_some() {
                return;
            }
        }
    }

    async fn write_some(&self) -> Result<(), StoreError> {
        let transaction = self.write().await;
        let batch: Vec<_> = match lock(&self.appends.0).as_mut() {
            Some(waiting) => waiting.drain(..waiting.len().min(MOST_AT_ONCE)).collect(),
            None => Vec::new(),
        };
        let (mut transaction, mut done) = (transaction?, Vec::new());
        for Append { lease, parent_call, bodies, reply } in batch {
            if !reply.is_closed() {
                let stored = events::append(&mut transaction, &lease, parent_call.as_ref(), bodies);
                done.push((reply, stored.await?));
            }
        }
        transaction.commit().await?;
        done.into_iter().for_each(|(reply, events)| drop(reply.send(events)));
        Ok(())
    }
}
