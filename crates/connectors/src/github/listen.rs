//! The rounds in which Drover asks GitHub for what no webhook brought.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::GitHub;
use super::poll::Poller;
use crate::common::address::is_repo;
use crate::{Forge, ServiceError, Sink};

/// After an outage, the next round comes no later than this.
const RETRY: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error("cannot store it: {0}")]
    Store(#[from] std::io::Error),
}

/// Logs each source's trouble when it begins, and not in every round.
#[derive(Default)]
pub(super) struct Troubles {
    logged: HashMap<String, String>,
    may_pass: bool,
}

impl Troubles {
    pub(super) fn note(&mut self, task: String, outcome: Result<(), Setback>) {
        let Err(setback) = outcome else { return drop(self.logged.remove(&task)) };
        self.may_pass |= !matches!(setback, Setback::Service(ServiceError::Rejected { .. }));
        let cause = setback.to_string();
        if self.logged.get(&task) != Some(&cause) {
            tracing::warn!("cannot {task}: {cause}");
            self.logged.insert(task, cause);
        }
    }

    async fn rest(&mut self, time: Duration) {
        let is_hurried = std::mem::take(&mut self.may_pass);
        tokio::time::sleep(if is_hurried { time.min(RETRY) } else { time }).await;
    }
}

impl GitHub {
    pub(super) async fn keep_catching_up(&self, sink: &dyn Sink) {
        let Some(every) = self.settings().catch_up.filter(|_| self.webhook_secret.is_some()) else {
            return;
        };
        let mut troubles = Troubles::default();
        loop {
            let outcome = self.catch_up(sink, &mut troubles).await;
            troubles.note("fetch the webhooks that GitHub could not deliver".into(), outcome);
            troubles.rest(every).await;
        }
    }

    pub(super) async fn keep_polling(&self, sink: &dyn Sink) {
        let Some(every) = self.settings().poll else { return };
        let (mut poller, mut troubles) = (Poller::default(), Troubles::default());
        loop {
            let outcome = poller.round(self, sink, &mut troubles).await;
            troubles.note("poll GitHub".into(), outcome);
            troubles.rest(every).await;
        }
    }

    /// In lower case.
    pub(super) fn watched(&self, sink: &dyn Sink) -> BTreeSet<String> {
        let named = |repo: String| if is_repo(&repo) { Some(repo) } else { self.repo_at(&repo) };
        sink.repos().into_iter().filter_map(named).map(|repo| repo.to_ascii_lowercase()).collect()
    }
}

/// A bookmark that cannot be read counts as none.
pub(super) async fn load<T: DeserializeOwned>(
    sink: &dyn Sink,
    name: &str,
) -> Result<Option<T>, Setback> {
    Ok(sink.bookmark(name).await?.and_then(|text| serde_json::from_str(&text).ok()))
}

pub(super) async fn save(
    sink: &dyn Sink,
    name: &str,
    value: &(impl Serialize + Sync),
) -> Result<(), Setback> {
    let text = serde_json::to_string(value).map_err(std::io::Error::from)?;
    Ok(sink.set_bookmark(name, &text).await?)
}

/// GitHub's times have no fractions.
pub(super) fn this_second() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}
