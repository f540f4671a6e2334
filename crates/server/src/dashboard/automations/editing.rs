//! Changing an automation's definition, without overwriting what another has saved meanwhile.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use drover_bot::{Bot, Problem, Problems};

use super::form::{self, Control, Definition, Editor, OTHER, definition_of, fill, merge};
use super::{Shown, required};
use crate::app::App;
use crate::automations::definitions::edit_automation;
use crate::automations::registry;
use crate::automations::wire::Written;
use crate::dashboard::{Form, Html, Posted, Reply, Viewer, form_page, show, wording};
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/automations/{name}/edit", get(begin).post(save))
}

#[derive(Template)]
#[template(path = "automations/form.html")]
pub(super) struct Editing<'a> {
    pub viewer: Viewer,
    pub form: &'a Form,
    pub editor: Editor,
    /// Absent for one that is new.
    pub edited: Option<&'a Shown>,
    pub overtaken: Option<Overtaken>,
    /// A word on where the values came from.
    pub origin: &'a str,
}

/// What was saved while the form was open.
pub(super) struct Overtaken {
    by: String,
    at: jiff::Timestamp,
    changes: Html,
}

impl Editing<'_> {
    fn action(&self) -> String {
        self.edited.map_or_else(|| "/automations/new/form".to_owned(), |it| it.at("edit"))
    }
}

fn editor(
    app: &App,
    viewer: Viewer,
    it: &Shown,
    form: &Form,
    overtaken: Option<Overtaken>,
) -> Reply {
    let editor = Editor::of(app, form)?;
    form_page(&Editing { viewer, form, editor, edited: Some(it), overtaken, origin: "" }, form)
}

async fn editable(app: &App, viewer: &Viewer, name: &str) -> Result<Shown, ApiError> {
    registry(app).editable(viewer, name).await?;
    Shown::find(app, viewer, name).await
}

fn read_only() -> ApiError {
    ApiError::new(Code::Conflict, "this automation was deployed from a folder, and is read-only")
        .with_help("Change the folder, and run `drover deploy`.".to_owned())
}

async fn begin(State(app): State<App>, viewer: Viewer, Path(name): Path<String>) -> Reply {
    let it = editable(&app, &viewer, &name).await?;
    if it.is_from_folder() {
        return Err(read_only());
    }
    let form = fill(definition_of(&it.bot)).with("revision", it.record.revision);
    editor(&app, viewer, &it, &form, None)
}

async fn save(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let it = editable(&app, &viewer, &name).await?;
    let revision: u32 = required(&form, "revision")?;
    let base = registry(&app).revision(&viewer, &it.record, revision).await?;
    let earlier = definition_of(&base);
    form.set("name", &name);
    if form.all(OTHER).is_empty() {
        form.set(OTHER, fill(earlier.clone()).get(OTHER));
    }
    if form::take_step(&mut form)? {
        return editor(&app, viewer, &it, &form, None);
    }
    let mut definition = form::read(&mut form)?;
    form::keep_order(&mut definition, &earlier);
    if it.is_from_folder() {
        form.refuse_with("", read_only())?;
    }
    if form.is_refused() {
        check_anyway(&app, &mut form, &definition)?;
        return editor(&app, viewer, &it, &form, None);
    }

    let mut written = definition.clone();
    written.insert("revision".to_owned(), revision.into());
    written.insert("note".to_owned(), form.trimmed("note").into());
    let (state, caller) = (State(app.clone()), viewer.caller.clone());
    match edit_automation(state, caller, Path(name.clone()), Json(Written(written))).await {
        Ok(Json(saved)) if saved.revision == revision => {
            viewer.redirect(&it.url, "Nothing has changed.")
        }
        Ok(Json(saved)) => {
            viewer.redirect(&it.url, &format!("Saved as revision {}.", saved.revision))
        }
        Err(error) => {
            let it = Shown::find(&app, &viewer, &name).await?;
            if error.code == Code::Conflict && it.record.revision != revision {
                return reconcile(&app, viewer, &it, &base, &definition, form.get("note")).await;
            }
            form::mark(&mut form, &definition, error)?;
            editor(&app, viewer, &it, &form, None)
        }
    }
}

/// Shows the form again on top of the newest revision, with both people's changes in it.
async fn reconcile(
    app: &App,
    viewer: Viewer,
    it: &Shown,
    base: &Bot,
    mine: &Definition,
    note: &str,
) -> Reply {
    let merged = merge(&definition_of(base), mine, &definition_of(&it.bot));
    let mut form = fill(merged.definition.clone());
    form.set("revision", it.record.revision);
    form.set("note", note);
    if !merged.contested.is_empty() {
        let help = "This is your version, and saving replaces theirs.";
        let contested = |key: &String| {
            Problem::new(key, format!("both of you changed `{key}`")).with_help(help.to_owned())
        };
        let problems = Problems(merged.contested.iter().map(contested).collect());
        form::mark(&mut form, &merged.definition, problems.into())?;
    }
    let newest = registry(app).revisions(&viewer, &it.record, it.record.revision, 1).await?.pop();
    let overtaken = Overtaken {
        by: newest.and_then(|(saved, _)| saved.author).unwrap_or_else(|| "Somebody".to_owned()),
        at: it.record.updated_at,
        changes: wording::changes(&it.bot.diff_from(base)),
    };
    let mut response = editor(app, viewer, it, &form, Some(overtaken))?;
    *response.status_mut() = StatusCode::CONFLICT;
    Ok(response)
}

/// For a form that cannot be saved as it is: marks its other problems too, so that one round of
/// mending is enough.
pub(super) fn check_anyway(
    app: &App,
    form: &mut Form,
    definition: &Definition,
) -> Result<(), ApiError> {
    match Written(definition.clone()).read().and_then(|it| it.bot.check(app.config())) {
        Ok(()) => Ok(()),
        Err(problems) => form::mark(form, definition, problems.into()),
    }
}
