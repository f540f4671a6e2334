//! Who is asking.

use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::request::Parts;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{Source, UserId};
use drover_store::Principal;
use url::Url;

use crate::app::App;
use crate::bots::LocalKey;
use crate::error::{ApiError, Code};

/// The holder of a valid key, within its rate limit.
#[derive(Clone)]
pub(crate) struct Caller {
    principal: Principal,
    key: String,
    /// Where this caller finds the server.
    pub base_url: String,
    /// What the runs that it starts are counted under.
    pub source: Source,
}

pub(crate) struct Admin(pub Caller);

impl Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

impl Caller {
    /// The same caller with today's role, if the key still works.
    pub(crate) async fn renewed(&self, app: &App) -> Result<Self, ApiError> {
        Ok(Self { principal: authenticate(app, &self.key).await?, ..self.clone() })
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
        let principal = authenticate(app, &key).await?;
        tracing::Span::current().record("user", principal.user.id.0);
        let settings = app.config().server();
        app.rates.count(&principal.key_id, settings.requests_a_minute)?;
        let reached_at = settings.public_url.is_none().then(|| origin(request)).flatten();
        let base_url = reached_at.unwrap_or_else(|| app.base_url.clone());
        Ok(Self { principal, key, base_url, source: claimed_source(request) })
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(request, app).await?;
        if !caller.is_admin() {
            return Err(ApiError::new(Code::RoleForbidden, "only an admin may do this"));
        }
        Ok(Self(caller))
    }
}

async fn authenticate(app: &App, key: &str) -> Result<Principal, ApiError> {
    app.store().authenticate(key).await?.ok_or_else(|| {
        ApiError::new(Code::ApiKeyNotFound, "the API key is unknown, revoked or expired")
    })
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
