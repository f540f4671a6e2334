//! What an agent leaves in `artifacts/`. It is copied out at each save, and served from the copy.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use drover_protocol::AgentId;
use drover_store::Blobs;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::agent::AgentFolder;
use super::redact::Redactor;
use super::{CloudError, Result, Workspaces, blocking};
use crate::error::At;
use crate::files::{self, Folder};

pub(super) const ARTIFACTS: &str = "artifacts";
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 1 << 30;
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    /// It starts with `artifacts/`.
    pub path: String,
    pub size: u64,
    pub modified: Timestamp,
}

/// An artifact's bytes.
#[derive(Debug)]
pub struct ArtifactFile(Place);

#[derive(Debug)]
enum Place {
    Disk(File),
    Object(Blobs, String),
}

impl ArtifactFile {
    /// `range` must lie within it.
    pub async fn read(self, range: Range<u64>) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
        Ok(match self.0 {
            _ if range.is_empty() => Box::new(tokio::io::empty()),
            Place::Disk(mut file) => {
                file.seek(SeekFrom::Start(range.start)).at(ARTIFACTS.as_ref())?;
                Box::new(tokio::fs::File::from(file).take(range.end - range.start))
            }
            Place::Object(blobs, key) => {
                let parts = blobs.read(&key, Some(range)).await?;
                let parts = parts.ok_or(CloudError::MissingObject(key))?;
                Box::new(StreamReader::new(parts.map_err(io::Error::other)))
            }
        })
    }
}

impl Workspaces {
    pub async fn artifacts(&self, agent: &AgentId) -> Result<Vec<Artifact>> {
        if let Some(cluster) = self.cluster() {
            return Ok(cluster.artifacts(agent).await?.into_iter().map(|it| it.0).collect());
        }
        let kept = self.folder_of(agent).artifacts();
        blocking(move || {
            let mut all = Vec::new();
            let Ok(folder) = Folder::open(&kept) else { return Ok(all) };
            let listed = folder.walk(&mut |node| {
                if let Ok(file) = node.open() {
                    all.push(describe(node.path, &file)?);
                }
                Ok(true)
            });
            listed.at(&kept)?;
            Ok(all)
        })
        .await
    }

    pub async fn open_artifact(
        &self,
        agent: &AgentId,
        path: &str,
    ) -> Result<(Artifact, ArtifactFile)> {
        let open = || {
            let inside = Path::new(path).strip_prefix(ARTIFACTS).ok()?;
            let file = Folder::open(&self.folder_of(agent).artifacts()).ok()?.file(inside).ok()?;
            Some((describe(inside, &file).ok()?, Place::Disk(file)))
        };
        let found = match self.cluster() {
            Some(cluster) => {
                let mut all = cluster.artifacts(agent).await?.into_iter();
                let found = all.find(|(artifact, _)| Path::new(&artifact.path) == Path::new(path));
                found.map(|(artifact, key)| (artifact, Place::Object(cluster.blobs.clone(), key)))
            }
            None => open(),
        };
        let (artifact, place) = found.ok_or_else(|| CloudError::NoSuchArtifact(path.to_owned()))?;
        Ok((artifact, ArtifactFile(place)))
    }
}

fn describe(path: &Path, file: &File) -> io::Result<Artifact> {
    let found = file.metadata()?;
    let modified = Timestamp::try_from(found.modified()?).unwrap_or_default();
    Ok(Artifact { path: format!("{ARTIFACTS}/{}", path.display()), size: found.len(), modified })
}

/// Gives a workspace that was made anew the artifacts of the last one. It blocks.
pub(super) fn put_back(kept: &Folder, workspace: &Folder) -> Result<()> {
    let copied = kept.walk(&mut |node| {
        let path = Path::new(ARTIFACTS).join(node.path);
        if node.is_file() && workspace.file(&path).is_err() {
            io::copy(&mut node.open()?, &mut workspace.create(&path)?)?;
        }
        Ok(true)
    });
    Ok(copied.at(ARTIFACTS.as_ref())?)
}

/// Makes the kept files those of `from`. Returns a warning if it left some out. It blocks.
pub(super) fn keep(
    from: Option<Folder>,
    agent: &AgentFolder,
    redactor: &Redactor,
) -> io::Result<Option<String>> {
    let kept = agent.artifacts();
    let Some(from) = from else { return files::remove(&kept).map(|()| None) };
    let draft = agent.temp().join(ARTIFACTS);
    files::remove(&draft)?;
    fs::create_dir_all(&draft)?;
    let (to, mut count, mut bytes, mut left_out) = (Folder::open(&draft)?, 0, 0, Vec::new());
    from.walk(&mut |node| {
        let name = redactor.text(node.path.as_os_str().as_encoded_bytes());
        if node.is_folder() && node.path.iter().count() < MAX_DEPTH {
            return Ok(true);
        }
        if !node.is_file() || count >= MAX_FILES || node.size() > MAX_BYTES - bytes {
            left_out.extend((left_out.len() < 5).then_some(name));
            return Ok(false);
        }
        (count, bytes) = (count + 1, bytes + node.size());
        let (file, mut copy) = (node.open()?, to.create(name.as_ref())?);
        redactor.copy((&file).take(node.size()), &mut copy)?;
        copy.set_modified(file.metadata()?.modified()?).map(|()| false)
    })?;
    files::remove(&kept)?;
    fs::rename(draft, kept)?;
    Ok((!left_out.is_empty()).then(|| {
        format!(
            "Only regular files are kept as artifacts, at most {MAX_FILES} and {} GiB. Among those \
             left out: {}",
            MAX_BYTES >> 30,
            left_out.join(", ")
        )
    }))
}
