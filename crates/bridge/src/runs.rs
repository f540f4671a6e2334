//! Starts, follows and stops runs, wherever they work.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::{AgentId, RunId};

use crate::agents::Handle;
use crate::cloud::Server;
use crate::feed::{Feed, Reader, Wants, split_offset};
use crate::options::given;
use crate::scribe::Scribe;
use crate::wire::{
    GetRunConversationResponse, RunRequest, RunResult, SendRequest, SteerRequest, SteerResponse,
};
use crate::{Bridge, BridgeError, lock};

/// After this, an ended run is read from its log, which lacks only the text that was never whole.
const KEEP_FEED: Duration = Duration::from_secs(600);

/// Where a run is.
#[derive(Clone)]
enum Place {
    Local,
    Cloud(Server),
}

impl Bridge {
    pub(crate) async fn send(
        self: &Arc<Self>,
        request: SendRequest,
    ) -> Result<Reader, BridgeError> {
        let (bridge, handle) = (Arc::clone(self), self.handle(&AgentId::new(&request.agent_id))?);
        // A client that leaves must not leave a run half started.
        let starting = tokio::spawn(async move { bridge.start(&handle, request).await });
        starting.await.map_err(BridgeError::internal)?
    }

    async fn start(
        self: Arc<Self>,
        handle: &Handle,
        send: SendRequest,
    ) -> Result<Reader, BridgeError> {
        let wants = Wants { deltas: send.options.enable_deltas, steps: send.options.enable_steps };
        let mut sent = handle.sent.lock().await;
        if let Some(run) = sent.by_key.get(&send.idempotency_key) {
            let request = RunRequest { run_id: run.to_string(), ..RunRequest::default() };
            let mut reader = self.observe(request).await?;
            reader.wants = wants;
            return Ok(reader);
        }

        let (id, options) = (&handle.id, lock(&handle.options).for_run(&send.options));
        let feed = if id.is_cloud() {
            let server = self.cloud.server(&options.api_key)?;
            let (run, warnings) = server.start(id, &options, &send, sent.any).await?;
            let feed = Feed::new(id.clone(), run, wants);
            let mut scribe = Scribe::begin(feed.clone(), options.model_name().as_deref());
            options.warnings().iter().chain(&warnings).for_each(|text| scribe.warn(text));
            self.follow(Place::Cloud(server), scribe, false);
            feed
        } else {
            self.local.start(id, &options, &send, sent.any, wants).await?
        };
        sent.any = true;
        sent.by_key
            .extend(given(&send.idempotency_key).map(|key| (key.to_owned(), feed.run.clone())));
        lock(&handle.options).keep(&send.options);

        let (reader, mut waiting, run) = (feed.read(), feed.read(), feed.run.clone());
        lock(&self.feeds).insert(run.clone(), feed);
        tokio::spawn(async move {
            let _ = waiting.result().await;
            drop(waiting);
            tokio::time::sleep(KEEP_FEED).await;
            lock(&self.feeds).remove(&run);
        });
        Ok(reader)
    }

    pub(crate) async fn observe(
        self: &Arc<Self>,
        request: RunRequest,
    ) -> Result<Reader, BridgeError> {
        let (run, offset) = (RunId::new(&request.run_id), given(&request.after_offset));
        let kept = lock(&self.feeds).get(&run).cloned();
        let mut reader = match kept.as_ref().and_then(|feed| feed.read_after(offset)) {
            Some(reader) => reader,
            None => {
                let (agent, place) = self.find(&request).await?;
                let feed = Feed::new(agent, run, kept.map(|it| it.wants).unwrap_or_default());
                let reader = feed.read();
                let scribe = match offset.map(split_offset) {
                    None => Scribe::begin(feed, None),
                    Some(Some((_, event_id))) => Scribe::resume(feed, event_id),
                    Some(None) => return Err(foreign_offset()),
                };
                self.follow(place, scribe, true);
                reader
            }
        };
        reader.wants.deltas = request.enable_deltas.unwrap_or(reader.wants.deltas);
        reader.wants.steps = request.enable_steps.unwrap_or(reader.wants.steps);
        Ok(reader)
    }

    pub(crate) async fn get_run(&self, request: RunRequest) -> Result<RunResult, BridgeError> {
        let run = RunId::new(&request.run_id);
        match self.find(&request).await? {
            (agent, Place::Cloud(server)) => server.run(&agent, &run).await,
            (_, Place::Local) => self.local.run(&run).await,
        }
    }

    /// For a run that was started elsewhere, it waits for the end.
    pub(crate) async fn conversation(
        self: &Arc<Self>,
        request: RunRequest,
    ) -> Result<GetRunConversationResponse, BridgeError> {
        let kept = lock(&self.feeds).get(&RunId::new(&request.run_id)).cloned();
        let reader = match kept.and_then(|feed| feed.read_after(None)) {
            Some(reader) => reader,
            None => {
                let mut reader = self.observe(request).await?;
                reader.result().await?;
                reader
            }
        };
        Ok(GetRunConversationResponse { conversation_json: reader.conversation().to_string() })
    }

    pub(crate) async fn cancel(&self, request: RunRequest) -> Result<(), BridgeError> {
        let run = RunId::new(&request.run_id);
        match self.find(&request).await? {
            (agent, Place::Cloud(server)) => server.cancel(&agent, &run).await,
            (agent, Place::Local) => self.local.cancel(&agent, &run).await,
        }
    }

    pub(crate) async fn steer(&self, request: SteerRequest) -> Result<SteerResponse, BridgeError> {
        let (run, message) = (RunId::new(&request.run_id), &request.message);
        let about = RunRequest { run_id: request.run_id, ..RunRequest::default() };
        let delivered = match self.find(&about).await? {
            (agent, Place::Cloud(server)) => server.steer(&agent, &run, message).await?,
            (agent, Place::Local) => self.local.steer(&agent, &run, message).await?,
        };
        Ok(SteerResponse { delivered })
    }

    async fn find(&self, request: &RunRequest) -> Result<(AgentId, Place), BridgeError> {
        let (run, key) = (RunId::new(&request.run_id), &request.options.api_key);
        let named = given(&request.agent_id).or(given(&request.options.agent_id)).map(AgentId::new);
        match (named.filter(AgentId::is_cloud), self.cloud.seen(&run)) {
            (_, Some((agent, server))) if key.is_empty() => Ok((agent, Place::Cloud(server))),
            (Some(agent), _) | (None, Some((agent, _))) => {
                let server = self.server(&agent, key)?;
                Ok((agent, Place::Cloud(server)))
            }
            (None, None) => Ok((self.local.run_record(&run).await?.agent_id, Place::Local)),
        }
    }

    /// Fills the scribe's feed, and with `is_for_one` only while its reader stays.
    fn follow(self: &Arc<Self>, place: Place, mut scribe: Scribe, is_for_one: bool) {
        let (bridge, feed) = (Arc::clone(self), scribe.feed.clone());
        tokio::spawn(async move {
            let following = async {
                match place {
                    Place::Cloud(server) => server.follow(&mut scribe).await,
                    Place::Local => bridge.local.follow(&mut scribe).await,
                }
            };
            let end = tokio::select! {
                end = following => end,
                () = feed.abandoned(), if is_for_one => return,
                () = bridge.stopping.cancelled() => Err(stopping()),
            };
            scribe.end(end);
        });
    }
}

pub(crate) fn foreign_offset() -> BridgeError {
    BridgeError::invalid("`afterOffset` is not a place in this run")
}

pub(crate) fn stopping() -> BridgeError {
    BridgeError::new("draining", "the bridge is stopping")
}
