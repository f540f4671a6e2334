//! A folder, or how it differs from another, as a compressed tar file.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{FileType, Stat};
use tar::{Archive, Builder, EntryType, Header};

use super::writer::Writer;
use super::{Folder, HardLinks, Node};
use crate::git;

/// The last entry, which lists what the other folder has and this one lacks.
const REMOVED: &str = "removed";
const FILES: &str = "files";

/// Leaves out what is the same in `base`. `file` appears whole and synced, or not at all.
pub(crate) fn pack(folder: &Path, base: Option<&Path>, file: &Path) -> io::Result<()> {
    let beside = file.parent().unwrap_or(file);
    let draft = tempfile::NamedTempFile::new_in(beside)?;
    let mut compressor = zstd::Encoder::new(draft, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let mut tar = Builder::new(compressor);
    let mut unseen = BTreeMap::new();
    if let Some(base) = base {
        Folder::open(base)?.walk(&mut |node| {
            unseen.insert(node.path.to_owned(), node.stat);
            Ok(true)
        })?;
    }
    let (mut folders, mut links) = (HashSet::from([PathBuf::new()]), HardLinks::default());
    Folder::open(folder)?.walk(&mut |node| {
        let before = unseen.remove(node.path).zip(base);
        if node.is_folder() {
            folders.insert(node.path.to_owned());
        } else if before.is_some_and(|(stat, base)| is_unchanged(node, &stat, base)) {
            return Ok(false);
        }
        match append(&mut tar, node, &mut links) {
            // A backup reads the files of agents that are at work.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            appended => appended.map(|()| true),
        }
    })?;
    let is_topmost = |path: &&PathBuf| path.parent().is_some_and(|it| folders.contains(it));
    let removed = git::path_list(unseen.keys().filter(is_topmost));
    let mut header = header(EntryType::Regular, 0o600, removed.len() as u64);
    tar.append_data(&mut header, REMOVED, &removed[..])?;
    let draft = tar.into_inner()?.finish()?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    File::open(beside)?.sync_all()
}

/// `folder` must be empty, or hold the base against which `file` was made.
pub(crate) fn unpack(file: &Path, folder: &Path) -> io::Result<()> {
    let mut writer = Writer::new(folder)?;
    let mut archive = Archive::new(zstd::Decoder::new(File::open(file)?)?);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let Ok(path) = entry.path()?.strip_prefix(FILES).map(Path::to_owned) else {
            let mut removed = Vec::new();
            entry.read_to_end(&mut removed)?;
            git::fields(&removed).try_for_each(|it| super::remove(&folder.join(git::path(it))))?;
            continue;
        };
        let (mode, seconds) = (entry.header().mode()?, entry.header().mtime()?);
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => writer.folder(&path, mode)?,
            EntryType::Link => writer.same_file(&path, &target)?,
            EntryType::Symlink => writer.link(&path, &target)?,
            _ => writer.file(&path, mode, UNIX_EPOCH + Duration::from_secs(seconds), &mut entry)?,
        }
    }
    // The checksum comes at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    writer.finish()
}

fn append(
    tar: &mut Builder<impl io::Write>,
    node: &Node<'_>,
    links: &mut HardLinks,
) -> io::Result<()> {
    let path = Path::new(FILES).join(node.path);
    let empty = |kind| header(kind, node.mode(), 0);
    match node.kind() {
        FileType::Directory => tar.append_data(&mut empty(EntryType::Directory), path, io::empty()),
        FileType::Symlink => append_link(tar, empty(EntryType::Symlink), &path, &node.target()?),
        FileType::RegularFile => {
            let file = node.open()?;
            if let Some(first) = links.first(node) {
                return append_link(tar, empty(EntryType::Link), &path, &first);
            }
            let mut header = header(EntryType::Regular, node.mode(), node.size());
            header.set_mtime(node.stat.st_mtime.max(0).cast_unsigned());
            // The file may grow or shrink while it is read.
            tar.append_data(&mut header, path, file.chain(io::repeat(0)).take(node.size()))
        }
        // Pipes and sockets mean nothing without their processes.
        _ => Ok(()),
    }
}

fn append_link(
    tar: &mut Builder<impl io::Write>,
    mut header: Header,
    path: &Path,
    target: &Path,
) -> io::Result<()> {
    // `append_link` would tidy a short target, and leaves a long one as it is.
    match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
        Ok(()) => tar.append_data(&mut header, path, io::empty()),
        Err(_) => tar.append_link(&mut header, path, target),
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header
}

fn is_unchanged(node: &Node<'_>, before: &Stat, base: &Path) -> bool {
    let outline = |stat: &Stat| (stat.st_mode, stat.st_size);
    let identity = |stat: &Stat| (stat.st_ino, stat.st_ctime, stat.st_ctime_nsec);
    let has_same_contents = || -> io::Result<bool> {
        let other = base.join(node.path);
        if !node.is_file() {
            return Ok(node.target()? == other.read_link()?);
        }
        Ok(node.stat.st_mtime == before.st_mtime && same_bytes(node.open()?, File::open(other)?)?)
    };
    // An overlay shows the very file of its base. Programs can set any other time that they like.
    outline(&node.stat) == outline(before)
        && (identity(&node.stat) == identity(before) || has_same_contents().unwrap_or(false))
}

fn same_bytes(one: File, other: File) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
    loop {
        let (these, those) = (one.fill_buf()?, other.fill_buf()?);
        let count = these.len().min(those.len());
        if count == 0 || these[..count] != those[..count] {
            return Ok(these.is_empty() && those.is_empty());
        }
        one.consume(count);
        other.consume(count);
    }
}
