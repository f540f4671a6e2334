//! A lock for each name, which lasts while anyone holds it or waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::lock;

#[derive(Default)]
pub(super) struct Turns<T>(Mutex<HashMap<String, Weak<tokio::sync::Mutex<T>>>>);

impl<T: Default> Turns<T> {
    pub(super) fn of(&self, name: &str) -> Arc<tokio::sync::Mutex<T>> {
        let mut all = lock(&self.0);
        if let Some(turn) = all.get(name).and_then(Weak::upgrade) {
            return turn;
        }
        all.retain(|_, turn| turn.strong_count() > 0);
        let turn = Arc::default();
        all.insert(name.to_owned(), Arc::downgrade(&turn));
        turn
    }
}
