//! Has a bot's run wait while its repository's host is down, since nobody is there to start it again.

use std::time::Duration;

use drover_agent::Log;
use drover_protocol::EventBody;
use drover_workspace::CloudError;
use tokio::time::Instant;

use super::{CloudRunner, Job};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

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
        let has_time = self.began.elapsed() + self.pause < self.limit;
        if self.job.duty.is_none() || !error.is_outage() || !has_time {
            return false;
        }
        if self.pause == FIRST_PAUSE {
            let step = EventBody::WorkspaceStep { text: format!("Waiting to try again: {error}") };
            // The run has been taken from this attempt, or the store is failing.
            if self.job.log.append(None, vec![step]).await.is_err() {
                return false;
            }
        }
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}
