//! How a request fails. Every failure leaves as the same JSON.

use std::fmt::Display;
use std::time::Duration;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use drover_bot::Problems;
use drover_engine::{ControlError, EngineError, LiveError};
use drover_runner::Rejection;
use drover_store::{NoteError, StoreError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How long a client should wait when nothing says how long the trouble will last.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ErrorCode)]
pub(crate) enum Code {
    ValidationError,
    MissingBody,
    InvalidModel,
    InvalidBranchName,
    InvalidLastEventId,
    RepositoryAccess,
    RepositoryRequired,
    Unauthorized,
    ApiKeyNotFound,
    FeatureUnavailable,
    RoleForbidden,
    ServiceAccountRequired,
    InvalidSignature,
    NotFound,
    AgentNotFound,
    RunNotFound,
    ArtifactNotFound,
    ApprovalNotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    AgentBusy,
    AgentArchived,
    AgentIdConflict,
    RunNotCancellable,
    IdempotencyConflict,
    PayloadTooLarge,
    RateLimitExceeded,
    TooManyOpenStreams,
    UsageLimitExceeded,
    InternalError,
    UpstreamError,
    StorageUnavailable,
    StreamUnavailable,
    Draining,
}

impl Code {
    pub(crate) fn status(self) -> StatusCode {
        use Code::*;
        match self {
            ValidationError | MissingBody | InvalidModel | InvalidBranchName
            | InvalidLastEventId | RepositoryAccess | RepositoryRequired => StatusCode::BAD_REQUEST,
            Unauthorized | ApiKeyNotFound => StatusCode::UNAUTHORIZED,
            FeatureUnavailable | RoleForbidden | ServiceAccountRequired | InvalidSignature => {
                StatusCode::FORBIDDEN
            }
            NotFound | AgentNotFound | RunNotFound | ArtifactNotFound | ApprovalNotFound => {
                StatusCode::NOT_FOUND
            }
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Conflict | AgentBusy | AgentArchived | AgentIdConflict | RunNotCancellable
            | IdempotencyConflict => StatusCode::CONFLICT,
            PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            RateLimitExceeded | TooManyOpenStreams | UsageLimitExceeded => {
                StatusCode::TOO_MANY_REQUESTS
            }
            UpstreamError => StatusCode::BAD_GATEWAY,
            InternalError => StatusCode::INTERNAL_SERVER_ERROR,
            StorageUnavailable | StreamUnavailable | Draining => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ErrorDetail)]
pub(crate) struct ApiError {
    pub code: Code,
    pub message: String,
    /// What to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// What is wrong with which field, where that is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<FieldProblem>,
    #[serde(skip)]
    spent: Option<Spent>,
    /// Whether it will pass without anybody here doing anything.
    #[serde(skip)]
    pub is_outage: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct FieldProblem {
    /// Such as `triggers[0].schedule`.
    pub field: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

/// A limit that has been reached.
#[derive(Clone, Copy, Debug)]
struct Spent {
    limit: u64,
    wait: Duration,
}

/// Some clients read the code and message inside `error`, and some beside it.
#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub(crate) struct Envelope<'a> {
    #[schema(value_type = ApiError)]
    error: &'a ApiError,
    code: Code,
    message: &'a str,
}

impl ApiError {
    pub(crate) fn new(code: Code, message: impl Display) -> Self {
        let (message, problems) = (message.to_string(), Vec::new());
        Self { code, message, help: None, problems, spent: None, is_outage: false }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(Code::ValidationError, message)
    }

    /// The cause goes to the log alone, as it may name the host's files.
    pub(crate) fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(Code::InternalError, "the server failed")
            .with_help("Its log has the cause, under this reply's x-request-id.".to_owned())
    }

    /// For a service of the cluster that is away. The cause goes to the log alone, as it may name
    /// that service's address, and strangers get this answer too.
    pub(crate) fn unavailable(cause: impl Display) -> Self {
        tracing::warn!(%cause, "a request met an outage");
        let message = "the server cannot reach its database or another service that it needs";
        let help = "Try again in a few seconds. Work that was accepted is not lost.".to_owned();
        Self { is_outage: true, ..Self::new(Code::StorageUnavailable, message).with_help(help) }
    }

    #[must_use]
    pub(crate) fn with_help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    /// Says which field is at fault.
    #[must_use]
    pub(crate) fn about(self, field: &str) -> Self {
        let (message, help) = (self.message.clone(), self.help.clone());
        Self { problems: vec![FieldProblem { field: field.to_owned(), message, help }], ..self }
    }

    #[must_use]
    pub(crate) fn at_limit(self, limit: u64, wait: Duration) -> Self {
        Self { spent: Some(Spent { limit, wait }), ..self }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.code.status();
        let body = Envelope { error: &self, code: self.code, message: &self.message };
        let mut response = (status, axum::Json(body)).into_response();
        let headers = response.headers_mut();
        if let Some(Spent { limit, wait }) = self.spent {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            let reset = Timestamp::now().as_second().saturating_add_unsigned(seconds);
            headers.insert(RETRY_AFTER, seconds.into());
            headers.insert("x-ratelimit-limit", limit.into());
            headers.insert("x-ratelimit-remaining", 0.into());
            headers.insert("x-ratelimit-reset", reset.into());
        } else if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, SHORT_WAIT.as_secs().into());
        } else if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // The dashboard makes a page of it.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        let code = match &error {
            _ if error.is_unavailable() => return Self::unavailable(error),
            StoreError::NoSuchAgent(_) => Code::AgentNotFound,
            StoreError::NoSuchRun(_) => Code::RunNotFound,
            StoreError::NoSuchApproval(_) => Code::ApprovalNotFound,
            StoreError::AgentExists(_) => Code::AgentIdConflict,
            StoreError::RequestKeyUsed => Code::IdempotencyConflict,
            StoreError::AgentBusy(_) => Code::AgentBusy,
            StoreError::AgentArchived(_) => Code::AgentArchived,
            StoreError::BadHistory(_) => Code::ValidationError,
            StoreError::Invalid { .. } => return Self::invalid(&error).with_help(error.help()),
            StoreError::InvalidField { field, .. } => {
                return Self::invalid(&error).with_help(error.help()).about(field);
            }
            StoreError::NoSuchUser(_)
            | StoreError::NoSuchBot(_)
            | StoreError::NoSuchRevision { .. }
            | StoreError::NoSuchDelivery(_)
            | StoreError::NoSuchKey(_)
            | StoreError::NoSuchSecret(_)
            | StoreError::NoSuchGrant { .. } => {
                return Self::new(Code::NotFound, &error).with_help(error.help());
            }
            StoreError::UserExists(_)
            | StoreError::LastAdmin
            | StoreError::BotExists { .. }
            | StoreError::StaleRevision { .. } => {
                return Self::new(Code::Conflict, &error).with_help(error.help());
            }
            StoreError::Note(cause) => {
                let code = match cause {
                    NoteError::NoSuchNote(_) | NoteError::NoSuchChange(_) => Code::NotFound,
                    NoteError::Stale(_) | NoteError::Overtaken(_) => Code::Conflict,
                    _ => Code::ValidationError,
                };
                return Self::new(code, cause).with_help(cause.help());
            }
            StoreError::Database(_) => {
                tracing::error!(cause = %error, "a request failed");
                let help = "The server's disk may be full or its database locked. Try again later.";
                return Self::new(Code::StorageUnavailable, error).with_help(help.to_owned());
            }
            _ => return Self::internal(error),
        };
        Self::new(code, error)
    }
}

impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        let whole = Self::invalid(&problems);
        let each = problems.0.into_iter();
        let each =
            each.map(|it| FieldProblem { field: it.field, message: it.message, help: it.help });
        Self { problems: each.collect(), ..whole }
    }
}

impl From<EngineError> for ApiError {
    fn from(error: EngineError) -> Self {
        let code = match error {
            EngineError::Store(error) | EngineError::Rejected(Rejection::Store(error)) => {
                return error.into();
            }
            EngineError::Rejected(Rejection::Model(_)) => Code::InvalidModel,
            EngineError::Rejected(Rejection::Repository(_)) => Code::RepositoryAccess,
            EngineError::Rejected(Rejection::Branch(_)) => Code::InvalidBranchName,
            EngineError::Rejected(Rejection::Invalid(_)) => Code::ValidationError,
            EngineError::Temporal { .. } => return Self::unavailable(error),
            EngineError::QueueFull => Code::UsageLimitExceeded,
            EngineError::NotCancellable(_) => Code::RunNotCancellable,
            _ => return Self::internal(error),
        };
        Self::new(code, &error).with_help(error.help())
    }
}

impl From<LiveError> for ApiError {
    fn from(error: LiveError) -> Self {
        let code = match error {
            LiveError::Control(ControlError::Log(_)) => return Self::internal(error),
            LiveError::Ended | LiveError::NoDesktop | LiveError::Control(_) => Code::Conflict,
            LiveError::BadInput(_) => Code::ValidationError,
            LiveError::NotListening(_) | LiveError::Failed(_) => Code::UpstreamError,
        };
        Self::new(code, &error).with_help(error.help())
    }
}
