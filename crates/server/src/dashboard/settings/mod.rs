//! Settings. What the API can change is changed here; what lives in a file is shown with its key.

mod accounts;
mod audit;
mod configured;
mod keys;
mod policy;
mod secrets;
mod users;

use axum::Router;
use axum::routing::get;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::{Form, Viewer};
use crate::app::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/settings", get(async |viewer: Viewer| viewer.redirect("/settings/keys", "")))
        .merge(keys::routes())
        .merge(secrets::routes())
        .merge(accounts::routes())
        .merge(users::routes())
        .merge(configured::routes())
        .merge(policy::routes())
        .merge(audit::routes())
}

/// One of the API's choices, by the word that the API has for it.
fn chosen<T: DeserializeOwned>(form: &mut Form, field: &str) -> Option<T> {
    let choice = T::deserialize(StrDeserializer::<Error>::new(&form.optional(field)?));
    choice.inspect_err(|_| form.refuse(field, "Choose one from the list.")).ok()
}

fn word(choice: impl Serialize) -> String {
    serde_json::to_value(choice).unwrap_or_default().as_str().unwrap_or_default().to_owned()
}
