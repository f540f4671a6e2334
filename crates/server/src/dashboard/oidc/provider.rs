//! The requests to an identity provider. Nothing is cached, so a change of its keys needs no care.

use std::fmt::Display;
use std::time::Duration;

use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::{Builder, Request};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use drover_config::OidcSettings;
use drover_sandbox::Reach;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::Attempt;
use super::token::{self, Expected, KeySet, Person};
use crate::app::App;
use crate::dashboard::show::segment;
use crate::error::{ApiError, Code};
use crate::outbound;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Provider<'a> {
    app: &'a App,
    settings: &'a OidcSettings,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

impl<'a> Provider<'a> {
    pub(super) async fn discover(
        app: &'a App,
        settings: &'a OidcSettings,
    ) -> Result<Self, ApiError> {
        let url = format!("{}/.well-known/openid-configuration", settings.issuer);
        let metadata: Metadata = fetch(app, &url, Request::builder(), String::new()).await?;
        if metadata.issuer.trim_end_matches('/') != settings.issuer {
            return Err(failed(format!("it calls itself `{}`", metadata.issuer)));
        }
        Ok(Self { app, settings, metadata })
    }

    /// Where the browser goes.
    pub(super) fn address_for(&self, attempt: &Attempt) -> Result<Url, ApiError> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, attempt.verifier.as_bytes()));
        let query = [
            ("response_type", "code"),
            ("scope", "openid email"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &attempt.redirect_uri),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let endpoint = confidential(&self.metadata.authorization_endpoint)?;
        Url::parse_with_params(endpoint, query).map_err(failed)
    }

    /// Who the browser that brought `code` belongs to.
    pub(super) async fn identify(&self, attempt: &Attempt, code: &str) -> Result<Person, ApiError> {
        let Self { app, settings, metadata } = self;
        let (request, body) = self.token_request(attempt, code)?;
        let tokens: Tokens = fetch(app, &metadata.token_endpoint, request, body).await?;
        let keys: KeySet =
            fetch(app, &metadata.jwks_uri, Request::builder(), String::new()).await?;
        let expected = Expected {
            issuer: &metadata.issuer,
            client: &settings.client_id,
            nonce: &attempt.nonce,
        };
        let person = token::verify(&tokens.id_token, &keys, &expected)
            .map_err(|fault| failed(format!("its ID token {fault}")))?;

        // Some providers keep all but the subject out of the token.
        let is_thin = person.email.is_none() || person.is_email_verified().is_none();
        let (true, Some(url), Some(access)) =
            (is_thin, &metadata.userinfo_endpoint, tokens.access_token)
        else {
            return Ok(person);
        };
        let request = Request::builder().header(AUTHORIZATION, format!("Bearer {access}"));
        let fuller: Person = fetch(app, url, request, String::new()).await?;
        if fuller.sub != person.sub {
            return Err(failed("it described somebody else"));
        }
        Ok(if fuller.email.is_some() { fuller } else { person })
    }

    fn token_request(&self, attempt: &Attempt, code: &str) -> Result<(Builder, String), ApiError> {
        let (client, form) = (&self.settings.client_id, "application/x-www-form-urlencoded");
        let mut request = Request::builder().method("POST").header(CONTENT_TYPE, form);
        let mut body = form_urlencoded::Serializer::new(String::new());
        body.append_pair("grant_type", "authorization_code")
            .append_pair("code", code)
            .append_pair("redirect_uri", &attempt.redirect_uri)
            .append_pair("code_verifier", &attempt.verifier);
        let Some(variable) = &self.settings.client_secret_env else {
            return Ok((request, body.append_pair("client_id", client).finish()));
        };
        let secret = self.app.config().secret(variable);
        let secret = secret.ok_or_else(|| failed(format!("`{variable}` is not set")))?;
        let methods = self.metadata.token_endpoint_auth_methods_supported.as_ref();
        if methods.is_none_or(|methods| methods.iter().any(|it| it == "client_secret_basic")) {
            let login = format!("{}:{}", segment(client), segment(secret.expose()));
            request =
                request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
        } else {
            body.append_pair("client_id", client).append_pair("client_secret", secret.expose());
        }
        Ok((request, body.finish()))
    }
}

async fn fetch<T: DeserializeOwned>(
    app: &App,
    url: &str,
    request: Builder,
    body: String,
) -> Result<T, ApiError> {
    let request = request.header(ACCEPT, "application/json").body(body.into_bytes());
    let request = request.map_err(failed)?;
    // The operator named it, so it may be on a private network.
    let sent = app.courier.send(request, confidential(url)?, Reach::Private, MAX_REPLY_BYTES);
    let reply = tokio::time::timeout(TIMEOUT, sent).await.map_err(|_| failed("it is silent"))?;
    let (status, body) = reply.map_err(|error| failed(outbound::describe(&error)))?;
    if status != 200 {
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        let code = refusal["error"].as_str().map(|code| format!(" (`{code:.64}`)"));
        return Err(failed(format!("it answered {status}{}", code.unwrap_or_default())));
    }
    // The parser's own message could quote a token.
    serde_json::from_slice(&body).map_err(|_| failed("its reply is not that of OpenID Connect"))
}

fn confidential(url: &str) -> Result<&str, ApiError> {
    let url = Some(url).filter(|url| OidcSettings::is_confidential(url));
    url.ok_or_else(|| failed("one of its addresses is not https://"))
}

fn failed(cause: impl Display) -> ApiError {
    ApiError::new(Code::UpstreamError, format!("the provider could not sign you in: {cause}"))
        .with_help(
            "If that goes on, an admin should check [server.oidc] in config.toml.".to_owned(),
        )
}
