//! An image's files, in place of the system's folders.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::paths;
use crate::plan::{Kind, View};

/// The kernel's, and those that the helper makes.
const NEVER_SHOWN: [&str; 4] = ["/dev", "/proc", "/sys", GIVEN];
/// The image has its own `/etc`.
pub(super) const GIVEN: &str = "/.drover-run";

/// Keeps what commands change in an image away from the others who share it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scratch {
    pub(crate) image: PathBuf,
    pub(crate) layers: PathBuf,
}

/// Shows the files below `root` wherever `view` has nothing yet.
pub(super) fn fill(view: &mut View, root: &Path, writable: bool) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for from in paths::children(&folder) {
            let Ok(at) = from.strip_prefix(root).map(|path| Path::new("/").join(path)) else {
                continue;
            };
            // A plan cannot carry a source that is not UTF-8.
            let is_left_out = at.to_str().is_none_or(|at| NEVER_SHOWN.contains(&at));
            if is_left_out || view.at(&at).is_some() {
                continue;
            }
            let target = fs::read_link(&from).ok();
            if view.below(&at).next().is_some() {
                // A link is never followed here, where it would lead to the host's files.
                folders.extend((target.is_none() && from.is_dir()).then_some(from));
            } else if let Some(target) = target {
                if target.to_str().is_some() {
                    view.set(at, Kind::Link { target });
                }
            } else {
                view.set(at, Kind::Moved { from, writable });
            }
        }
    }
}
