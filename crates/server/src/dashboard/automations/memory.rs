//! An automation's notes. A save names the version that it began from, as the bot writes them too.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};

use super::{Shown, required, url_of};
use crate::app::App;
use crate::automations::memory::{
    IfVersion, MemoryChange, MemoryNote, OfNote, WriteNote, delete_note, get_note,
    list_memory_changes, list_notes, undo_memory_change, write_note,
};
use crate::dashboard::{
    Form, Html, Posted, Reply, Viewer, form_page, page, pages_of, show, wording,
};
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, Query};
use crate::paging::Paging;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/{name}/memory", get(list))
        .route("/automations/{name}/memory/new", get(begin).post(save))
        .route("/automations/{name}/memory/notes/{note}", get(open).post(save_open))
        .route("/automations/{name}/memory/notes/{note}/delete", post(delete))
        .route("/automations/{name}/memory/history/{number}/undo", post(undo))
}

#[derive(Template)]
#[template(path = "automations/memory.html")]
struct Memory {
    viewer: Viewer,
    it: Shown,
    notes: Vec<MemoryNote>,
    changes: Vec<MemoryChange>,
    pages: (String, String),
}

#[derive(Template)]
#[template(path = "automations/note.html")]
struct NotePage<'a> {
    viewer: Viewer,
    it: Shown,
    form: &'a Form,
    /// Absent for a note that is new.
    url: Option<String>,
    /// What was saved while the form was open.
    overtaken: Option<Html>,
}

impl Shown {
    fn note_url(&self, note: &str) -> String {
        self.at(&format!("memory/notes/{}", show::segment(note)))
    }
}

async fn list(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
    paging: Query<Paging>,
    query: Form,
) -> Reply {
    let (it, caller) = (Shown::find(&app, &viewer, &name).await?, viewer.caller.clone());
    let Json(notes) = list_notes(State(app.clone()), caller.clone(), Path(name.clone())).await?;
    let all = Query(OfNote { note: None });
    let Json(changes) = list_memory_changes(State(app), caller, Path(name), paging, all).await?;
    let pages = pages_of(&query, &it.at("memory"), changes.next_cursor);
    page(&Memory { viewer, it, notes: notes.items, changes: changes.items, pages })
}

async fn begin(State(app): State<App>, viewer: Viewer, Path(name): Path<String>) -> Reply {
    crate::automations::managed(&app, &viewer, &name).await?;
    let (it, form) = (Shown::find(&app, &viewer, &name).await?, Form::default().with("version", 0));
    page(&NotePage { viewer, it, form: &form, url: None, overtaken: None })
}

async fn open(
    State(app): State<App>,
    viewer: Viewer,
    Path((name, note)): Path<(String, String)>,
) -> Reply {
    let it = Shown::find(&app, &viewer, &name).await?;
    let Json(note) = get_note(State(app), viewer.caller.clone(), Path((name, note))).await?;
    let form = Form::default().with("note", &note.name).with("version", note.version);
    let form = form.with("content", &note.content).with("before", &note.content);
    let url = Some(it.note_url(&note.name));
    page(&NotePage { viewer, it, form: &form, url, overtaken: None })
}

async fn save_open(
    state: State<App>,
    Path((name, note)): Path<(String, String)>,
    mut posted: Posted,
) -> Reply {
    posted.form.set("note", note);
    save(state, Path(name), posted).await
}

async fn save(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let (note, version) = (form.trimmed("note").to_owned(), required::<u64>(&form, "version")?);
    let (path, caller) = (|| Path((name.clone(), note.clone())), || viewer.caller.clone());
    let request = WriteNote { content: form.get("content").to_owned(), version: Some(version) };
    let error = match write_note(State(app.clone()), caller(), path(), Json(request)).await {
        Ok(_) => return viewer.redirect(&(url_of(&name) + "/memory"), "Saved."),
        Err(error) if error.code == Code::RoleForbidden => return Err(error),
        Err(error) => error,
    };
    let (it, mut overtaken) = (Shown::find(&app, &viewer, &name).await?, None);
    let conflict = |message: &str| ApiError::new(Code::Conflict, message);
    match error.code {
        Code::Conflict if version == 0 => {
            form.refuse_with("note", conflict("a note has this name already"))?;
        }
        Code::Conflict | Code::NotFound => {
            let now = match get_note(State(app.clone()), caller(), path()).await {
                Err(error) if error.code == Code::NotFound => None,
                found => Some(found?.0),
            };
            let (content, version) = now.map_or((String::new(), 0), |it| (it.content, it.version));
            overtaken =
                Some(wording::changes(&drover_bot::diff(&note, form.get("before"), &content)));
            form.set("before", content);
            form.set("version", version);
            let help = "This is your text, and saving it replaces theirs.".to_owned();
            let what = if version == 0 { "deleted" } else { "changed" };
            let error = conflict(&format!("the note was {what} while you edited it"));
            form.refuse_with("content", error.with_help(help))?;
        }
        _ if error.message.contains("name") => form.refuse_with("note", error)?,
        _ => form.refuse_with("content", error)?,
    }
    let url = (version > 0).then(|| it.note_url(&note));
    form_page(&NotePage { viewer, it, form: &form, url, overtaken }, &form)
}

async fn delete(
    State(app): State<App>,
    Path((name, note)): Path<(String, String)>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let (version, back) = (Some(required(&form, "version")?), url_of(&name) + "/memory");
    let (caller, version) = (viewer.caller.clone(), Query(IfVersion { version }));
    delete_note(State(app), caller, Path((name, note)), version).await?;
    viewer.redirect(&back, "Deleted.")
}

async fn undo(
    State(app): State<App>,
    Path((name, number)): Path<(String, u64)>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    let back = url_of(&name) + "/memory";
    undo_memory_change(State(app), viewer.caller.clone(), Path((name, number))).await?;
    viewer.redirect(&back, "Undone.")
}
