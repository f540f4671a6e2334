//! Where deliveries come in. Each is on disk before it is acknowledged.

use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use drover_automation::{AutomationError, Received};
use drover_connectors::{Refusal, Webhook};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::presented_key;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, read_at_most};
use crate::routes::Routes;
use crate::wire::objects::Id;

/// GitHub's own limit, which is the highest of any service's.
const MAX_DELIVERY_BYTES: usize = 25 * 1024 * 1024;
const MAX_CALL_BYTES: usize = 1024 * 1024;
const MAX_NAME_BYTES: usize = 200;

pub(crate) fn routes() -> Routes {
    Routes::new().routes(routes!(receive_delivery)).routes(routes!(call_bot))
}

/// Take a service's signed webhook
#[utoipa::path(post, path = "/hooks/{service}", tag = "deliveries", security(()),
    params(("service" = String, Path)), request_body = Object,
    responses((status = 202, body = Id), (status = 200, body = String, content_type = "text/plain")))]
async fn receive_delivery(
    State(app): State<App>,
    Path(service): Path<String>,
    mut request: Request,
) -> Result<Response, ApiError> {
    let connector = app.engine.connectors().get(&service).ok_or(AutomationError::NoSuchService)?;
    let headers = std::mem::take(request.headers_mut());
    // A chat sends the press of a button as a form, and wants a bare 200 for it.
    let form = b"application/x-www-form-urlencoded";
    let is_form = headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(form));
    let body = Bytes::from(read_at_most(request, &app, MAX_DELIVERY_BYTES).await?);
    Ok(
        match app.automations.receive(&service, Webhook { headers: &headers, body: &body }).await? {
            Received::Stored(_) if is_form && connector.chat().is_some() => ().into_response(),
            Received::Stored(id) => (StatusCode::ACCEPTED, Json(Id::of(&id))).into_response(),
            Received::Handshake(text) => text.into_response(),
        },
    )
}

/// Wake a bot, with its webhook's key as the bearer token and any text as the body
#[utoipa::path(post, path = "/hooks/bots/{name}", tag = "deliveries", request_body = Option<Object>,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, nullable = false),
        ("Drover-Topic" = Option<String>, Header, nullable = false)),
    responses((status = 202, body = Id)))]
async fn call_bot(
    State(app): State<App>,
    Path(name): Path<String>,
    request: Request,
) -> Result<(StatusCode, Json<Id>), ApiError> {
    let (head, body) = request.into_parts();
    // A bot that does not exist looks like a wrong key.
    if !app.store().is_webhook_key(&name, &presented_key(&head).unwrap_or_default()).await? {
        let help = "Send `Authorization: Bearer KEY`, with the key that came with the automation.";
        let refusal = ApiError::new(Code::Unauthorized, "this is not the key of such a webhook");
        return Err(refusal.with_help(help.to_owned()));
    }
    app.rates.count(&format!("bot {name}"), app.config().server().requests_a_minute)?;
    let key = name_in(&head.headers, "Idempotency-Key")?;
    let topic = name_in(&head.headers, "Drover-Topic")?;
    let body = read_at_most(Request::from_parts(head, body), &app, MAX_CALL_BYTES).await?;
    let text = String::from_utf8(body).map_err(|_| ApiError::invalid("the body is not UTF-8"))?;
    let id = app.automations.call(&name, text, topic, key.as_deref()).await?;
    Ok((StatusCode::ACCEPTED, Json(Id::of(&id))))
}

fn name_in(headers: &HeaderMap, header: &str) -> Result<Option<String>, ApiError> {
    let Some(value) = headers.get(header) else { return Ok(None) };
    let name = value.to_str().ok().filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
    let refusal = || format!("{header} must be 1 to {MAX_NAME_BYTES} ASCII characters");
    name.map(|name| Some(name.to_owned())).ok_or_else(|| ApiError::invalid(refusal()))
}

impl From<AutomationError> for ApiError {
    fn from(error: AutomationError) -> Self {
        let code = match error {
            _ if error.is_unavailable() => return Self::unavailable(error),
            AutomationError::Store(error) => return error.into(),
            AutomationError::Registry(error) => return error.into(),
            AutomationError::Engine(error) => return error.into(),
            AutomationError::NotStored(_) | AutomationError::Stopped => {
                tracing::error!(cause = %error, "a request failed");
                Code::StorageUnavailable
            }
            AutomationError::NoSuchService | AutomationError::NoSuchBot(_) => Code::NotFound,
            AutomationError::BadMessage(_) => Code::ValidationError,
            AutomationError::SessionOver => Code::AgentArchived,
            AutomationError::NotRun { .. } | AutomationError::StillWaiting(_) => Code::AgentBusy,
            AutomationError::Refused(Refusal::BadSignature(_)) => Code::Unauthorized,
            AutomationError::Refused(Refusal::Malformed(_)) => Code::ValidationError,
            AutomationError::NoSuchPart(_) => Code::NotFound,
            AutomationError::RouteFailed => Code::UpstreamError,
            AutomationError::Disabled(_) => Code::Conflict,
            AutomationError::KeyReused => Code::IdempotencyConflict,
        };
        Self::new(code, &error).with_help(error.help())
    }
}
