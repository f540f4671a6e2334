//! Stand-ins on loopback for the services that Drover's tests cannot reach, and the real ones
//! that a cluster needs.

#![allow(clippy::expect_used, clippy::panic, reason = "a fixture fails its test by panicking")]

mod client;
pub mod cluster;
pub mod conformance;
mod forge;
pub mod github;
pub mod hosted;
mod http;
mod latch;
mod mcp;
mod model;
mod oidc;
mod site;
mod slack;
pub mod trackers;
mod webhook;

pub use forge::Forge;
pub use latch::Latch;
pub use mcp::{MCP_SCRIPT, RemoteMcp};
pub use model::{Received, ScriptedModel, Step};
pub use oidc::IdentityProvider;
pub use site::{Site, Visit};
pub use slack::{Slack, SlackEvent, SlackHold, SlackMessage, SlackRole};
