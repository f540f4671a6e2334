//! Finding files by name and by content.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::{MAX_GLOB_BRACES, MAX_GLOB_BYTES};
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkBuilder};

use super::gathering::gather;
use super::opener::Opener;
use super::read::{clipped, require_regular};
use super::{Files, about};
use crate::{FileError, Listing, Match, Search, paths};

const MAX_MATCH_TEXT: usize = 500;
/// The search of a file stops at a line longer than this.
const MAX_LINE: usize = 16 << 20;

impl Files<'_> {
    pub(super) fn glob(
        self,
        pattern: &str,
        path: &str,
        limit: usize,
    ) -> Result<Listing<String>, FileError> {
        let (path, pattern) = split_absolute(pattern).unwrap_or((path, pattern));
        let root = self.for_reading(path)?;
        if !fs::metadata(&root).map_err(about(path))?.is_dir() {
            return Err(FileError::NotAFolder { path: path.into() });
        }
        let filter = Filter::new(pattern, &root)?;
        let is_wanted = |file: &Path| filter.admits(file) && self.rules.shows(file, false, true);
        let found = self.walk(&root).filter(|entry| is_wanted(entry.path()));
        let found = found.map(|entry| paths::shown(entry.path(), &self.server.plan.workspace));
        Ok(listing(found.take(limit.saturating_add(1)).collect(), limit))
    }

    pub(super) fn grep(self, search: &Search) -> Result<Listing<Match>, FileError> {
        let root = self.for_reading(&search.path)?;
        let metadata = fs::metadata(&root).map_err(about(&search.path))?;
        if !metadata.is_dir() {
            require_regular(&search.path, &metadata)?;
        }
        let glob = search.glob.as_deref().filter(|glob| !glob.is_empty() && metadata.is_dir());
        let filter = glob.map(|glob| Filter::new(glob, &root)).transpose()?;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(search.ignore_case)
            .multi_line(true)
            .crlf(true)
            .build(&search.pattern)
            .map_err(|error| invalid(&search.pattern, &error))?;
        let query = Query { files: self, matcher, limit: search.limit };
        if !metadata.is_dir() {
            let mut found = Vec::new();
            let file = paths::open_without_waiting(&root);
            let searched = file.and_then(|it| query.search(&mut searcher(), it, &root, &mut found));
            searched.map_err(about(&search.path))?;
            return Ok(listing(found, search.limit));
        }

        let entries =
            self.walk(&root).filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
        let found = gather(entries, search.limit, || {
            let (query, filter, mut searcher) = (query.clone(), &filter, searcher());
            let mut opener = Opener::new(self.rules);
            move |entry: DirEntry, found: &mut Vec<Match>| {
                // One unreadable file among many does not fail the search.
                if filter.as_ref().is_none_or(|it| it.admits(entry.path()))
                    && let Some(file) = opener.open(entry.path())
                {
                    let _ = query.search(&mut searcher, file, entry.path(), found);
                }
            }
        });
        Ok(listing(found, search.limit))
    }

    /// All but the folders below `root`, in the order of their paths. The rules are applied to
    /// folders, and left to the caller for the rest.
    fn walk(self, root: &Path) -> impl Iterator<Item = DirEntry> {
        let rules = self.rules.clone();
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        WalkBuilder::new(root)
            .hidden(false)
            .ignore(false)
            // In a repository, this stops the rules of folders above it from applying.
            .require_git(in_repository)
            .current_dir(&self.server.plan.workspace)
            // Neighbours differ only in their names, which take longer to cut out than to compare.
            .sort_by_file_path(|one, other| one.as_os_str().cmp(other.as_os_str()))
            .filter_entry(move |entry| {
                let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
                !entry.path().as_os_str().as_encoded_bytes().ends_with(b"/.git")
                    && (!is_dir || rules.shows(entry.path(), true, true))
            })
            .build()
            .take_while(move |_| !self.cancelled())
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
    }
}

/// Each thread has its own, since a matcher's scratch space is quickest unshared.
#[derive(Clone)]
struct Query<'a> {
    files: Files<'a>,
    matcher: RegexMatcher,
    limit: usize,
}

impl Query<'_> {
    /// If `file` has just become a pipe or a device, it ends at once or with the call.
    fn search(
        &self,
        searcher: &mut Searcher,
        file: File,
        path: &Path,
        found: &mut Vec<Match>,
    ) -> io::Result<()> {
        let sink = sinks::Bytes(|line, bytes| {
            let path = paths::shown(path, &self.files.server.plan.workspace);
            found.push(Match { path, line, text: clipped(bytes, MAX_MATCH_TEXT) });
            Ok::<_, io::Error>(found.len() <= self.limit)
        });
        searcher.search_reader(&self.matcher, self.files.until_cancelled(file), sink)
    }
}

fn searcher() -> Searcher {
    SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE))
        .build()
}

struct Filter {
    matcher: GlobMatcher,
    root: PathBuf,
    negated: bool,
}

impl Filter {
    fn new(pattern: &str, root: &Path) -> Result<Self, FileError> {
        if pattern.len() > MAX_GLOB_BYTES {
            let cause = format!("it is longer than {MAX_GLOB_BYTES} bytes");
            return Err(invalid(&format!("{pattern:.40}…"), &cause));
        }
        if pattern.matches('{').count() > MAX_GLOB_BRACES {
            return Err(invalid(
                pattern,
                &format!("it has over {MAX_GLOB_BRACES} pairs of braces"),
            ));
        }
        let positive = pattern.strip_prefix('!').unwrap_or(pattern);
        let mut glob = match positive.strip_prefix("./") {
            Some(anchored) => anchored.to_owned(),
            None if positive.contains('/') => positive.to_owned(),
            None => format!("**/{positive}"),
        };
        if glob.ends_with('/') {
            glob.push_str("**");
        }
        let glob = GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build();
        let matcher = glob.map_err(|error| invalid(pattern, error.kind()))?.compile_matcher();
        Ok(Self { matcher, root: root.to_owned(), negated: positive != pattern })
    }

    fn admits(&self, path: &Path) -> bool {
        self.matcher.is_match(path.strip_prefix(&self.root).unwrap_or(path)) != self.negated
    }
}

/// Splits an absolute pattern into the folder before its first wildcard, and the rest.
fn split_absolute(pattern: &str) -> Option<(&str, &str)> {
    let literal =
        pattern.split(['*', '?', '[', '{']).next().filter(|_| pattern.starts_with('/'))?;
    Some(pattern.split_at(literal.rfind('/')? + 1))
}

fn invalid(pattern: &str, cause: &dyn std::fmt::Display) -> FileError {
    FileError::Pattern { pattern: pattern.to_owned(), cause: cause.to_string() }
}

fn listing<T>(mut items: Vec<T>, limit: usize) -> Listing<T> {
    let truncated = items.len() > limit;
    items.truncate(limit);
    Listing { items, truncated }
}
