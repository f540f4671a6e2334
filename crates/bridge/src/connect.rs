//! The Connect protocol with JSON, over HTTP/1.1.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::wire::canonical;
use crate::{Bridge, BridgeError};

const UNARY: &str = "application/json";
const STREAMING: &str = "application/connect+json";
const LAST_FRAME: u8 = 2;

pub(crate) enum Reply {
    One(Value),
    Many(BoxStream<'static, Result<Value, BridgeError>>),
}

impl Reply {
    pub(crate) fn one(message: impl Serialize) -> Self {
        Self::One(json!(message))
    }

    pub(crate) fn empty() -> Self {
        Self::One(json!({}))
    }

    pub(crate) fn many<T: Serialize>(
        messages: impl Stream<Item = Result<T, BridgeError>> + Send + 'static,
    ) -> Self {
        Self::Many(messages.map(|message| message.map(|it| json!(it))).boxed())
    }
}

/// A request whose type is not yet known.
pub(crate) struct Message(Value);

impl Message {
    pub(crate) fn read<T: DeserializeOwned>(self) -> Result<T, BridgeError> {
        serde_path_to_error::deserialize(self.0)
            .map_err(|cause| BridgeError::invalid(format!("the request is malformed: {cause}")))
    }
}

pub(crate) fn router(bridge: Arc<Bridge>) -> Router {
    Router::new().fallback(answer).with_state(bridge)
}

async fn answer(State(bridge): State<Arc<Bridge>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let kind = header(CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
    let is_stream = kind.eq_ignore_ascii_case(STREAMING);
    // Comparing digests tells nothing of the token through its timing.
    let given = header(AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
    if Sha256::digest(given) != Sha256::digest(&bridge.token) {
        let refusal = json!({"code": "unauthenticated", "message": "Unauthorized"});
        return match is_stream {
            true => streamed(stream::iter([frame(LAST_FRAME, &json!({"error": refusal}))])),
            false => unary(StatusCode::UNAUTHORIZED, &refusal),
        };
    }
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [("allow", "POST")]).into_response();
    }
    if !is_stream && !kind.eq_ignore_ascii_case(UNARY) {
        let message = format!("this bridge speaks only JSON: send {UNARY}, or {STREAMING}");
        return unary(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            &BridgeError::unavailable(message).to_json(),
        );
    }

    let path = head.uri.path();
    let reply = match read(body, is_stream, bridge.options.max_message_bytes).await {
        Ok(message) => bridge.call(path, is_stream, message).await,
        Err(error) => Err(error),
    };
    if bridge.options.verbose {
        let outcome = reply.as_ref().err().map_or("ok".to_owned(), ToString::to_string);
        (bridge.options.log)(&format!("{path}: {outcome}"));
    }
    match reply {
        Ok(Reply::One(message)) => unary(StatusCode::OK, &message),
        Ok(Reply::Many(messages)) => streamed(frames(messages)),
        Err(error) if is_stream => streamed(frames(stream::iter([Err(error)]).boxed())),
        Err(error) => unary(error.status(), &error.to_json()),
    }
}

async fn read(body: Body, is_framed: bool, limit: usize) -> Result<Message, BridgeError> {
    let bytes = to_bytes(body, limit).await.map_err(|_| {
        BridgeError::invalid(format!("the request is cut short, or longer than {limit} bytes"))
    })?;
    let json = match bytes.split_first_chunk::<5>() {
        _ if !is_framed => &bytes[..],
        Some((&[0, a, b, c, d], rest))
            if u32::from_be_bytes([a, b, c, d]) as usize == rest.len() =>
        {
            rest
        }
        _ => return Err(BridgeError::invalid("the request is not one uncompressed frame")),
    };
    let value = serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
        .map_err(|cause| BridgeError::invalid(format!("the request is not JSON: {cause}")))?;
    Ok(Message(canonical(value)))
}

fn unary(status: StatusCode, message: &Value) -> Response {
    (status, [(CONTENT_TYPE, UNARY)], message.to_string()).into_response()
}

fn streamed(frames: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, STREAMING)], body).into_response()
}

/// An error is the last frame.
fn frames(messages: BoxStream<'static, Result<Value, BridgeError>>) -> impl Stream<Item = Bytes> {
    stream::unfold(Some(messages), |messages| async move {
        let mut messages = messages?;
        Some(match messages.next().await {
            Some(Ok(message)) => (frame(0, &message), Some(messages)),
            Some(Err(error)) => (frame(LAST_FRAME, &json!({"error": error.to_json()})), None),
            None => (frame(LAST_FRAME, &json!({})), None),
        })
    })
}

fn frame(flags: u8, message: &Value) -> Bytes {
    let json = message.to_string();
    [&[flags][..], &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat().into()
}
