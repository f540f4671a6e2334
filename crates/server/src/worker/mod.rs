//! A worker's listener, and the way from a front to the workspaces that are live on a worker.
//!
//! Fronts alone decide who may do what. A worker does whatever a front has signed.

mod calls;
mod link;
mod live;
mod signature;

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, UPGRADE};
use axum::http::{HeaderName, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use drover_automation::Automations;
use drover_engine::Engine;
use drover_protocol::AgentId;
use drover_store::StoreError;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{self, AsyncWriteExt};
use tokio::net::TcpListener;

pub(crate) use self::calls::Pipe;
pub(crate) use self::live::Live;
use crate::app::App;
use crate::error::ApiError;
use crate::extract::{parse_json, read_at_most};
use crate::{http, metrics, routes};

const HEALTH: &str = "/healthz";
const CALLS: &str = "/live/calls";
const CHANNELS: &str = "/live/channels";
/// The headers by which a connection becomes a [`Pipe`].
const AS_PIPE: [(HeaderName, &str); 2] = [(CONNECTION, "upgrade"), (UPGRADE, "drover")];
const MAX_CALL_BYTES: usize = 1 << 20;
/// How long a front has to hang up on a pipe that has ended.
const PARTING: Duration = Duration::from_secs(30);

/// The body of a front's request.
#[derive(Serialize, Deserialize)]
struct Order<T> {
    agent: AgentId,
    wanted: T,
}

pub struct WorkerServer {
    app: App,
}

impl WorkerServer {
    pub fn new(
        engine: Engine,
        automations: Automations,
        address: SocketAddr,
    ) -> Result<Self, StoreError> {
        Ok(Self { app: App::new(engine, automations, address)? })
    }

    /// Serves until `stop` completes, and then for as long as the engine takes to drain.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let app = self.app;
        let router = Router::new()
            .route("/metrics", get(metrics::metrics))
            .route(HEALTH, get(routes::health))
            .layer(from_fn_with_state(app.clone(), http::observe))
            // The front has logged and counted the requests behind these.
            .route(CALLS, post(answer))
            .route(CHANNELS, post(open))
            .with_state(app.clone());
        tokio::join!(app.drain_after(stop), http::accept(listener, router, app.closing.clone()));
    }
}

async fn answer(State(app): State<App>, request: Request) -> Result<Response, ApiError> {
    let Order { agent, wanted } = signed(&app, request).await?;
    Ok(axum::Json(calls::answer(&app.engine, &agent, wanted).await?).into_response())
}

async fn open(State(app): State<App>, mut request: Request) -> Result<Response, ApiError> {
    let front = upgrade::on(&mut request);
    let Order { agent, wanted } = signed(&app, request).await?;
    let pipe = calls::open(&app.engine, &agent, wanted).await?;
    tokio::spawn(app.closing.clone().run_until_cancelled_owned(splice(front, pipe)));
    Ok((StatusCode::SWITCHING_PROTOCOLS, AS_PIPE).into_response())
}

async fn signed<T: DeserializeOwned>(app: &App, request: Request) -> Result<Order<T>, ApiError> {
    let path = request.uri().path().to_owned();
    let given = request.headers().get(signature::HEADER).and_then(|it| it.to_str().ok());
    let given = given.unwrap_or_default().to_owned();
    let body = read_at_most(request, app, MAX_CALL_BYTES).await?;
    signature::check(&app.signing_key, &path, &body, &given, Timestamp::now())
        .inspect_err(|_| tracing::warn!(path, "refused a request with no valid signature"))?;
    parse_json(&body)
}

/// The front hangs up first: closing on what it still sends would cost it the end of the reply.
async fn splice(front: OnUpgrade, pipe: Pipe) -> hyper::Result<()> {
    let (mut from_front, mut to_front) = io::split(TokioIo::new(front.await?));
    let (mut from_pipe, mut to_pipe) = io::split(pipe);
    let inward = async {
        if io::copy(&mut from_front, &mut to_pipe).await.is_err() {
            let _ = io::copy(&mut from_front, &mut io::sink()).await;
        }
    };
    let outward = async {
        let _ = io::copy(&mut from_pipe, &mut to_front).await;
        let _ = to_front.shutdown().await;
        tokio::time::sleep(PARTING).await;
    };
    tokio::select! {
        () = inward => Ok(()),
        () = outward => Ok(()),
    }
}
