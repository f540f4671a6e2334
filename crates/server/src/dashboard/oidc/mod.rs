//! Signing in through OpenID Connect: the code flow with PKCE.
//!
//! A sealed cookie carries the attempt between its two requests, so any server can take the second.

mod provider;
mod token;

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Extension, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use drover_config::OidcSettings;
use drover_store::Role;
use jiff::Timestamp;
use ring::rand::{self, SystemRandom};
use serde::{Deserialize, Serialize};

use self::provider::Provider;
use self::token::Person;
use super::cookies::{self, OIDC};
use super::sign_in::{enter, expiry, sign_in_page};
use super::viewer::Look;
use super::{Form, Reply};
use crate::app::App;
use crate::error::{ApiError, Code};
use crate::http::Peer;

const CALLBACK: &str = "/sign-in/oidc/callback";
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(10);
/// The attempt has to fit in a cookie.
const MAX_NEXT_BYTES: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
    next: String,
    ends_at: Timestamp,
}

pub(super) fn routes() -> Router<App> {
    Router::new().route("/sign-in/oidc", get(begin)).route(CALLBACK, get(finish))
}

async fn begin(
    State(app): State<App>,
    Extension(look): Extension<Look>,
    Extension(Peer(peer)): Extension<Peer>,
    request: Parts,
    query: Form,
) -> Reply {
    let settings = settings(&app)?;
    app.rates.count(&format!("oidc {peer}"), app.config().server().requests_a_minute)?;
    let next = Some(query.get("next")).filter(|next| next.len() <= MAX_NEXT_BYTES);
    let attempt = Attempt {
        state: random()?,
        nonce: random()?,
        verifier: random()?,
        redirect_uri: format!("{}{CALLBACK}", crate::auth::base_url(&request, &app)),
        next: next.unwrap_or_default().to_owned(),
        ends_at: Timestamp::now() + ATTEMPT_LIFETIME,
    };
    let provider = match Provider::discover(&app, settings).await {
        Ok(provider) => provider,
        Err(error) => return refused(&app, &look, &attempt.next, error),
    };
    let mut response = Redirect::to(provider.address_for(&attempt)?.as_str()).into_response();
    let sealed = OIDC.seal(&serde_json::to_string(&attempt).map_err(ApiError::internal)?, &app);
    OIDC.set(&mut response, &sealed, ATTEMPT_LIFETIME, &app);
    Ok(response)
}

async fn finish(
    State(app): State<App>,
    Extension(look): Extension<Look>,
    Extension(Peer(peer)): Extension<Peer>,
    headers: HeaderMap,
    query: Form,
) -> Reply {
    let settings = settings(&app)?;
    app.rates.count(&format!("oidc {peer}"), app.config().server().requests_a_minute)?;
    let attempt = OIDC.read_sealed(&headers, &app).and_then(|it| serde_json::from_str(&it).ok());
    let attempt = attempt.filter(|attempt: &Attempt| {
        attempt.ends_at > Timestamp::now()
            && cookies::is_same(query.get("state"), &attempt.state, &app)
    });
    let Some(attempt) = attempt else {
        let error = forbidden("this sign-in took too long, or began in another browser");
        return refused(&app, &look, "", error.with_help("Try again.".to_owned()));
    };
    let mut response = match admit(&app, settings, &attempt, &query).await {
        Ok(token) => enter(&app, &headers, &token, &attempt.next).await?,
        Err(error) => refused(&app, &look, &attempt.next, error)?,
    };
    OIDC.clear(&mut response, &app);
    Ok(response)
}

/// Gives the new sign-in's token.
async fn admit(
    app: &App,
    settings: &OidcSettings,
    attempt: &Attempt,
    query: &Form,
) -> Result<String, ApiError> {
    if let Some(reason) = query.optional("error_description").or_else(|| query.optional("error")) {
        return Err(forbidden(&format!("the provider refused: {reason:.300}")));
    }
    let provider = Provider::discover(app, settings).await?;
    let person = provider.identify(attempt, query.get("code")).await?;
    let email = trusted_email(&person, settings)?;
    let token = app.store().sign_in_with_email(&email, role_of(&email, settings), expiry(app));
    token.await?.ok_or_else(|| {
        forbidden(&format!("`{email}` may not use this server"))
            .with_help("Ask an admin to add you.".to_owned())
    })
}

fn trusted_email(person: &Person, settings: &OidcSettings) -> Result<String, ApiError> {
    // Outside ASCII, two addresses can have the same lower case.
    let email = person.email.as_deref().filter(|email| email.is_ascii());
    let email = email.ok_or_else(|| forbidden("the provider gave no usable email address"))?;
    match person.is_email_verified() {
        Some(true) => {}
        None if settings.trust_emails => {}
        Some(false) => return Err(forbidden(&format!("`{email}` has not been verified"))),
        None => {
            let help = "If it vouches for all of its addresses, an admin can set `trust_emails` \
                        under [server.oidc].";
            let error = forbidden("the provider does not say whether it has verified your address");
            return Err(error.with_help(help.to_owned()));
        }
    }
    Ok(email.to_ascii_lowercase())
}

/// An entry for the address itself counts before one for its domain.
fn role_of(email: &str, settings: &OidcSettings) -> Option<Role> {
    let lists = [(&settings.admins, Role::Admin), (&settings.members, Role::Member)];
    [email, &email[email.find('@')?..]].into_iter().find_map(|entry| {
        lists.iter().find(|(list, _)| list.iter().any(|it| it == entry)).map(|(_, role)| *role)
    })
}

fn refused(app: &App, look: &Look, next: &str, mut error: ApiError) -> Reply {
    tracing::warn!(cause = ?error.message, "a sign-in failed");
    let mut form = Form::default().with("next", next);
    error.problems.clear();
    form.refuse_with("", error)?;
    sign_in_page(app, look, &form)
}

fn settings(app: &App) -> Result<&OidcSettings, ApiError> {
    let settings = app.config().server().oidc.as_ref();
    settings.ok_or_else(|| ApiError::new(Code::NotFound, "this server has no single sign-on"))
}

fn random() -> Result<String, ApiError> {
    let bytes = rand::generate::<[u8; 32]>(&SystemRandom::new()).map_err(ApiError::internal)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.expose()))
}

fn forbidden(message: &str) -> ApiError {
    ApiError::new(Code::RoleForbidden, message)
}
