//! What a service that keeps issues or incidents can be asked.

use async_trait::async_trait;
use drover_protocol::{IssueChange, Place, Topic};

use crate::ServiceError;

#[async_trait]
pub trait Tracker: Send + Sync {
    /// By what people call it, such as `ENG-12`, or by its id.
    async fn locate(&self, name: &str) -> Result<(Topic, Place), ServiceError>;

    /// The issue as it is now, with its comments and its evidence. It is untrusted.
    async fn describe(&self, topic: &Topic) -> Result<String, ServiceError>;

    /// Why the service could never make this change. It is not asked.
    fn objection(&self, change: &IssueChange) -> Option<String>;
}
