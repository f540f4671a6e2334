//! Lays files down in a folder in which no process is at work.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Each thing replaces what is in its place. A folder must come before what it holds, which is
/// what keeps a link from being followed.
pub(super) struct Writer<'a> {
    root: &'a Path,
    /// Folders stay writable until the end.
    modes: Vec<(PathBuf, u32)>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(root: &'a Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        Ok(Self { root, modes: Vec::new() })
    }

    pub(super) fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let place = self.root.join(path);
        if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            self.replace(path, |place| fs::create_dir(place))?;
        }
        if place.metadata()?.permissions().mode() & 0o7777 != mode | 0o700 {
            fs::set_permissions(&place, Permissions::from_mode(mode | 0o700))?;
        }
        if mode & 0o700 != 0o700 {
            self.modes.push((place, mode));
        }
        Ok(())
    }

    pub(super) fn file(
        &self,
        path: &Path,
        mode: u32,
        modified: SystemTime,
        contents: &mut impl Read,
    ) -> io::Result<()> {
        let mut file = self.replace(path, |place| File::create_new(place))?;
        // Between two files this shares their blocks, where the file system can.
        io::copy(contents, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.set_modified(modified)
    }

    pub(super) fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        self.replace(path, |place| symlink(target, place))
    }

    pub(super) fn same_file(&self, path: &Path, first: &Path) -> io::Result<()> {
        self.replace(path, |place| fs::hard_link(self.root.join(first), place))
    }

    pub(super) fn finish(self) -> io::Result<()> {
        let mut deepest_first = self.modes.into_iter().rev();
        deepest_first
            .try_for_each(|(place, mode)| fs::set_permissions(place, Permissions::from_mode(mode)))
    }

    fn replace<T>(&self, path: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let place = self.root.join(path);
        match make(&place) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                super::remove(&place).and_then(|()| make(&place))
            }
            made => made,
        }
    }
}
