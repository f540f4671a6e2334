//! Takes a project's files from the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::WalkBuilder;

use super::layout::is_script;
use crate::files::{MAX_BYTES, MAX_FILES, too_large};
use crate::folder::{INSTRUCTIONS, OWN_FOLDERS, SETTINGS, own_folder, unreadable};
use crate::{Files, Problem, Problems};

const EVALS: &str = "evals";
/// Installed, generated, or apt to hold keys.
const NEVER_TAKEN: [&str; 5] = ["node_modules", ".git", ".drover", ".npmrc", ".DS_Store"];

/// The folder that holds `bot/`, given either that folder or `bot/` itself.
pub fn project_folder(dir: &Path) -> PathBuf {
    let own = own_folder(dir);
    let is_own = |path: &Path| OWN_FOLDERS.iter().any(|name| path.ends_with(name));
    match own.parent() {
        Some(parent) if is_own(&own) && parent.as_os_str().is_empty() => ".".into(),
        Some(parent) if is_own(&own) => parent.to_owned(),
        _ if own.canonicalize().is_ok_and(|real| is_own(&real)) => {
            own.strip_prefix(".").unwrap_or(&own).join("..")
        }
        _ => own,
    }
}

impl Files {
    /// The bot's own folder, or the whole project if it has code, which may read any of it.
    pub fn read(dir: &Path) -> Result<Self, Problems> {
        let project = project_folder(dir);
        let real = project.canonicalize().map_err(|error| unreadable(&project, error))?;
        let own = own_folder(&real);
        let has_code = |folder: PathBuf| {
            let mut entries = walk(&real, Some(folder)).flatten();
            entries.any(|entry| entry.file_name().to_str().is_some_and(is_script))
        };
        let is_bots = own != real
            || [INSTRUCTIONS, "instructions", "instructions.ts", "agent.ts"]
                .iter()
                .any(|name| real.join(name).symlink_metadata().is_ok());
        if !is_bots {
            return Ok(Self::default());
        }
        let is_whole = has_code(own.clone()) || has_code(real.join(EVALS));
        collect(&real, &own, is_whole).and_then(Self::new).map_err(|it| it.below(&project))
    }
}

/// All that is not ignored, or of that only what lies in `only`.
pub(super) fn walk(project: &Path, only: Option<PathBuf>) -> ignore::Walk {
    let is_wanted = move |path: &Path| {
        only.as_ref().is_none_or(|only| path.starts_with(only) || only.starts_with(path))
    };
    walker(project, is_wanted).build()
}

pub(super) fn walker(
    project: &Path,
    is_wanted: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    let is_taken = move |entry: &ignore::DirEntry| {
        let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
        let is_env = name == ".env" || name.starts_with(".env.");
        !NEVER_TAKEN.contains(&&*name) && !is_env && is_wanted(path)
    };
    let mut builder = WalkBuilder::new(project);
    builder
        .standard_filters(false)
        .git_ignore(true)
        .require_git(false)
        .add_custom_ignore_filename(".droverignore")
        .follow_links(true)
        .filter_entry(is_taken);
    builder
}

fn collect(
    project: &Path,
    own: &Path,
    is_whole: bool,
) -> Result<BTreeMap<String, Vec<u8>>, Problems> {
    let (mut contents, mut problems, mut room) = (BTreeMap::new(), Problems::default(), MAX_BYTES);
    for entry in walk(project, (!is_whole).then(|| own.to_owned())) {
        let path = match &entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => continue,
            Ok(entry) => entry.path(),
            Err(ignore::Error::WithPath { path, .. }) => path,
            Err(_) => continue,
        };
        let relative = path.strip_prefix(project).unwrap_or(path);
        // A deployment may keep these two elsewhere, and link to them.
        let may_lead_out = [INSTRUCTIONS, SETTINGS].iter().any(|name| path == own.join(name));
        let read = relative.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8"));
        match read.and_then(|name| Ok((name, read_file(path, project, may_lead_out, room)?))) {
            Ok((name, Some(bytes))) if contents.len() < MAX_FILES => {
                room = room.saturating_sub(bytes.len());
                contents.insert(name.to_owned(), bytes);
            }
            Ok(_) => return Err(Problem { file: Some(relative.into()), ..too_large() }.into()),
            Err(error) if path.starts_with(own) => problems.0.extend(unreadable(relative, error).0),
            Err(_) => {}
        }
    }
    problems.or(contents)
}

/// `None` if it is larger than `room`.
fn read_file(
    path: &Path,
    project: &Path,
    may_lead_out: bool,
    room: usize,
) -> io::Result<Option<Vec<u8>>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if !may_lead_out && !path.canonicalize()?.starts_with(project) {
        return Err(io::Error::other("it is a link that leads out of the project"));
    }
    (metadata.len() <= room as u64).then(|| fs::read(path)).transpose()
}
