//! `Idempotency-Key`: a repeated request gets what came of the first, and starts nothing.

use axum::extract::{FromRequest, Request};
use drover_store::{Receipt, RequestKey};
use ring::hmac;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{parse_json, read_body};

const MAX_KEY_BYTES: usize = 255;

/// A JSON body, and the key that it came with.
pub(crate) struct Keyed<T>(pub T, pub Idempotency);

/// The key's name and the request's digest.
pub(crate) struct Idempotency(Option<(String, String)>);

pub(crate) enum Attempt<T> {
    First(T),
    /// What came of the first request with this key.
    Repeat(Receipt),
}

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
    /// Does `work`, which must store the key with its change, unless that has been done.
    ///
    /// The store takes a key only once. So of requests that come together, at whichever fronts,
    /// all but one fail, and then find its receipt.
    pub(crate) async fn once<T, Work>(
        self,
        app: &App,
        caller: &Caller,
        work: impl FnOnce(Option<RequestKey>) -> Work,
    ) -> Result<Attempt<T>, ApiError>
    where
        Work: Future<Output = Result<T, ApiError>>,
    {
        let Some((name, digest)) = self.0 else { return Ok(Attempt::First(work(None).await?)) };
        let key = RequestKey { user: caller.user.id, name, digest };
        if let Some(receipt) = receipt(app, &key).await? {
            return Ok(Attempt::Repeat(receipt));
        }
        match work(Some(key.clone())).await {
            Ok(done) => Ok(Attempt::First(done)),
            Err(failure) => receipt(app, &key).await?.map(Attempt::Repeat).ok_or(failure),
        }
    }
}

async fn receipt(app: &App, key: &RequestKey) -> Result<Option<Receipt>, ApiError> {
    let receipt = app.store().receipt(key).await?;
    if receipt.as_ref().is_some_and(|receipt| receipt.digest != key.digest) {
        let message = "this Idempotency-Key was used for a different request";
        return Err(ApiError::new(Code::IdempotencyConflict, message));
    }
    Ok(receipt)
}
