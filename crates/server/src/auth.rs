//! Who is asking.

use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::request::Parts;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{Source, UserId};
use drover_store::Principal;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::app::App;
use crate::bots::LocalKey;
use crate::error::{ApiError, Code};

/// The holder of a valid key or sign-in, within its rate limit.
#[derive(Clone)]
pub(crate) struct Caller {
    principal: Principal,
    credential: Credential,
    /// Where this caller finds the server.
    pub base_url: String,
    /// What the runs that it starts are counted under.
    pub source: Source,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Credential {
    Key(String),
    /// The token in a browser's cookie, which only the dashboard reads.
    SignIn(String),
}

pub(crate) struct Admin(pub Caller);

impl Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

impl Caller {
    pub(crate) async fn of(
        credential: Credential,
        request: &Parts,
        app: &App,
    ) -> Result<Self, ApiError> {
        let principal = authenticate(app, &credential).await?;
        tracing::Span::current().record("user", principal.user.id.0);
        app.rates.count(&principal.key_id, app.config().server().requests_a_minute)?;
        let base_url = base_url(request, app);
        Ok(Self { principal, credential, base_url, source: claimed_source(request) })
    }

    pub(crate) fn credential(&self) -> &Credential {
        &self.credential
    }

    pub(crate) fn admin(&self) -> Result<Admin, ApiError> {
        if !self.is_admin() {
            return Err(ApiError::new(Code::RoleForbidden, "only an admin may do this"));
        }
        Ok(Admin(self.clone()))
    }

    /// The same caller with today's role, if the key still works.
    pub(crate) async fn renewed(&self, app: &App) -> Result<Self, ApiError> {
        Ok(Self { principal: authenticate(app, &self.credential).await?, ..self.clone() })
    }

    /// Whose things this caller's lists hold. `None`: everyone's.
    pub(crate) fn owner_filter(&self) -> Option<UserId> {
        (!self.is_admin()).then_some(self.user.id)
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let local = request.extensions.get().map(|LocalKey(key)| key.to_string());
        let key = local.or_else(|| presented_key(request)).ok_or_else(|| {
            ApiError::new(Code::Unauthorized, "this route needs an API key")
                .with_help("Send the header `Authorization: Bearer KEY`.".to_owned())
        })?;
        Self::of(Credential::Key(key), request, app).await
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        Caller::from_request_parts(request, app).await?.admin()
    }
}

async fn authenticate(app: &App, credential: &Credential) -> Result<Principal, ApiError> {
    match credential {
        Credential::Key(key) => app.store().authenticate(key).await?.ok_or_else(|| {
            ApiError::new(Code::ApiKeyNotFound, "the API key is unknown, revoked or expired")
        }),
        Credential::SignIn(token) => {
            let principal = app.store().signed_in(token).await?;
            principal.ok_or_else(|| ApiError::new(Code::Unauthorized, "you are signed out"))
        }
    }
}

/// Where the sender of `request` finds the server.
pub(crate) fn base_url(request: &Parts, app: &App) -> String {
    let reached_at = app.config().server().public_url.is_none().then(|| origin(request)).flatten();
    reached_at.unwrap_or_else(|| app.base_url.clone())
}

pub(crate) fn presented_key(request: &Parts) -> Option<String> {
    let (scheme, value) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().to_owned()),
        "basic" => {
            let login = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            login.split(':').next().map(str::to_owned)
        }
        _ => None,
    }
}

/// Only a client's own word, so it can never be a source that the server vouches for.
fn claimed_source(request: &Parts) -> Source {
    match request.headers.get("x-cursor-client-type").map(|kind| kind.as_bytes()) {
        Some(b"sdk") => Source::Sdk,
        Some(b"bench") => Source::Bench,
        _ => Source::Api,
    }
}

fn origin(request: &Parts) -> Option<String> {
    let host = request.headers.get(HOST)?.to_str().ok()?;
    Some(Url::parse(&format!("http://{host}")).ok()?.origin().ascii_serialization())
}
