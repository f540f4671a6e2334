//! A front's requests to one worker.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::HOST;
use axum::http::request::Builder;
use axum::http::{Request, Response, StatusCode};
use drover_protocol::AgentId;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use ring::hmac;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::Url;

use super::calls::{Call, Channel, Pipe};
use super::{AS_PIPE, CALLS, CHANNELS, HEALTH, MAX_CALL_BYTES, Order, signature};
use crate::error::{ApiError, Code};

/// A call may rightly take long, so it has no time limit. The worker is probed meanwhile instead.
const PROBE_EVERY: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Link {
    url: String,
    key: hmac::Key,
}

#[derive(Deserialize)]
struct Refusal {
    error: Reason,
}

#[derive(Deserialize)]
struct Reason {
    code: Code,
    message: String,
    help: Option<String>,
}

impl Link {
    pub(super) fn new(url: &str, key: hmac::Key) -> Self {
        Self { url: url.to_owned(), key }
    }

    pub(super) async fn call(&self, agent: &AgentId, call: &Call) -> Result<Value, ApiError> {
        self.watched(async {
            let reply = self.post(Request::builder(), CALLS, agent, call).await?;
            if reply.status() != StatusCode::OK {
                return self.refusal(reply).await.map(Err);
            }
            Ok(Ok(read_json(reply).await?))
        })
        .await
    }

    pub(super) async fn open(&self, agent: &AgentId, channel: &Channel) -> Result<Pipe, ApiError> {
        self.watched(async {
            let head =
                AS_PIPE.into_iter().fold(Request::builder(), |head, it| head.header(it.0, it.1));
            let reply = self.post(head, CHANNELS, agent, channel).await?;
            if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
                return self.refusal(reply).await.map(Err);
            }
            let pipe: Pipe = Box::new(TokioIo::new(hyper::upgrade::on(reply).await?));
            Ok(Ok(pipe))
        })
        .await
    }

    /// Any reply will do: a worker that drains still has its workspaces.
    pub(super) async fn lost(&self) -> ApiError {
        loop {
            sleep(PROBE_EVERY).await;
            let probe = self.send(Request::get(HEALTH), Body::empty());
            match timeout(PROBE_TIMEOUT, probe).await {
                Ok(Ok(_)) => {}
                Ok(Err(cause)) => return self.silent(cause),
                Err(cause) => return self.silent(cause),
            }
        }
    }

    async fn watched<T>(
        &self,
        exchange: impl Future<Output = Result<Result<T, ApiError>, Failure>>,
    ) -> Result<T, ApiError> {
        tokio::select! {
            ended = exchange => ended.map_err(|cause| self.silent(cause))?,
            error = self.lost() => Err(error),
        }
    }

    async fn post(
        &self,
        head: Builder,
        path: &str,
        agent: &AgentId,
        wanted: &impl Serialize,
    ) -> Result<Response<Incoming>, Failure> {
        let body = serde_json::to_string(&Order { agent: agent.clone(), wanted })?;
        let signed = signature::of(&self.key, path, body.as_bytes(), Timestamp::now());
        self.send(head.method("POST").uri(path).header(signature::HEADER, signed), body.into())
            .await
    }

    async fn send(&self, head: Builder, body: Body) -> Result<Response<Incoming>, Failure> {
        let url = Url::parse(&self.url)?;
        let host = url.host_str().filter(|_| url.scheme() == "http");
        let host = host.ok_or("a worker's address must start with http://")?;
        let address = format!("{host}:{}", url.port().unwrap_or(80));
        let request = head.header(HOST, &address).body(body)?;
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await?)
    }

    async fn refusal(&self, reply: Response<Incoming>) -> Result<ApiError, Failure> {
        let Reason { code, message, help } = read_json::<Refusal>(reply).await?.error;
        if code == Code::InvalidSignature {
            tracing::error!(worker = self.url, help, "a worker refuses this front's signature");
        }
        Ok(ApiError::new(code, message).with_help(help))
    }

    /// The worker's address is for the operator alone.
    fn silent(&self, cause: impl Display) -> ApiError {
        tracing::warn!(worker = self.url, %cause, "a worker does not answer");
        ApiError::new(Code::UpstreamError, "the worker that has this workspace does not answer")
            .with_help("Try again shortly. A run that it had goes on elsewhere.".to_owned())
    }
}

async fn read_json<T: DeserializeOwned>(reply: Response<Incoming>) -> Result<T, Failure> {
    Ok(serde_json::from_slice(&to_bytes(Body::new(reply.into_body()), MAX_CALL_BYTES).await?)?)
}
