//! API keys. A new one is in the reply to its form, and nowhere else.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use jiff::{SignedDuration, Timestamp};

use crate::admin::Owner;
use crate::admin::keys::{ApiKey, CreateKey, KeyFilter, create_key, list_keys, revoke_key};
use crate::admin::users::{User, list_users};
use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, show};
use crate::extract::{Json, Path, Query};

#[derive(Template)]
#[template(path = "settings/keys.html")]
struct KeysPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    keys: Vec<ApiKey>,
    /// Empty unless the viewer may make keys for others.
    users: Vec<User>,
    made: Option<ApiKey>,
}

impl ApiKey {
    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end.0 <= Timestamp::now())
    }
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/settings/keys", get(list).post(create))
        .route("/settings/keys/{id}/revoke", post(revoke))
}

async fn list(State(app): State<App>, viewer: Viewer) -> Reply {
    render(app, &viewer, &blank(&viewer), None).await
}

async fn create(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let days = form.parsed::<u16>("days", "Choose one from the list.");
    let expires_at =
        days.map(|days| Timestamp::now() + SignedDuration::from_hours(24) * days.into());
    if !form.is_refused() {
        let (name, user) = (form.get("name").to_owned(), form.optional("user"));
        let request = Json(CreateKey { name, user, expires_at });
        match create_key(State(app.clone()), Owner::of(&viewer)?, request).await {
            Ok((_, Json(made))) => return render(app, &viewer, &blank(&viewer), Some(made)).await,
            Err(error) => form.refuse_with("name", error)?,
        }
    }
    render(app, &viewer, &form, None).await
}

async fn revoke(State(app): State<App>, id: Path<String>, Posted { viewer, .. }: Posted) -> Reply {
    let Json(key) = revoke_key(State(app), Owner::of(&viewer)?, id).await?;
    viewer.redirect("/settings/keys", &format!("Revoked “{}”.", key.name))
}

fn blank(viewer: &Viewer) -> Form {
    Form::default().with("user", &viewer.user.name).with("days", 90)
}

async fn render(app: App, viewer: &Viewer, form: &Form, made: Option<ApiKey>) -> Reply {
    let all = Query(KeyFilter { user: None });
    let mut keys = list_keys(State(app.clone()), Owner::of(viewer)?, all).await?.0.items;
    keys.sort_by_key(|key| key.revoked_at.is_some() || key.has_expired());
    let users = match viewer.admin() {
        Ok(admin) => list_users(State(app), admin).await?.0.items,
        Err(_) => Vec::new(),
    };
    form_page(&KeysPage { viewer, form, keys, users, made }, form)
}
