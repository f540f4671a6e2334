//! One run's stream from a server, each event once, across dropped connections and restarts.

use std::time::{Duration, Instant};

use drover_server::StreamEvent;
use futures_util::StreamExt;
use reqwest::{Body, Method};
use sse_stream::SseStream;
use tokio::time::{sleep, timeout};

use super::{Server, refusal};
use crate::BridgeError;
use crate::scribe::Scribe;
use crate::wire::RunResult;

/// Three heartbeats. A connection can die without being closed.
const SILENCE: Duration = Duration::from_secs(45);
/// How long a server may be away.
const PATIENCE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Server {
    pub(crate) async fn follow(&self, scribe: &mut Scribe) -> Result<RunResult, BridgeError> {
        let mut lost_at = None;
        loop {
            match self.listen(scribe, &mut lost_at).await {
                Err(error) if error.may_pass() => {
                    let away = lost_at.get_or_insert_with(Instant::now).elapsed();
                    if away > PATIENCE {
                        return Err(error);
                    }
                    sleep(away.clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
                }
                ended => return ended,
            }
        }
    }

    async fn listen(
        &self,
        scribe: &mut Scribe,
        lost_at: &mut Option<Instant>,
    ) -> Result<RunResult, BridgeError> {
        let (agent, run) = (scribe.feed.agent.clone(), scribe.feed.run.clone());
        let path = ["v1", "agents", agent.as_str(), "runs", run.as_str(), "stream"];
        let query = [("lastEventId", scribe.last_id().unwrap_or_default())];
        let broke = || BridgeError::new("upstream_error", "the server's stream broke off");
        let response = timeout(SILENCE, self.send(self.request(Method::GET, &path, &query)));
        let mut frames = SseStream::new(Body::from(response.await.map_err(|_| broke())??));
        while let Ok(Some(Ok(frame))) = timeout(SILENCE, frames.next()).await {
            let data = serde_json::from_str(&frame.data.unwrap_or_default()).unwrap_or_default();
            match frame.event.unwrap_or_default() {
                name if name == "done" => return self.run(&agent, &run).await,
                name if name == "error" => return Err(refusal(&data).unwrap_or_else(broke)),
                name => scribe.take(StreamEvent { id: frame.id, name, data }),
            }
            *lost_at = None;
        }
        Err(broke())
    }
}
