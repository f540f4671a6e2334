//! What `drover dev` and `drover demo --web` add to a server.

use drover_connectors::Envelope;
use jiff::Timestamp;
use tokio::sync::watch;

/// The bot whose folder is being worked on.
pub struct Playground {
    pub bot: String,
    pub loads: watch::Receiver<Load>,
}

/// How the latest reading of a bot's folder went.
#[derive(Clone, Debug)]
pub struct Load {
    pub at: Timestamp,
    /// Those of the version that runs.
    pub warnings: Vec<String>,
    /// Why an earlier version still runs.
    pub error: Option<String>,
}

/// A pull request that changes one file, and the bot that reviews it.
pub struct Demo {
    pub bot: String,
    pub service: &'static str,
    /// The news that it was opened.
    pub event: Envelope,
    pub path: String,
    /// The hunks of a unified diff.
    pub patch: String,
}
