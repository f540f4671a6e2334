//! What every service does.

use async_trait::async_trait;
use bytes::Bytes;
use drover_config::Secret;
use drover_protocol::{Activity, Actor, ApprovalId, Effect, Landed, Part};
use http::HeaderMap;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Chat, Forge, Refusal, Service, ServiceError, Tracker};

#[async_trait]
pub trait Connector: Send + Sync {
    fn service(&self) -> &'static Service;

    /// Makes one cheap read with the server's credential, and gives the name of its account.
    async fn check(&self) -> Result<String, ServiceError>;

    /// Checks the signature. It asks nothing of the service, so that the reply is quick.
    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal>;

    /// Says what a stored delivery means, without asking the service.
    fn read(&self, envelope: &Envelope) -> Reading;

    /// Asks the service for what the delivery left out. It is called only once some bot may match.
    async fn complete(&self, activity: &mut Activity, needs: Needs) -> Result<(), ServiceError>;

    /// What was said and attached in the topic after `seen`, up to and including the activity.
    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError>;

    /// Makes one try, with the tag on what it writes.
    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError>;

    /// Looks for an earlier try. `None` means that another try cannot double it.
    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError>;

    /// Makes a read that a bot's code has worded. The service's refusal is an answer too.
    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError>;

    /// The name by which people mention this server, if the service's events do not say when they do.
    async fn own_name(&self) -> Result<Option<String>, ServiceError> {
        Ok(None)
    }

    /// Whose personal token this is.
    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError>;

    /// Brings in what no webhook does: by polling, by a socket, or after an outage. It rides out
    /// failures, and returns only when there is nothing more to do.
    async fn listen(&self, sink: &dyn Sink);

    fn forge(&self) -> Option<&dyn Forge> {
        None
    }

    fn chat(&self) -> Option<&dyn Chat> {
        None
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Webhook<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a Bytes,
}

#[derive(Debug)]
pub enum Arrival {
    Delivery(Envelope),
    /// The service is testing the address, and wants this text back.
    Handshake(String),
}

/// A delivery as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The service's own, which a redelivery repeats.
    pub id: String,
    /// The service's name for the event.
    pub event: String,
    /// JSON.
    pub payload: Bytes,
}

#[derive(Debug)]
pub enum Reading {
    Activity(Box<Activity>),
    Press(Press),
    /// With the reason.
    Ignored(String),
}

/// Somebody pressed a button of an [`Effect::Question`].
#[derive(Clone, Debug)]
pub struct Press {
    pub approval_id: ApprovalId,
    pub allowed: bool,
    pub actor: Actor,
    pub channel: String,
    pub message_id: String,
}

/// What costs a request, and is fetched only if a trigger turns on it. A pull request's present
/// state, the actor's standing and a place's name are always fetched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub paths: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Background {
    /// Untrusted. Empty where the activity's own text is all there is.
    pub parts: Vec<Part>,
    /// What to pass as `seen` next time.
    pub seen: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub effect: &'a Effect,
    /// ASCII letters, digits and hyphens. No two effects have the same.
    pub tag: &'a str,
    pub identity: &'a Identity,
    /// No try at it was made before this.
    pub since: Timestamp,
}

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    /// The repository or channel whose access it uses.
    pub place: &'a str,
    /// A forge's path with its query, or a chat's method.
    pub path: &'a str,
    pub arguments: &'a Value,
    pub accept: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    /// The header that leads to the other pages.
    pub link: Option<String>,
    /// Text, if the answer is not JSON.
    pub data: Value,
}

#[derive(Clone, Debug, Default)]
pub enum Identity {
    #[default]
    Server,
    /// Somebody's linked account.
    Person(Secret),
}

/// The inbox, as a listening connector sees it. An error means that nothing was stored.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Returns once it is on disk. One that is there already is no error.
    async fn deliver(&self, envelope: Envelope) -> std::io::Result<()>;

    async fn has(&self, envelope_id: &str) -> std::io::Result<bool>;

    /// The repositories of the bots that this service can wake.
    fn repos(&self) -> Vec<String>;

    /// A note of how far the connector has read, which outlasts the process.
    async fn bookmark(&self, name: &str) -> std::io::Result<Option<String>>;

    async fn set_bookmark(&self, name: &str, value: &str) -> std::io::Result<()>;
}
