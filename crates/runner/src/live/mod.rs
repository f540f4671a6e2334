//! A server's workspaces while they have processes: what a person can watch, take over or preview.

mod listing;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use drover_agent::{Control, ControlError};
use drover_computer::{Computer, ComputerError, Frames, Input};
use drover_protocol::UserId;
use drover_sandbox::{SandboxError, Stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub(crate) use self::listing::{Listing, LiveWorkspaces};

/// It checks no permission, and keeps nothing alive.
#[derive(Clone)]
pub struct LiveWorkspace(Arc<Shared>);

struct Shared {
    computer: Weak<Computer>,
    control: Control,
    control_timeout: Duration,
    has_browser: bool,
    owner: UserId,
    bot: Option<String>,
    lingers_until: OnceLock<Timestamp>,
    stop_lingering: CancellationToken,
    ended: CancellationToken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveStatus {
    pub desktop: DesktopStatus,
    /// Who has taken control.
    pub controller: Option<String>,
    /// Set once the run has ended.
    pub lingers_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DesktopStatus {
    /// The agent does not have the `computer` tool.
    Absent,
    /// Watching it or taking control starts it.
    Off,
    On,
}

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error("the agent's workspace is not running")]
    Ended,
    #[error("the agent has no desktop")]
    NoDesktop,
    #[error("nothing listens on port {0} of the workspace")]
    NotListening(u16),
    #[error("{0}")]
    BadInput(String),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("{0}")]
    Failed(String),
}

impl LiveError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Ended | Self::NotListening(_) => "Ask the agent to start the app.",
            Self::NoDesktop => "It needs the `computer` tool; see docs/computer.md.",
            Self::Control(error) => return error.help(),
            Self::BadInput(_) | Self::Failed(_) => return None,
        };
        Some(help.to_owned())
    }
}

impl From<ComputerError> for LiveError {
    fn from(error: ComputerError) -> Self {
        match error {
            ComputerError::Sandbox(SandboxError::Ended) => Self::Ended,
            other => Self::Failed(other.to_string()),
        }
    }
}

impl LiveWorkspace {
    pub fn status(&self) -> LiveStatus {
        let desktop = match self.desktop() {
            Ok(computer) if computer.is_desktop_on() => DesktopStatus::On,
            Ok(_) => DesktopStatus::Off,
            Err(_) => DesktopStatus::Absent,
        };
        let (controller, until) = (self.0.control.holder(), self.0.lingers_until.get());
        LiveStatus { desktop, controller, lingers_until: until.copied() }
    }

    /// Returns once its processes are gone.
    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    pub async fn watch(&self) -> Result<Frames, LiveError> {
        Ok(self.desktop()?.watch().await?)
    }

    /// The agent finishes the call that it is in, and then waits. `by` is a user's name.
    pub async fn take_control(&self, by: &str) -> Result<(), LiveError> {
        let (computer, shared, by) = (self.desktop()?, Arc::clone(&self.0), by.to_owned());
        to_its_end(async move {
            computer.display().await?;
            shared.control.take(&by, shared.control_timeout).await?;
            if shared.has_browser
                && let Err(error) = computer.open_browser().await
            {
                tracing::warn!(%error, "cannot open the browser for a person");
            }
            Ok(())
        })
        .await
    }

    /// Only from whoever has control. Await each input before sending the next.
    pub async fn input(&self, by: &str, input: &Input) -> Result<(), LiveError> {
        let computer = self.desktop()?;
        self.0.control.note_input(by)?;
        input.check().map_err(|error| LiveError::BadInput(error.to_string()))?;
        let input = input.clone();
        to_its_end(async move { Ok(computer.input(&input).await?) }).await
    }

    pub async fn hand_back(&self, by: &str) -> Result<(), LiveError> {
        let (control, by) = (self.0.control.clone(), by.to_owned());
        to_its_end(async move { Ok(control.hand_back(&by).await?) }).await
    }

    /// Those on which something of the agent's listens.
    pub async fn ports(&self) -> Result<BTreeSet<u16>, LiveError> {
        Ok(self.computer()?.ports().await?)
    }

    /// A TCP connection to the workspace's loopback.
    pub async fn connect(&self, port: u16) -> Result<Stream, LiveError> {
        self.computer()?.connect(port).await?.ok_or(LiveError::NotListening(port))
    }

    fn computer(&self) -> Result<Arc<Computer>, LiveError> {
        self.0.computer.upgrade().filter(|_| !self.0.ended.is_cancelled()).ok_or(LiveError::Ended)
    }

    fn desktop(&self) -> Result<Arc<Computer>, LiveError> {
        Some(self.computer()?).filter(|computer| computer.has_desktop()).ok_or(LiveError::NoDesktop)
    }
}

/// A caller that goes away must not leave the log half written, or a button held down.
async fn to_its_end(
    work: impl Future<Output = Result<(), LiveError>> + Send + 'static,
) -> Result<(), LiveError> {
    tokio::spawn(work).await.map_err(|error| LiveError::Failed(error.to_string()))?
}
