//! Calls to the Web API. It reports most failures in the body of a 200.

use std::time::Duration;

use drover_config::{Config, Secret, SlackSettings};
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::message::text_at;
use crate::ServiceError;
use crate::common::http::{Http, Intent};

const BAD_TOKEN: [&str; 6] = [
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
];
/// A short rate limit is sat out, so that a long listing does not begin again.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const WAITS: usize = 2;
const PAGE_SIZE: &str = "200";
const MAX_PAGES: usize = 100;
const FILE_HOSTS: [&str; 2] = ["files.slack.com", "files.slack-gov.com"];

pub(super) struct Api {
    http: Http,
    url: String,
    token: Option<Secret>,
    token_env: String,
}

#[derive(Clone, Copy)]
pub(super) enum Arguments<'a> {
    /// The methods that read take no JSON.
    Form(&'a [(&'a str, &'a str)]),
    Json(&'a Value),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("Slack refused {method}: {code}")]
    Refused { method: &'static str, code: String },
    /// Slack has every method that we call, but a gateway or an emulator may not.
    #[error("the API at `slack.api_url` does not answer {0}")]
    Absent(&'static str),
    #[error(transparent)]
    Service(#[from] ServiceError),
}

impl Fault {
    pub(super) fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }
}

/// Slack's code for a refusal, from the words in which it was stored.
pub fn code_in(cause: &str) -> Option<&str> {
    cause.strip_prefix("Slack refused ")?.split_once(": ")?.1.split('.').next()
}

/// For what is asked about a delivery: one that an expired token cannot judge waits for a new one.
pub(super) fn waiting_for_token(error: ServiceError) -> ServiceError {
    match code_in(&error.to_string()) {
        Some(code) if BAD_TOKEN.contains(&code) => ServiceError::unavailable(error.to_string()),
        _ => error,
    }
}

impl From<Fault> for ServiceError {
    fn from(fault: Fault) -> Self {
        let help = match &fault {
            Fault::Service(error) => return error.clone(),
            Fault::Absent(_) => Some("Check `api_url` under [slack] in config.toml."),
            Fault::Refused { code, .. } => advice(code),
        };
        Self::Rejected { message: fault.to_string(), help: help.map(str::to_owned) }
    }
}

/// For what a reply can do without: a refusal is logged, and only an outage is an error.
pub(super) fn optional<T>(result: Result<T, Fault>) -> Result<Option<T>, ServiceError> {
    match result.map_err(ServiceError::from) {
        Err(ServiceError::Rejected { message, help }) => {
            tracing::warn!(help, "{message}");
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Api {
    pub(super) fn new(config: &Config, settings: &SlackSettings) -> Self {
        Self {
            http: Http::new(config, "Slack", &settings.api_url),
            url: settings.api_url.clone(),
            token: config.secret(&settings.bot_token_env),
            token_env: settings.bot_token_env.clone(),
        }
    }

    pub(super) async fn ask(
        &self,
        method: &'static str,
        form: &[(&str, &str)],
    ) -> Result<Value, Fault> {
        self.call(self.token()?, method, Arguments::Form(form), Intent::Read).await
    }

    /// One field of the reply.
    pub(super) async fn get(
        &self,
        method: &'static str,
        form: &[(&str, &str)],
        field: &str,
    ) -> Result<Value, Fault> {
        self.ask(method, form).await?.get_mut(field).map(Value::take).ok_or(Fault::Absent(method))
    }

    pub(super) async fn tell(
        &self,
        method: &'static str,
        body: &Value,
        intent: Intent,
    ) -> Result<Value, Fault> {
        self.call(self.token()?, method, Arguments::Json(body), intent).await
    }

    /// The items under `field`, page after page until there are at least `enough`.
    pub(super) async fn list(
        &self,
        method: &'static str,
        form: &[(&str, &str)],
        field: &str,
        enough: usize,
    ) -> Result<Vec<Value>, Fault> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let form = [form, &[("limit", PAGE_SIZE), ("cursor", &cursor)]].concat();
            let mut page = self.ask(method, &form).await?;
            let listed = page.get_mut(field).and_then(Value::as_array_mut);
            items.append(listed.ok_or(Fault::Absent(method))?);
            match text_at(&page, "/response_metadata/next_cursor") {
                Some(next) if items.len() < enough => next.clone_into(&mut cursor),
                _ => return Ok(items),
            }
        }
        Err(ServiceError::rejected(format!("Slack's {method} has over {MAX_PAGES} pages")).into())
    }

    pub(super) async fn call(
        &self,
        token: &Secret,
        method: &'static str,
        arguments: Arguments<'_>,
        intent: Intent,
    ) -> Result<Value, Fault> {
        for _ in 0..WAITS {
            match self.call_once(token, method, arguments, intent).await {
                Err(Fault::Service(ServiceError::Unavailable {
                    retry_after: Some(wait), ..
                })) if wait <= LONGEST_WAIT => {
                    tokio::time::sleep(wait).await;
                }
                other => return other,
            }
        }
        self.call_once(token, method, arguments, intent).await
    }

    /// A message can name any address, and the token must reach Slack alone.
    pub(super) async fn download(&self, url: &str) -> Result<bytes::Bytes, ServiceError> {
        if !is_slacks(url, &self.url) {
            return Err(ServiceError::rejected("it is not stored in Slack"));
        }
        let request = self.http.request(Method::GET, url).await?;
        let reply =
            self.http.send(request.bearer_auth(self.token()?.expose()), Intent::Read).await?;
        if !reply.status.is_success() {
            return Err(ServiceError::rejected(format!("Slack answered {}", reply.status)));
        }
        Ok(reply.body)
    }

    async fn call_once(
        &self,
        token: &Secret,
        method: &'static str,
        arguments: Arguments<'_>,
        intent: Intent,
    ) -> Result<Value, Fault> {
        let (kind, body) = match arguments {
            Arguments::Json(json) => ("application/json; charset=utf-8", json.to_string()),
            Arguments::Form(form) => {
                let given = form.iter().filter(|(_, value)| !value.is_empty());
                let body =
                    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
                ("application/x-www-form-urlencoded", body)
            }
        };
        let request = self.http.request(Method::POST, &format!("{}/{method}", self.url)).await?;
        let request = request.bearer_auth(token.expose()).header(CONTENT_TYPE, kind).body(body);
        let reply = self.http.send(request, intent).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Fault::Absent(method));
        }
        if !reply.status.is_success() {
            return Err(Fault::Refused { method, code: format!("HTTP {}", reply.status) });
        }
        let json: Value = reply.json()?;
        if json["ok"] == true {
            return Ok(json);
        }
        let code = text_at(&json, "/error").unwrap_or("no reason given");
        let cause = format!("Slack answered {method} with {code}");
        Err(match code {
            "unknown_method" => Fault::Absent(method),
            "internal_error" | "fatal_error" | "request_timeout" if intent == Intent::Write => {
                ServiceError::Uncertain(cause).into()
            }
            "internal_error"
            | "fatal_error"
            | "request_timeout"
            | "ratelimited"
            | "rate_limited"
            | "service_unavailable"
            | "org_login_required"
            | "team_added_to_org" => {
                ServiceError::Unavailable { cause, retry_after: reply.retry_after() }.into()
            }
            _ => Fault::Refused { method, code: code.to_owned() },
        })
    }

    fn token(&self) -> Result<&Secret, ServiceError> {
        self.token.as_ref().ok_or_else(|| {
            ServiceError::rejected(format!("{} is not set", self.token_env))
                .with_help("Set it to the app's bot token, and start the server again.")
        })
    }
}

fn is_slacks(url: &str, api_url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let origin = url.origin().ascii_serialization();
    origin.strip_prefix("https://").is_some_and(|host| FILE_HOSTS.contains(&host))
        || Url::parse(api_url).is_ok_and(|api| api.origin() == url.origin())
}

fn advice(code: &str) -> Option<&'static str> {
    Some(match code {
        _ if BAD_TOKEN.contains(&code) => "Copy the token again from the app's settings in Slack.",
        "missing_scope" => "Give the app the scopes in `drover slack manifest`, and reinstall it.",
        "channel_not_found" | "not_in_channel" => {
            "Check the channel's id, and invite the app to it with /invite."
        }
        "is_archived" => "Choose a channel that is not archived.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::is_slacks;

    #[test]
    fn only_slacks_file_hosts_and_the_api_get_the_token() {
        let api = "https://gateway.example/api";
        for url in ["https://files.slack.com/files-pri/a.png", "https://gateway.example/a.png"] {
            assert!(is_slacks(url, api), "{url}");
        }
        for url in [
            "http://files.slack.com/a.png",
            "https://files.slack.com:8443/a.png",
            "https://files.slack.com.example/a.png",
            "https://files.slack.com@other.example/a.png",
            "https://gateway.example:444/a.png",
            "file:///a.png",
            "a.png",
        ] {
            assert!(!is_slacks(url, api), "{url}");
        }
    }
}
