//! Refuses paths by name. The kernel enforces most of this too, but cannot say why.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Files, about};
use crate::plan::{Access, IgnoreFiles, Kind, Matcher, Mount, Plan, is_protected_name};
use crate::{FileError, paths};

const IGNORED: &str = "a .cursorignore file hides it";
const READ_DENIED: &str = "a `Read` entry in the deny list of cli.json covers it";
const WRITE_DENIED: &str = "a `Write` entry in the deny list of cli.json covers it";
const HIDDEN: &str = "it may hold credentials or private state, so it is hidden";
const OUT_OF_BOUNDS: &str = "`readBoundary` in sandbox.json limits reading to the workspace, \
    system folders and `additionalReadPaths`";
const READ_ONLY: &str = "the workspace is read-only in this run";
const PROTECTED: &str = "git's config and hooks and the agent's policy files are protected. Ask \
    the user to make this change";

/// The plan's rules, for the length of one operation.
pub(super) struct Rules {
    plan: Arc<Plan>,
    matcher: Matcher,
}

impl Rules {
    pub(super) fn new(plan: &Arc<Plan>) -> Arc<Self> {
        Arc::new(Self {
            plan: plan.clone(),
            matcher: Matcher::new(&plan.patterns, &plan.workspace),
        })
    }

    /// Whether to show an entry of a folder that can itself be read.
    pub(super) fn shows(&self, entry: &Path, is_dir: bool, in_search: bool) -> bool {
        let ignore_files = self.matcher.over(entry, in_search);
        Neighbours { rules: self, ignore_files, are_in_view: false }.show(entry, is_dir)
    }

    /// For a search of `file` and the files beside it.
    pub(super) fn beside(&self, file: &Path) -> Neighbours<'_> {
        let (view, folder) = (&self.plan.view, file.parent().unwrap_or(file));
        let is_open = |mount: &Mount| {
            mount.kind.access() == Some(Access::Write)
                || mount.at == self.plan.workspace && mount.kind == Kind::ReadOnly
        };
        let are_in_view = view.holder(folder).is_some_and(is_open)
            && view.below(folder).all(|mount| mount.at.parent() != Some(folder));
        Neighbours { rules: self, ignore_files: self.matcher.over(file, true), are_in_view }
    }

    fn why_ruled_out(&self, path: &Path, is_dir: bool) -> Option<&'static str> {
        if self.matcher.ignores(path, is_dir) {
            return Some(IGNORED);
        }
        self.plan.patterns.denies_reading(path).then_some(READ_DENIED)
    }

    fn why_out_of_view(&self, real: &Path, is_dir: bool) -> Option<&'static str> {
        let view = &self.plan.view;
        match view.holder(real) {
            Some(mount) if mount.kind == Kind::Hidden => Some(HIDDEN),
            Some(mount) if mount.kind == Kind::ReadOnly && mount.at != self.plan.workspace => {
                (!is_dir && self.plan.patterns.leaves_out(&mount.at, real)).then_some(OUT_OF_BOUNDS)
            }
            holder => (view.access_in(holder) == Access::None).then_some(OUT_OF_BOUNDS),
        }
    }

    fn why_unreadable(&self, written: &Path, real: &Path) -> Option<String> {
        let is_dir = real.is_dir();
        let by_pattern =
            [written, real].into_iter().find_map(|path| self.why_ruled_out(path, is_dir));
        by_pattern.or_else(|| self.why_out_of_view(real, is_dir)).map(str::to_owned)
    }

    fn why_unwritable(&self, written: &Path, real: &Path) -> Option<String> {
        let plan = &self.plan;
        if let Some(reason) = self.why_unreadable(written, real) {
            return Some(reason);
        }
        if plan.patterns.denies_writing(written) || plan.patterns.denies_writing(real) {
            return Some(WRITE_DENIED.into());
        }
        let in_workspace = real.strip_prefix(&plan.workspace).ok();
        let holder = plan.view.holder(real);
        let in_temp = holder.is_some_and(|mount| mount.at == plan.temp);
        if plan.read_only && in_workspace.is_some() && !in_temp {
            return Some(READ_ONLY.into());
        }
        match holder.map(|mount| &mount.kind) {
            _ if !plan.limits_writes => None,
            Some(Kind::Protected | Kind::Fixed { .. }) => Some(PROTECTED.into()),
            _ if in_workspace.is_some_and(is_protected_name) => Some(PROTECTED.into()),
            Some(kind) if kind.access() == Some(Access::Write) => None,
            _ if in_temp => Some("`disableTmpWrite` is set in sandbox.json".into()),
            _ => Some(format!(
                "only the workspace and the temp folder ({}) can be written",
                plan.temp.display()
            )),
        }
    }

    /// Moving a folder would take what it holds out from under the patterns that name it.
    pub(super) fn why_unmovable(&self, folder: &Path) -> Option<String> {
        let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build();
        let mut entries = entries.flatten();
        let is_ruled = entries.any(|entry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            !self.shows(entry.path(), is_dir, false)
                || self.plan.patterns.denies_writing(entry.path())
        });
        is_ruled.then(|| "it holds files that .cursorignore or a deny list covers".into())
    }
}

/// The rules for the entries of one folder.
pub(super) struct Neighbours<'a> {
    rules: &'a Rules,
    ignore_files: IgnoreFiles,
    /// Set if that is known of them all, so that none needs looking up.
    are_in_view: bool,
}

impl Neighbours<'_> {
    pub(super) fn show(&self, entry: &Path, is_dir: bool) -> bool {
        !self.ignore_files.name(entry, is_dir)
            && !self.rules.plan.patterns.denies_reading(entry)
            && (self.are_in_view || self.rules.why_out_of_view(entry, is_dir).is_none())
    }
}

impl Files<'_> {
    pub(super) fn resolve(self, path: &str) -> Result<PathBuf, FileError> {
        if path.contains('\0') {
            let (path, cause) = (path.replace('\0', "\\0"), "it holds a NUL character".into());
            return Err(FileError::Io { path, cause });
        }
        paths::real(&self.server.plan.workspace.join(path)).map_err(about(path))
    }

    /// Patterns apply to a symlink's own name as well as to where it leads.
    fn as_written(self, path: &str, real: &Path) -> PathBuf {
        let written = self.server.plan.workspace.join(path);
        let climbs = written.components().any(|part| part == Component::ParentDir);
        if climbs { real.to_owned() } else { written.components().collect() }
    }

    pub(super) fn for_reading(self, path: &str) -> Result<PathBuf, FileError> {
        let real = self.resolve(path)?;
        refuse(path, self.rules.why_unreadable(&self.as_written(path, &real), &real))?;
        Ok(real)
    }

    pub(super) fn for_writing(self, path: &str) -> Result<PathBuf, FileError> {
        let real = self.resolve(path)?;
        refuse(path, self.rules.why_unwritable(&self.as_written(path, &real), &real))?;
        Ok(real)
    }

    /// For removing or renaming the entry itself, so a last symlink is not followed.
    pub(super) fn for_moving(self, path: &str) -> Result<PathBuf, FileError> {
        let plan = &self.server.plan;
        let written = Path::new(path);
        let entry = match (written.parent().and_then(Path::to_str), written.file_name()) {
            (Some(parent), Some(name)) => self.resolve(parent)?.join(name),
            _ => self.resolve(path)?,
        };
        refuse(path, self.rules.why_unwritable(&self.as_written(path, &entry), &entry))?;
        if plan.workspace.starts_with(&entry) {
            refuse(path, Some("the workspace itself must stay where it is".into()))?;
        }
        let is_held = plan.view.at(&entry).is_some() || plan.view.below(&entry).next().is_some();
        if is_held && plan.limits_writes {
            refuse(path, Some("it leads to something that is protected or hidden".into()))?;
        }
        Ok(entry)
    }
}

pub(super) fn refuse(path: &str, reason: Option<String>) -> Result<(), FileError> {
    reason.map_or(Ok(()), |reason| Err(FileError::Refused { path: path.to_owned(), reason }))
}
