//! The file system as a sandbox sees it, as data that each back end enforces in its own way.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::wire::any_path;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Root {
    /// The machine's own files, read-only.
    #[default]
    Host,
    /// Nothing but the mounts.
    Empty,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// Absolute, and free of symlinks.
    #[serde(with = "any_path")]
    pub(crate) at: PathBuf,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// The host's files at the same path.
    ReadOnly,
    Writable,
    /// Another of the host's folders.
    Moved {
        from: PathBuf,
        writable: bool,
    },
    /// The host's files, with changes kept in a folder below `layers`.
    Overlay {
        layers: PathBuf,
    },
    /// A symlink, in a root that would otherwise lack it.
    Link {
        target: PathBuf,
    },
    /// A read-only file with this content in place of the host's, which must exist.
    Fixed {
        #[serde(with = "serde_bytes")]
        content: Vec<u8>,
        executable: bool,
    },
    /// Read-only if it exists, and not to be created if it does not.
    Protected,
    /// As `Protected`, and it looks empty.
    Hidden,
    /// A folder or symlink on the way to a protected path: it cannot be renamed or removed.
    Pinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    None,
    Read,
    Write,
}

impl Kind {
    /// Whether it is laid over something of the host's, and so has to be laid again when the host
    /// creates or replaces that.
    pub(crate) fn is_cover(&self) -> bool {
        matches!(self, Self::Protected | Self::Hidden | Self::Fixed { .. })
    }

    /// `None` if it leaves access as it is.
    pub(crate) fn access(&self) -> Option<Access> {
        match self {
            Self::Writable | Self::Overlay { .. } | Self::Moved { writable: true, .. } => {
                Some(Access::Write)
            }
            Self::ReadOnly
            | Self::Protected
            | Self::Moved { .. }
            | Self::Fixed { .. }
            | Self::Link { .. } => Some(Access::Read),
            Self::Hidden => Some(Access::None),
            Self::Pinned => None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct View {
    pub(crate) root: Root,
    /// In the order of their paths, at most one a path. The deepest that holds a file decides.
    mounts: Vec<Mount>,
}

impl View {
    pub(crate) fn new(root: Root) -> Self {
        Self { root, mounts: Vec::new() }
    }

    pub(crate) fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    pub(crate) fn set(&mut self, at: impl Into<PathBuf>, kind: Kind) {
        let at = at.into();
        match self.position(&at) {
            Ok(index) => self.mounts[index].kind = kind,
            Err(index) => self.mounts.insert(index, Mount { at, kind }),
        }
    }

    pub(crate) fn at(&self, path: &Path) -> Option<&Mount> {
        self.position(path).ok().map(|index| &self.mounts[index])
    }

    /// The mount that decides about `path`.
    pub(crate) fn holder(&self, path: &Path) -> Option<&Mount> {
        // Whatever holds `path` also holds, or is, the mount that comes last before it.
        let shared = shared_bytes(&self.mounts[..self.past(path)].last()?.at, path);
        let folders = path.ancestors().skip_while(|at| at.as_os_str().len() > shared);
        folders.filter_map(|at| self.at(at)).find(|mount| mount.kind != Kind::Pinned)
    }

    /// The mounts strictly below `path`.
    pub(crate) fn below(&self, path: &Path) -> impl Iterator<Item = &Mount> {
        self.mounts[self.past(path)..].iter().take_while(move |mount| mount.at.starts_with(path))
    }

    pub(crate) fn access(&self, path: &Path) -> Access {
        self.access_in(self.holder(path))
    }

    pub(crate) fn access_in(&self, holder: Option<&Mount>) -> Access {
        holder.and_then(|mount| mount.kind.access()).unwrap_or(match self.root {
            Root::Host => Access::Read,
            Root::Empty => Access::None,
        })
    }

    /// The writable mount in which `path` is an entry, so that only a rule keeps it in place.
    pub(crate) fn writable_around(&self, path: &Path) -> Option<&Mount> {
        self.holder(path.parent()?).filter(|mount| mount.kind == Kind::Writable)
    }

    fn past(&self, path: &Path) -> usize {
        self.position(path).map_or_else(|index| index, |index| index + 1)
    }

    fn position(&self, path: &Path) -> Result<usize, usize> {
        self.mounts.binary_search_by(|mount| in_path_order(&mount.at, path))
    }
}

/// As `Path::cmp` orders normal paths, but several times faster: a start makes thousands of these.
fn in_path_order(one: &Path, other: &Path) -> Ordering {
    let same = shared_bytes(one, other);
    let next = |path: &Path| {
        let byte = path.as_os_str().as_encoded_bytes().get(same);
        byte.map(|&byte| if byte == b'/' { 0 } else { byte })
    };
    next(one).cmp(&next(other))
}

fn shared_bytes(one: &Path, other: &Path) -> usize {
    let (one, other) = (one.as_os_str().as_encoded_bytes(), other.as_os_str().as_encoded_bytes());
    let words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    let same = 8 * words.take_while(|(a, b)| a == b).count();
    same + one[same..].iter().zip(&other[same..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holder_is_the_deepest_mount_above_a_path_whatever_lies_between() {
        let names = ["a", "a-b", "a.b", "ab", "a-long-folder", "a-long-folder-too"];
        let mut paths = vec![PathBuf::from("/")];
        for index in 0..43 {
            let parent = paths[index].clone();
            paths.extend(names.map(|name| parent.join(name)));
        }
        for every in [1, 2, 5, 11, 37] {
            let mut view = View::default();
            for (index, path) in paths.iter().enumerate().skip(every - 1).step_by(every) {
                view.set(path, if index.is_multiple_of(3) { Kind::Pinned } else { Kind::Hidden });
            }
            for path in &paths {
                let above = view.mounts().iter().filter(|it| path.starts_with(&it.at));
                let deepest = above.filter(|it| it.kind != Kind::Pinned).max_by_key(|it| &it.at);
                assert_eq!(view.holder(path).map(|it| &it.at), deepest.map(|it| &it.at));
            }
        }
    }
}
