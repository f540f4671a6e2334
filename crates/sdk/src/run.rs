//! A run, and its events.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::bridge::Bridge;
use crate::client::Backend;
use crate::http::Frames;
use crate::server::Server;
use crate::wire::Piece;
use crate::{Client, Error, ErrorKind, Event, RunResult};

/// Long enough for a server to restart.
const PATIENCE: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One prompt's work. Its clones are the same run, so one task can cancel what another reads.
#[derive(Clone, Debug)]
pub struct Run {
    client: Client,
    agent: String,
    id: String,
    /// Set once any reader has seen the end.
    warnings: Arc<OnceLock<Vec<String>>>,
}

/// Reads a run's events from its start, each once, over as many connections as it takes.
pub struct Events {
    run: Run,
    frames: Option<Frames>,
    offset: Option<String>,
    warnings: Vec<String>,
    has_ended: bool,
}

impl Run {
    pub(crate) fn new(client: Client, agent: String, id: String) -> Self {
        Self { client, agent, id, warnings: Arc::default() }
    }

    /// As `drover agent show` and the HTTP API have it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Each reader gets them all, also after the run has ended or been cancelled.
    pub fn events(&self) -> Events {
        let run = self.clone();
        Events { run, frames: None, offset: None, warnings: Vec::new(), has_ended: false }
    }

    /// Waits for the end. A run that fails is `Ok` too.
    pub async fn wait(&self) -> Result<RunResult, Error> {
        let mut events = self.events();
        while self.warnings.get().is_none() && events.next().await?.is_some() {}
        let result = self.result().await?.ok_or_else(|| {
            Error::new(ErrorKind::Unavailable, "internal_error", "the stream ended before its run")
        })?;
        Ok(RunResult { warnings: self.warnings.get().cloned().unwrap_or_default(), ..result })
    }

    /// Does nothing if the run has ended.
    pub async fn cancel(&self) -> Result<(), Error> {
        let cancelled = match &*self.client.0 {
            Backend::Bridge(bridge) => bridge.cancel(&self.id).await,
            Backend::Server(server) => server.cancel(&self.agent, &self.id).await,
        };
        match cancelled {
            Err(error) if error.code() == "run_not_cancellable" => Ok(()),
            other => other,
        }
    }

    /// Hands the run a message, which the model reads before its next step.
    ///
    /// `false`: the run has ended and the text went nowhere, so [send](crate::Agent::send) it.
    pub async fn steer(&self, text: &str) -> Result<bool, Error> {
        match &*self.client.0 {
            Backend::Bridge(bridge) => bridge.steer(&self.id, text).await,
            Backend::Server(server) => server.steer(&self.agent, &self.id, text).await,
        }
    }

    async fn result(&self) -> Result<Option<RunResult>, Error> {
        match &*self.client.0 {
            Backend::Bridge(bridge) => bridge.result(&self.id).await,
            Backend::Server(server) => server.result(&self.agent, &self.id).await,
        }
    }
}

impl Events {
    /// `None` once the run has ended. It is cancel safe, and may be called again after an error.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        let (mut pause, mut lost_at) = (FIRST_PAUSE, None);
        while !self.has_ended {
            let Piece { offset, event, is_last } = match self.piece().await {
                Ok(piece) => piece,
                Err(error) => {
                    self.frames = None;
                    let lost_at = lost_at.get_or_insert_with(Instant::now);
                    if !error.is_retryable() || lost_at.elapsed() > PATIENCE {
                        return Err(error);
                    }
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
            };
            lost_at = None;
            if offset.is_some() {
                (self.offset, pause) = (offset, FIRST_PAUSE);
            }
            if is_last {
                (self.has_ended, self.frames) = (true, None);
                self.run.warnings.get_or_init(|| std::mem::take(&mut self.warnings));
            }
            if let Some(Event::Warning(text)) = &event {
                self.warnings.push(text.clone());
            }
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    async fn piece(&mut self) -> Result<Piece, Error> {
        let (Run { client, agent, id, .. }, after) = (&self.run, self.offset.as_deref());
        let frames = match (&mut self.frames, &*client.0) {
            (Some(frames), _) => frames,
            (none, Backend::Bridge(bridge)) => none.insert(bridge.follow(id, after).await?),
            (none, Backend::Server(server)) => none.insert(server.follow(agent, id, after).await?),
        };
        let frame = frames.next().await?;
        match &*client.0 {
            Backend::Bridge(_) => Bridge::piece(&frame),
            Backend::Server(_) => Server::piece(&frame),
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Events").field("run", &self.run.id).finish_non_exhaustive()
    }
}
