//! `/bots/{name}/v1`: a bot's sessions, tools and logs. It has errors of its own shape, and so is
//! not in the OpenAPI document.

mod channels;
pub(crate) mod evals;
mod events;
mod keyless;
mod listings;
pub(crate) mod sessions;
pub(crate) mod tools;

use std::collections::HashMap;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use drover_automation::AutomationError;
use drover_bot::Bot;
use drover_engine::EngineError;
use drover_protocol::{AgentId, Auth, SessionInfo};
use drover_store::{BotRecord, StoreError};
use serde_json::{Value, json};

pub(crate) use self::keyless::{LocalBrowser, LocalKey, admit_local};
use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::automations::managed;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path};
use crate::routes::Routes;

pub(crate) fn routes() -> Routes {
    sessions::routes()
        .merge(channels::routes())
        .merge(events::routes())
        .merge(listings::routes())
        .merge(tools::routes())
        .merge(evals::routes())
}

type Reply = Result<Json<Value>, Refusal>;

/// One who manages the bot that the path names. A message reaches the model unfenced, so whoever
/// may send one may as well rewrite its instructions.
pub(crate) struct Visitor {
    pub caller: Caller,
    pub bot: BotRecord,
    /// The path's `{id}`.
    id: String,
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(request, app).await?;
        let Path(mut path): Path<HashMap<String, String>> =
            Path::from_request_parts(request, app).await?;
        let [name, id] = ["name", "id"].map(|part| path.remove(part).unwrap_or_default());
        Ok(Self::of(app, caller, &name, &id).await?)
    }
}

impl Visitor {
    pub(crate) async fn of(
        app: &App,
        caller: Caller,
        bot: &str,
        id: &str,
    ) -> Result<Self, ApiError> {
        Ok(Self { bot: managed(app, &caller, bot).await?, caller, id: id.to_owned() })
    }

    pub(crate) async fn definition(&self, app: &App) -> Result<Bot, StoreError> {
        Ok(app.store().bot_revision(&self.bot.name, self.bot.revision).await?.into())
    }

    pub(crate) async fn session(
        &self,
        app: &App,
        id: &str,
    ) -> Result<(CloudAgent, SessionInfo), Refusal> {
        let id = AgentId::new(id);
        let agent = app.agent(&self.caller, &id).await?;
        if agent.cloud.bot.as_ref() != Some(&self.bot.name) {
            return Err(StoreError::NoSuchAgent(id.to_string()).into());
        }
        Ok((agent, app.store().session_info(&id).await?))
    }

    fn auth(&self) -> Auth {
        Auth {
            authenticator: "drover".to_owned(),
            principal_id: self.caller.user.name.clone(),
            principal_type: "user".to_owned(),
            ..Auth::default()
        }
    }

    fn url(&self, below: &str) -> String {
        format!("{}/bots/{}/v1/{below}", self.caller.base_url, self.bot.name)
    }
}

/// It has the status and the headers of the error within.
pub(crate) struct Refusal {
    pub name: Option<&'static str>,
    error: ApiError,
}

impl Refusal {
    fn new(like: Code, name: &'static str, message: impl std::fmt::Display) -> Self {
        Self { name: Some(name), error: ApiError::new(like, message) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!(self.error);
        body["ok"] = false.into();
        body["error"] = self.name.map_or(json!(self.error.code), Value::from);
        body.as_object_mut().map(|fields| fields.remove("code"));
        (self.error.into_response().into_parts().0, Json(body)).into_response()
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        let name = match error.code {
            Code::AgentNotFound => Some("session_not_found"),
            Code::AgentArchived => Some("session_ended"),
            Code::AgentBusy => Some("not_started"),
            _ => None,
        };
        Self { name, error }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        ApiError::from(error).into()
    }
}

impl From<EngineError> for Refusal {
    fn from(error: EngineError) -> Self {
        ApiError::from(error).into()
    }
}

impl From<AutomationError> for Refusal {
    fn from(error: AutomationError) -> Self {
        ApiError::from(error).into()
    }
}
