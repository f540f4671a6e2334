//! Rules that name files by pattern: `.cursorignore` and the deny lists.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use drover_config::{IgnoreFile, PathGlob, ReadBoundary, Settings};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::{lock, paths};

pub(super) const IGNORE_FILE: &str = ".cursorignore";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Patterns {
    /// Those at or above the workspace. With `None`, those below it are not read either.
    pub(super) ignore_files: Option<Vec<IgnoreFile>>,
    pub(super) denied_reads: Vec<PathGlob>,
    pub(super) denied_writes: Vec<PathGlob>,
    /// Exempt from the read boundary. Commands get each one's whole folder.
    read_paths: Vec<PathGlob>,
    /// The root of a second checkout, whose ignore files count as the workspace's do.
    pub(super) concealed: Option<PathBuf>,
}

impl Patterns {
    pub(crate) fn of(settings: &Settings) -> Self {
        let (permissions, policy) = (settings.permissions(), settings.sandbox());
        let mut read_paths = policy.read_paths.clone();
        read_paths.retain(|glob| {
            let mut opened_whole = policy.readonly_paths.iter().chain(&policy.readwrite_paths);
            policy.read_boundary == ReadBoundary::Workspace
                && !opened_whole.any(|path| path.starts_with(glob.base()))
        });
        Self {
            ignore_files: Some(settings.ignore().files()),
            denied_reads: permissions.denied_reads().into_iter().cloned().collect(),
            denied_writes: permissions.denied_writes().into_iter().cloned().collect(),
            read_paths,
            concealed: None,
        }
    }

    pub(crate) fn conceal(&mut self, settings: &Settings) {
        self.ignore_files.get_or_insert_default().extend(settings.ignore().files());
        self.denied_reads.extend(settings.permissions().denied_reads().into_iter().cloned());
        self.concealed = Some(settings.repository().root().to_owned());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ignore_files.as_ref().is_none_or(Vec::is_empty)
            && self.denied_reads.is_empty()
            && self.denied_writes.is_empty()
    }

    pub(crate) fn denies_reading(&self, path: &Path) -> bool {
        self.denied_reads.iter().any(|glob| glob.matches(path))
    }

    pub(crate) fn denies_writing(&self, path: &Path) -> bool {
        self.denied_writes.iter().any(|glob| glob.matches(path))
    }

    /// Whether `file` is visible only because a pattern for its neighbours opened `folder`.
    pub(crate) fn leaves_out(&self, folder: &Path, file: &Path) -> bool {
        self.read_paths.iter().any(|glob| glob.base() == folder)
            && !self.read_paths.iter().any(|glob| glob.matches(file))
    }
}

/// The ignore files, compiled. It remembers each folder that it has met, so keep it briefly.
pub(crate) struct Matcher {
    above: Vec<(Arc<Gitignore>, bool)>,
    /// The workspace, and any concealed checkout.
    tops: Vec<PathBuf>,
    below: Option<Mutex<HashMap<PathBuf, Option<Arc<Gitignore>>>>>,
    /// The folders among those whose file is not valid.
    closed: Mutex<Vec<PathBuf>>,
}

impl Matcher {
    pub(crate) fn new(patterns: &Patterns, workspace: &Path) -> Self {
        let files = patterns.ignore_files.iter().flatten();
        let above = files.map(|file| {
            let rules = compile(&file.folder, file.lines.iter().map(String::as_str));
            (rules.unwrap_or_else(|_| hiding_all(&file.folder)), file.search_only)
        });
        let below = patterns.ignore_files.as_ref().map(|_| Mutex::default());
        let tops = [workspace.to_owned()].into_iter().chain(patterns.concealed.clone()).collect();
        Self { above: above.collect(), tops, below, closed: Mutex::default() }
    }

    /// Whether a `.cursorignore` names the path or a folder above it.
    pub(crate) fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        path.ancestors().any(|step| self.names(step, is_dir || step != path, false))
    }

    /// Whether the path itself is named; enough for a walk, which has passed the folders above.
    pub(crate) fn names(&self, path: &Path, is_dir: bool, in_search: bool) -> bool {
        self.over(path, in_search).name(path, is_dir)
    }

    /// The ignore files that may name `path`, and so the files beside it.
    pub(crate) fn over(&self, path: &Path, in_search: bool) -> IgnoreFiles {
        let applies = |(rules, search_only): &&(Arc<Gitignore>, bool)| {
            (in_search || !search_only) && path != rules.path() && path.starts_with(rules.path())
        };
        let mut files: Vec<_> = self.above.iter().filter(applies).map(|it| it.0.clone()).collect();
        let top = self.tops.iter().find(|top| path.starts_with(top));
        if let Some((below, top)) = self.below.as_ref().zip(top) {
            let mut below = lock(below);
            for folder in path.ancestors().take_while(|folder| folder != top).skip(1) {
                let read = || self.read(folder);
                files.extend(below.entry(folder.to_owned()).or_insert_with(read).clone());
            }
        }
        IgnoreFiles(files)
    }

    /// The files met so far that are not valid.
    pub(super) fn invalid_files(&self) -> Vec<PathBuf> {
        lock(&self.closed).iter().map(|folder| folder.join(IGNORE_FILE)).collect()
    }

    fn read(&self, folder: &Path) -> Option<Arc<Gitignore>> {
        let text = paths::read_settings(&folder.join(IGNORE_FILE))?;
        Some(compile(folder, text.lines()).unwrap_or_else(|_| {
            lock(&self.closed).push(folder.to_owned());
            hiding_all(folder)
        }))
    }
}

pub(crate) struct IgnoreFiles(Vec<Arc<Gitignore>>);

impl IgnoreFiles {
    /// Each stands alone: a `!` in one cannot reveal what another hides.
    pub(crate) fn name(&self, path: &Path, is_dir: bool) -> bool {
        self.0.iter().any(|rules| rules.matched(path, is_dir).is_ignore())
    }
}

fn compile<'a>(
    folder: &Path,
    lines: impl Iterator<Item = &'a str>,
) -> Result<Arc<Gitignore>, ignore::Error> {
    let mut builder = GitignoreBuilder::new(folder);
    builder.case_insensitive(cfg!(target_os = "macos"))?;
    for line in lines {
        builder.add_line(None, line)?;
    }
    builder.build().map(Arc::new)
}

/// For a file that is not valid, as nobody can tell what it was meant to hide.
fn hiding_all(folder: &Path) -> Arc<Gitignore> {
    compile(folder, "*".lines()).unwrap_or_else(|_| Gitignore::empty().into())
}
