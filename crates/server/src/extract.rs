//! Reads the parts of a request, and refuses with errors that name the field.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::error::Category;
use tokio::time::{Instant, timeout_at};

use crate::app::App;
use crate::error::{ApiError, Code};

/// A body has this long, and a second more for each `SLOWEST_BYTES_A_SECOND` that arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_A_SECOND: u64 = 16 * 1024;

pub(crate) struct Json<T>(pub T);
pub(crate) struct Query<T>(pub T);
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        parse_json(&read_body(request, app).await?).map(Self)
    }
}

impl<T: DeserializeOwned> axum::extract::OptionalFromRequest<App> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Option<Self>, ApiError> {
        let bytes = read_body(request, app).await?;
        (!bytes.is_empty()).then(|| parse_json(&bytes).map(Self)).transpose()
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&request.uri);
        Ok(Self(query.map_err(|rejection| ApiError::invalid(rejection.body_text()))?.0))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(request, app).await;
        Ok(Self(path.map_err(|rejection| ApiError::invalid(rejection.body_text()))?.0))
    }
}

pub(crate) async fn read_body(request: Request, app: &App) -> Result<Vec<u8>, ApiError> {
    read_at_most(request, app, usize::MAX).await
}

/// For a route that has a limit of its own, below the server's.
pub(crate) async fn read_at_most(
    request: Request,
    app: &App,
    own_limit: usize,
) -> Result<Vec<u8>, ApiError> {
    let limit = app.config().server().max_request_bytes.min(own_limit);
    let too_large = || {
        let help = "The limit is `max_request_size` under [server] in config.toml.";
        ApiError::new(Code::PayloadTooLarge, format!("the body is over {limit} bytes"))
            .with_help((limit < own_limit).then(|| help.to_owned()))
    };
    if request.body().size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (began, mut bytes) = (Instant::now(), Vec::new());
    let mut chunks = request.into_body().into_data_stream();
    loop {
        let earned = Duration::from_secs(bytes.len() as u64 / SLOWEST_BYTES_A_SECOND);
        let deadline = (began + earned).min(Instant::now()) + BODY_TIMEOUT;
        let chunk = timeout_at(deadline, chunks.next()).await;
        let chunk =
            chunk.map_err(|_| ApiError::new(Code::RequestTimeout, "the body is too slow"))?;
        let Some(chunk) = chunk else { return Ok(bytes) };
        let chunk = chunk.map_err(|_| ApiError::invalid("the body was cut off"))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
}

pub(crate) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let malformed = |cause| ApiError::invalid(format!("the body is not valid JSON: {cause}"));
    match bytes.trim_ascii_start().first() {
        None => return Err(ApiError::new(Code::MissingBody, "this route needs a JSON body")),
        Some(b'{') => {}
        Some(_) => return Err(ApiError::invalid("the body must be a JSON object")),
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.into_inner());
        match (cause.classify(), path.as_str()) {
            (Category::Data, ".") => ApiError::invalid(cause),
            (Category::Data, _) => ApiError::invalid(format!("`{path}`: {cause}")),
            _ => malformed(cause),
        }
    })?;
    parser.end().map(|()| value).map_err(malformed)
}
