//! Patterns for paths.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

/// A far longer one cannot be compiled.
pub const MAX_GLOB_BYTES: usize = 1024;
/// Each that nests is three levels of a regular expression, which may have 250.
pub const MAX_GLOB_BRACES: usize = 64;

/// `*` and `?` stay within a name, `**` crosses folders, and `{a,b}` is either.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "(PathBuf, String)", try_from = "(PathBuf, String)")]
pub struct PathGlob {
    base: PathBuf,
    glob: String,
    readings: Vec<Glob>,
    /// Compiled on first use: most patterns are never tried.
    compiled: OnceLock<Option<GlobSet>>,
}

impl PathGlob {
    pub(crate) fn new(start: &Path, text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_GLOB_BYTES {
            return Err("is too long for a path pattern");
        }
        if text.matches('{').count() > MAX_GLOB_BRACES {
            return Err("has too many braces");
        }
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let literal = parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count();
        let (literal, rest) = parts.split_at(literal);
        let (base, mut glob) = (normalize(&start.join(literal.join("/"))), rest.join("/"));
        // People write `{a, b}`. Every space goes, or a copy that is read again would differ.
        while glob.contains('{') && glob.contains(", ") {
            glob = glob.replace(", ", ",");
        }
        // Brackets are a set of characters, or just the name of a folder such as `[id]`.
        let plain_brackets = glob.replace('[', "\\[").replace(']', "\\]");
        // `a/**` covers `a` itself, or the folder could be moved or deleted whole.
        let texts = [&glob, &plain_brackets].map(|text| text.trim_end_matches("/**"));
        let build = |text| {
            let mut builder = GlobBuilder::new(text);
            builder.literal_separator(true).empty_alternates(true);
            builder.case_insensitive(cfg!(target_os = "macos")).build().ok()
        };
        let mut readings: Vec<_> = texts.into_iter().filter_map(build).collect();
        readings.dedup();
        if readings.is_empty() {
            return Err("has braces that are unpaired or too deep, or ends in a backslash");
        }
        Ok(Self { base, glob, readings, compiled: OnceLock::new() })
    }

    /// The part before the first wildcard.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The rest, below [`Self::base`]; empty if there is no wildcard.
    pub fn glob(&self) -> &str {
        &self.glob
    }

    /// Whether it names the absolute `path`, or a folder above it.
    pub fn matches(&self, path: &Path) -> bool {
        let path = normalize(path);
        let Ok(below) = path.strip_prefix(&self.base) else { return false };
        if matches!(self.glob.as_str(), "" | "**") {
            return true;
        }
        // Compiling fails only for patterns far beyond `MAX_GLOB_BYTES` and `MAX_GLOB_BRACES`.
        let compiled = self.compiled.get_or_init(|| GlobSet::new(&self.readings).ok());
        let mut paths = below.ancestors().filter(|path| !path.as_os_str().is_empty());
        compiled.as_ref().is_some_and(|set| paths.any(|path| set.is_match(path)))
    }
}

impl From<PathGlob> for (PathBuf, String) {
    fn from(glob: PathGlob) -> Self {
        (glob.base, glob.glob)
    }
}

impl TryFrom<(PathBuf, String)> for PathGlob {
    type Error = &'static str;

    fn try_from((base, glob): (PathBuf, String)) -> Result<Self, Self::Error> {
        Self::new(&base, &glob)
    }
}

/// Removes `.` and `..` without looking at the disk.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_braces_match_or_are_refused() {
        for depth in (1..=MAX_GLOB_BRACES).chain([MAX_GLOB_BRACES + 1, 90, 250]) {
            let text = format!("{}key{}", "{x,".repeat(depth), "}".repeat(depth));
            let found = PathGlob::new(Path::new("/"), &text).map(|it| it.matches("/key".as_ref()));
            assert_eq!(found.ok(), (depth <= MAX_GLOB_BRACES).then_some(true), "{depth}");
        }
    }
}
