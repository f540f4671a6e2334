//! Tells code that has failed by itself from code that the store has failed. Only the latter is
//! run again.

use std::sync::{Arc, OnceLock};

use super::unmet::Unmet;
use crate::hitch::Hitch;

/// The first outage that one call's requests have met.
#[derive(Clone, Default)]
pub(super) struct Outage(Arc<OnceLock<String>>);

impl Outage {
    pub(super) fn note(&self, unmet: &Unmet) {
        if unmet.is_outage() {
            self.0.get_or_init(|| unmet.to_string());
        }
    }

    pub(super) fn hitch(&self) -> Option<Hitch> {
        self.0.get().map(Hitch::passing)
    }
}
