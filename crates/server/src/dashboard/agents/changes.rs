//! What an agent has changed: its workspace's diff, or while that cannot be had, its edits.

use askama::Template;
use axum::extract::State;
use drover_protocol::{AgentId, ChangeKind, Detail, EventBody, FileChange};

use super::{Frame, repository_name};
use crate::app::App;
use crate::dashboard::diff::{self, FileDiff};
use crate::dashboard::{Form, Html, Reply, Viewer, page, show};
use crate::error::{ApiError, Code};
use crate::extract::Path;
use crate::moving::{MAX_DIFF_BYTES, diff_of};

const MAX_EDITS: u32 = 200;
/// The files that do not fit are opened one at a time.
const LINES_A_PAGE: usize = 3000;
const LINES_A_FILE: usize = 800;

#[derive(Template)]
#[template(path = "agents/changes.html")]
struct Changes {
    viewer: Viewer,
    frame: Frame,
    /// Each with its address here, and whether it is the one shown.
    repositories: Vec<(String, String, bool)>,
    files: Vec<Shown>,
    is_from_log: bool,
    /// Why the files are not the whole diff.
    caveat: Option<String>,
}

struct Shown {
    file: FileDiff,
    /// Absent if it is too long to come with the others.
    patch: Option<Html>,
    address: String,
}

pub(super) async fn show(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
    query: Form,
) -> Reply {
    let frame = Frame::of(&app, &viewer, &id).await?;
    let repos = &frame.agent.cloud.spec.repos;
    let chosen = repos.iter().find(|it| query.holds("repository", &it.url)).or(repos.first());
    let chosen = chosen.map(|repo| repo.url.as_str());
    let mut repositories = Vec::new();
    let whole = diff_of(&app, &viewer, &id, chosen).await;
    let is_from_log = whole.is_err();
    let (mut files, caveat) = match whole {
        Ok(text) => {
            repositories.extend(repos.iter().filter(|_| repos.len() > 1).map(|repo| {
                let address = Form::default().link(&viewer.path, "repository", &repo.url);
                (repository_name(&repo.url).to_owned(), address, Some(&*repo.url) == chosen)
            }));
            let cut = format!("This is the first {} of the diff.", show::bytes(MAX_DIFF_BYTES));
            (diff::files(&text), (text.len() as u64 >= MAX_DIFF_BYTES).then_some(cut))
        }
        Err(error) => (edits(&app, &id).await?, Some(why_only_edits(&frame, &error))),
    };
    let only = query.optional("file").is_some().then(|| query.get("file"));
    files.retain(|file| only.is_none_or(|path| file.path == path));

    let mut room = LINES_A_PAGE;
    let shown = files.into_iter().map(|file| {
        let lines = file.hunks.lines().count();
        let fits = only.is_some() || lines <= room.min(LINES_A_FILE);
        room = room.saturating_sub(if fits { lines } else { 0 });
        let patch = fits.then(|| diff::highlighted(&file.path, &file.hunks));
        Shown { address: query.link(&viewer.path, "file", &file.path), file, patch }
    });
    let files = shown.collect();
    page(&Changes { viewer, frame, repositories, files, is_from_log, caveat })
}

fn why_only_edits(frame: &Frame, error: &ApiError) -> String {
    match error.code {
        _ if frame.agent.cloud.spec.repos.is_empty() => String::new(),
        Code::AgentBusy => "The whole diff is here once the run has ended.".to_owned(),
        Code::AgentNotFound => "Only the agent's owner can see the whole diff.".to_owned(),
        _ => format!("The whole diff cannot be had: {}.", error.message),
    }
}

async fn edits(app: &App, id: &AgentId) -> Result<Vec<FileDiff>, ApiError> {
    let mut files: Vec<FileDiff> = Vec::new();
    for event in app.store().edits(id, MAX_EDITS).await? {
        let EventBody::CallFinished { result, .. } = event.body else { continue };
        let Some(Detail::FilesChanged { changes }) = result.detail else { continue };
        for FileChange { path, kind, diff, lines_added, lines_removed, .. } in changes {
            let known = files.iter().position(|file| file.path == path).unwrap_or_else(|| {
                files.push(FileDiff { path, ..FileDiff::default() });
                files.len() - 1
            });
            let file = &mut files[known];
            file.hunks.extend(diff.lines().flat_map(|line| [line, "\n"]));
            file.added += lines_added;
            file.removed += lines_removed;
            match kind {
                ChangeKind::Created => file.remarks = vec!["new".to_owned()],
                ChangeKind::Deleted => file.remarks = vec!["deleted".to_owned()],
                ChangeKind::Modified => {}
            }
        }
    }
    Ok(files)
}

impl Changes {
    fn totals(&self) -> (u64, u64) {
        let files = || self.files.iter().map(|shown| &shown.file);
        (files().map(|file| file.added).sum(), files().map(|file| file.removed).sum())
    }
}
