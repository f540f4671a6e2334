//! Questions that wait in the store, while their run holds no process.

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Inbox, LogError};
use drover_protocol::{Decision, Question};
use drover_store::StoreError;
use jiff::Timestamp;

use super::{CloudRunner, Job};

pub(super) struct StoredQuestions {
    pub(super) server: CloudRunner,
    pub(super) job: Arc<Job>,
}

#[async_trait]
impl Inbox for StoredQuestions {
    async fn post(&self, question: &Question) -> Result<Option<Decision>, LogError> {
        let question =
            self.job.redactor.whole(question.clone()).map_err(|error| LogError(error.into()))?;
        self.store(&question).await.map_err(|error| LogError(error.into()))
    }
}

impl StoredQuestions {
    async fn store(&self, question: &Question) -> Result<Option<Decision>, StoreError> {
        let Self { server, job } = self;
        let patience = server.config().server().approval_timeout;
        let expires_at = Timestamp::now().checked_add(patience).unwrap_or(Timestamp::MAX);
        let decision = server.store().post_question(&job.run.id, question, expires_at).await?;
        // Nobody is watching a bot, so somebody has to be told.
        if let (None, Some(duty)) = (&decision, &job.duty)
            && let Some(message) = server.question(duty, question).await?
        {
            job.mailbox.put(question.id.as_str(), message).await?;
        }
        Ok(decision)
    }
}
