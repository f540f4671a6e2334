//! Requests to a service, and what each way of failing says about whether a write was made.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use drover_config::{Config, Secret};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Client, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

use crate::ServiceError;

const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_BODY: usize = 32 << 20;

/// It follows no redirect, so a credential goes only where it was addressed.
pub(crate) struct Http {
    /// As people write it.
    service: &'static str,
    api_url: String,
    proxy: Option<Secret>,
    ca_file: Option<PathBuf>,
    upgrades: bool,
    /// Made at first use, since loading the system's authorities is slow.
    client: OnceCell<Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Making it twice does no harm.
    Read,
    Write,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    service: &'static str,
    intent: Intent,
}

impl Http {
    pub(crate) fn new(config: &Config, service: &'static str, api_url: &str) -> Self {
        let network = config.host_network();
        Self {
            service,
            api_url: api_url.to_owned(),
            proxy: network.proxy.clone(),
            ca_file: network.ca_file.clone(),
            upgrades: false,
            client: OnceCell::new(),
        }
    }

    /// For WebSockets, which begin as requests in HTTP/1.1.
    pub(crate) fn for_upgrades(self) -> Self {
        Self { upgrades: true, ..self }
    }

    pub(crate) async fn request(
        &self,
        method: Method,
        url: &str,
    ) -> Result<RequestBuilder, ServiceError> {
        let client = self.client.get_or_try_init(|| async { self.client() }).await?;
        Ok(client.request(method, url))
    }

    /// A reply with any status but 408, 429 and 5xx is the caller's to judge.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        intent: Intent,
    ) -> Result<Reply, ServiceError> {
        let mut response = request.send().await.map_err(|error| self.failure(error, intent))?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let service = self.service;
        if status == StatusCode::TOO_MANY_REQUESTS {
            let cause = format!("{service} is limiting the rate of requests");
            return Err(ServiceError::Unavailable { cause, retry_after: retry_after(&headers) });
        }
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return Err(intent.in_doubt(format!("{service} answered {status}")));
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(&mut response, intent).await? {
            if body.len() + chunk.len() > LARGEST_BODY {
                return Err(ServiceError::rejected(format!("{service}'s reply is too large")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, headers, body: body.into(), service, intent })
    }

    /// The last `length` bytes of a download of any size. `None` unless it succeeds.
    pub(crate) async fn tail(
        &self,
        request: RequestBuilder,
        length: usize,
    ) -> Result<Option<Vec<u8>>, ServiceError> {
        let intent = Intent::Read;
        let mut response = request.send().await.map_err(|error| self.failure(error, intent))?;
        if !response.status().is_success() {
            return Ok(None);
        }
        let mut tail = Vec::new();
        while let Some(chunk) = self.chunk(&mut response, intent).await? {
            tail.extend_from_slice(&chunk);
            tail.drain(..tail.len().saturating_sub(length));
        }
        Ok(Some(tail))
    }

    async fn chunk(
        &self,
        response: &mut Response,
        intent: Intent,
    ) -> Result<Option<Bytes>, ServiceError> {
        response.chunk().await.map_err(|error| self.failure(error, intent))
    }

    fn client(&self) -> Result<Client, ServiceError> {
        let unusable = |cause: &dyn Error| {
            ServiceError::rejected(format!("cannot make requests to {}: {cause}", self.service))
        };
        let url = Url::parse(&self.api_url).map_err(|error| unusable(&error))?;
        let proxy = self.proxy.as_ref().map(Secret::expose);
        let builder = drover_model::http::client_builder(&url, proxy, self.ca_file.as_deref())
            .map_err(|error| unusable(&error).with_help(error.help().unwrap_or_default()))?;
        let builder = if self.upgrades { builder.http1_only() } else { builder };
        builder.timeout(TIMEOUT).build().map_err(|error| unusable(&error))
    }

    fn failure(&self, error: reqwest::Error, intent: Intent) -> ServiceError {
        // An address may be signed, and so a credential.
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let (service, cause) = (self.service, causes.last().unwrap_or(&error));
        if error.is_builder() {
            ServiceError::rejected(format!("cannot make a request to {service}: {cause}"))
        } else if error.is_connect() {
            ServiceError::unavailable(format!("cannot reach {service}: {cause}"))
        } else {
            intent.in_doubt(format!("{service} did not finish its reply: {cause}"))
        }
    }
}

impl Intent {
    pub(crate) fn in_doubt(self, cause: String) -> ServiceError {
        match self {
            Self::Read => ServiceError::unavailable(cause),
            Self::Write => ServiceError::Uncertain(cause),
        }
    }
}

impl Reply {
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, ServiceError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let cause = format!("cannot make sense of {}'s reply: {error}", self.service);
            // JSON of another shape will be the same next time. A proxy's page may not.
            if error.is_data() && self.intent == Intent::Read {
                return ServiceError::rejected(cause);
            }
            self.intent.in_doubt(cause)
        })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }
}

/// From `Retry-After`, or else from the time at which a spent allowance is renewed.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let until_reset = || {
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub(jiff::Timestamp::now().as_second().unsigned_abs()).max(1))
    };
    let spent = |remaining, reset| number(reset).filter(|_| number(remaining) == Some(0));
    // Sentry gives a time. PagerDuty gives the seconds until it, under a name that others use too.
    let of_tracker = || {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let reset = spent("x-sentry-rate-limit-remaining", "x-sentry-rate-limit-reset")
            .or_else(|| spent("ratelimit-remaining", "ratelimit-reset"))?;
        Some(if reset > 3600 { reset.saturating_sub(now) } else { reset }.max(1))
    };
    // No limit lasts over an hour, whatever the two clocks say.
    Some(Duration::from_secs(
        number("retry-after").or_else(until_reset).or_else(of_tracker)?.min(3600),
    ))
}
