//! How a call fails, and that failure as Connect and `sdk.v1` write it.

use std::fmt::Display;

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use drover_config::ConfigError;
use drover_runner::RunError;
use drover_store::StoreError;
use serde_json::{Value, json};

/// The values of `SdkErrorCode` from 1, each with its Connect code.
const CODES: [(&str, &str); 21] = [
    ("unauthorized", "unauthenticated"),
    ("api_key_not_found", "unauthenticated"),
    ("plan_required", "permission_denied"),
    ("role_forbidden", "permission_denied"),
    ("feature_unavailable", "unimplemented"),
    ("agent_not_found", "not_found"),
    ("run_not_found", "not_found"),
    ("validation_error", "invalid_argument"),
    ("invalid_model", "invalid_argument"),
    ("invalid_branch_name", "invalid_argument"),
    ("repository_required", "invalid_argument"),
    ("repository_access", "permission_denied"),
    ("pr_resolution_failed", "invalid_argument"),
    ("usage_limit_exceeded", "resource_exhausted"),
    ("agent_busy", "failed_precondition"),
    ("agent_archived", "failed_precondition"),
    ("run_not_cancellable", "failed_precondition"),
    ("rate_limit_exceeded", "resource_exhausted"),
    ("upstream_error", "unavailable"),
    ("internal_error", "internal"),
    ("client_cancelled", "canceled"),
];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct BridgeError {
    /// As REST has them, so that a server's pass through. It may be finer than `sdk.v1`'s.
    pub(crate) code: String,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    pub(crate) request_id: Option<String>,
    pub(crate) retry_after_seconds: Option<u64>,
}

impl BridgeError {
    pub(crate) fn new(code: &str, message: impl Display) -> Self {
        let (code, message) = (code.to_owned(), message.to_string());
        Self { code, message, help: None, request_id: None, retry_after_seconds: None }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new("validation_error", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new("feature_unavailable", message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new("internal_error", message)
    }

    #[must_use]
    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn help(&self) -> Option<String> {
        self.help.clone()
    }

    /// Whether the same call may fare better later.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.standard().1, "upstream_error" | "rate_limit_exceeded")
    }

    pub(crate) fn status(&self) -> StatusCode {
        match self.standard().2 {
            "unauthenticated" => StatusCode::UNAUTHORIZED,
            "permission_denied" => StatusCode::FORBIDDEN,
            "unimplemented" => StatusCode::NOT_IMPLEMENTED,
            "not_found" => StatusCode::NOT_FOUND,
            "resource_exhausted" => StatusCode::TOO_MANY_REQUESTS,
            "unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            "internal" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let (number, name, connect) = self.standard();
        let message = with_help(&self.message, self.help.as_deref());
        let mut debug = json!({
            "sdkErrorCode": format!("SDK_ERROR_CODE_{}", name.to_uppercase()),
            "message": self.message,
            "code": self.code,
        });
        // `SdkErrorDetails` is the one message that Connect's JSON holds as protobuf.
        let mut details = Vec::new();
        if let Some(id) = &self.request_id {
            put_bytes(&mut details, 1, id.as_bytes());
            debug["requestId"] = json!(id);
        }
        put_number(&mut details, 2, number);
        put_bytes(&mut details, 3, message.as_bytes());
        if let Some(seconds) = self.retry_after_seconds {
            let mut duration = Vec::new();
            put_number(&mut duration, 1, seconds);
            put_bytes(&mut details, 6, &duration);
            debug["retryAfter"] = json!(format!("{seconds}s"));
        }
        if let Some(help) = &self.help {
            debug["help"] = json!(help);
        }
        let value = BASE64_STANDARD_NO_PAD.encode(details);
        let detail = json!({"type": "sdk.v1.SdkErrorDetails", "value": value, "debug": debug});
        json!({"code": connect, "message": message, "details": [detail]})
    }

    /// The number and name of the nearest `SdkErrorCode`, and the Connect code.
    fn standard(&self) -> (u64, &'static str, &'static str) {
        let name = match self.code.as_str() {
            "draining" | "storage_unavailable" | "stream_unavailable" => "upstream_error",
            "too_many_open_streams" => "rate_limit_exceeded",
            code => code,
        };
        let find = |name| (1..).zip(CODES).find(|(_, (known, _))| *known == name);
        let found = find(name).or_else(|| find("validation_error"));
        found.map_or((0, "unspecified", "unknown"), |(number, it)| (number, it.0, it.1))
    }
}

pub(crate) fn with_help(message: &str, help: Option<&str>) -> String {
    help.map_or_else(|| message.to_owned(), |help| format!("{message}. {help}"))
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_number(out: &mut Vec<u8>, field: u8, value: u64) {
    out.push(field << 3);
    put_varint(out, value);
}

fn put_bytes(out: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    out.push(field << 3 | 2);
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

impl From<StoreError> for BridgeError {
    fn from(error: StoreError) -> Self {
        let code = match error {
            StoreError::NoSuchAgent(_) => "agent_not_found",
            StoreError::NoSuchRun(_) => "run_not_found",
            StoreError::AgentExists(_) => "agent_id_conflict",
            StoreError::AgentBusy(_) => "agent_busy",
            StoreError::AgentArchived(_) => "agent_archived",
            _ => "internal_error",
        };
        Self { help: error.help(), ..Self::new(code, error) }
    }
}

impl From<RunError> for BridgeError {
    fn from(error: RunError) -> Self {
        use ConfigError::{
            AmbiguousModel, MissingVariable, NoModel, UnknownModel, UnknownProvider,
        };
        let code = match error {
            RunError::Store(error) => return error.into(),
            RunError::Workspace { .. } => {
                let help = "Set `local.cwd` to a folder that exists.";
                return Self::new("folder_not_found", error).with_help(help);
            }
            RunError::EmptyPrompt => return Self::invalid(error),
            RunError::Config(MissingVariable { .. }) => {
                let help = "Set it before the first local agent is created, or name another model.";
                return Self::new("invalid_model", error).with_help(help);
            }
            RunError::Config(UnknownModel { .. }) => {
                let alias = "To keep this name, add it to a model's `aliases` in config.toml.";
                let help = Vec::from_iter(error.help().into_iter().chain([alias.to_owned()]));
                return Self::new("invalid_model", error).with_help(help.join(" "));
            }
            RunError::Config(NoModel { .. } | UnknownProvider { .. } | AmbiguousModel { .. })
            | RunError::Model(_) => "invalid_model",
            RunError::UnknownTool(_) => "unknown_tool",
            RunError::UntrustedHooks(_) => "untrusted_repository",
            _ if error.is_usage() => "validation_error",
            _ => "internal_error",
        };
        Self { help: error.help(), ..Self::new(code, error) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_details_are_protobuf() {
        let error = BridgeError {
            request_id: Some("id".to_owned()),
            retry_after_seconds: Some(300),
            ..BridgeError::new("too_many_open_streams", "no")
        };
        let json = error.to_json();
        assert_eq!(json["code"], "resource_exhausted");
        let bytes = BASE64_STANDARD_NO_PAD.decode(json["details"][0]["value"].as_str().unwrap());
        assert_eq!(bytes.unwrap(), b"\x0a\x02id\x10\x12\x1a\x02no\x32\x03\x08\xac\x02");
    }
}
