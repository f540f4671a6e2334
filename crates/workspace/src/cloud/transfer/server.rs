//! The server's side: a workspace that starts from an upload, and what it has changed since.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use drover_config::MachineSettings;
use drover_protocol::AgentId;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::parcel::{self, Manifest, PACK};
use crate::cloud::agent::{AgentFolder, Checkout};
use crate::cloud::cluster::upload_key;
use crate::cloud::collect::UPLOAD_LIFE;
use crate::cloud::machine::Machine;
use crate::cloud::remote::{Repo, is_hex};
use crate::cloud::results::{self, MAX_PACK_BYTES, Outbox};
use crate::cloud::source::{Source, Start};
use crate::cloud::{CloudError, Order, Result, Workspaces, blocking, new_id};
use crate::error::At;
use crate::git::Git;

/// A run that has just ended may not have closed its workspace yet.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// A commit of the files that an agent has now, with its secrets redacted.
struct Changes {
    checkout: Checkout,
    now: String,
    outbox: Outbox,
    /// The outbox lies in the agent's folder.
    _turn: AgentFolder,
}

impl Workspaces {
    /// Stores what [`super::Transfer::pack`] made. Whoever has the id can start an agent from it.
    pub async fn receive(&self, mut bytes: impl AsyncRead + Unpin) -> Result<String> {
        let (id, uploads) = (new_id(), self.uploads());
        fs::create_dir_all(&uploads).at(&uploads)?;
        let (file, draft) = tempfile::NamedTempFile::new_in(&uploads).at(&uploads)?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        tokio::io::copy(&mut bytes, &mut file).await.at(&uploads)?;
        file.flush().await.at(&uploads)?;
        if let Some(cluster) = self.cluster() {
            return cluster.put(&upload_key(&id), &draft, UPLOAD_LIFE).await.map(|()| id);
        }
        file.sync_all().await.at(&uploads)?;
        draft.persist(uploads.join(&id)).at(&uploads)?;
        Ok(id)
    }

    pub(in crate::cloud) fn uploads(&self) -> PathBuf {
        self.0.kept.join("uploads")
    }

    /// As far as this machine can tell.
    pub(in crate::cloud) fn check_upload(&self, id: &str) -> Result<()> {
        let may_exist = || self.cluster().is_some() || self.uploads().join(id).exists();
        (is_hex(id, 32..=32) && may_exist()).then_some(()).ok_or_else(no_upload)
    }

    /// Fails unless [`Self::receive`] gave this id, and the transfer has not expired.
    pub async fn find_transfer(&self, id: &str) -> Result<()> {
        self.check_upload(id)?;
        let Some(cluster) = self.cluster() else { return Ok(()) };
        cluster.blobs.size(&upload_key(id)).await?.map(drop).ok_or_else(no_upload)
    }

    async fn open_upload(&self, id: &str) -> Result<File> {
        self.check_upload(id)?;
        let Some(cluster) = self.cluster() else {
            return Ok(File::open(self.uploads().join(id)).at(&self.uploads())?);
        };
        let file = self.scratch()?;
        match cluster.blobs.get_file(&upload_key(id), &file).await? {
            true => Ok(File::open(&file).at(&file)?),
            false => Err(no_upload()),
        }
    }

    /// `remote` is how the agent would have started without it, which still decides its settings.
    pub(in crate::cloud) async fn start_from_upload(
        &self,
        order: &Order<'_>,
        folder: &AgentFolder,
        id: &str,
        remote: Option<Start>,
    ) -> Result<Start> {
        let (upload, repo, held) = (self.open_upload(id).await?, folder.transfer(), folder.clone());
        repo.create()?;
        let Manifest { files, parent: head, needs, .. } = blocking(move || {
            let repo = held.transfer();
            parcel::open(upload, repo.path(), repo.path())
        })
        .await?;
        let mirror = remote.as_ref().and_then(|remote| remote.source.mirror.clone());
        repo.borrow(&Vec::from_iter(mirror.iter().map(|mirror| &mirror.repo)))?;
        for commit in &needs {
            let Some(mirror) = &mirror else { return Err(lacking(commit)) };
            if !mirror.obtain(commit, None).await? {
                return Err(lacking(commit));
            }
        }
        admit(&repo, &files, head.as_deref()).await?;

        let commit = self.0.commits.get(&repo, &files).await?;
        let base = needs.into_iter().next();
        let source =
            Source { base: base.clone(), ..Source::new(PathBuf::new(), mirror, commit.clone()) };
        let scope = format!("upload {id}");
        Ok(match remote {
            Some(remote) => {
                let checkout = Checkout { files, head, base, ..remote.checkout };
                Start { source, scope, checkout, ..remote }
            }
            None => {
                let checkout = Checkout {
                    folder: String::new(),
                    url: None,
                    lfs_server: None,
                    policy: files.clone(),
                    files,
                    head,
                    base,
                    branch: order.branch(),
                    spare_branch: None,
                    pushed: None,
                };
                Start {
                    source,
                    trunk: None,
                    policy: commit,
                    scope,
                    is_from_fork: false,
                    branches: BTreeMap::new(),
                    checkout,
                }
            }
        })
    }

    /// All that the agent has changed in a repository, for [`super::pull`].
    pub async fn export(
        &self,
        agent: &AgentId,
        environment: &MachineSettings,
        repository: Option<&str>,
        secrets: &[String],
    ) -> Result<Vec<u8>> {
        let Changes { checkout, now, outbox, _turn } =
            self.changes(agent, environment, repository, secrets).await?;
        let needs = Vec::from_iter(checkout.head);
        parcel::write(Manifest::new(now, Some(checkout.files), needs), outbox).await
    }

    /// The same changes as a unified diff, of which no more than `max_bytes` are read.
    pub async fn diff(
        &self,
        agent: &AgentId,
        environment: &MachineSettings,
        repository: Option<&str>,
        secrets: &[String],
        max_bytes: u64,
    ) -> Result<Vec<u8>> {
        let Changes { checkout, now, outbox, _turn } =
            self.changes(agent, environment, repository, secrets).await?;
        let args = ["diff-tree", "--patch", "--find-renames", &checkout.files, &now];
        let git = outbox.repo.git(&args).set("core.quotePath", "false");
        let (mut running, _) = git.start_with(tokio::io::empty())?;
        let mut diff = Vec::new();
        if let Some(stdout) = running.child.stdout.take() {
            stdout.take(max_bytes).read_to_end(&mut diff).await.at(outbox.repo.path())?;
        }
        if (diff.len() as u64) < max_bytes {
            running.finish().await?;
        }
        Ok(diff)
    }

    async fn changes(
        &self,
        agent: &AgentId,
        environment: &MachineSettings,
        repository: Option<&str>,
        secrets: &[String],
    ) -> Result<Changes> {
        let turn = tokio::time::timeout(CLOSING_TIME, self.turn(self.folder_of(agent)));
        let folder = turn.await.map_err(|_| CloudError::Busy)?;
        self.refresh(agent, &folder).await?;
        let mut record = folder.record()?.ok_or(CloudError::NoWorkspace)?;
        let checkout = self.choose(&record.checkouts, repository)?.clone();
        let machine = self.reopen(&folder, &mut record, environment).await?;
        let git = results::git_in(&machine, &checkout).await?;
        let export = self.export_from(&git, &machine, &folder, &checkout, secrets).await;
        git.end().await;
        export.map(|(now, outbox)| Changes { checkout, now, outbox, _turn: folder })
    }

    fn choose<'a>(&self, all: &'a [Checkout], url: Option<&str>) -> Result<&'a Checkout> {
        let key =
            |url: &str| Some(self.address(url).ok()?.as_str().trim_end_matches(".git").to_owned());
        let wanted = url.and_then(key);
        let is_wanted =
            |it: &&Checkout| wanted.is_some() && it.url.as_deref().and_then(key) == wanted;
        match all {
            [] => Err(CloudError::Invalid("the agent has no repository".into())),
            [only] => Ok(only),
            _ => all.iter().find(is_wanted).ok_or_else(|| {
                let urls: Vec<_> = all.iter().filter_map(|it| it.url.as_deref()).collect();
                CloudError::Invalid(format!(
                    "choose one of the agent's repositories: {}",
                    urls.join(", ")
                ))
            }),
        }
    }

    async fn export_from(
        &self,
        git: &Git,
        machine: &Machine,
        folder: &AgentFolder,
        checkout: &Checkout,
        secrets: &[String],
    ) -> Result<(String, Outbox)> {
        let spare = git.with("GIT_INDEX_FILE", ".git/index.export");
        let tree = results::resolve(git, "HEAD").await?.unwrap_or(checkout.files.clone());
        git.run(&["read-tree", "--reset", "--index-output=.git/index.export", &tree]).await?;
        results::stage(&spare, checkout).await?;
        let tree = crate::git::line(&spare.run(&["write-tree"]).await?);
        let now = super::commit_of_files(git, &tree, Some(&checkout.files)).await?;

        let (transfer, mirror) = (folder.transfer(), self.mirror_of(checkout)?);
        let mut lenders = Vec::from_iter(mirror.iter().map(|mirror| &mirror.repo));
        if transfer.exists() {
            // The mirror is elsewhere if this is a restored backup.
            transfer.borrow(&lenders)?;
            lenders.push(&transfer);
        }
        let mut known = vec![checkout.files.as_str()];
        if let Some((mirror, base)) = mirror.as_ref().zip(checkout.base.as_ref())
            && !mirror.obtain(base, None).await?
        {
            (lenders, known) = (Vec::new(), Vec::new());
        }
        let mut outbox = Outbox::fill(&folder.temp(), &lenders, git, &[&now], &known).await?;
        let review = results::review(machine, folder, checkout, secrets)?;
        let now = outbox.review(&now, &[&checkout.files], &review).await?;
        Ok((now, outbox))
    }
}

/// Takes in the uploaded pack, if it holds what its manifest says.
async fn admit(repo: &Repo, files: &str, head: Option<&str>) -> Result<()> {
    let path = repo.path().join(PACK);
    let pack = tokio::fs::File::open(&path).await.at(&path)?;
    repo.admit(pack, MAX_PACK_BYTES).await.map_err(|error| error.reworded(CloudError::Transfer))?;
    fs::remove_file(&path).at(&path)?;
    let is_whole = repo.commit(files).await?.as_deref() == Some(files)
        && repo.commit(&format!("{files}^")).await?.as_deref() == head;
    is_whole.then_some(()).ok_or_else(|| CloudError::Transfer("it lacks its own commits".into()))
}

fn no_upload() -> CloudError {
    CloudError::Transfer("there is none of that id, or it has expired".into())
}

fn lacking(commit: &str) -> CloudError {
    CloudError::Transfer(format!(
        "it builds on the commit {commit}, which the remote does not have"
    ))
}
