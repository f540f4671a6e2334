//! Builds a [`View`] out of mounts.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, StatxAttributes, StatxFlags};
use rustix::mount::MountFlags;

use super::overlay;
use super::tree::{self, Tree};
use crate::error::Doing;
use crate::helper::Notes;
use crate::plan::server::Scratch;
use crate::plan::{Kind, Mount, Root, View};

pub(super) const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const LINKS: [(&str, &str); 5] = [
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
/// What hidden folders and files are covered with.
const EMPTY_FOLDER: &str = "/dev/.empty-folder";
const EMPTY_FILE: &str = "/dev/.empty-file";

/// Returns the mounts that are still to be sealed. Covers are left to [`cover`].
pub(super) fn build(
    view: &View,
    locks: &mut Vec<File>,
    notes: &mut Notes,
) -> io::Result<Vec<Tree>> {
    // All sources are taken first, while the host's files are still visible and writable.
    let mut sources = Vec::new();
    for mount in view.mounts() {
        let source = source_of(view, mount, locks, notes);
        sources.push(source.doing(|| format!("open {}", mount.at.display()))?);
    }
    let devices = DEVICES.into_iter().chain(["/dev/tty"]);
    let devices: Vec<_> = devices.filter_map(|at| Some((at, Tree::copy_of(at).ok()?))).collect();

    let mut to_seal = Vec::new();
    match view.root {
        Root::Host => tree::make_all_read_only().doing(|| "make the host read-only".into())?,
        Root::Empty => to_seal.push(empty_root().doing(|| "change the root".into())?),
    }
    to_seal.push(make_dev(devices).doing(|| "set up /dev".into())?);
    for (mount, source) in view.mounts().iter().zip(sources) {
        let attached = attach(view, mount, source);
        to_seal.extend(attached.doing(|| format!("mount {}", mount.at.display()))?);
    }
    Ok(to_seal)
}

/// From here on, nothing that is taken from the image's folder can change that folder.
pub(super) fn cover_image(
    Scratch { image, layers }: &Scratch,
    locks: &mut Vec<File>,
    notes: &mut Notes,
) -> io::Result<()> {
    let tree = match overlay::over(image, layers) {
        Ok((tree, lock)) => {
            locks.push(lock);
            tree
        }
        Err(error) => {
            let warning = format!("The image is read-only, as no overlay can be had ({error}).");
            notes.warnings.push(warning);
            Tree::copy_of(image)?.read_only()?
        }
    };
    tree.attach(image).doing(|| "mount the image".into())
}

/// Adds pins, and the covers that have mounts below them, to a view whose other mounts are in place.
pub(super) fn restrict(view: &View) -> io::Result<()> {
    for mount in view.mounts() {
        let done = match &mount.kind {
            Kind::Writable if pins_in(view, mount).next().is_some() => {
                Tree::copy_of(&mount.at).and_then(|on_top| pin_below(view, mount, &on_top))
            }
            Kind::Protected => attach(view, mount, Source::None).map(drop),
            _ => Ok(()),
        };
        done.doing(|| format!("protect {}", mount.at.display()))?;
    }
    Ok(())
}

enum Source {
    None,
    Tree(Tree),
    /// Two copies of one folder; see [`pin`].
    WithPins(Tree, Tree),
}

fn source_of(
    view: &View,
    mount: &Mount,
    locks: &mut Vec<File>,
    notes: &mut Notes,
) -> io::Result<Source> {
    let at = &mount.at;
    Ok(match &mount.kind {
        Kind::Writable if pins_in(view, mount).next().is_some() => {
            Source::WithPins(Tree::copy_of(at)?, Tree::copy_of(at)?)
        }
        Kind::Writable => Source::Tree(Tree::copy_of(at)?),
        Kind::ReadOnly => match Tree::copy_of(at) {
            // A server plans its system folders once, and packages come and go.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Source::None,
            tree => Source::Tree(tree?.read_only()?),
        },
        Kind::Moved { from, writable: true } => Source::Tree(Tree::copy_of(from)?),
        Kind::Moved { from, writable: false } => Source::Tree(Tree::copy_of(from)?.read_only()?),
        Kind::Overlay { layers } => match overlay::over(at, layers) {
            Ok((tree, lock)) => {
                locks.push(lock);
                Source::Tree(tree)
            }
            Err(error) => {
                notes.warnings.push(format!(
                    "Commands can use the packages in {}, but cannot add to them: no overlay can \
                     be kept in {} ({error}).",
                    at.display(),
                    layers.display()
                ));
                Source::Tree(Tree::copy_of(at)?.read_only()?)
            }
        },
        Kind::Protected | Kind::Hidden | Kind::Fixed { .. } | Kind::Link { .. } | Kind::Pinned => {
            Source::None
        }
    })
}

/// Returns a mount that is to become read-only once those inside it have their mount points.
fn attach(view: &View, mount: &Mount, source: Source) -> io::Result<Option<Tree>> {
    let at = &mount.at;
    match &mount.kind {
        Kind::Link { target } => {
            fs::create_dir_all(at.parent().unwrap_or(at))?;
            // In the temp folder, an earlier run has made it already.
            let _ = fs::remove_file(at);
            symlink(target, at)?;
        }
        Kind::Fixed { .. } => prepare_fixed(mount)?,
        _ => {}
    }
    match source {
        Source::Tree(tree) => place(&tree, at)?,
        Source::WithPins(underneath, on_top) => {
            place(&underneath, at)?;
            pin_below(view, mount, &on_top)?;
        }
        Source::None if view.below(at).next().is_none() => {}
        Source::None if mount.kind == Kind::Hidden => {
            let tree = Tree::empty()?;
            place(&tree, at)?;
            return Ok(Some(tree));
        }
        Source::None if mount.kind == Kind::Protected => cover(mount)?,
        Source::None => {}
    }
    Ok(None)
}

/// Writes the file that [`cover`] will lay over this one.
pub(super) fn prepare_fixed(mount: &Mount) -> io::Result<()> {
    let Kind::Fixed { content, executable } = &mount.kind else { return Ok(()) };
    let file = fixed_file_for(&mount.at);
    fs::write(&file, content)?;
    fs::set_permissions(file, Permissions::from_mode(if *executable { 0o755 } else { 0o644 }))?;
    fs::symlink_metadata(&mount.at).map(drop)
}

fn pins_in<'a>(view: &'a View, writable: &'a Mount) -> impl Iterator<Item = &'a Path> {
    let is_ours = move |mount: &&Mount| {
        mount.kind == Kind::Pinned && view.writable_around(&mount.at) == Some(writable)
    };
    view.below(&writable.at).filter(is_ours).map(|mount| mount.at.as_path())
}

fn pin_below(view: &View, writable: &Mount, on_top: &Tree) -> io::Result<()> {
    let pins: Vec<_> = pins_in(view, writable).collect();
    pins.into_iter().rev().try_for_each(pin)?;
    on_top.attach(&writable.at)
}

/// What is a mount point anywhere in the namespace cannot be renamed or removed. So pins go in a
/// copy of the folder that another copy then covers: files still move across them, as `git mv`
/// needs, which a visible mount would prevent.
fn pin(path: &Path) -> io::Result<()> {
    Tree::copy_of(path)?.attach(path)
}

/// Pins a folder that has appeared since the start.
pub(in crate::helper) fn pin_late(folder: &Path) -> io::Result<()> {
    match uncovered(folder) {
        Some(_) => pin(folder).doing(|| format!("protect {}", folder.display())),
        None => Ok(()),
    }
}

/// Lays a cover over its path, unless that is missing or covered already.
pub(in crate::helper) fn cover(mount: &Mount) -> io::Result<()> {
    let at = &mount.at;
    let Some(kind) = uncovered(at) else { return Ok(()) };
    let source = match mount.kind {
        Kind::Hidden | Kind::Fixed { .. } if kind.is_dir() => EMPTY_FOLDER.into(),
        Kind::Hidden => EMPTY_FILE.into(),
        Kind::Fixed { .. } => fixed_file_for(at),
        _ => at.clone(),
    };
    match Tree::copy_of(source).and_then(Tree::read_only).and_then(|tree| tree.attach(at)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        covered => covered.doing(|| format!("protect {}", at.display())),
    }
}

fn fixed_file_for(path: &Path) -> PathBuf {
    format!("/dev/.fixed-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(path)).into()
}

/// What is at `path`, unless that is nothing or a mount.
fn uncovered(path: &Path) -> Option<FileType> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    let status = rustix::fs::statx(CWD, path, flags, StatxFlags::TYPE).ok()?;
    let is_mount = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
    (!is_mount).then(|| FileType::from_raw_mode(status.stx_mode.into()))
}

/// Attaches a tree, first making its mount point where a hidden or replaced folder lacks it.
fn place(tree: &Tree, at: &Path) -> io::Result<()> {
    let is_folder = tree.is_folder()?;
    for step in at.ancestors().collect::<Vec<_>>().into_iter().rev() {
        match fs::symlink_metadata(step) {
            // Left in the temp folder by an earlier run's command.
            Ok(metadata) if metadata.is_symlink() => fs::remove_file(step)?,
            Ok(_) => continue,
            Err(_) => {}
        }
        if is_folder || step != at { fs::create_dir(step) } else { File::create(step).map(drop) }?;
    }
    tree.attach(at)
}

fn empty_root() -> io::Result<Tree> {
    // The kernel mounts a new /proc only where one is already visible.
    let proc = Tree::copy_of("/proc")?.read_only()?;
    let root = Tree::empty()?;
    root.become_root()?;
    place(&proc, "/proc".as_ref()).map(|()| root)
}

fn make_dev(devices: Vec<(&str, Tree)>) -> io::Result<Tree> {
    let dev = Tree::empty()?;
    place(&dev, "/dev".as_ref())?;
    for (at, device) in devices {
        place(&device, at.as_ref())?;
        // Root owns these, and could otherwise change their modes for the whole machine.
        device.seal()?;
    }
    place(&Tree::new("tmpfs", &[("mode", "1777")])?, "/dev/shm".as_ref())?;
    place(&Tree::new("devpts", &[("ptmxmode", "666"), ("mode", "620")])?, "/dev/pts".as_ref())?;
    LINKS.iter().try_for_each(|(link, target)| symlink(target, link))?;
    fs::create_dir(EMPTY_FOLDER)?;
    File::create(EMPTY_FILE)?;
    Ok(dev)
}

pub(super) fn own_proc() -> io::Result<()> {
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None).doing(|| "mount /proc".into())
}
