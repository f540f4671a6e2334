//! Keeps one topic's deliveries in order, while other topics and other services go ahead.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use drover_protocol::DeliveryId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::lock;

/// How many deliveries of one service are worked on at once.
const TURNS_A_SERVICE: usize = 16;

#[derive(Default)]
pub(crate) struct Lanes {
    /// Only ids, since an outage may let many gather.
    queues: Mutex<HashMap<String, VecDeque<DeliveryId>>>,
}

/// By service.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Lanes {
    /// True if nobody works on the lane, so that the caller must.
    pub(crate) fn push(&self, lane: &str, id: DeliveryId) -> bool {
        let mut queues = lock(&self.queues);
        let is_new = !queues.contains_key(lane);
        queues.entry(lane.to_owned()).or_default().push_back(id);
        is_new
    }

    /// With `None`, the caller's work on the lane is over.
    pub(crate) fn pop(&self, lane: &str) -> Option<DeliveryId> {
        let mut queues = lock(&self.queues);
        let next = queues.get_mut(lane)?.pop_front();
        if next.is_none() {
            queues.remove(lane);
        }
        next
    }
}

impl Turns {
    pub(crate) async fn take(&self, service: &str) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(TURNS_A_SERVICE));
        let turns = Arc::clone(lock(&self.0).entry(service.to_owned()).or_insert_with(new));
        turns.acquire_owned().await.ok()
    }
}
