//! One exchange with a service's API: its headers, its rate limits and its refusals.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use drover_config::{Config, Secret};
use http::{Method, StatusCode};
use serde_json::Value;

use super::http::{Http, Intent, Reply};
use super::text::clip;
use crate::ServiceError;

/// What GitHub asks for after a secondary limit that names no time.
const SECONDARY_PAUSE: Duration = Duration::from_mins(1);

/// What sets one service's API apart.
pub(crate) struct Dialect {
    /// As people write it.
    pub title: &'static str,
    pub accept: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    /// The part of a query that asks for the longest pages.
    pub page_size: &'static str,
    /// What to do about a refusal with this status.
    pub help: fn(u16) -> Option<&'static str>,
}

pub(crate) struct Api {
    pub http: Http,
    pub url: String,
    pub dialect: &'static Dialect,
    /// Until when each allowance is spent. A service may ban a client that keeps asking.
    pauses: Mutex<HashMap<String, Instant>>,
}

pub(crate) struct Request {
    pub method: Method,
    pub url: String,
    pub body: Option<Value>,
    pub intent: Intent,
    pub etag: Option<String>,
    pub accept: Option<String>,
    /// The headers that say who asks, for a service that takes its token in a way of its own.
    pub login: Vec<(&'static str, Secret)>,
}

impl Api {
    pub(crate) fn new(config: &Config, dialect: &'static Dialect, url: &str) -> Self {
        let http = Http::new(config, dialect.title, url);
        Self { http, url: url.to_owned(), dialect, pauses: Mutex::default() }
    }

    pub(crate) fn get(&self, path: &str) -> Request {
        let url = format!("{}{path}", self.url);
        Request {
            method: Method::GET,
            url,
            body: None,
            intent: Intent::Read,
            etag: None,
            accept: None,
            login: Vec::new(),
        }
    }

    pub(crate) fn post(&self, path: &str, body: Value, intent: Intent) -> Request {
        Request { method: Method::POST, body: Some(body), intent, ..self.get(path) }
    }

    /// A `token` of the form `name:password` is sent as such. `allowance` names what the request
    /// counts against.
    pub(crate) async fn exchange(
        &self,
        request: &Request,
        token: &Secret,
        allowance: &str,
    ) -> Result<Reply, ServiceError> {
        let until =
            self.pauses.lock().unwrap_or_else(PoisonError::into_inner).get(allowance).copied();
        if let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) {
            return Err(self.limited(left));
        }
        let mut builder = self.http.request(request.method.clone(), &request.url).await?;
        builder =
            builder.header("accept", request.accept.as_deref().unwrap_or(self.dialect.accept));
        for (name, value) in self.dialect.headers {
            builder = builder.header(*name, *value);
        }
        for (name, value) in &request.login {
            builder = builder.header(*name, value.expose());
        }
        builder = match token.expose().split_once(':') {
            _ if !request.login.is_empty() => builder,
            Some((name, password)) => builder.basic_auth(name, Some(password)),
            None => builder.bearer_auth(token.expose()),
        };
        if let Some(etag) = &request.etag {
            builder = builder.header("if-none-match", etag);
        }
        if let Some(body) = &request.body {
            builder = builder.header("content-type", "application/json").body(body.to_string());
        }
        let reply = self.http.send(builder, request.intent).await;
        let reply = reply.and_then(|reply| self.unless_limited(reply));
        if let Err(ServiceError::Unavailable { retry_after: Some(time), .. }) = &reply {
            let mut pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
            pauses.insert(allowance.to_owned(), Instant::now() + *time);
        }
        reply
    }

    /// The reply if it is a success, and otherwise the service's reasons.
    pub(crate) fn accepted(&self, request: &Request, reply: Reply) -> Result<Reply, ServiceError> {
        if reply.status.is_success() {
            return Ok(reply);
        }
        let path = request.url.strip_prefix(&self.url).unwrap_or(&request.url);
        let path = path.split('?').next().unwrap_or(path);
        let reasons: String = reasons(&reply).iter().flat_map(|reason| [": ", reason]).collect();
        let (title, status, method) = (self.dialect.title, reply.status.as_u16(), &request.method);
        let message =
            format!("{title} answered {status} to {method} {path}{}", clip(&reasons, 500));
        let help = match status {
            301..=308 => Some("If the repository was renamed or moved, use its new name."),
            _ => (self.dialect.help)(status),
        };
        Err(ServiceError::Rejected { message, help: help.map(str::to_owned) })
    }

    pub(crate) fn limited(&self, time: Duration) -> ServiceError {
        let cause = format!("{} is limiting the rate of requests", self.dialect.title);
        ServiceError::Unavailable { cause, retry_after: Some(time) }
    }

    /// "Too many" is also said with 403, and only the words tell that from a lack of access.
    fn unless_limited(&self, reply: Reply) -> Result<Reply, ServiceError> {
        if reply.status != StatusCode::FORBIDDEN {
            return Ok(reply);
        }
        let says_so = || reasons(&reply).concat().to_lowercase().contains("rate limit");
        match reply.retry_after().or_else(|| says_so().then_some(SECONDARY_PAUSE)) {
            Some(time) => Err(self.limited(time)),
            None => Ok(reply),
        }
    }
}

/// The name of a personal token's own allowance.
pub(crate) fn allowance_of(token: &Secret) -> String {
    let mut hasher = DefaultHasher::new();
    token.expose().hash(&mut hasher);
    format!("/{}", hasher.finish())
}

/// The status of a refusal, from the words in which it was stored.
pub fn status_in(cause: &str) -> Option<u16> {
    let (title, rest) = cause.split_once(" answered ")?;
    rest.get(..3).filter(|_| !title.contains(' '))?.parse().ok()
}

/// An error's message and its details, which are texts, lists or objects.
pub(crate) fn reasons(reply: &Reply) -> Vec<String> {
    fn words(detail: &Value) -> Option<String> {
        let field =
            || Some(format!("{} is {}", detail["field"].as_str()?, detail["code"].as_str()?));
        match detail.get("message").unwrap_or(detail) {
            Value::String(text) => Some(text.clone()),
            other if detail.get("message").is_some() && !other.is_null() => Some(other.to_string()),
            _ => field(),
        }
    }
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let lists = [&body["errors"], &body["errorMessages"], &body["error"]["errors"]];
    let by_field = body["errors"].as_object().into_iter().flat_map(|fields| fields.values());
    // Sentry's are lists at the top, each under its field's name.
    let own = body.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("error"));
    let by_field = by_field.chain(own.filter_map(|(_, list)| list.get(0)));
    let details = lists.into_iter().filter_map(Value::as_array).flatten().chain(by_field);
    let all = [&body, &body["error"], &body["error_description"], &body["detail"]]
        .into_iter()
        .chain(details);
    all.filter_map(words).collect()
}

/// `None`, and a warning, if the service will not give something that one can do without.
pub(crate) fn optional<T>(result: Result<T, ServiceError>) -> Result<Option<T>, ServiceError> {
    match result {
        Err(ServiceError::Rejected { message, .. }) => {
            tracing::warn!("{message}; going on without it");
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// For what is asked about a delivery: one that an expired token cannot judge waits for a new one.
pub(crate) fn waiting_for_token(error: ServiceError) -> ServiceError {
    match error {
        ServiceError::Rejected { message, .. } if status_in(&message) == Some(401) => {
            ServiceError::unavailable(message)
        }
        other => other,
    }
}
