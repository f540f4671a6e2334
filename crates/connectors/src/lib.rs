//! One module a service: its deliveries, and the writes that Drover makes to it.
//!
//! A service is a [`Connector`] and a [`Service`] that describes it. Its module turns its formats
//! into activities, and effects into its requests.

mod bitbucket;
mod chat;
mod common;
mod connector;
mod connectors;
mod error;
mod forge;
mod gitea;
pub mod github;
mod gitlab;
pub mod replay;
mod service;
pub mod slack;
mod tracker;
mod trackers;

pub use chat::{Channel, Chat, ChatMessage};
pub use common::api::status_in;
pub use common::checks::is_our_check;
pub use common::mark::commit as commit_mark;
pub use connector::{
    Answer, Arrival, Background, Connector, Envelope, Identity, Inquiry, Needs, Press, Reading,
    Sink, Webhook, Write,
};
pub use connectors::{Connectors, SERVICES, event_kind, service};
pub use error::{Refusal, ServiceError};
pub use forge::{ChangedFile, CheckLog, Forge, Remark, ReviewThread};
pub use service::{EventKind, Filter, Service, ServiceKind};
pub use tracker::Tracker;
