//! Secrets. No page holds a value, not even a form that is refused.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};

use super::{chosen, word};
use crate::admin::Owner;
use crate::admin::secrets::{InScope, Secret, SetSecret, list_secrets, remove_secret, set_secret};
use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, show};
use crate::extract::{Json, Path, Query};

#[derive(Template)]
#[template(path = "settings/secrets.html")]
struct SecretsPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    secrets: Vec<Secret>,
    /// Those in which the viewer may store one.
    scopes: Vec<String>,
}

impl SecretsPage<'_> {
    fn may_change(&self, secret: &Secret) -> bool {
        self.viewer.is_admin() || self.scopes.contains(&secret.scope)
    }

    fn reach(&self, scope: &str) -> String {
        match scope.split_once(':') {
            Some(("user", name)) if name == self.viewer.user.name => "Your runs".to_owned(),
            Some(("user", name)) => format!("Runs of {name}"),
            Some(("environment", name)) => format!("Environment {name}"),
            Some((_, name)) => format!("Automation {name}"),
            None => "The whole team".to_owned(),
        }
    }
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/settings/secrets", get(list).post(store))
        .route("/settings/secrets/{name}/delete", post(delete))
}

async fn list(State(app): State<App>, viewer: Viewer) -> Reply {
    render(app, &viewer, &Form::default()).await
}

async fn store(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let (name, typed) = (form.trimmed("name").to_owned(), form.get("value"));
    // As on the command line, one line loses its end and several are kept as they are.
    let value = typed.strip_suffix('\n').filter(|line| !line.contains('\n')).unwrap_or(typed);
    let value = value.to_owned();
    form.set("value", "");
    let kind = chosen(&mut form, "kind");
    if !form.is_refused() {
        let brokered = |field| form.optional(field).filter(|_| form.holds("kind", "brokered"));
        let (url, header) = (brokered("url"), brokered("header"));
        let request = Json(SetSecret { value, scope: form.optional("scope"), kind, url, header });
        match set_secret(State(app.clone()), Owner::of(&viewer)?, Path(name), request).await {
            Ok(Json(secret)) => {
                let done = format!("Stored {}. It applies from the next run.", secret.name);
                return viewer.redirect("/settings/secrets", &done);
            }
            Err(error) => form.refuse_with("name", error)?,
        }
    }
    render(app, &viewer, &form).await
}

async fn delete(
    State(app): State<App>,
    name: Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let scope = Query(InScope { scope: form.optional("scope") });
    let Json(removed) = remove_secret(State(app), Owner::of(&viewer)?, name, scope).await?;
    viewer.redirect("/settings/secrets", &format!("Deleted {}.", removed.name))
}

async fn render(app: App, viewer: &Viewer, form: &Form) -> Reply {
    let secrets = list_secrets(State(app.clone()), Owner::of(viewer)?).await?.0.items;
    let mut scopes = vec![format!("user:{}", viewer.user.name)];
    if viewer.is_admin() {
        let environments = app.config().environments().iter();
        scopes.push("team".to_owned());
        scopes.extend(environments.map(|it| format!("environment:{}", it.name)));
    }
    let bots = app.store().bots().await?.into_iter().filter(|bot| viewer.may_manage_bot(bot));
    scopes.extend(bots.map(|bot| format!("bot:{}", bot.name)));
    form_page(&SecretsPage { viewer, form, secrets, scopes }, form)
}
