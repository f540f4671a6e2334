#![doc = include_str!("../README.md")]
#![warn(missing_docs, missing_debug_implementations)]

mod agent;
mod bridge;
mod client;
mod error;
mod http;
mod options;
mod results;
mod run;
mod server;
mod wire;

pub use agent::Agent;
pub use client::Client;
pub use error::{Error, ErrorKind};
pub use options::{AgentOptions, McpServer, Mode};
pub use results::{Artifact, Branch, Event, Failure, Model, RunResult, Status, ToolCall, Usage};
pub use run::{Events, Run};
