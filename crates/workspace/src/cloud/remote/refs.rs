//! A remote's branches, tags and pull requests.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use super::is_hex;
use crate::cloud::digest;
use crate::files::Folder;

/// What a remote has now.
#[derive(Default)]
pub(crate) struct Refs {
    pub default_branch: Option<String>,
    /// Commits by the full names of their refs.
    pub commits: BTreeMap<String, String>,
}

impl Refs {
    pub(crate) fn branches(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.commits.iter();
        all.filter_map(|(name, id)| Some((name.strip_prefix("refs/heads/")?, id.as_str())))
    }

    pub(crate) fn branch(&self, name: &str) -> Option<&String> {
        self.commits.get(&format!("refs/heads/{name}"))
    }

    pub(super) fn parse(listing: &str) -> Self {
        let mut refs = Self::default();
        for (id, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            if name == "HEAD" && id.starts_with("ref: ") {
                refs.default_branch = id.strip_prefix("ref: refs/heads/").map(str::to_owned);
            } else if name.starts_with("refs/") && is_hex(id, 40..=64) {
                // What a tag points to follows the tag itself.
                refs.commits.insert(name.trim_end_matches("^{}").to_owned(), id.to_owned());
            }
        }
        // A bare repository's HEAD often names a branch that nobody ever pushed.
        let named = refs.default_branch.take().into_iter().chain(["main".into(), "master".into()]);
        let first = refs.branches().next().map(|(name, _)| name.to_owned());
        refs.default_branch = named.chain(first).find(|name| refs.branch(name).is_some());
        refs
    }
}

/// Changes whenever a ref of the repository at `path` does. It takes far less than starting git.
pub(super) fn stamp(path: &Path) -> io::Result<String> {
    let inner = path.join(".git");
    let path = if inner.exists() { &inner } else { path };
    let whole = ["HEAD", "config", "packed-refs", "reftable/tables.list"];
    let mut parts = whole.map(|name| fs::read(path.join(name)).unwrap_or_default()).to_vec();
    Folder::open(&path.join("refs"))?.walk(&mut |node| {
        if !node.is_folder() {
            let mut contents = node.path.as_os_str().as_encoded_bytes().to_vec();
            node.open()?.read_to_end(&mut contents)?;
            parts.push(contents);
        }
        Ok(true)
    })?;
    Ok(digest(parts))
}
