//! What can be asked of a live workspace, and how the process that has it answers.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use drover_engine::{DesktopStatus, Engine, Frames, Input, LiveError, LiveStatus, LiveWorkspace};
use drover_protocol::AgentId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

use crate::error::ApiError;

/// How often a wait for a change looks at the workspace, which costs no query.
const GLANCE: Duration = Duration::from_millis(200);
/// It also sets how often an idle stream shows a proxy that it is alive.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const PICTURE_BUFFER_BYTES: usize = 64 * 1024;

/// Each has one answer. `by` is a user's name.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Call {
    Status,
    /// The status, once it differs from this one or a few seconds have passed.
    Change(Option<LiveStatus>),
    Ports,
    TakeControl {
        by: String,
    },
    Input {
        by: String,
        json: String,
    },
    HandBack {
        by: String,
    },
}

/// Each opens a [`Pipe`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Channel {
    /// A line for each JPEG, in base64.
    Pictures,
    Port(u16),
}

pub(crate) type Pipe = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(super) async fn answer(
    engine: &Engine,
    agent: &AgentId,
    call: Call,
) -> Result<Value, ApiError> {
    let status = || engine.live_workspace(agent).map(|live| live.status());
    let live = || workspace(engine, agent);
    match call {
        Call::Status => return Ok(json!(status())),
        Call::Change(seen) => {
            let since = Instant::now();
            while status() == seen && since.elapsed() < LONGEST_WAIT {
                tokio::time::sleep(GLANCE).await;
            }
            return Ok(json!(status()));
        }
        Call::Ports => match async { live()?.ports().await }.await {
            Err(LiveError::Ended) => {}
            found => return Ok(json!(found?)),
        },
        Call::TakeControl { by } => live()?.take_control(&by).await?,
        Call::Input { by, json } => {
            let live = live()?;
            let input: Input = serde_json::from_str(&json)
                .map_err(|cause| ApiError::invalid(format!("`input`: {cause}")))?;
            live.input(&by, &input).await?;
        }
        Call::HandBack { by } => live()?.hand_back(&by).await?,
    }
    Ok(Value::Null)
}

pub(super) async fn open(
    engine: &Engine,
    agent: &AgentId,
    channel: Channel,
) -> Result<Pipe, ApiError> {
    let live = workspace(engine, agent)?;
    match channel {
        Channel::Port(port) => Ok(Box::new(live.connect(port).await?)),
        // Starting a desktop would cost the agent memory, and make its sandbox linger.
        Channel::Pictures if live.status().desktop != DesktopStatus::On => {
            Err(LiveError::NoDesktop.into())
        }
        Channel::Pictures => {
            let (theirs, ours) = io::duplex(PICTURE_BUFFER_BYTES);
            tokio::spawn(send_pictures(live.watch().await?, ours));
            Ok(Box::new(theirs))
        }
    }
}

fn workspace(engine: &Engine, agent: &AgentId) -> Result<LiveWorkspace, LiveError> {
    engine.live_workspace(agent).ok_or(LiveError::Ended)
}

async fn send_pictures(mut frames: Frames, mut pipe: DuplexStream) -> io::Result<()> {
    loop {
        let jpeg = tokio::select! {
            jpeg = frames.next() => jpeg,
            // The watcher sends nothing, so it has left.
            _ = pipe.read_u8() => None,
        };
        let Some(jpeg) = jpeg else { return Ok(()) };
        pipe.write_all((BASE64_STANDARD.encode(jpeg) + "\n").as_bytes()).await?;
    }
}
