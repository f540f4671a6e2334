//! What can be changed about an automation beside its definition: its key, its scope, its end.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_protocol::BotScope;

use super::{Shown, required, url_of};
use crate::app::App;
use crate::automations::definitions::delete_automation;
use crate::automations::switches::{NewScope, rotate_automation_key, set_automation_scope};
use crate::automations::wire::Automation;
use crate::dashboard::{Posted, Reply, Viewer, page, wording};
use crate::extract::{Json, Path};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/{name}/settings", get(settings))
        .route("/automations/{name}/key", post(rotate))
        .route("/automations/{name}/scope", post(set_scope))
        .route("/automations/{name}/delete", post(delete))
}

#[derive(Template)]
#[template(path = "automations/settings.html")]
struct Settings {
    viewer: Viewer,
    it: Shown,
    /// Only in the reply that made it, which is why that is no redirect.
    key: Option<String>,
    is_new: bool,
    warnings: Vec<String>,
    /// Whoever it runs as has been removed.
    is_orphan: bool,
}

impl Settings {
    async fn of(app: &App, viewer: Viewer, name: &str) -> Result<Self, crate::error::ApiError> {
        let it = Shown::find(app, &viewer, name).await?;
        let is_orphan = app.store().user(it.record.runs_as).await?.is_none();
        Ok(Self { viewer, it, key: None, is_new: false, warnings: Vec::new(), is_orphan })
    }

    fn hook(&self) -> String {
        format!("{}/hooks/bots/{}", self.viewer.base_url, self.it.record.name)
    }

    fn example(&self) -> String {
        let key = self.key.as_deref().unwrap_or("$KEY");
        format!("curl -H \"Authorization: Bearer {key}\" -d 'Any text' \\\n  {}", self.hook())
    }

    fn takes_calls(&self) -> bool {
        self.it.bot.spec.triggers.iter().any(|trigger| trigger.on == drover_bot::WEBHOOK)
    }

    fn is_at(&self, scope: BotScope) -> bool {
        self.it.record.scope == scope
    }

    fn may_delete(&self) -> bool {
        self.it.may_change() || self.is_orphan && self.viewer.is_admin()
    }
}

async fn settings(State(app): State<App>, viewer: Viewer, Path(name): Path<String>) -> Reply {
    page(&Settings::of(&app, viewer, &name).await?)
}

pub(super) async fn with_key(
    app: &App,
    mut viewer: Viewer,
    saved: Automation,
    is_new: bool,
) -> Reply {
    viewer.path = url_of(&saved.name) + "/settings";
    let (key, warnings) = (saved.webhook.key, saved.warnings);
    page(&Settings { key, is_new, warnings, ..Settings::of(app, viewer, &saved.name).await? })
}

async fn rotate(
    State(app): State<App>,
    name: Path<String>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    let Json(saved) =
        rotate_automation_key(State(app.clone()), viewer.caller.clone(), name).await?;
    with_key(&app, viewer, saved, false).await
}

async fn set_scope(
    State(app): State<App>,
    name: Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let (caller, scope) = (viewer.caller.clone(), NewScope { scope: required(&form, "scope")? });
    let Json(saved) = set_automation_scope(State(app.clone()), caller, name, Json(scope)).await?;
    if saved.webhook.key.is_some() {
        return with_key(&app, viewer, saved, false).await;
    }
    viewer.redirect(&(url_of(&saved.name) + "/settings"), "Saved.")
}

async fn delete(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    delete_automation(State(app), viewer.caller.clone(), Path(name.clone())).await?;
    viewer.redirect("/automations", &format!("Deleted {name}."))
}
