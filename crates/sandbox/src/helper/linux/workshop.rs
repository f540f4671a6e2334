//! The namespaces of a [`Workshop`](crate::Workshop).

use std::path::Path;
use std::{fs, io};

use rustix::mount::MountFlags;

use super::namespaces;
use super::tree::{self, Tree};
use crate::error::Doing;
use crate::plan::{Kind, View};

/// A container's runtime has to change these.
const KERNELS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub(super) fn enter(view: &View) -> io::Result<()> {
    namespaces::enter_as_is()?;
    let mut trees = Vec::new();
    for at in KERNELS.map(Path::new) {
        trees.push((Tree::copy_of(at).doing(|| format!("open {}", at.display()))?, at));
    }
    for mount in view.mounts() {
        let tree = match &mount.kind {
            Kind::Moved { from, .. } => Tree::copy_of(from),
            _ => Tree::new("tmpfs", &[]),
        };
        trees.push((tree.doing(|| format!("open {}", mount.at.display()))?, &mount.at));
    }
    // Builders have had faults by which a Dockerfile mounts any folder that they can see.
    tree::make_all_read_only().doing(|| "make the host read-only".into())?;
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
