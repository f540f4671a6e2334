//! The namespaces of a [`Workshop`](crate::Workshop).

use std::{fs, io};

use rustix::mount::MountFlags;

use super::namespaces;
use super::tree::Tree;
use crate::error::Doing;
use crate::plan::{Kind, View};

pub(super) fn enter(view: &View) -> io::Result<()> {
    namespaces::enter_as_is()?;
    let mut trees = Vec::new();
    for mount in view.mounts() {
        let tree = match &mount.kind {
            Kind::Moved { from, .. } => Tree::copy_of(from),
            _ => Tree::new("tmpfs", &[]),
        };
        trees.push((tree.doing(|| format!("open {}", mount.at.display()))?, &mount.at));
    }
    trees.into_iter().try_for_each(|(tree, at)| {
        let attached = fs::create_dir_all(at).and_then(|()| tree.attach(at));
        attached.doing(|| format!("mount {}", at.display()))
    })
}

/// It can be written, as a container's runtime sets up its processes through it.
pub(super) fn own_proc() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None).doing(|| "mount /proc".into())
}
