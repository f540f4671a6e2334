//! A gate that lets a test decide when something happens.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Starts closed and opens once. Clones are the same latch.
#[derive(Clone, Debug, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        let (open, changed) = &*self.0;
        *open.lock().expect("the latch's lock") = true;
        changed.notify_all();
    }

    /// Whether it opened within `timeout`.
    pub fn wait(&self, timeout: Duration) -> bool {
        let (open, changed) = &*self.0;
        let open = open.lock().expect("the latch's lock");
        *changed.wait_timeout_while(open, timeout, |open| !*open).expect("the latch's lock").0
    }
}
