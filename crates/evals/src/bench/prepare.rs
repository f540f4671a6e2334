//! Fetches each task's commit and divides it between the agent and the check, before any trial.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use drover_workspace::{Cut, Shelf, Specimen, WorkspaceError};
use serde_json::json;

use super::names::digest;
use super::tasks::{Source, Task};
use super::{Bench, BenchError, Progress, protection};

/// A server has no other way to be told of a set-up command.
const ENVIRONMENT_FILE: &str = ".drover/environment.json";

pub(super) struct Prepared<'a> {
    pub task: &'a Task,
    pub commit: String,
    pub specimen: Specimen,
    /// Pathspecs.
    pub protected: Vec<String>,
    /// Changes with anything that the agent gets.
    pub work_digest: String,
    /// Changes with anything that only the check gets.
    pub check_digest: String,
}

pub(super) async fn prepare<'a>(
    bench: &'a Bench<'_>,
    shelf: &Shelf,
    out: &Path,
) -> Result<Vec<Prepared<'a>>, BenchError> {
    let (mut prepared, mut lines, mut commits) = (Vec::new(), Vec::new(), HashMap::new());
    let tasks = &bench.tasks.all;
    for (done, task) in tasks.iter().enumerate() {
        (bench.watch)(Progress::Preparing { done, total: tasks.len() });
        let key = (address(&task.source, bench.github_url), &task.revision);
        if !commits.contains_key(&key) {
            let fetched = match shelf.fetch(&key.0, key.1).await {
                Err(error @ WorkspaceError::NoGit(_)) => return Err(BenchError::Run(error.into())),
                fetched => fetched.map_err(|error| format!("{}: {error}", shown(&task.source))),
            };
            commits.insert(key.clone(), fetched);
        }
        let outcome = match commits[&key].clone() {
            Ok(commit) => divide(bench, task, commit, shelf, out).await,
            Err(cause) => Err(cause),
        };
        match outcome {
            Ok(one) => prepared.push(one),
            Err(cause) => lines.push((task.line, cause)),
        }
    }
    match lines.is_empty() {
        true => Ok(prepared),
        false => Err(BenchError::BadLines { file: bench.tasks.file.clone(), lines }),
    }
}

async fn divide<'a>(
    bench: &Bench<'_>,
    task: &'a Task,
    commit: String,
    shelf: &Shelf,
    out: &Path,
) -> Result<Prepared<'a>, String> {
    // The tasks, their checks and their results may have been committed to the same repository.
    let mut roots = Vec::new();
    if let Source::Folder(folder) = &task.source {
        roots = Shelf::copies_of(folder).await;
    }
    let inside = |paths: Vec<&Path>| -> Vec<String> {
        let pairs = paths.iter().flat_map(|path| roots.iter().map(move |root| (path, root)));
        let paths = pairs.filter_map(|(path, root)| path.strip_prefix(root).ok()?.to_str());
        paths.filter(|path| !path.is_empty()).map(|path| format!(":(literal){path}")).collect()
    };
    let overlays = bench.tasks.all.iter().filter_map(|task| task.check_files.as_deref());
    let secret = [&bench.tasks.file, out].into_iter().chain(overlays);
    let install = task.setup.as_ref().filter(|_| bench.terms.cloud);
    let cut = Cut {
        removed: inside(secret.collect()),
        withheld: protection::globs(&task.hide),
        lent: Vec::from_iter(
            install.map(|it| (ENVIRONMENT_FILE, json!({"install": it}).to_string())),
        ),
        patch: task.test_patch.as_deref(),
        overlay: task.check_files.as_deref(),
    };
    let specimen = shelf.cut(&commit, &cut).await.map_err(|error| match error {
        WorkspaceError::Git { command, said } if command == "apply" => {
            format!("`test_patch` does not apply: {}", said.replace('\n', "; "))
        }
        WorkspaceError::NoMatch(pathspec) => {
            let pattern = pathspec.trim_start_matches(":(glob)");
            format!("{pattern:?} in `hide` matches no file at {}", task.revision)
        }
        error => error.to_string(),
    })?;
    let protected = protection::pathspecs(task);
    let patience = bench.check_timeout.as_millis().to_string();
    Ok(Prepared {
        work_digest: digest(json!([specimen.shown, task.prompt, task.setup]).to_string()),
        check_digest: digest(
            json!([specimen.full, task.check, task.tests, protected, patience]).to_string(),
        ),
        task,
        commit,
        specimen,
        protected,
    })
}

fn address(source: &Source, github_url: &str) -> OsString {
    match source {
        Source::Folder(folder) => PathBuf::clone(folder).into(),
        Source::Url(url) => url.into(),
        Source::GitHub(name) => format!("{}/{name}.git", github_url.trim_end_matches('/')).into(),
    }
}

/// Without the login that a URL may hold.
fn shown(source: &Source) -> String {
    match source {
        Source::Folder(folder) => folder.display().to_string(),
        Source::Url(text) | Source::GitHub(text) => text.rsplit('@').next().unwrap_or(text).into(),
    }
}
