//! Parts a server's plan in two: the sandbox around QEMU, and the one inside its guest.
//!
//! The outer one holds what may be read and written, so a guest's kernel that has been taken over
//! gains no file by that. The inner one does all the rest, as it would on the host.

use std::io;
use std::path::{Path, PathBuf};

use super::{Inside, TEMP, system};
use crate::limits::Limits;
use crate::machine::OnServer;
use crate::plan::{Isolation, Kind, Mount, Plan, Root, View};

/// Holds the shares, both around QEMU and in the guest.
pub(crate) const EXPORTED: &str = "/shares";
/// In the guest's memory. A share cannot keep a file that is deleted while open.
pub(crate) const SCRATCH: &str = "/scratch";
pub(crate) const CGROUP: &str = "/cgroups/run";
/// What grows as the agent writes, for the guest to measure.
const OWN_FILES: &str = "/.own-files";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    /// The system's files, which the guest may cache.
    Fixed,
    /// Those that the host or another VM may change at any time.
    Live,
}

impl Share {
    pub(crate) const ALL: [Self; 2] = [Self::Fixed, Self::Live];

    pub(crate) fn tag(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Live => "live",
        }
    }

    fn path_of(self, at: &Path) -> PathBuf {
        Path::new(EXPORTED).join(self.tag()).join(at.strip_prefix("/").unwrap_or(at))
    }
}

/// Returns the plans for around QEMU, and for inside.
pub(crate) fn part(whole: &Plan, server: &OnServer) -> io::Result<(Plan, Plan)> {
    let mut inner = Plan { view: View::new(Root::Empty), has_namespaces: false, ..whole.clone() };
    let scratch = inner.inside.as_mut().and_then(|inside| inside.scratch.take());
    let mut outer = Plan {
        isolation: Isolation::Namespaces,
        view: system::view(),
        has_namespaces: whole.has_namespaces,
        workspace: "/".into(),
        inside: Some(Inside { scratch, ..Inside::default() }),
        ..Plan::default()
    };
    let mut lend = |share: Share, at: &Path, from: &Path, writable| {
        outer.view.set(share.path_of(at), Kind::Moved { from: from.to_owned(), writable });
        Kind::Moved { from: share.path_of(at), writable }
    };
    let image = server.image.as_ref().map(|image| image.root.canonicalize()).transpose()?;
    let mut hidden = Vec::new();
    for Mount { at, kind } in whole.view.mounts() {
        let kind = match kind {
            Kind::Moved { .. } if at == Path::new(TEMP) => {
                Kind::Moved { from: SCRATCH.into(), writable: true }
            }
            Kind::Moved { from, writable } => {
                let is_fixed = !writable && image.as_ref().is_some_and(|it| from.starts_with(it));
                lend(if is_fixed { Share::Fixed } else { Share::Live }, at, from, *writable)
            }
            Kind::ReadOnly if !at.exists() => continue,
            Kind::ReadOnly => lend(Share::Fixed, at, at, false),
            Kind::Hidden => {
                hidden.push(Share::Fixed.path_of(at));
                Kind::Hidden
            }
            other => other.clone(),
        };
        inner.view.set(at, kind);
    }

    let (machine, own_files) = (&server.machine, Path::new(OWN_FILES));
    if machine.resources.disk_bytes.is_some() {
        lend(Share::Live, own_files, &machine.disk.own_files()?, false);
    }
    let measured = vec![Share::Live.path_of(own_files), SCRATCH.into()];
    inner.limits = Limits::in_guest(&machine.resources, CGROUP.as_ref(), measured);
    hidden.into_iter().for_each(|at| outer.view.set(at, Kind::Hidden));
    // QEMU wants the folder even if a writable image has left it empty.
    outer.view.set(Share::Fixed.path_of("/.here".as_ref()), Kind::Link { target: ".".into() });
    Ok((outer, inner))
}
