//! The `sdk.v1` protocol, through which a program in any language runs agents: here, or on a
//! server.

mod agents;
mod callback;
mod cloud;
mod connect;
mod error;
mod feed;
mod local;
mod options;
mod runs;
mod scribe;
mod service;
mod wire;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_protocol::{AgentId, RunId};
use drover_runner::Runner;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::agents::Handle;
use crate::cloud::Cloud;
pub use crate::error::BridgeError;
use crate::feed::Feed;
use crate::local::Local;
pub use crate::wire::openapi;

/// How long cancelled runs have to record their end. Their processes end with ours in any case.
const WIND_DOWN: Duration = Duration::from_secs(4);

pub struct BridgeOptions {
    /// The folder of a local agent that names none.
    pub workspace: PathBuf,
    /// The address and token of the client's `SdkCustomToolCallbackService`.
    pub tool_callback: Option<(String, String)>,
    pub server_url: Option<String>,
    pub server_key: Option<String>,
    /// Further local runs wait their turn.
    pub max_concurrent_agents: Option<usize>,
    pub max_message_bytes: usize,
    /// Whether each call is logged.
    pub verbose: bool,
    pub log: fn(&str),
}

pub struct Bridge {
    options: BridgeOptions,
    token: String,
    local: Local,
    cloud: Cloud,
    handles: Mutex<HashMap<AgentId, Arc<Handle>>>,
    /// Of the runs that were started here, until a while after their end.
    feeds: Mutex<HashMap<RunId, Feed>>,
    stopping: CancellationToken,
}

impl Bridge {
    pub fn new(runner: Arc<Runner>, options: BridgeOptions) -> Result<Self, BridgeError> {
        Ok(Self {
            token: format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()),
            local: Local::new(runner, &options)?,
            cloud: Cloud::new(&options),
            options,
            handles: Mutex::default(),
            feeds: Mutex::default(),
            stopping: CancellationToken::new(),
        })
    }

    /// What a client has to present on each call.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Serves until `stop` completes or a client asks. Local runs are then cancelled.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (bridge, closing) = (Arc::new(self), CancellationToken::new());
        let router = connect::router(Arc::clone(&bridge));
        let wind_down = async {
            bridge.stopping.run_until_cancelled(stop).await;
            bridge.stopping.cancel();
            bridge.local.cancel_all();
            let _ = timeout(WIND_DOWN, bridge.local.idle()).await;
            closing.cancel();
        };
        tokio::join!(wind_down, drover_server::accept(listener, router, closing.clone()));
    }
}

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
