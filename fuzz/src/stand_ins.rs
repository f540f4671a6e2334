//! What the files that are compiled by `#[path]` expect at the root of their crates.

use std::sync::{Mutex, MutexGuard};

pub(crate) use drover_connectors::ServiceError;

pub(crate) mod error {
    pub(crate) struct ApiError;

    impl ApiError {
        pub(crate) fn internal(_: askama::Error) -> Self {
            Self
        }
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a target has one thread")
}
