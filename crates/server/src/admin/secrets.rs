//! Secrets. A value goes in, and no route gives it back.

use axum::extract::State;
use drover_store::{SecretInfo, SecretKind, SecretRecord, SecretScope, UserRecord};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Owner, forbidden};
use crate::app::App;
use crate::automations::managed;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_secrets)).routes(routes!(set_secret, remove_secret))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Secret {
    pub name: String,
    /// `team`, `environment:NAME`, `bot:NAME` or `user:NAME`.
    pub scope: String,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    pub updated_at: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SecretKind)]
pub(crate) enum Kind {
    Variable,
    Runtime,
    Build,
    Brokered,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetSecret {
    pub value: String,
    /// `team`, `environment:NAME`, `bot:NAME` or `user:NAME`. The caller's own if it is absent.
    pub scope: Option<String>,
    /// If it is absent: `brokered` with a `url`, else `runtime`.
    pub kind: Option<Kind>,
    /// Where a brokered secret is sent.
    pub url: Option<String>,
    /// The header for its bare value, in place of `Authorization: Bearer`.
    pub header: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct InScope {
    /// `team`, `environment:NAME`, `bot:NAME` or `user:NAME`. The caller's own if it is absent.
    pub scope: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RemovedSecret {
    pub name: String,
}

impl Secret {
    fn of(info: SecretInfo, users: &[UserRecord]) -> Self {
        let scope = match info.scope {
            SecretScope::Team => "team".to_owned(),
            SecretScope::Environment(name) => format!("environment:{name}"),
            SecretScope::Bot(name) => format!("bot:{name}"),
            SecretScope::User(id) => {
                let user = users.iter().find(|user| user.id == id);
                format!("user:{}", user.map_or("", |user| &user.name))
            }
        };
        let (kind, url, header) = match info.kind {
            SecretKind::Variable => (Kind::Variable, None, None),
            SecretKind::Runtime => (Kind::Runtime, None, None),
            SecretKind::Build => (Kind::Build, None, None),
            SecretKind::Brokered { url, header } => (Kind::Brokered, Some(url), header),
        };
        Self { name: info.name, scope, kind, url, header, updated_at: Time(info.updated_at) }
    }
}

impl Owner {
    async fn scope(&self, app: &App, written: Option<&str>) -> Result<SecretScope, ApiError> {
        let written = written.unwrap_or("user");
        let shared = match written.split_once(':').map_or((written, None), |(a, b)| (a, Some(b))) {
            ("user", name) => return Ok(SecretScope::User(self.user(app, name).await?.id)),
            ("bot", Some(name)) => {
                return Ok(SecretScope::Bot(managed(app, &self.0, name).await?.name));
            }
            ("team", None) => SecretScope::Team,
            ("environment", Some(name)) => SecretScope::Environment(name.to_owned()),
            _ => {
                return Err(ApiError::invalid(
                    "`scope` must be team, environment:NAME, bot:NAME or user:NAME",
                ));
            }
        };
        if !self.0.is_admin() {
            return Err(forbidden("only an admin may change secrets that others' runs get"));
        }
        Ok(shared)
    }
}

/// List the shared secrets and your own, or as an admin all, without their values
#[utoipa::path(get, path = "/v1/secrets", tag = "admin",
    responses((status = 200, body = Page<Secret>)))]
pub(crate) async fn list_secrets(
    State(app): State<App>,
    Owner(caller): Owner,
) -> Result<Json<Page<Secret>>, ApiError> {
    let mut secrets = app.store().secrets(caller.owner_filter()).await?;
    let bots = app.store().bots().await?;
    secrets.retain(|secret| match &secret.scope {
        SecretScope::Bot(name) => bots.iter().any(|it| it.name == *name && caller.may_see_bot(it)),
        _ => true,
    });
    let users = app.store().users().await?;
    Ok(Json(Page::whole(secrets.into_iter().map(|info| Secret::of(info, &users)))))
}

/// Store a secret, or replace it
#[utoipa::path(put, path = "/v1/secrets/{name}", tag = "admin", params(("name" = String, Path)),
    request_body = SetSecret, responses((status = 200, body = Secret)))]
pub(crate) async fn set_secret(
    State(app): State<App>,
    owner: Owner,
    Path(name): Path<String>,
    Json(SetSecret { value, scope, kind, url, header }): Json<SetSecret>,
) -> Result<Json<Secret>, ApiError> {
    let scope = owner.scope(&app, scope.as_deref()).await.map_err(|error| error.about("scope"))?;
    if let SecretScope::Environment(name) = &scope {
        let known = app.config().environment(Some(name));
        known.map_err(|error| ApiError::invalid(&error).with_help(error.help()).about("scope"))?;
    }
    let kind = match (kind, url, header) {
        (Some(Kind::Variable), None, None) => SecretKind::Variable,
        (None | Some(Kind::Runtime), None, None) => SecretKind::Runtime,
        (Some(Kind::Build), None, None) => SecretKind::Build,
        (None | Some(Kind::Brokered), Some(url), header) => SecretKind::Brokered { url, header },
        _ => {
            let message = "a brokered secret needs a `url`, and no other has one";
            return Err(ApiError::invalid(message).about("url"));
        }
    };
    if matches!(kind, SecretKind::Brokered { .. }) && !owner.0.is_admin() {
        return Err(forbidden("only an admin may store a brokered secret, as it opens a host"));
    }
    let secret = SecretRecord { name, value, scope, kind };
    let info = app.store().set_secret(Some(owner.0.user.id), secret).await?;
    Ok(Json(Secret::of(info, &app.store().users().await?)))
}

/// Delete a secret
#[utoipa::path(delete, path = "/v1/secrets/{name}", tag = "admin",
    params(("name" = String, Path), InScope), responses((status = 200, body = RemovedSecret)))]
pub(crate) async fn remove_secret(
    State(app): State<App>,
    owner: Owner,
    Path(name): Path<String>,
    Query(query): Query<InScope>,
) -> Result<Json<RemovedSecret>, ApiError> {
    let scope = owner.scope(&app, query.scope.as_deref()).await?;
    app.store().remove_secret(Some(owner.0.user.id), &scope, &name).await?;
    Ok(Json(RemovedSecret { name }))
}
