//! Where a server's agent keeps its files: a folder, or an overlay on a shared one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::error::Doing;
use crate::{SandboxError, helper, lock, spawn, wire};

pub(crate) const UPPER: &str = "upper";
pub(crate) const WORK: &str = "work";
pub(crate) const MERGED: &str = "merged";
/// The two kinds of overlay keep their notes in different attributes, so a layer stays with one.
const BY_ROOT: &str = "by-root";
const BY_USER: &str = "by-user";
/// The sandboxes of a killed server take a moment to let go of their layers, and a VM longer.
const TIME_TO_RELEASE: Duration = Duration::from_secs(30);

/// Holds `workspace/` and `home/`. All the sandboxes of a run, and the host, see the same files.
#[derive(Clone, Debug)]
pub struct Disk {
    path: PathBuf,
    overlay: Option<Arc<Overlay>>,
}

/// It is mounted in a namespace that only descriptors keep alive, so no mount outlives them.
#[derive(Debug)]
struct Overlay {
    layers: PathBuf,
    root: OwnedFd,
    /// In the order in which they are entered.
    namespaces: Vec<OwnedFd>,
    lock: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverlaySupport {
    None,
    /// Renaming a folder of the lower layer fails, as it would across file systems.
    NoRenames,
    Full,
}

impl Disk {
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), overlay: None }
    }

    /// Shows `lower`, and keeps changes in `layers`, where a later overlay finds them again.
    ///
    /// It blocks. Nothing written to it is synced, so a power cut can damage the latest files.
    pub fn overlay(lower: &Path, layers: &Path) -> Result<Self, SandboxError> {
        let overlay = Overlay::mount(lower, layers)
            .map_err(|error| SandboxError::Overlay(error.to_string()))?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), overlay.root.as_raw_fd());
        Ok(Self { path: path.into(), overlay: Some(Arc::new(overlay)) })
    }

    /// What an overlay can do whose layers are in `folder`. The first call tries one, and blocks.
    pub fn overlay_support(folder: &Path) -> OverlaySupport {
        static KNOWN: Mutex<BTreeMap<PathBuf, OverlaySupport>> = Mutex::new(BTreeMap::new());
        *lock(&KNOWN).entry(folder.to_owned()).or_insert_with(|| {
            let trial = folder.join(format!(".overlay-trial-{}", std::process::id()));
            let support = try_overlay(&trial).unwrap_or(OverlaySupport::None);
            let _ = fs::remove_dir_all(trial);
            support
        })
    }

    /// For the host, while the disk lives. An overlay's must not be made canonical.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a helper finds the files, once it has entered the disk's namespaces.
    pub(crate) fn path_for_helper(&self) -> io::Result<PathBuf> {
        match &self.overlay {
            Some(overlay) => Ok(overlay.layers.join(MERGED)),
            None => std::path::absolute(&self.path),
        }
    }

    /// The folder that grows as the agent writes.
    pub fn own_files(&self) -> io::Result<PathBuf> {
        match &self.overlay {
            Some(overlay) => Ok(overlay.layers.join(UPPER)),
            None => std::path::absolute(&self.path),
        }
    }

    /// A lock for a helper to hold, then the namespaces for it to enter. None for a folder.
    pub(crate) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let Some(overlay) = &self.overlay else { return Vec::new() };
        let namespaces = overlay.namespaces.iter().map(AsFd::as_fd);
        [overlay.lock.as_fd()].into_iter().chain(namespaces).collect()
    }
}

impl Overlay {
    fn mount(lower: &Path, layers: &Path) -> io::Result<Self> {
        let (lower, layers) = (std::path::absolute(lower)?, std::path::absolute(layers)?);
        for name in [UPPER, WORK, MERGED] {
            fs::create_dir_all(layers.join(name))
                .doing(|| format!("create {}", layers.display()))?;
        }
        let lock = wait_for_lock(&layers)?;
        let as_root = || {
            // Only this thread moves to the new namespace, and it ends at once.
            let mount = || helper::mount_disk(&lower, &layers, true);
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().spawn_scoped(scope, mount)?;
                thread.join().map_err(|_| io::Error::other("mounting it panicked"))?
            })
        };
        let tries_root = rustix::process::geteuid().is_root() && !layers.join(BY_USER).exists();
        let (mark, mut descriptors) = match tries_root.then(as_root) {
            Some(Ok(descriptors)) => (BY_ROOT, descriptors),
            _ if !layers.join(BY_ROOT).exists() => (BY_USER, mount_in_helper(&lower, &layers)?),
            Some(Err(error)) => return Err(error),
            None => return Err(io::Error::other("root made it, and only root can mount it again")),
        };
        File::create(layers.join(mark))?;
        let root = descriptors.pop().ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { layers, root, namespaces: descriptors, lock })
    }
}

fn wait_for_lock(layers: &Path) -> io::Result<File> {
    let (lock, deadline) = (File::open(layers)?, Instant::now() + TIME_TO_RELEASE);
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(fs::TryLockError::Error(error)) => return Err(error),
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            Err(_) => return Err(io::Error::other(format!("{} is in use", layers.display()))),
        }
    }
}

/// A process with several threads cannot make a user namespace.
fn mount_in_helper(lower: &Path, layers: &Path) -> io::Result<Vec<OwnedFd>> {
    let (ours, theirs) = UnixStream::pair()?;
    let helper = spawn::helper_command(theirs)?.args([lower, layers]).spawn();
    let descriptors = wire::receive_descriptors(&ours);
    let output = helper?.wait_with_output()?;
    descriptors.map_err(|_| io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
}

fn try_overlay(trial: &Path) -> Option<OverlaySupport> {
    fs::create_dir_all(trial.join("lower/folder/inner")).ok()?;
    fs::create_dir_all(trial.join("lower/other/inner")).ok()?;
    let disk = Disk::overlay(&trial.join("lower"), &trial.join("layers")).ok()?;
    // On a file system without extended attributes it mounts, but cannot do this.
    fs::remove_dir_all(disk.path.join("other")).ok()?;
    fs::create_dir(disk.path.join("other")).ok()?;
    Some(match fs::rename(disk.path.join("folder"), disk.path.join("renamed")) {
        Ok(()) => OverlaySupport::Full,
        Err(_) => OverlaySupport::NoRenames,
    })
}
