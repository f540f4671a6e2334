//! API keys: a member's own, and for an admin everyone's.

use axum::extract::State;
use axum::http::StatusCode;
use drover_store::{KeyRecord, NewKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Owner;
use crate::app::App;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_keys, create_key)).routes(routes!(revoke_key))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApiKey {
    pub id: String,
    pub user: String,
    pub name: String,
    /// Only in the reply that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Time>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CreateKey {
    /// Where it will be used.
    pub name: String,
    /// The caller if it is absent.
    pub user: Option<String>,
    /// A member's new key ends no later than the key that asks for it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct KeyFilter {
    pub user: Option<String>,
}

impl From<KeyRecord> for ApiKey {
    fn from(key: KeyRecord) -> Self {
        Self {
            id: key.id,
            user: key.user_name,
            name: key.name,
            key: None,
            created_at: Time(key.created_at),
            expires_at: key.expires_at.map(Time),
            revoked_at: key.revoked_at.map(Time),
        }
    }
}

/// List keys, the newest first
#[utoipa::path(get, path = "/v1/keys", tag = "admin", params(KeyFilter),
    responses((status = 200, body = Page<ApiKey>)))]
pub(crate) async fn list_keys(
    State(app): State<App>,
    owner: Owner,
    Query(filter): Query<KeyFilter>,
) -> Result<Json<Page<ApiKey>>, ApiError> {
    let user = match filter.user {
        Some(name) => Some(owner.user(&app, Some(&name)).await?.id),
        None => owner.0.owner_filter(),
    };
    Ok(Json(Page::whole(app.store().keys(user).await?.into_iter().map(ApiKey::from))))
}

/// Make a key, which is shown this once
#[utoipa::path(post, path = "/v1/keys", tag = "admin", request_body = CreateKey,
    responses((status = 201, body = ApiKey)))]
pub(crate) async fn create_key(
    State(app): State<App>,
    owner: Owner,
    Json(request): Json<CreateKey>,
) -> Result<(StatusCode, Json<ApiKey>), ApiError> {
    let user = owner.user(&app, request.user.as_deref()).await.map_err(|it| it.about("user"))?.id;
    if request.expires_at.is_some_and(|end| end <= Timestamp::now()) {
        return Err(ApiError::invalid("`expiresAt` has passed"));
    }
    let own_end = owner.0.key_expires_at.filter(|_| !owner.0.is_admin());
    let expires_at = request.expires_at.into_iter().chain(own_end).min();
    let new = NewKey { user, name: request.name, expires_at };
    let (record, key) = app.store().create_key(Some(owner.0.user.id), new).await?;
    Ok((StatusCode::CREATED, Json(ApiKey { key: Some(key), ..record.into() })))
}

/// Revoke a key, and the sub-tokens that it made
#[utoipa::path(delete, path = "/v1/keys/{id}", tag = "admin", params(("id" = String, Path)),
    responses((status = 200, body = ApiKey)))]
pub(crate) async fn revoke_key(
    State(app): State<App>,
    Owner(caller): Owner,
    Path(id): Path<String>,
) -> Result<Json<ApiKey>, ApiError> {
    let key = app.store().revoke_key(Some(caller.user.id), &id, caller.owner_filter()).await?;
    app.keys_changed();
    Ok(Json(key.into()))
}
