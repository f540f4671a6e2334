//! Writes below a folder as if that were `/`, whatever the names and links that it is given.
//!
//! It looks before it writes, so no process may be at work in the folder.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::files;

const MAX_LINKS: usize = 40;

pub(super) struct Root {
    top: PathBuf,
    /// What the present layer has made, and the folders on the way there.
    fresh: HashSet<PathBuf>,
}

impl Root {
    pub(super) fn new(top: &Path) -> io::Result<Self> {
        fs::create_dir_all(top)?;
        Ok(Self { top: top.to_owned(), fresh: HashSet::new() })
    }

    pub(super) fn begin_layer(&mut self) {
        self.fresh.clear();
    }

    /// Its owner can always use it: one user stands for all of the image's.
    pub(super) fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let place = self.place(path)?;
        if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::create_dir(self.clear(path)?)?;
        }
        self.note(&place);
        fs::set_permissions(place, Permissions::from_mode(mode & 0o777 | 0o700))
    }

    /// Without the bits that would let it run as the server's user.
    pub(super) fn file(&mut self, path: &Path, mode: u32, mut from: impl Read) -> io::Result<File> {
        let mut file = File::create_new(self.clear(path)?)?;
        io::copy(&mut from, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o400)).map(|()| file)
    }

    pub(super) fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        symlink(target, self.clear(path)?)
    }

    pub(super) fn same_file(&mut self, path: &Path, first: &Path) -> io::Result<()> {
        fs::hard_link(self.place(first)?, self.clear(path)?)
    }

    /// Removes what the layers before this one put at `path` and below it.
    pub(super) fn remove_older(&self, path: &Path) -> io::Result<()> {
        self.remove_stale(vec![self.place(path)?])
    }

    /// The same, for what a folder holds.
    pub(super) fn empty_older(&self, folder: &Path) -> io::Result<()> {
        self.remove_stale(files::list(&self.follow(folder)?)?)
    }

    /// Makes room at `path`, and returns where that is.
    pub(super) fn clear(&mut self, path: &Path) -> io::Result<PathBuf> {
        let place = self.place(path)?;
        let folder = place.parent().filter(|_| place != self.top).ok_or_else(leaves_the_root)?;
        fs::create_dir_all(folder)?;
        files::remove(&place)?;
        self.note(&place);
        Ok(place)
    }

    /// Where `path` leads, with every link followed as it would be inside.
    pub(super) fn follow(&self, path: &Path) -> io::Result<PathBuf> {
        check(path)?;
        let (mut real, mut ahead, mut links) = (self.top.clone(), steps(path), 0);
        while let Some(step) = ahead.pop() {
            if step == ".." {
                if real != self.top {
                    real.pop();
                }
                continue;
            }
            real.push(step);
            let Ok(target) = fs::read_link(&real) else { continue };
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("its links form a loop"));
            }
            real.pop();
            if target.is_absolute() {
                real.clone_from(&self.top);
            }
            ahead.extend(steps(&target));
        }
        Ok(real)
    }

    /// As [`Self::follow`], but a last link stays itself.
    fn place(&self, path: &Path) -> io::Result<PathBuf> {
        check(path)?;
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => Ok(self.follow(folder)?.join(name)),
            None => Ok(self.top.clone()),
        }
    }

    fn note(&mut self, place: &Path) {
        for step in place.ancestors() {
            if !self.fresh.insert(step.to_owned()) {
                break;
            }
        }
    }

    fn remove_stale(&self, mut places: Vec<PathBuf>) -> io::Result<()> {
        while let Some(place) = places.pop() {
            if place == self.top {
                return Err(leaves_the_root());
            } else if !self.fresh.contains(&place) {
                files::remove(&place)?;
            } else if place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                places.extend(files::list(&place)?);
            }
        }
        Ok(())
    }
}

fn check(path: &Path) -> io::Result<()> {
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if climbs { Err(leaves_the_root()) } else { Ok(()) }
}

fn leaves_the_root() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it leaves the image's root")
}

/// The last comes first.
fn steps(path: &Path) -> Vec<OsString> {
    let is_step =
        |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(is_step).map(|part| part.as_os_str().to_owned()).collect()
}
