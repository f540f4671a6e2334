//! Puts deliveries on disk. Those that arrive together share one sync.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::DeliveryId;
use drover_store::{Bell, NewDelivery, Store, StoreError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::AutomationError;

const MAX_BATCH: usize = 256;
/// A commit costs far more than a row, so under load it pays to let a few gather.
const SHORTEST_ROUND: Duration = Duration::from_millis(10);

type Reply = oneshot::Sender<Result<Option<DeliveryId>, Arc<StoreError>>>;

pub(crate) struct Intake {
    queue: mpsc::Sender<(NewDelivery, Reply)>,
}

impl Intake {
    pub(crate) fn start(store: Store) -> Self {
        let (queue, arrivals) = mpsc::channel(4 * MAX_BATCH);
        tokio::spawn(write(store, arrivals));
        Self { queue }
    }

    /// Returns once it is on disk. `None` if it was there already.
    pub(crate) async fn add(&self, it: NewDelivery) -> Result<Option<DeliveryId>, AutomationError> {
        let (reply, replied) = oneshot::channel();
        self.queue.send((it, reply)).await.map_err(|_| AutomationError::Stopped)?;
        replied.await.map_err(|_| AutomationError::Stopped)?.map_err(AutomationError::NotStored)
    }
}

async fn write(store: Store, mut arrivals: mpsc::Receiver<(NewDelivery, Reply)>) {
    let mut batch = Vec::new();
    while arrivals.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let began = Instant::now();
        let (deliveries, replies): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        let added = store.add_deliveries(&deliveries).await.map_err(Arc::new);
        store.ring(Bell::DeliveryStored);
        for (place, reply) in replies.into_iter().enumerate() {
            let _ = reply.send(added.as_ref().map(|ids| ids[place].clone()).map_err(Arc::clone));
        }
        if deliveries.len() > 1 {
            tokio::time::sleep_until(began + SHORTEST_ROUND).await;
        }
    }
}
