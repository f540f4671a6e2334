//! The client of a Drover server, which `DROVER_URL` and `DROVER_API_KEY` name.

use std::error::Error;
use std::time::Duration;

use drover_config::ServerSettings;
use drover_model::http::client_builder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{CliError, Exit};

const TIMEOUT: Duration = Duration::from_secs(120);
/// The pauses between the tries at a request that is safe to repeat.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];
/// Far more than a server sends unless its own limit has been raised.
const MAX_REPLY_BYTES: usize = 2 << 30;

pub(crate) struct Refusal {
    /// The server's. Empty if it gave none.
    pub code: String,
    /// Whether the same request may fare better later.
    pub may_pass: bool,
    pub error: CliError,
    /// For a definition: what is wrong, field by field.
    pub problems: Vec<Value>,
}

impl From<Refusal> for CliError {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    pub(crate) fn is_set() -> bool {
        variable("DROVER_URL").or_else(|| variable("DROVER_API_KEY")).is_some()
    }

    /// Without `DROVER_URL` it is a server on this machine's usual port.
    pub(crate) fn from_env() -> Result<Self, CliError> {
        Self::with_headers(HeaderMap::new())
    }

    /// The server counts the usage of its runs under `source`.
    pub(crate) fn tagged(source: &'static str) -> Result<Self, CliError> {
        let name = HeaderName::from_static("x-cursor-client-type");
        Self::with_headers(HeaderMap::from_iter([(name, HeaderValue::from_static(source))]))
    }

    /// Another server than the environment's.
    pub(crate) fn at(url: &str, key: Option<String>) -> Result<Self, CliError> {
        Self::new(url, key, HeaderMap::new())
    }

    fn with_headers(headers: HeaderMap) -> Result<Self, CliError> {
        let url = variable("DROVER_URL")
            .unwrap_or_else(|| format!("http://{}", ServerSettings::default().listen));
        Self::new(&url, variable("DROVER_API_KEY"), headers)
    }

    fn new(url: &str, key: Option<String>, mut headers: HeaderMap) -> Result<Self, CliError> {
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.has_host()
        };
        let base = Url::parse(url).ok().filter(is_usable).ok_or_else(|| {
            let help = "Write it like https://drover.example.com or http://127.0.0.1:7433.";
            CliError::usage("DROVER_URL is not a server's address", help)
        })?;
        let key = key.and_then(|key| HeaderValue::try_from(format!("Bearer {key}")).ok());
        let mut key = key.ok_or_else(|| {
            let help = "Set it to a key from the server's admin. A server prints the first one \
                        when it first starts.";
            CliError::usage("DROVER_API_KEY holds no key", help)
        })?;
        key.set_sensitive(true);
        let builder = client_builder(&base, None, None)
            .map_err(|error| CliError::usage(&error, error.help().unwrap_or_default()))?;
        headers.insert(AUTHORIZATION, key);
        let http = builder.default_headers(headers).build();
        Ok(Self { http: http.map_err(|error| unreachable_server(&base, &error))?, base })
    }

    /// `path` is a list of segments, such as `["v1", "users", name]`, and each is escaped.
    pub(crate) fn url(&self, path: &[&str], query: &[(&str, Option<&str>)]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            // `.` and `..` would be dropped, and the request would go to another route.
            let kept =
                path.iter().map(|&part| if matches!(part, "." | "..") { "..." } else { part });
            segments.pop_if_empty().extend(kept);
        }
        for (name, value) in query.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    pub(crate) async fn get(&self, url: Url) -> Result<Value, CliError> {
        Ok(self.json(self.request(Method::GET, url)).await?)
    }

    pub(crate) async fn delete(&self, url: Url) -> Result<Value, CliError> {
        Ok(self.json(self.request(Method::DELETE, url)).await?)
    }

    pub(crate) async fn submit(
        &self,
        method: Method,
        url: Url,
        body: &Value,
    ) -> Result<Value, CliError> {
        let request = self.request(method, url).header(CONTENT_TYPE, "application/json");
        Ok(self.json(request.body(body.to_string())).await?)
    }

    /// For [`Self::send`]. It has no timeout, so that it can be a stream or an upload.
    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url)
    }

    /// Posts `body`, again if need be. The server acts on it once.
    pub(crate) async fn submit_once(&self, url: Url, body: &Value) -> Result<Value, Refusal> {
        let (key, body) = (uuid::Uuid::new_v4().to_string(), body.to_string());
        let mut pauses = PAUSES.into_iter();
        loop {
            let request = self.request(Method::POST, url.clone()).header("idempotency-key", &key);
            let request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            match (self.json(request).await, pauses.next()) {
                (Err(Refusal { may_pass: true, .. }), Some(pause)) => {
                    tokio::time::sleep(pause).await
                }
                (reply, _) => return reply,
            }
        }
    }

    /// A refusal becomes the server's own message and advice.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Refusal> {
        let response = request.send().await.map_err(|error| self.lost(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.bytes(response).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = |key| body["error"][key].as_str().or(body[key].as_str()).map(str::to_owned);
        let (exit, help) = match status.as_u16() {
            401 => (Exit::Usage, Some("Check DROVER_API_KEY and DROVER_URL.".to_owned())),
            400 | 404 => (Exit::Usage, text("help")),
            _ => (Exit::Failed, text("help")),
        };
        let error = text("message").map(|message| CliError { exit, message, help });
        Err(Refusal {
            code: text("code").unwrap_or_default(),
            problems: body["error"]["problems"].as_array().cloned().unwrap_or_default(),
            may_pass: matches!(status.as_u16(), 408 | 429 | 502..=504),
            error: error.unwrap_or_else(|| self.not_drover(&status.to_string())),
        })
    }

    pub(crate) async fn bytes(&self, mut response: Response) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        loop {
            let chunk = tokio::time::timeout(TIMEOUT, response.chunk()).await;
            let chunk = chunk.map_err(|_| self.unusable("a reply that stalled"))?;
            let Some(chunk) = chunk.map_err(|error| self.lost(&error))? else { return Ok(bytes) };
            if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(self.unusable("a reply of over 2 GiB"));
            }
            bytes.extend_from_slice(&chunk);
        }
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, part: Value) -> Result<T, CliError> {
        serde_json::from_value(part).map_err(|cause| {
            let message = format!("cannot read what {} sent: {cause}", self.base);
            CliError::failed(message, "Use the same version of Drover as the server.")
        })
    }

    pub(crate) async fn json(&self, request: RequestBuilder) -> Result<Value, Refusal> {
        let body = self.bytes(self.send(request.timeout(TIMEOUT)).await?).await?;
        let object = serde_json::from_slice(&body).ok().filter(Value::is_object);
        object.ok_or_else(|| self.unusable("something other than a JSON object"))
    }

    /// For a request that may take any time, such as an upload. It is null if the reply is not JSON.
    pub(crate) async fn slow_json(&self, request: RequestBuilder) -> Result<Value, Refusal> {
        let body = self.bytes(self.send(request).await?).await?;
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    fn lost(&self, error: &reqwest::Error) -> Refusal {
        Refusal {
            code: String::new(),
            may_pass: true,
            problems: Vec::new(),
            error: unreachable_server(&self.base, error),
        }
    }

    fn unusable(&self, answer: &str) -> Refusal {
        Refusal {
            code: String::new(),
            may_pass: false,
            problems: Vec::new(),
            error: self.not_drover(answer),
        }
    }

    fn not_drover(&self, answer: &str) -> CliError {
        let help = "Check that DROVER_URL is a Drover server's address, with no /v1.";
        CliError::failed(format!("{} answered with {answer}", self.base), help)
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn unreachable_server(base: &Url, error: &reqwest::Error) -> CliError {
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let help = "Start it with `drover serve`, or set DROVER_URL to its address.";
    CliError::failed(format!("cannot reach the server at {base}: {cause}"), help)
}
