//! Users with their keys, secrets, accounts and usage; environments, connections and models; the
//! audit log. The store audits each change itself.

pub(crate) mod accounts;
pub(crate) mod audit;
pub(crate) mod connections;
pub(crate) mod environments;
pub(crate) mod keys;
pub(crate) mod models;
pub(crate) mod secrets;
pub(crate) mod usage;
pub(crate) mod users;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use drover_store::UserRecord;

use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::routes::Routes;

pub(crate) fn routes() -> Routes {
    users::routes()
        .merge(keys::routes())
        .merge(secrets::routes())
        .merge(environments::routes())
        .merge(connections::routes())
        .merge(models::routes())
        .merge(audit::routes())
        .merge(accounts::routes())
        .merge(usage::routes())
}

/// A caller with a key of their own. A sub-token must leave nothing behind that outlasts it.
pub(crate) struct Owner(Caller);

impl FromRequestParts<App> for Owner {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        Self::of(&Caller::from_request_parts(request, app).await?)
    }
}

impl Owner {
    pub(crate) fn of(caller: &Caller) -> Result<Self, ApiError> {
        if caller.is_sub_token {
            return Err(forbidden("a sub-token cannot manage keys, secrets or accounts"));
        }
        Ok(Self(caller.clone()))
    }

    /// The user called `name`, or else the caller. A member learns nothing of other names.
    async fn user(&self, app: &App, name: Option<&str>) -> Result<UserRecord, ApiError> {
        let own = &self.0.user;
        let is_own = |name: &&str| {
            [Some(&own.name), own.email.as_ref()].contains(&Some(&name.trim().to_lowercase()))
        };
        match name.filter(|name| !is_own(name)) {
            None => Ok(own.clone()),
            Some(name) if self.0.is_admin() => Ok(app.store().find_user(name).await?),
            Some(_) => Err(forbidden("only an admin may do this for another user")),
        }
    }
}

fn forbidden(message: &str) -> ApiError {
    ApiError::new(Code::RoleForbidden, message)
}
