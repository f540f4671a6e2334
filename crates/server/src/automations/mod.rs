//! `/v1/automations`. The rules are the registry's; here is only their wire format.

pub(crate) mod definitions;
mod deploys;
pub(crate) mod drafts;
pub(crate) mod history;
pub(crate) mod memory;
pub(crate) mod switches;
pub(crate) mod testing;
pub(crate) mod wire;

use drover_bot::{Registry, RegistryError, Saved};
use drover_store::BotRecord;

use self::wire::Automation;
use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::Json;
use crate::routes::Routes;

pub(crate) fn routes() -> Routes {
    definitions::routes()
        .merge(switches::routes())
        .merge(deploys::routes())
        .merge(history::routes())
        .merge(drafts::routes())
        .merge(memory::routes())
        .merge(testing::routes())
}

pub(crate) fn registry(app: &App) -> Registry<'_> {
    let (workspaces, hosts) = (app.engine.workspaces(), app.engine.runner().hosts());
    Registry { store: app.store(), config: app.config(), workspaces, hosts }
}

pub(crate) async fn visible(app: &App, caller: &Caller, name: &str) -> Result<BotRecord, ApiError> {
    Ok(registry(app).visible(caller, name).await?)
}

pub(crate) async fn managed(app: &App, caller: &Caller, name: &str) -> Result<BotRecord, ApiError> {
    Ok(registry(app).managed(caller, name).await?)
}

/// Puts a change into force, and describes what it left.
async fn changed(app: &App, caller: &Caller, saved: Saved) -> Result<Json<Automation>, ApiError> {
    app.automations.reload(&saved.record.name).await?;
    let revision = saved.record.revision;
    Automation::of(app, caller, saved, revision).await.map(Json)
}

impl From<RegistryError> for ApiError {
    fn from(error: RegistryError) -> Self {
        let code = match error {
            RegistryError::Store(error) => return error.into(),
            RegistryError::Refused(problems) => return problems.into(),
            RegistryError::Forbidden(_) => Code::RoleForbidden,
            RegistryError::ReadOnly(_) | RegistryError::Deployed(_) => Code::Conflict,
        };
        Self::new(code, &error).with_help(error.help())
    }
}
