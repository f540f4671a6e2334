//! Keeps all trials together under one limit. Each run is handed a share as a limit of its own,
//! which a server can hold it to as well, and the shares never add up to more than is left.

use std::cell::Cell;

use tokio::sync::{Mutex, Notify};

pub(super) struct Purse {
    /// What is neither spent nor handed out. `None` if there is no limit.
    free: Cell<Option<f64>>,
    holders: Cell<usize>,
    jobs: usize,
    is_closed: Cell<bool>,
    /// First come, first served, so that a run which needs much is not starved.
    queue: Mutex<()>,
    returned: Notify,
}

#[must_use]
pub(super) struct Share {
    pub dollars: Option<f64>,
    /// Whether there was no more to be had.
    pub is_all: bool,
}

impl Purse {
    pub(super) fn new(free: Option<f64>, jobs: usize) -> Self {
        let (holders, is_closed, queue, returned) = Default::default();
        Self { free: free.into(), holders, jobs, is_closed, queue, returned }
    }

    /// Waits for all that a trial may still use, if `need` limits that. Otherwise it is an even
    /// part of what is left, or with `wants_all`, the whole. `None` once the money has run out.
    pub(super) async fn take(&self, need: Option<f64>, wants_all: bool) -> Option<Share> {
        let _turn = self.queue.lock().await;
        loop {
            let Some(free) = self.free.get() else {
                return Some(Share { dollars: need, is_all: false });
            };
            let holders = self.holders.get();
            let even = || free / self.jobs.saturating_sub(holders).max(1) as f64;
            let wanted = need.unwrap_or_else(|| if wants_all { f64::INFINITY } else { even() });
            if holders == 0 && free <= 0.0 {
                self.close();
            }
            if self.is_closed() {
                return None;
            }
            if free > 0.0 && (wanted <= free || holders == 0) {
                let dollars = wanted.min(free);
                self.free.set(Some(free - dollars));
                self.holders.set(holders + 1);
                return Some(Share {
                    dollars: Some(dollars),
                    is_all: holders == 0 && wanted >= free,
                });
            }
            self.returned.notified().await;
        }
    }

    pub(super) fn give_back(&self, share: &Share, spent: f64) {
        if let Some((free, dollars)) = self.free.get().zip(share.dollars) {
            self.free.set(Some(free + dollars - spent));
            self.holders.set(self.holders.get() - 1);
            self.returned.notify_waiters();
        }
    }

    /// What is left did not cover one more model call.
    pub(super) fn close(&self) {
        self.is_closed.set(true);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }
}
