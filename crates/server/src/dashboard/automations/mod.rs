//! `/automations`

mod creating;
mod editing;
mod form;
mod list;
mod memory;
mod overview;
mod revisions;
mod runs;
mod settings;
mod testing;

use axum::Router;
use drover_bot::Bot;
use drover_protocol::BotScope;
use drover_store::{BotRecord, FolderSource};

pub(super) use self::form::next_times;
use super::{Viewer, show};
use crate::app::App;
use crate::automations::registry;
use crate::error::ApiError;

pub(super) fn routes() -> Router<App> {
    list::routes()
        .merge(creating::routes())
        .merge(editing::routes())
        .merge(overview::routes())
        .merge(runs::routes())
        .merge(revisions::routes())
        .merge(memory::routes())
        .merge(settings::routes())
        .merge(testing::routes())
}

pub(super) fn url_of(name: &str) -> String {
    format!("/automations/{}", show::segment(name))
}

/// An automation as the viewer sees it, for the head that all its pages share. The API decides
/// what is allowed; this only leaves out the buttons that it would refuse.
struct Shown {
    url: String,
    record: BotRecord,
    bot: Bot,
    source: Option<FolderSource>,
    is_paused: bool,
    may_manage: bool,
    may_disable: bool,
}

impl Shown {
    async fn find(app: &App, viewer: &Viewer, name: &str) -> Result<Self, ApiError> {
        let record = registry(app).visible(viewer, name).await?;
        let pauses = app.store().pauses().await?;
        Ok(Self {
            url: url_of(name),
            bot: registry(app).revision(viewer, &record, record.revision).await?,
            source: registry(app).source(&record).await?,
            is_paused: is_paused(&pauses, name),
            may_manage: viewer.may_manage_bot(&record),
            may_disable: viewer.may_disable_bot(&record) && record.folder.is_none(),
            record,
        })
    }

    /// An edit here would be lost at the folder's next deploy.
    fn is_from_folder(&self) -> bool {
        self.source.is_some() || self.record.folder.is_some() || !self.bot.files.is_empty()
    }

    /// All but its definition, for one that was deployed.
    fn may_change(&self) -> bool {
        self.may_manage && self.record.folder.is_none()
    }

    fn may_edit(&self) -> bool {
        self.may_manage && !self.is_from_folder()
    }

    fn commit(&self) -> Option<&str> {
        self.source.as_ref()?.commit.as_deref()
    }

    fn scope(&self) -> &'static str {
        scope_name(self.record.scope)
    }

    fn at(&self, below: &str) -> String {
        format!("{}/{below}", self.url)
    }
}

fn is_paused(pauses: &[Option<String>], name: &str) -> bool {
    pauses.iter().any(|bot| bot.as_deref().is_none_or(|bot| bot == name))
}

fn scope_name(scope: BotScope) -> &'static str {
    match scope {
        BotScope::Private => "Private",
        BotScope::TeamVisible => "Team visible",
        BotScope::TeamOwned => "Team owned",
    }
}

/// A field's value as the API's type, or a refusal of the request.
fn required<T: serde::de::DeserializeOwned>(form: &super::Form, name: &str) -> Result<T, ApiError> {
    let text = form.trimmed(name);
    let value = serde_json::from_str(text).or_else(|_| serde_json::from_value(text.into()));
    value.map_err(|_| ApiError::invalid(format!("the form's `{name}` cannot be used")))
}
