//! Unpacks an image from the archive that `docker save` writes, as the other builders can too.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tar::{Archive, Entry, EntryType};

use super::root::Root;
use crate::cloud::environment::normalize;

const MAX_JSON_BYTES: u64 = 16 << 20;
/// A small archive can unpack to any size. Each entry counts for a block at least.
const MAX_BYTES: u64 = 64 << 30;
const BLOCK: u64 = 4096;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

/// What an image says of how to run in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Defaults {
    pub variables: BTreeMap<String, String>,
    pub user: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    config: PathBuf,
    layers: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Description {
    config: Option<Config>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    env: Option<Vec<String>>,
    user: Option<String>,
}

/// The archive's files, which are read where they lie.
struct Members {
    file: File,
    spans: HashMap<PathBuf, (u64, u64)>,
    /// A layer that is used twice is stored once.
    links: HashMap<PathBuf, PathBuf>,
}

pub(super) fn unpack(archive: &Path, into: &Path) -> io::Result<Defaults> {
    let members = Members::of(File::open(archive)?)?;
    let manifests: Vec<Manifest> = members.json("manifest.json".as_ref())?;
    let manifest = manifests.first().ok_or_else(|| io::Error::other("it holds no image"))?;
    let (mut root, mut room) = (Root::new(into)?, MAX_BYTES);
    for layer in &manifest.layers {
        root.begin_layer();
        for entry in Archive::new(decompressed(members.open(layer)?)?).entries()? {
            let mut entry = entry?;
            let too_large = || io::Error::other(format!("it has over {} GiB", MAX_BYTES >> 30));
            room = room.checked_sub(entry.size().max(BLOCK)).ok_or_else(too_large)?;
            let path = entry.path()?.into_owned();
            apply(&mut root, &path, &mut entry)
                .map_err(|error| io::Error::other(format!("{path:?} is refused, as {error}")))?;
        }
    }
    let config = members.json::<Description>(&manifest.config)?.config.unwrap_or_default();
    let lines = config.env.iter().flatten().filter(|line| !line.contains('\0'));
    let variables = lines.filter_map(|line| line.split_once('=')).filter(|it| !it.0.is_empty());
    Ok(Defaults {
        variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
        user: config.user.unwrap_or_default(),
    })
}

fn apply(root: &mut Root, path: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
    let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    match name.as_bytes().strip_prefix(WHITEOUT) {
        Some(OPAQUE) => return root.empty_older(folder),
        Some(b"" | b".") => return Err(io::Error::other("it names nothing")),
        Some(hidden) => return root.remove_older(&folder.join(OsStr::from_bytes(hidden))),
        None => {}
    }
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    match entry.header().entry_type() {
        EntryType::Directory => root.folder(path, entry.header().mode()?),
        EntryType::Symlink => root.link(path, &target),
        EntryType::Link => root.same_file(path, &target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            // Python takes its compiled files for stale if their sources' times change.
            let modified = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?));
            let file = root.file(path, entry.header().mode()?, entry)?;
            file.set_modified(modified.unwrap_or(UNIX_EPOCH))
        }
        EntryType::Char | EntryType::Block | EntryType::Fifo => root.clear(path).map(drop),
        _ => Ok(()),
    }
}

fn decompressed<'a>(layer: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut layer = BufReader::with_capacity(1 << 16, layer);
    Ok(match layer.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(layer)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(layer)?),
        _ => Box::new(layer),
    })
}

impl Members {
    fn of(file: File) -> io::Result<Self> {
        let (mut spans, mut links) = (HashMap::new(), HashMap::new());
        for entry in Archive::new(&file).entries_with_seek()? {
            let entry = entry?;
            let Some(path) = normalize(&entry.path()?) else { continue };
            match entry.link_name()? {
                Some(target) => {
                    let target = normalize(&path.parent().unwrap_or(&path).join(target));
                    links.extend(target.map(|target| (path, target)));
                }
                None => drop(spans.insert(path, (entry.raw_file_position(), entry.size()))),
            }
        }
        Ok(Self { file, spans, links })
    }

    fn open(&self, name: &Path) -> io::Result<impl Read + use<'_>> {
        let span = self.spans.get(self.links.get(name).map_or(name, PathBuf::as_path));
        let &(start, size) = span.ok_or_else(|| io::Error::other(format!("it lacks {name:?}")))?;
        (&self.file).seek(SeekFrom::Start(start))?;
        Ok((&self.file).take(size))
    }

    fn json<T: DeserializeOwned>(&self, name: &Path) -> io::Result<T> {
        serde_json::from_reader(BufReader::new(self.open(name)?.take(MAX_JSON_BYTES)))
            .map_err(|error| io::Error::other(format!("its {name:?} cannot be read: {error}")))
    }
}

#[cfg(test)]
mod tests;
