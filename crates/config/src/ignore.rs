//! `.cursorignore`: the files that the agent's file tools do not see.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use drover_protocol::counted;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::error::Fault;
use crate::glob::{MAX_GLOB_BYTES, normalize};
use crate::place::Place;
use crate::report::{Report, printable};
use crate::source::Source;
use crate::{ConfigError, Layer, Origin, Warning};

pub(crate) const IGNORE_FILE: &str = ".cursorignore";
const SEARCH_IGNORE_FILE: &str = ".cursorindexingignore";

/// Each file stands alone, so that one written during a run cannot reveal what another hides.
#[derive(Clone, Debug)]
pub struct Ignore {
    place: Place,
    files: Vec<IgnoreFile>,
    by_folder: Arc<Mutex<HashMap<PathBuf, Option<Arc<Matcher>>>>>,
}

/// An ignore file as data, for a matcher in another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IgnoreFile {
    pub folder: PathBuf,
    /// In the syntax of `.gitignore`.
    pub lines: Vec<String>,
    /// Whether its files are only left out of searches.
    pub search_only: bool,
}

#[derive(Debug)]
struct Matcher {
    gitignore: Gitignore,
    source: Source,
}

impl Ignore {
    /// The line that hides `path`, which may be relative to the workspace. Links are not resolved.
    pub fn hides(&self, path: &Path, is_dir: bool) -> Result<Option<Origin>, ConfigError> {
        let repository = &self.place.repository;
        let path = normalize(&repository.workspace().join(path));
        let steps = repository.folders_to(&path);
        let mut matchers = Vec::new();
        // From the top down, as a `!` cannot reach into a hidden folder.
        for (folder, step) in steps.iter().zip(steps.iter().skip(1)) {
            matchers.extend(self.matcher(folder)?);
            let is_dir = is_dir || *step != path;
            if let Some(origin) = matchers.iter().find_map(|matcher| matcher.hides(step, is_dir)) {
                return Ok(Some(origin));
            }
        }
        Ok(None)
    }

    /// Those from the repository's root down to the workspace.
    pub fn files(&self) -> Vec<IgnoreFile> {
        self.files.clone()
    }

    /// `place` is the repository's.
    pub(crate) fn load(place: &Place, report: &mut Report) -> Result<Self, ConfigError> {
        let mut ignore =
            Self { place: place.clone(), files: Vec::new(), by_folder: Arc::default() };
        for folder in place.repository.project_folders() {
            if let Some(matcher) = ignore.matcher(folder)? {
                ignore.files.push(matcher.record(folder, false, report));
            }
            let file = folder.join(SEARCH_IGNORE_FILE);
            match Matcher::read(place, folder, &file) {
                Ok(found) => ignore.files.extend(found.map(|m| m.record(folder, true, report))),
                Err(error) => report.warnings.push(Warning::skipped(&file, &error)),
            }
        }
        Ok(ignore)
    }

    fn matcher(&self, folder: &Path) -> Result<Option<Arc<Matcher>>, ConfigError> {
        let mut by_folder = self.by_folder.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(matcher) = by_folder.get(folder) {
            return Ok(matcher.clone());
        }
        // A folder that is a link to elsewhere holds none of the repository's files.
        let inside = matches!(self.place.resolve(folder), Ok((_, Some(_))));
        let file = folder.join(IGNORE_FILE);
        let matcher = if inside { Matcher::read(&self.place, folder, &file)? } else { None };
        Ok(by_folder.entry(folder.to_owned()).or_insert(matcher.map(Arc::new)).clone())
    }
}

impl Matcher {
    fn read(place: &Place, folder: &Path, file: &Path) -> Result<Option<Self>, ConfigError> {
        let Some(source) = place.read(file)? else { return Ok(None) };
        let fault = |offset, error: ignore::Error| {
            source.error(offset, Fault::new(printable(&error.to_string()), "Correct that pattern."))
        };
        let (mut builder, mut offset) = (GitignoreBuilder::new(folder), 0);
        builder.case_insensitive(cfg!(target_os = "macos")).map_err(|error| fault(0, error))?;
        for line in source.text.split('\n') {
            if line.len() > MAX_GLOB_BYTES && !line.starts_with('#') {
                let fix = format!("Keep it within {MAX_GLOB_BYTES} bytes.");
                return Err(source.error(offset, Fault::new("the pattern is too long", fix)));
            }
            builder.add_line(None, line).map_err(|error| fault(offset, error))?;
            offset += line.len() + 1;
        }
        let gitignore = builder.build().map_err(|error| fault(0, error))?;
        Ok(Some(Self { gitignore, source }))
    }

    fn hides(&self, path: &Path, is_dir: bool) -> Option<Origin> {
        let Match::Ignore(glob) = self.gitignore.matched(path, is_dir) else { return None };
        let text = glob.original().to_owned();
        let index = self.source.text.lines().position(|line| line.trim_end() == text.trim_end());
        let (file, line) = (self.source.file.clone(), index.unwrap_or(0) + 1);
        Some(Origin { layer: Layer::Repository, file, line, key: String::new(), text })
    }

    fn record(&self, folder: &Path, search_only: bool, report: &mut Report) -> IgnoreFile {
        let from = if search_only { "searches" } else { "the file tools" };
        let summary =
            format!("{} for what to hide from {from}", counted(self.gitignore.len(), "pattern"));
        report.read(&self.source.file, Layer::Repository, summary);
        let lines = self.source.text.lines().map(str::to_owned).collect();
        IgnoreFile { folder: folder.to_owned(), lines, search_only }
    }
}
