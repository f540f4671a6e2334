//! The answer to what a bot's code asks for, and how a refusal is put to it.

use drover_bot::{Failure, HostError};
use drover_runner::EnvoyError;
use drover_store::StoreError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::AutomationError;
use crate::error::with_help;

/// Why a request of the code's was not met.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unmet {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Automation(#[from] AutomationError),
    #[error(transparent)]
    Envoy(#[from] EnvoyError),
    #[error(transparent)]
    Host(#[from] HostError),
}

pub(super) type Reply = Result<Value, Unmet>;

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

impl From<StoreError> for Unmet {
    fn from(error: StoreError) -> Self {
        Self::Automation(error.into())
    }
}

impl From<Unmet> for Failure {
    fn from(unmet: Unmet) -> Self {
        let (code, help) = match &unmet {
            Unmet::Invalid(_) => ("invalid_request", None),
            Unmet::Automation(AutomationError::Store(StoreError::NoSuchAgent(_))) => {
                ("session_not_found", None)
            }
            Unmet::Automation(error) => ("failed", error.help()),
            Unmet::Envoy(EnvoyError::Refused(_)) => ("refused", None),
            Unmet::Envoy(error @ EnvoyError::OutcomeUnknown(_)) => {
                ("outcome_unknown", error.help())
            }
            Unmet::Envoy(error) => ("failed", error.help()),
            Unmet::Host(error) => ("failed", error.help()),
        };
        Self::new(with_help(&unmet, help)).with_code(code)
    }
}

pub(super) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Unmet> {
    serde_json::from_value(params).map_err(|error| invalid(format!("bad arguments: {error}")))
}

pub(super) fn invalid(why: impl Into<String>) -> Unmet {
    Unmet::Invalid(why.into())
}

pub(super) fn unknown(method: &str) -> Unmet {
    invalid(format!("this server has no `{method}`"))
}
