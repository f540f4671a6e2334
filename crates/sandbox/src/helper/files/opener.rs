//! Opens the files that a search meets, with the work for each folder done once.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open, openat};

use super::access::{Neighbours, Rules};

/// `PATH` spares the kernel a check of the sandbox's rules, which each file still gets.
#[cfg(target_os = "linux")]
const AS_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const AS_FOLDER: OFlags = OFlags::DIRECTORY;

pub(super) struct Opener<'a> {
    rules: &'a Rules,
    latest: Option<Folder<'a>>,
}

struct Folder<'a> {
    /// With its last slash.
    path: Vec<u8>,
    handle: OwnedFd,
    files: Neighbours<'a>,
}

impl<'a> Opener<'a> {
    pub(super) fn new(rules: &'a Rules) -> Self {
        Self { rules, latest: None }
    }

    /// `None` if the rules leave it out, or it cannot be opened.
    pub(super) fn open(&mut self, file: &Path) -> Option<File> {
        let bytes = file.as_os_str().as_bytes();
        let (path, name) = bytes.split_at(memchr::memrchr(b'/', bytes)? + 1);
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        if self.latest.as_ref().is_none_or(|folder| folder.path != path) {
            let handle = open(OsStr::from_bytes(path), flags | AS_FOLDER, Mode::empty());
            let (path, handle) = (path.to_owned(), handle.ok()?);
            self.latest = Some(Folder { path, handle, files: self.rules.beside(file) });
        }
        let folder = self.latest.as_ref().filter(|folder| folder.files.show(file, false))?;
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        openat(&folder.handle, OsStr::from_bytes(name), flags, Mode::empty()).ok().map(File::from)
    }
}
