//! What a chat service can be asked.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{Press, ServiceError};

#[async_trait]
pub trait Chat: Send + Sync {
    /// Whether a message to `id` would go to one member, and not to a channel.
    fn is_member_id(&self, id: &str) -> bool;

    /// The public ones, and the private ones to which Drover was invited.
    async fn channels(&self) -> Result<Vec<Channel>, ServiceError>;

    /// By its id or its `#name`.
    async fn channel(&self, id_or_name: &str) -> Result<Option<Channel>, ServiceError>;

    /// Whether the conversation is public, or else `member` is in it.
    async fn is_open_to(&self, place: &str, member: Option<&str>) -> Result<bool, ServiceError>;

    /// The latest `limit` of a channel or of one of its threads, oldest first.
    async fn messages(
        &self,
        channel: &str,
        thread: Option<&str>,
        since: Option<Timestamp>,
        limit: usize,
    ) -> Result<Vec<ChatMessage>, ServiceError>;

    /// Puts `text` in place of the buttons if the press `counted`, and otherwise shows it to
    /// whoever pressed.
    async fn acknowledge(
        &self,
        press: &Press,
        counted: bool,
        text: &str,
    ) -> Result<(), ServiceError>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub id: String,
    /// With its `#`.
    pub name: String,
    pub is_private: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChatMessage {
    pub id: String,
    pub author: String,
    pub text: String,
    pub replies: u32,
    pub at: Timestamp,
}
