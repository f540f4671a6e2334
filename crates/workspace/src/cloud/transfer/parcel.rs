//! What travels between a checkout and a server: a tar file of a manifest, a pack and LFS objects.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Header};

use crate::cloud::redact::Redactor;
use crate::cloud::remote::{is_hex, lfs};
use crate::cloud::results::{Outbox, revisions, store_lfs};
use crate::cloud::{CloudError, Result, blocking};
use crate::error::At;

const VERSION: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 64 << 10;
pub(super) const PACK: &str = "objects.pack";

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    /// The commit of the files as they are.
    pub files: String,
    /// On the way out, what is checked out; on the way back, what the agent found.
    pub parent: Option<String>,
    /// Commits that the other side must have, the latest first.
    pub needs: Vec<String>,
}

impl Manifest {
    pub(super) fn new(files: String, parent: Option<String>, needs: Vec<String>) -> Self {
        Self { version: VERSION, files, parent, needs }
    }
}

pub(super) async fn write(manifest: Manifest, outbox: Outbox) -> Result<Vec<u8>> {
    let needs: Vec<_> = manifest.needs.iter().map(String::as_str).collect();
    let revisions = revisions(&[&manifest.files], &needs);
    let packing = outbox.repo.git(&["pack-objects", "--quiet", "--revs", "--stdout"]);
    let pack = packing.feed(revisions.as_bytes()).await?;
    wrap(manifest, pack, outbox).await
}

pub(super) async fn wrap(manifest: Manifest, pack: Vec<u8>, outbox: Outbox) -> Result<Vec<u8>> {
    let write = move || -> io::Result<_> {
        let (mut tar, outbox) = (Builder::new(Vec::new()), outbox);
        for (name, bytes) in [("manifest.json", serde_json::to_vec(&manifest)?), (PACK, pack)] {
            let mut header = Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, name, &bytes[..])?;
        }
        for oid in &outbox.lfs {
            let mut object = File::open(outbox.repo.path().join(lfs::place(oid)))?;
            tar.append_file(format!("lfs/{oid}"), &mut object)?;
        }
        tar.into_inner()
    };
    blocking(move || Ok(write().at("the transfer".as_ref())?)).await
}

/// Puts the pack in `folder` and the LFS objects in `git_folder`. No name in it is used as a path.
pub(super) fn open(parcel: impl Read, folder: &Path, git_folder: &Path) -> Result<Manifest> {
    let unpack = || -> io::Result<Manifest> {
        let (mut archive, mut manifest) = (Archive::new(parcel), None);
        // Raw, because long names would be read into memory whatever their size.
        for entry in archive.entries()?.raw(true) {
            let mut entry = entry?;
            match &*entry.path_bytes().into_owned() {
                b"manifest.json" => {
                    manifest = serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES))?;
                }
                name if name == PACK.as_bytes() => {
                    io::copy(&mut entry, &mut File::create(folder.join(PACK))?)?;
                }
                _ => drop(store_lfs(entry, git_folder, &Redactor::default())?),
            }
        }
        manifest
            .filter(|_| folder.join(PACK).exists())
            .ok_or_else(|| io::Error::other("it is incomplete"))
    };
    let manifest = unpack().map_err(|error| CloudError::Transfer(error.to_string()))?;
    if manifest.version != VERSION {
        return Err(CloudError::Transfer("another version of Drover made it".into()));
    }
    let mut ids = manifest.needs.iter().chain(&manifest.parent).chain(Some(&manifest.files));
    if !ids.all(|id| is_hex(id, 40..=40)) {
        return Err(CloudError::Transfer("it names a commit by something other than an id".into()));
    }
    Ok(manifest)
}
