//! Hints that something in the store has changed, within a process and between processes.
//!
//! A signal is sent after its change is stored, and can be lost. The store stays the truth.

mod kinds;
#[cfg(feature = "cluster")]
mod postgres;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{broadcast, mpsc, oneshot, watch};

pub use self::kinds::{Advance, Bell, EngineSignal, Errand, Signal, Tally};
use crate::{Store, lock};

/// A subscriber that is further behind gets [`Signal::Missed`].
const BACKLOG: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Signals {
    here: Arc<Hearers>,
    others: Option<mpsc::Sender<Outgoing>>,
}

#[derive(Debug)]
struct Hearers {
    signals: broadcast::Sender<Signal>,
    bells: Mutex<HashMap<Bell, watch::Sender<()>>>,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "one machine has nobody to tell"))]
enum Outgoing {
    Signal(Signal),
    Ring(Bell),
    /// Dropped once all before it has been sent.
    Flush(oneshot::Sender<()>),
}

pub struct Subscription(broadcast::Receiver<Signal>);

#[derive(Clone)]
pub struct BellListener(watch::Receiver<()>);

impl Store {
    /// Tells this process at once, and the others soon.
    pub fn signal(&self, signal: Signal) {
        self.signals.send(Outgoing::Signal(signal.clone()));
        let _ = self.signals.here.signals.send(signal);
    }

    /// On one machine it does nothing.
    pub fn tell_others(&self, signal: EngineSignal) {
        self.signals.send(Outgoing::Signal(Signal::Engine(signal)));
    }

    /// All that is signalled from now on.
    pub fn signals(&self) -> Subscription {
        Subscription(self.signals.here.signals.subscribe())
    }

    pub fn ring(&self, bell: Bell) {
        self.signals.send(Outgoing::Ring(bell));
        self.signals.here.ring(bell);
    }

    /// Listen before reading the store, so that no change falls between the two.
    pub fn bell(&self, bell: Bell) -> BellListener {
        BellListener(lock(&self.signals.here.bells).entry(bell).or_default().subscribe())
    }
}

impl Signals {
    pub(crate) fn local() -> Self {
        Self { here: Hearers::with_backlog(BACKLOG), others: None }
    }

    /// Waits until what has been signalled is sent, or given up.
    pub(crate) async fn flush(&self) {
        let (done, sent) = oneshot::channel();
        self.send(Outgoing::Flush(done));
        let _ = sent.await;
    }

    fn send(&self, outgoing: Outgoing) {
        // The queue fills only while the database is away, after which everybody looks afresh.
        let _ = self.others.as_ref().map(|others| others.try_send(outgoing));
    }
}

impl Hearers {
    fn with_backlog(backlog: usize) -> Arc<Self> {
        Arc::new(Self { signals: broadcast::Sender::new(backlog), bells: Mutex::default() })
    }

    fn ring(&self, bell: Bell) {
        lock(&self.bells).get(&bell).inspect(|bell| bell.send_replace(()));
    }
}

impl Subscription {
    /// It can be dropped without losing a signal.
    pub async fn next(&mut self) -> Signal {
        match self.0.recv().await {
            Ok(signal) => signal,
            Err(broadcast::error::RecvError::Lagged(_)) => Signal::Missed,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }
}

impl BellListener {
    /// Returns at once if it has rung since the last call. On many machines it may return though
    /// nobody rang.
    pub async fn rung(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
