//! Where on this machine the answers can be read. A sandbox shows most of the disk, so each such
//! place is hidden.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use drover_runner::Sight;
use drover_workspace::Shelf;

use super::tasks::{Source, Tasks};

pub(super) struct Secrecy {
    /// For agents and set-up commands.
    pub agent: Sight,
    /// Checks may read the tasks' folder, but they run an agent's code, so not the answers in it.
    pub check: Sight,
}

impl Secrecy {
    pub(super) async fn of(tasks: &Tasks, out: &Path) -> Self {
        let mut secret = BTreeSet::from([tasks.file.clone(), out.to_owned()]);
        let mut folders = BTreeSet::from([tasks.folder.clone()]);
        for task in &tasks.all {
            folders.extend(task.check_files.clone());
            if let Source::Folder(folder) = &task.source {
                folders.insert(folder.clone());
            }
        }
        // A file that is hidden can still be read from the history of its repository.
        for folder in folders.clone().iter().map(PathBuf::as_path).chain([out]) {
            let mut copies = Shelf::copies_of(folder).await.into_iter();
            secret.extend(copies.next());
            folders.extend(copies);
        }
        let hide = |folders: Vec<&PathBuf>| {
            let parts = folders.into_iter().flat_map(|folder| hideable_parts(folder));
            secret.iter().cloned().chain(parts).collect()
        };
        let elsewhere = folders.iter().filter(|folder| !tasks.folder.starts_with(folder));
        let readable = Vec::from_iter(can_hide(&tasks.folder).then(|| tasks.folder.clone()));
        Self {
            agent: Sight { hidden: hide(folders.iter().collect()), readable: Vec::new() },
            check: Sight { hidden: hide(elsewhere.collect()), readable },
        }
    }
}

/// Commands cannot do without the home, where toolchains live, or `/tmp`.
pub(super) fn can_hide(folder: &Path) -> bool {
    let needed = env::home_dir().into_iter().chain(["/tmp".into()]);
    !needed.filter_map(|path| path.canonicalize().ok()).any(|path| path.starts_with(folder))
}

/// All of `folder`, but for an entry that holds a part of `PATH`, such as a virtual environment.
fn hideable_parts(folder: &Path) -> Vec<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&search_path).filter(|path| path.is_absolute());
    let programs: Vec<_> = programs.filter_map(|path| path.canonicalize().ok()).collect();
    let holds_programs = |path: &Path| programs.iter().any(|it| it.starts_with(path));
    if !can_hide(folder) {
        Vec::new()
    } else if holds_programs(folder) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        entries.filter(|path| !path.is_symlink() && !holds_programs(path)).collect()
    } else {
        vec![folder.to_owned()]
    }
}
