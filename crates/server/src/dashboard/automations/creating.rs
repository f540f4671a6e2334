//! A new automation: from a template, from a description or from nothing.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use drover_protocol::BotScope;

use super::editing::{Editing, check_anyway};
use super::form::{self, Editor, definition_of, fill, next_times};
use super::{required, settings, url_of};
use crate::app::App;
use crate::automations::definitions::create_automation;
use crate::automations::drafts::{DraftRequest, draft_automation};
use crate::automations::wire::Written;
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, markdown};
use crate::error::{ApiError, Code};
use crate::extract::Json;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/new", get(choose))
        .route("/automations/new/draft", post(draft).get(choose))
        .route("/automations/new/form", get(begin).post(create))
        .route("/automations/new/times", get(times))
}

#[derive(Template)]
#[template(path = "automations/new.html")]
struct Choice<'a> {
    viewer: Viewer,
    form: &'a Form,
    /// Those that fit the form, and those that need a folder.
    templates: (Vec<drover_bot::Template>, Vec<drover_bot::Template>),
}

fn choice(viewer: Viewer, form: &Form) -> Reply {
    let templates = drover_bot::Template::all().partition(|it| it.bot().is_some());
    form_page(&Choice { viewer, form, templates }, form)
}

async fn choose(viewer: Viewer) -> Reply {
    choice(viewer, &Form::default())
}

fn editor(app: &App, viewer: Viewer, form: &Form, origin: &str) -> Reply {
    let editor = Editor::of(app, form)?;
    form_page(&Editing { viewer, form, editor, edited: None, overtaken: None, origin }, form)
}

fn fresh(definition: form::Definition) -> Form {
    fill(definition).with("scope", "private").with("enabled", "true")
}

async fn begin(State(app): State<App>, viewer: Viewer, query: Form) -> Reply {
    let Some(name) = query.optional("template") else {
        return editor(&app, viewer, &fresh(form::Definition::new()), "");
    };
    let template = drover_bot::Template::all().find(|it| it.name == name);
    let template =
        template.ok_or_else(|| ApiError::new(Code::NotFound, "there is no such template"))?;
    let bot = template.bot().ok_or_else(|| {
        ApiError::invalid("this template has files of its own, and so needs a folder")
            .with_help(format!("Run `drover init {name} --template {name}`, then `drover deploy`."))
    })?;
    let has_examples = !bot.spec.repos.is_empty() || !bot.spec.channels.is_empty();
    let origin = match has_examples {
        true => "The template's repositories and channels are examples. Put in your own.",
        false => "",
    };
    editor(&app, viewer, &fresh(definition_of(&bot)), origin)
}

async fn draft(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let zone = form.optional("zone").map(|zone| format!("The user's time zone is {zone}."));
    let request = DraftRequest {
        description: form.get("description").to_owned(),
        context: zone.unwrap_or_default(),
        model: None,
        scope: BotScope::Private,
    };
    match draft_automation(State(app.clone()), viewer.caller.clone(), Json(request)).await {
        Ok(Json(draft)) => {
            let origin = "The model drafted this, and nothing is saved yet. Read it through first.";
            editor(&app, viewer, &fresh(draft.automation), origin)
        }
        Err(mut error) => {
            // They are about the model's draft, which is not shown.
            error.problems.clear();
            form.refuse_with("description", error)?;
            choice(viewer, &form)
        }
    }
}

async fn create(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    if form::take_step(&mut form)? {
        return editor(&app, viewer, &form, "");
    }
    let definition = form::read(&mut form)?;
    if form.is_refused() {
        check_anyway(&app, &mut form, &definition)?;
        return editor(&app, viewer, &form, "");
    }
    let mut written = definition.clone();
    written.insert("scope".to_owned(), required::<String>(&form, "scope")?.into());
    written.insert("enabled".to_owned(), form.holds("enabled", "true").into());
    let caller = viewer.caller.clone();
    match create_automation(State(app.clone()), caller, Json(Written(written))).await {
        Ok((_, Json(made))) if has_webhook(&definition) => {
            settings::with_key(&app, viewer, made, true).await
        }
        Ok((_, Json(made))) => viewer.redirect(&url_of(&made.name), "Created."),
        Err(error) => {
            form::mark(&mut form, &definition, error)?;
            editor(&app, viewer, &form, "")
        }
    }
}

fn has_webhook(definition: &form::Definition) -> bool {
    let triggers = definition.get("triggers").and_then(|it| it.as_array());
    triggers.into_iter().flatten().any(|trigger| trigger["on"] == drover_bot::WEBHOOK)
}

/// Plain text, for the form's script.
async fn times(_: Viewer, query: Form) -> Reply {
    Ok(next_times(query.optional("schedule"), query.optional("timezone")).into_response())
}
