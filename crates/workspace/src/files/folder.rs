//! Lets the host read and write where a sandbox has been at work, without following a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self as raw, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

/// Each level of a walk holds a descriptor and some stack.
const MAX_DEPTH: usize = 256;
const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

pub(crate) struct Folder(OwnedFd);

/// Something that a walk found.
pub(crate) struct Node<'a> {
    /// From where the walk began.
    pub path: &'a Path,
    pub name: &'a OsStr,
    pub stat: Stat,
    parent: &'a Folder,
}

/// Says of a folder whether to look inside.
type Visit<'a> = dyn FnMut(&Node<'_>) -> io::Result<bool> + 'a;

impl Folder {
    /// `path` itself is trusted.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(raw::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub(crate) fn folder(&self, path: &Path) -> io::Result<Self> {
        self.descend(path, false)
    }

    /// A regular file.
    pub(crate) fn file(&self, path: &Path) -> io::Result<File> {
        let (folder, name) = split(path)?;
        regular(raw::openat(self.folder(folder)?.0, name, SAFELY, Mode::empty())?)
    }

    /// Makes an empty file in place of any that is there, and the folders on the way to it.
    pub(crate) fn create(&self, path: &Path) -> io::Result<File> {
        let (folder, name) = split(path)?;
        let folder = self.descend(folder, true)?;
        let _ = raw::unlinkat(&folder.0, name, AtFlags::empty());
        let flags = SAFELY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        Ok(raw::openat(&folder.0, name, flags, Mode::from_raw_mode(0o644))?.into())
    }

    pub(crate) fn append(&self, path: &Path) -> io::Result<File> {
        let (folder, name) = split(path)?;
        let flags = SAFELY | OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND;
        regular(raw::openat(
            self.descend(folder, true)?.0,
            name,
            flags,
            Mode::from_raw_mode(0o644),
        )?)
    }

    /// Visits a folder before what it holds, in the order of their names.
    pub(crate) fn walk(&self, visit: &mut Visit<'_>) -> io::Result<()> {
        self.walk_from(Path::new(""), visit)
    }

    fn walk_from(&self, at: &Path, visit: &mut Visit<'_>) -> io::Result<()> {
        if at.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("it has folders over {MAX_DEPTH} deep")));
        }
        for name in self.names()? {
            let stat = match raw::statat(&self.0, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => stat?,
            };
            let node = Node { path: &at.join(&name), name: &name, stat, parent: self };
            if visit(&node)? && node.is_folder() {
                node.permitted(Mode::RUSR | Mode::XUSR, || {
                    match raw::openat(&self.0, &name, SAFELY | OFlags::DIRECTORY, Mode::empty()) {
                        Err(Errno::NOENT) => Ok(()),
                        folder => Self(folder?).walk_from(node.path, visit),
                    }
                })?;
            }
        }
        Ok(())
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        names.sort();
        Ok(names)
    }

    fn descend(&self, path: &Path, making: bool) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for part in path.components() {
            let Component::Normal(name) = part else { return Err(ErrorKind::InvalidInput.into()) };
            let open = || raw::openat(&folder, name, SAFELY | OFlags::DIRECTORY, Mode::empty());
            folder = match open() {
                Err(Errno::NOENT) if making => {
                    raw::mkdirat(&folder, name, Mode::from_raw_mode(0o755))?;
                    open()?
                }
                inner => inner?,
            };
        }
        Ok(Self(folder))
    }
}

impl Node<'_> {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub(crate) fn size(&self) -> u64 {
        self.stat.st_size.cast_unsigned()
    }

    #[allow(clippy::useless_conversion, reason = "it is narrower on macOS")]
    pub(crate) fn mode(&self) -> u32 {
        u32::from(self.stat.st_mode) & 0o7777
    }

    pub(crate) fn open(&self) -> io::Result<File> {
        let open = || Ok(raw::openat(&self.parent.0, self.name, SAFELY, Mode::empty())?);
        regular(self.permitted(Mode::RUSR, open)?)
    }

    pub(crate) fn target(&self) -> io::Result<PathBuf> {
        let target = raw::readlinkat(&self.parent.0, self.name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    pub(crate) fn is_gone(&self) -> bool {
        let now = raw::statat(&self.parent.0, self.name, AtFlags::SYMLINK_NOFOLLOW);
        !now.is_ok_and(|now| now.st_ino == self.stat.st_ino)
    }

    pub(crate) fn remove(&self) -> io::Result<()> {
        Ok(raw::unlinkat(&self.parent.0, self.name, AtFlags::empty())?)
    }

    pub(crate) fn set_mode(&self, mode: Mode) -> io::Result<()> {
        Ok(raw::chmodat(&self.parent.0, self.name, mode, AtFlags::empty())?)
    }

    /// An owner can take its own permissions away. They are given back while `work` runs.
    fn permitted<T>(&self, needed: Mode, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let mode = Mode::from_raw_mode(self.stat.st_mode);
        if mode.contains(needed) || rustix::process::geteuid().is_root() {
            return work();
        }
        self.set_mode(mode | needed)?;
        let result = work();
        self.set_mode(mode).and(result)
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    Ok(path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?)
}

fn regular(file: OwnedFd) -> io::Result<File> {
    let file = File::from(file);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}
