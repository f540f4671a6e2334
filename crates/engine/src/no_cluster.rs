//! Takes the place of `cluster` in a build without that feature.

use drover_config::Config;
use drover_protocol::AgentId;
use drover_runner::Runner;
use drover_store::{Errand, Runnable};

use crate::{Engine, EngineError, Role, WorkerOptions};

pub(crate) enum Cluster {}

pub async fn check_temporal(_: &Config) -> Result<(), EngineError> {
    Err(EngineError::NotBuiltForCluster)
}

impl Cluster {
    pub(crate) async fn connect(_: &Runner, _: Option<WorkerOptions>) -> Result<Self, EngineError> {
        Err(EngineError::NotBuiltForCluster)
    }

    pub(crate) fn role(&self) -> Role {
        match *self {}
    }

    pub(crate) fn take_part(&self, _: &Engine) {
        match *self {}
    }

    pub(crate) async fn hand_over(&self, _: &Engine, _: Vec<Runnable>) {
        match *self {}
    }

    pub(crate) async fn ask(&self, _: &Engine, _: &AgentId, _: Errand) -> Option<bool> {
        match *self {}
    }

    pub(crate) async fn leave(&self, _: &Engine, _: impl Future<Output = ()>) {
        match *self {}
    }
}
