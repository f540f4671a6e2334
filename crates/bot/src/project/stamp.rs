//! Tells that a project has been saved, without reading it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::project_folder;
use super::read::walk;

/// What a bot depends on, though it is not among its files.
const BESIDE: [&str; 2] = [".env", "node_modules"];

/// Differs once any of the project's files does.
pub fn stamp(dir: &Path) -> u64 {
    let project = project_folder(dir);
    let files = walk(&project, None).flatten().map(ignore::DirEntry::into_path);
    let files = files.filter(|path| !path.is_dir()).chain(BESIDE.map(|name| project.join(name)));
    let stamps = files.map(|path| {
        let mut hasher = DefaultHasher::new();
        let changed = path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec(), it.size()));
        (path, changed).hash(&mut hasher);
        hasher.finish()
    });
    stamps.fold(0, u64::wrapping_add)
}
