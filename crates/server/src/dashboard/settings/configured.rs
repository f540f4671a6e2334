//! What `config.toml` sets up: models, environments and connections.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_config::ModelEntry;

use super::word;
use crate::admin::connections::{Connection, list_connections, test_connection};
use crate::admin::environments::{NamedEnvironment, list_environments};
use crate::admin::models::{TestModel, test_model};
use crate::app::App;
use crate::dashboard::wording::label;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, page, show};
use crate::extract::{Json, Path};

#[derive(Template)]
#[template(path = "settings/models.html")]
struct ModelsPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    file: String,
    models: Vec<ModelEntry>,
    has_default: bool,
}

#[derive(Template)]
#[template(path = "settings/environments.html")]
struct EnvironmentsPage<'a> {
    viewer: &'a Viewer,
    file: String,
    environments: Vec<NamedEnvironment>,
}

#[derive(Template)]
#[template(path = "settings/connections.html")]
struct ConnectionsPage<'a> {
    viewer: &'a Viewer,
    form: &'a Form,
    file: String,
    configured: Vec<Connection>,
    others: Vec<Connection>,
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/settings/models", get(models).post(try_model))
        .route("/settings/environments", get(environments))
        .route("/settings/connections", get(connections).post(try_connection))
}

async fn models(State(app): State<App>, viewer: Viewer) -> Reply {
    render_models(&app, &viewer, &Form::default())
}

async fn try_model(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let request = Json(TestModel { model: form.optional("model") });
    match test_model(State(app.clone()), viewer.admin()?, request).await {
        Ok(Json(test)) => {
            let done = format!("{} answered: “{:.80}”", form.get("model"), test.answer.trim());
            return viewer.redirect("/settings/models", &done);
        }
        Err(error) => form.refuse_with("", error)?,
    }
    render_models(&app, &viewer, &form)
}

fn render_models(app: &App, viewer: &Viewer, form: &Form) -> Reply {
    let (models, has_default) = (app.config().models(), app.config().model(None).is_ok());
    form_page(
        &ModelsPage { viewer, form, file: config_file(app, viewer), models, has_default },
        form,
    )
}

async fn environments(State(app): State<App>, viewer: Viewer) -> Reply {
    let file = config_file(&app, &viewer);
    let environments = list_environments(State(app), viewer.caller.clone()).await?.0.items;
    page(&EnvironmentsPage { viewer: &viewer, file, environments })
}

async fn connections(State(app): State<App>, viewer: Viewer) -> Reply {
    render_connections(app, &viewer, &Form::default()).await
}

async fn try_connection(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let service = form.get("service").to_owned();
    match test_connection(State(app.clone()), viewer.admin()?, Path(service.clone())).await {
        Ok(Json(test)) => {
            let done = format!("{} works. The server is {} there.", label(&service), test.account);
            return viewer.redirect("/settings/connections", &done);
        }
        Err(error) => form.refuse_with("", error)?,
    }
    render_connections(app, &viewer, &form).await
}

async fn render_connections(app: App, viewer: &Viewer, form: &Form) -> Reply {
    let file = config_file(&app, viewer);
    let all = list_connections(State(app), viewer.admin()?).await.0.items;
    let (configured, others) = all.into_iter().partition(|it| it.configured);
    form_page(&ConnectionsPage { viewer, form, file, configured, others }, form)
}

/// Only an admin learns the host's paths.
pub(super) fn config_file(app: &App, viewer: &Viewer) -> String {
    match viewer.is_admin() {
        true => app.config().file().display().to_string(),
        false => "config.toml".to_owned(),
    }
}
