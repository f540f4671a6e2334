//! `Idempotency-Key`: a repeated request gets what came of the first, and starts nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use axum::extract::{FromRequest, Request};
use drover_protocol::UserId;
use drover_store::{Receipt, RequestKey};
use ring::hmac;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex as Turnstile, OwnedMutexGuard};

use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{parse_json, read_body};
use crate::lock;

const MAX_KEY_BYTES: usize = 255;

/// A JSON body, and the key that it came with.
pub(crate) struct Keyed<T>(pub T, pub Idempotency);

/// The key's name and the request's digest.
pub(crate) struct Idempotency(Option<(String, String)>);

/// Until it is dropped, other requests with the same key wait.
#[derive(Default)]
pub(crate) struct Claim {
    pub key: Option<RequestKey>,
    /// Set if this request is a repeat.
    pub receipt: Option<Receipt>,
    _turn: Option<OwnedMutexGuard<()>>,
}

#[derive(Default)]
pub(crate) struct KeysInUse(Mutex<HashMap<UsersKey, Weak<Turnstile<()>>>>);

type UsersKey = (UserId, String);

impl<T: DeserializeOwned> FromRequest<App> for Keyed<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let name = request.headers().get("idempotency-key").map(|name| {
            let name = name.to_str().ok().filter(|name| (1..=MAX_KEY_BYTES).contains(&name.len()));
            name.map(str::to_owned).ok_or_else(|| {
                ApiError::invalid(format!(
                    "Idempotency-Key must be 1 to {MAX_KEY_BYTES} ASCII characters"
                ))
            })
        });
        let (name, path) = (name.transpose()?, request.uri().path().to_owned());
        let bytes = read_body(request, app).await?;
        let key = name.map(|name| (name, digest(app, &path, &bytes)));
        Ok(Self(parse_json(&bytes)?, Idempotency(key)))
    }
}

impl<T: DeserializeOwned> Keyed<T> {
    /// `once` was made up for one showing of a form. With other contents it is another request.
    pub(crate) fn of_form(
        app: &App,
        path: &str,
        once: &str,
        body: &Value,
    ) -> Result<Self, ApiError> {
        let bytes = body.to_string().into_bytes();
        let key = (!once.is_empty()).then(|| {
            let digest = digest(app, &format!("{path} {once}"), &bytes);
            (format!("form {digest}"), digest)
        });
        Ok(Self(parse_json(&bytes)?, Idempotency(key)))
    }
}

/// Keyed, or the stored digest would let anyone test guesses at the body's secrets.
fn digest(app: &App, path: &str, body: &[u8]) -> String {
    let mut digest = hmac::Context::with_key(&app.signing_key);
    digest.update(format!("request {path}\n").as_bytes());
    digest.update(body);
    hex::encode(digest.sign())
}

impl Idempotency {
    pub(crate) async fn claim(self, app: &App, caller: &Caller) -> Result<Claim, ApiError> {
        let Some((name, digest)) = self.0 else { return Ok(Claim::default()) };
        let key = RequestKey { user: caller.user.id, name, digest };
        let turn = app.keys_in_use.turnstile(&key).lock_owned().await;
        let receipt = app.store().receipt(&key).await?;
        if receipt.as_ref().is_some_and(|receipt| receipt.digest != key.digest) {
            let message = "this Idempotency-Key was used for a different request";
            return Err(ApiError::new(Code::IdempotencyConflict, message));
        }
        Ok(Claim { key: Some(key), receipt, _turn: Some(turn) })
    }
}

impl KeysInUse {
    fn turnstile(&self, key: &RequestKey) -> Arc<Turnstile<()>> {
        let mut keys = lock(&self.0);
        keys.retain(|_, turnstile| turnstile.strong_count() > 0);
        let entry = keys.entry((key.user, key.name.clone())).or_default();
        let turnstile = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&turnstile);
        turnstile
    }
}
