//! Has a bot's run wait while its repository's host is down or the disk is full, since nobody is
//! there to start it again.

use std::time::Duration;

use drover_agent::Log;
use drover_protocol::EventBody;
use drover_workspace::CloudError;
use tokio::time::Instant;

use super::{CloudRunner, Job};
use crate::error::tells_of_full_disk;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// On a full disk, git often says one of these and leaves out why.
const FAILED_WRITES: [&str; 5] =
    ["couldn't write", "could not write", "unable to write", "failed to write", "write error"];

pub(super) struct Patience<'a> {
    job: &'a Job,
    pause: Duration,
    began: Instant,
    limit: Duration,
}

impl CloudRunner {
    pub(super) fn patience<'a>(&self, job: &'a Job) -> Patience<'a> {
        let limit = self.config().server().setup_timeout;
        Patience { job, pause: FIRST_PAUSE, began: Instant::now(), limit }
    }
}

impl Patience<'_> {
    /// True, after a pause, if it is worth trying again.
    pub(super) async fn outlasts(&mut self, error: &CloudError) -> bool {
        may_pass(error) && self.waits_out(error.to_string()).await
    }

    /// The same, for a `cause` that is known to pass.
    pub(super) async fn waits_out(&mut self, cause: String) -> bool {
        let has_time = self.began.elapsed() + self.pause < self.limit;
        if self.job.duty.is_none() || !has_time {
            return false;
        }
        if self.pause == FIRST_PAUSE {
            let step = EventBody::WorkspaceStep { text: format!("Waiting to try again: {cause}") };
            let stored = self.job.log.append(None, vec![step]).await;
            // The run has been taken from this attempt, or the store is failing.
            if stored.is_err_and(|error| !tells_of_full_disk(&error)) {
                return false;
            }
        }
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}

pub(super) fn may_pass(error: &CloudError) -> bool {
    let said = error.to_string().to_lowercase();
    let is_failed_write = matches!(error, CloudError::System(_) | CloudError::Fetch { .. })
        && FAILED_WRITES.iter().any(|words| said.contains(words));
    error.is_outage() || tells_of_full_disk(error) || is_failed_write
}
