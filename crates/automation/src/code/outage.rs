//! Tells code that has failed by itself from code that the store has failed. Only the latter is
//! run again.

use std::sync::{Arc, OnceLock};

use drover_bot::HostError;
use drover_runner::EnvoyError;

use super::scope::Unmet;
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

impl Unmet {
    pub(super) fn is_outage(&self) -> bool {
        match self {
            Self::Automation(error) => error.is_unavailable(),
            Self::Envoy(EnvoyError::Store(error)) | Self::Host(HostError::Store(error)) => {
                error.is_unavailable()
            }
            Self::Envoy(_) | Self::Host(_) | Self::Invalid(_) => false,
        }
    }
}
