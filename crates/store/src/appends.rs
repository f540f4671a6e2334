//! Lets the appends that wait for the database at the same time share one transaction.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use drover_protocol::{CallId, Event, EventBody};
use tokio::sync::oneshot;

use crate::{Lease, Store, StoreError, events};

const MOST_AT_ONCE: usize = 64;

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
    /// Stores all of `bodies` or none, unless the lease has lapsed.
    pub async fn append(
        &self,
        lease: &Lease,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> Result<Vec<Event>, StoreError> {
        // Only where it would have to wait anyway.
        if self.pool.num_idle() == 0
            && let Ok(events) = self.join_others(lease, parent_call, bodies.clone()).await
        {
            return Ok(events);
        }
        let mut transaction = self.write().await?;
        let events = events::append(&mut transaction, lease, parent_call, bodies).await?;
        transaction.commit().await?;
        Ok(events)
    }

    fn join_others(
        &self,
        lease: &Lease,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> oneshot::Receiver<Vec<Event>> {
        let (reply, stored) = oneshot::channel();
        let mut waiting = self.appends.lock();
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
            if self.appends.lock().take_if(|waiting| waiting.is_empty()).is_some() {
                return;
            }
        }
    }

    async fn write_some(&self) -> Result<(), StoreError> {
        let transaction = self.write().await;
        let batch: Vec<_> = match self.appends.lock().as_mut() {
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

impl Appends {
    fn lock(&self) -> MutexGuard<'_, Option<Vec<Append>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
