//! One exchange with GitHub's API: its headers, its rate limits and its refusals.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use drover_config::{Config, Secret};
use http::{Method, StatusCode};
use serde_json::Value;

use super::text::clip;
use crate::ServiceError;
use crate::http::{Http, Intent, Reply};

const VERSION: &str = "2022-11-28";
/// What GitHub asks for after a secondary limit that names no time.
const SECONDARY_PAUSE: Duration = Duration::from_mins(1);

pub(super) struct Api {
    pub http: Http,
    pub url: String,
    /// Until when each allowance is spent. GitHub may ban a client that keeps asking.
    pauses: Mutex<HashMap<String, Instant>>,
}

pub(super) struct Request {
    pub method: Method,
    pub url: String,
    pub body: Option<Value>,
    pub intent: Intent,
    pub etag: Option<String>,
    pub accept: Option<String>,
}

impl Api {
    pub(super) fn new(config: &Config) -> Self {
        let url = config.github().api_url.clone();
        Self { http: Http::new(config, "GitHub", &url), url, pauses: Mutex::default() }
    }

    pub(super) fn get(&self, path: &str) -> Request {
        let url = format!("{}{path}", self.url);
        Request {
            method: Method::GET,
            url,
            body: None,
            intent: Intent::Read,
            etag: None,
            accept: None,
        }
    }

    pub(super) fn post(&self, path: &str, body: Value, intent: Intent) -> Request {
        Request { method: Method::POST, body: Some(body), intent, ..self.get(path) }
    }

    /// `allowance` names what the request counts against.
    pub(super) async fn exchange(
        &self,
        request: &Request,
        token: &Secret,
        allowance: &str,
    ) -> Result<Reply, ServiceError> {
        let until =
            self.pauses.lock().unwrap_or_else(PoisonError::into_inner).get(allowance).copied();
        if let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) {
            return Err(limited(left));
        }
        let mut builder = self.http.request(request.method.clone(), &request.url).await?;
        builder = builder
            .header("accept", request.accept.as_deref().unwrap_or("application/vnd.github+json"));
        builder = builder.header("x-github-api-version", VERSION).bearer_auth(token.expose());
        if let Some(etag) = &request.etag {
            builder = builder.header("if-none-match", etag);
        }
        if let Some(body) = &request.body {
            builder = builder.header("content-type", "application/json").body(body.to_string());
        }
        let reply = self.http.send(builder, request.intent).await.and_then(unless_limited);
        if let Err(ServiceError::Unavailable { retry_after: Some(time), .. }) = &reply {
            let mut pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
            pauses.insert(allowance.to_owned(), Instant::now() + *time);
        }
        reply
    }

    /// The reply if it is a success, and otherwise GitHub's reasons.
    pub(super) fn accepted(&self, request: &Request, reply: Reply) -> Result<Reply, ServiceError> {
        if reply.status.is_success() {
            return Ok(reply);
        }
        let path = request.url.strip_prefix(&self.url).unwrap_or(&request.url);
        let path = path.split('?').next().unwrap_or(path);
        let reasons: String = reasons(&reply).iter().flat_map(|reason| [": ", reason]).collect();
        let (status, method) = (reply.status.as_u16(), &request.method);
        let message = format!("GitHub answered {status} to {method} {path}{}", clip(&reasons, 500));
        let help = match status {
            301..=308 => Some("If the repository was renamed or moved, use its new name."),
            401 => Some("Renew the token or the App's key; `drover github setup` checks it."),
            403 | 404 => {
                Some("`drover github setup OWNER/NAME` checks the access to a repository.")
            }
            _ => None,
        };
        Err(ServiceError::Rejected { message, help: help.map(str::to_owned) })
    }
}

/// The status of a refusal, from the words in which it was stored.
pub fn status_in(cause: &str) -> Option<u16> {
    cause.strip_prefix("GitHub answered ")?.get(..3)?.parse().ok()
}

/// GitHub also says "too many" with 403, and only its words tell that from a lack of access.
fn unless_limited(reply: Reply) -> Result<Reply, ServiceError> {
    if reply.status != StatusCode::FORBIDDEN {
        return Ok(reply);
    }
    let says_so = || reasons(&reply).concat().to_lowercase().contains("rate limit");
    match reply.retry_after().or_else(|| says_so().then_some(SECONDARY_PAUSE)) {
        Some(time) => Err(limited(time)),
        None => Ok(reply),
    }
}

pub(super) fn limited(time: Duration) -> ServiceError {
    let cause = "GitHub is limiting the rate of requests".to_owned();
    ServiceError::Unavailable { cause, retry_after: Some(time) }
}

/// An error's message and its details, which are texts or objects.
pub(super) fn reasons(reply: &Reply) -> Vec<String> {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let details = body["errors"].as_array().into_iter().flatten();
    let words = |detail: &Value| {
        let field =
            || Some(format!("{} is {}", detail["field"].as_str()?, detail["code"].as_str()?));
        detail.as_str().or(detail["message"].as_str()).map(str::to_owned).or_else(field)
    };
    [&body].into_iter().chain(details).filter_map(words).collect()
}

/// `None`, and a warning, if GitHub will not give something that one can do without.
pub(super) fn optional<T>(result: Result<T, ServiceError>) -> Result<Option<T>, ServiceError> {
    match result {
        Err(ServiceError::Rejected { message, .. }) => {
            tracing::warn!("{message}; going on without it");
            Ok(None)
        }
        other => other.map(Some),
    }
}
