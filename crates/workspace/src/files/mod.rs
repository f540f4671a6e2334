//! Copies, packs and removes trees of files. All of it blocks.

mod archive;
mod folder;
mod writer;

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Mode, XattrFlags};
use sha2::{Digest, Sha256};

pub(crate) use self::archive::{pack, unpack};
pub(crate) use self::folder::{Folder, Node};
use self::writer::Writer;

/// Keeps modes, times, symbolic links and hard links.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    copy_with(from, to, |_| Ok(()))
}

/// Also keeps the devices and attributes by which an overlay marks what was removed or renamed.
pub(crate) fn copy_layers(from: &Path, to: &Path) -> io::Result<()> {
    copy_with(from, to, |node| {
        let (from, to) = (from.join(node.path), to.join(node.path));
        #[cfg(target_os = "linux")]
        if node.kind() == FileType::CharacterDevice && node.stat.st_rdev == 0 {
            return Ok(rustix::fs::mknodat(rustix::fs::CWD, &to, node.kind(), Mode::empty(), 0)?);
        }
        let (mut names, mut value) = ([0; 4096], [0; 4096]);
        let length = rustix::fs::llistxattr(&from, &mut names[..]).unwrap_or(0);
        for name in crate::git::fields(&names[..length]) {
            if name.starts_with(b"user.overlay.") || name.starts_with(b"trusted.overlay.") {
                let length = rustix::fs::lgetxattr(&from, name, &mut value[..])?;
                rustix::fs::lsetxattr(&to, name, &value[..length], XattrFlags::empty())?;
            }
        }
        Ok(())
    })
}

fn copy_with(from: &Path, to: &Path, more: impl Fn(&Node<'_>) -> io::Result<()>) -> io::Result<()> {
    let (mut writer, mut links) = (Writer::new(to)?, HardLinks::default());
    Folder::open(from)?.walk(&mut |node| {
        let copied = match node.kind() {
            FileType::Directory => writer.folder(node.path, node.mode()),
            FileType::Symlink => node.target().and_then(|target| writer.link(node.path, &target)),
            FileType::RegularFile => node.open().and_then(|mut file| match links.first(node) {
                Some(first) => writer.same_file(node.path, &first),
                None => {
                    writer.file(node.path, node.mode(), file.metadata()?.modified()?, &mut file)
                }
            }),
            _ => Ok(()),
        };
        match copied.and_then(|()| more(node)) {
            // A backup reads the files of agents that are at work.
            Err(error) if error.kind() == ErrorKind::NotFound && node.is_gone() => Ok(false),
            copied => copied.map(|()| true),
        }
    })?;
    writer.finish()
}

/// For a file that is never changed in place, and that no sandbox can write.
pub(crate) fn share(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::hard_link(from, to) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::copy(from, to).map(drop),
        _ => Ok(()),
    }
}

/// Removes whatever is at `path`, read-only folders too.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            Folder::open(path)?.walk(&mut |node| {
                if node.is_folder() && node.mode() & 0o700 != 0o700 {
                    node.set_mode(Mode::RWXU)?;
                    return remove(&path.join(node.path)).map(|()| false);
                }
                Ok(true)
            })?;
            fs::remove_dir_all(path)
        }),
        found => found.and_then(|_| fs::remove_file(path)),
    };
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// After a kill, `path` has its old contents or its new ones.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, contents)?;
    fs::rename(draft, path)
}

/// Waits until all that was written to the file system of `path` would survive a power cut.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&file)?;
    file.sync_all()
}

pub(crate) fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}

/// How long ago it was changed or touched.
pub(crate) fn age(path: &Path) -> Duration {
    let modified = path.symlink_metadata().and_then(|found| found.modified());
    modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// Changes whenever anything below `folder` does. None if it has only empty folders, or is missing.
pub(crate) fn print(folder: &Path) -> io::Result<Option<String>> {
    let folder = match Folder::open(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        folder => folder?,
    };
    let (mut hash, mut has_files, mut latest) = (Sha256::new(), false, None::<(PathBuf, _)>);
    folder.walk(&mut |node| {
        let stat = &node.stat;
        has_files |= !node.is_folder() || node.path.iter().count() > 1;
        // A folder's time moves for files that come and go, such as git's locks. It counts only
        // for an empty one, which in an overlay may have been made anew to hide what is below.
        let previous = latest.replace((node.path.to_owned(), (stat.st_ctime, stat.st_ctime_nsec)));
        let previous = previous.filter(|(path, _)| !node.path.starts_with(path));
        write!(hash, "{:?}", (previous, node.path, stat.st_ino, stat.st_mode))?;
        write!(hash, "{:?}", node.is_file().then_some(stat.st_size)).map(|()| true)
    })?;
    write!(hash, "{latest:?}")?;
    Ok(has_files.then(|| format!("{:.32x}", hash.finalize())))
}

/// What a folder holds; nothing if it is missing.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

#[derive(Default)]
struct HardLinks(HashMap<(i128, u64), PathBuf>);

impl HardLinks {
    /// The name under which this file was met before.
    fn first(&mut self, node: &Node<'_>) -> Option<PathBuf> {
        if node.stat.st_nlink < 2 {
            return None;
        }
        let identity = (node.stat.st_dev.into(), node.stat.st_ino);
        let first = self.0.entry(identity).or_insert_with(|| node.path.to_owned());
        (first != node.path).then(|| first.clone())
    }
}
