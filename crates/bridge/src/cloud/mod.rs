//! Agents on a Drover server, to which the bridge is an ordinary client of REST v1.

mod follow;
mod launch;
mod records;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use drover_model::http::client_builder;
use drover_protocol::{AgentId, RunId};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::options::given;
use crate::{BridgeError, BridgeOptions, lock};

const TIMEOUT: Duration = Duration::from_secs(120);
/// The pauses between the tries at a request. Each is safe to repeat.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// The agent and key of each run that a server has told of, as some calls name only the run.
type Seen = Arc<Mutex<HashMap<RunId, (AgentId, String)>>>;

pub(crate) struct Cloud {
    url: Option<String>,
    key: Option<String>,
    /// Made at first use, so that local agents neither wait for certificates nor mind a bad address.
    client: OnceLock<Result<(reqwest::Client, Url), BridgeError>>,
    seen: Seen,
}

/// The server, as one key sees it.
#[derive(Clone)]
pub(crate) struct Server {
    http: reqwest::Client,
    base: Url,
    key: String,
    seen: Seen,
}

impl Cloud {
    pub(crate) fn new(options: &BridgeOptions) -> Self {
        let (url, key) = (options.server_url.clone(), options.server_key.clone());
        Self { url, key, client: OnceLock::new(), seen: Seen::default() }
    }

    /// An empty `key` stands for the bridge's own.
    pub(crate) fn server(&self, key: &str) -> Result<Server, BridgeError> {
        let (http, base) = self.client.get_or_init(|| self.connect()).clone()?;
        let key = given(key.trim()).or(self.key.as_deref()).ok_or_else(|| {
            BridgeError::new("api_key_not_found", "there is no key for the server")
                .with_help("Set DROVER_API_KEY, or give `apiKey`.")
        })?;
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(BridgeError::new(
                "unauthorized",
                "the key holds characters that no key has",
            ));
        }
        Ok(Server { http, base, key: key.to_owned(), seen: Arc::clone(&self.seen) })
    }

    pub(crate) fn seen(&self, run: &RunId) -> Option<(AgentId, Server)> {
        let (agent, key) = lock(&self.seen).get(run).cloned()?;
        Some((agent, self.server(&key).ok()?))
    }

    fn connect(&self) -> Result<(reqwest::Client, Url), BridgeError> {
        let is_usable =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.username() == "";
        let base = self.url.as_deref().and_then(|url| Url::parse(url).ok()).filter(is_usable);
        let base = base.ok_or_else(|| {
            BridgeError::invalid("this needs a server, and DROVER_URL does not name one").with_help(
                "Set it to the address of `drover serve`, such as http://127.0.0.1:7433.",
            )
        })?;
        let builder = client_builder(&base, None, None).map_err(BridgeError::internal)?;
        Ok((builder.build().map_err(BridgeError::internal)?, base))
    }
}

impl Server {
    /// Each of `path` is escaped.
    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            // These would be dropped, and the request would go to another route.
            let kept =
                path.iter().map(|&it| if matches!(it, "" | "." | "..") { "..." } else { it });
            segments.pop_if_empty().extend(kept);
        }
        for (name, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
            url.query_pairs_mut().append_pair(name, value);
        }
        self.http.request(method, url).bearer_auth(&self.key).header("x-cursor-client-type", "sdk")
    }

    async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T, BridgeError> {
        self.json(|| self.request(Method::GET, path, query)).await
    }

    /// The server acts once on all requests with one `key`.
    async fn post(&self, path: &[&str], body: &Value, key: &str) -> Result<Value, BridgeError> {
        let key = given(key).map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        self.json(|| {
            let request = self.request(Method::POST, path, &[]).header("idempotency-key", &key);
            request.header("content-type", "application/json").body(body.to_string())
        })
        .await
    }

    async fn json<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, BridgeError> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let body = match self.send(request().timeout(TIMEOUT)).await {
                Ok(response) => response.bytes().await.map_err(|error| self.lost(&error)),
                Err(error) => Err(error),
            };
            match (body, pauses.next()) {
                (Err(error), Some(pause)) if error.may_pass() => tokio::time::sleep(pause).await,
                (body, _) => return serde_json::from_slice(&body?).map_err(|it| self.strange(it)),
            }
        }
    }

    /// A refusal keeps the server's own code, message and advice.
    async fn send(&self, request: RequestBuilder) -> Result<Response, BridgeError> {
        let response = request.send().await.map_err(|error| self.lost(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (request_id, retry_after) = (header("x-request-id"), header("retry-after"));
        let body = response.bytes().await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = refusal(&body["error"]).unwrap_or_else(|| match status.is_server_error() {
            true => BridgeError::new("upstream_error", format!("{} answered {status}", self.base)),
            false => self.strange(status),
        });
        let retry_after_seconds = retry_after.and_then(|seconds| seconds.parse().ok());
        Err(BridgeError { request_id, retry_after_seconds, ..error })
    }

    fn lost(&self, error: &reqwest::Error) -> BridgeError {
        if error.is_builder() {
            return BridgeError::invalid(
                "`idempotencyKey` or `afterOffset` cannot be sent in HTTP",
            );
        }
        let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        BridgeError::new("upstream_error", format!("cannot reach {}: {cause}", self.base))
            .with_help("Start it with `drover serve`, or correct DROVER_URL.")
    }

    fn strange(&self, cause: impl std::fmt::Display) -> BridgeError {
        BridgeError::invalid(format!("{} does not answer as Drover does: {cause}", self.base))
            .with_help("Check that DROVER_URL is a Drover server's address, with no /v1.")
    }

    fn note(&self, agent: &AgentId, run: &RunId) {
        lock(&self.seen).insert(run.clone(), (agent.clone(), self.key.clone()));
    }
}

fn refusal(error: &Value) -> Option<BridgeError> {
    let help = error["help"].as_str().map(str::to_owned);
    Some(BridgeError {
        help,
        ..BridgeError::new(error["code"].as_str()?, error["message"].as_str()?)
    })
}
