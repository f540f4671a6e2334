//! Users, and the repositories that they are granted.

use axum::extract::State;
use axum::http::StatusCode;
use drover_store::{NewUser, Role, UserChange, UserRecord};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Admin;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_users, add_user))
        .routes(routes!(change_user, remove_user))
        .routes(routes!(add_grant, remove_grant))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct User {
    pub id: i64,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    pub role: UserRole,
    /// Patterns of the repositories that they may use. An admin may use all.
    pub grants: Vec<String>,
    pub created_at: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UserRole {
    Admin,
    Member,
    Service,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AddUser {
    pub name: String,
    pub email: Option<String>,
    /// `member` if it is absent.
    pub role: Option<UserRole>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChangeUser {
    /// Empty to remove it.
    pub email: Option<String>,
    pub role: Option<UserRole>,
}

#[derive(Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    /// A repository's address, in whose path `*` stands for any part of a name.
    pub pattern: String,
}

impl From<UserRole> for Role {
    fn from(role: UserRole) -> Self {
        match role {
            UserRole::Admin => Self::Admin,
            UserRole::Member => Self::Member,
            UserRole::Service => Self::Service,
        }
    }
}

async fn describe(app: &App, user: UserRecord) -> Result<User, ApiError> {
    Ok(User {
        grants: app.store().repositories(&user).await?,
        id: user.id.0,
        name: user.name,
        email: user.email,
        role: match user.role {
            Role::Admin => UserRole::Admin,
            Role::Member => UserRole::Member,
            Role::Service => UserRole::Service,
        },
        created_at: Time(user.created_at),
    })
}

/// List the users
#[utoipa::path(get, path = "/v1/users", tag = "admin", responses((status = 200, body = Page<User>)))]
pub(crate) async fn list_users(
    State(app): State<App>,
    _: Admin,
) -> Result<Json<Page<User>>, ApiError> {
    let mut users = Vec::new();
    for user in app.store().users().await? {
        users.push(describe(&app, user).await?);
    }
    Ok(Json(Page::whole(users)))
}

/// Add a user, who has no key and no grant yet
#[utoipa::path(post, path = "/v1/users", tag = "admin", request_body = AddUser,
    responses((status = 201, body = User)))]
pub(crate) async fn add_user(
    State(app): State<App>,
    Admin(caller): Admin,
    Json(AddUser { name, email, role }): Json<AddUser>,
) -> Result<(StatusCode, Json<User>), ApiError> {
    let new = NewUser { name, email, role: role.map_or(Role::Member, Role::from) };
    let user = app.store().add_user(Some(caller.user.id), new).await?;
    Ok((StatusCode::CREATED, Json(describe(&app, user).await?)))
}

/// Change a user's role or email address
#[utoipa::path(patch, path = "/v1/users/{name}", tag = "admin", params(("name" = String, Path)),
    request_body = ChangeUser, responses((status = 200, body = User)))]
pub(crate) async fn change_user(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(name): Path<String>,
    Json(ChangeUser { email, role }): Json<ChangeUser>,
) -> Result<Json<User>, ApiError> {
    let id = app.store().find_user(&name).await?.id;
    let change = UserChange { email, role: role.map(Role::from) };
    let user = app.store().change_user(Some(caller.user.id), id, change).await?;
    app.keys_changed();
    Ok(Json(describe(&app, user).await?))
}

/// Remove a user with their keys, grants and secrets, disable their bots and cancel their runs
#[utoipa::path(delete, path = "/v1/users/{name}", tag = "admin", params(("name" = String, Path)),
    responses((status = 200, body = User)))]
pub(crate) async fn remove_user(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(name): Path<String>,
) -> Result<Json<User>, ApiError> {
    let user = app.store().find_user(&name).await?;
    let id = user.id;
    app.store().remove_user(Some(caller.user.id), id).await?;
    app.keys_changed();
    app.automations.reload_all().await?;
    app.cancel_all(&app.store().active_runs_of(id).await?).await;
    app.engine.stop_lingering_of(id).await;
    Ok(Json(describe(&app, user).await?))
}

/// Let a user work on the repositories that a pattern covers
#[utoipa::path(post, path = "/v1/users/{name}/grants", tag = "admin",
    params(("name" = String, Path)), request_body = Grant, responses((status = 200, body = User)))]
pub(crate) async fn add_grant(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(name): Path<String>,
    Json(grant): Json<Grant>,
) -> Result<Json<User>, ApiError> {
    let user = app.store().find_user(&name).await?;
    app.store().grant(Some(caller.user.id), user.id, &grant.pattern).await?;
    Ok(Json(describe(&app, user).await?))
}

/// Take a grant back
#[utoipa::path(delete, path = "/v1/users/{name}/grants", tag = "admin",
    params(("name" = String, Path), Grant), responses((status = 200, body = User)))]
pub(crate) async fn remove_grant(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(name): Path<String>,
    Query(grant): Query<Grant>,
) -> Result<Json<User>, ApiError> {
    let user = app.store().find_user(&name).await?;
    app.store().remove_grant(Some(caller.user.id), user.id, &grant.pattern).await?;
    app.engine.stop_lingering_of(user.id).await;
    Ok(Json(describe(&app, user).await?))
}
