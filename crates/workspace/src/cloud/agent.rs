//! An agent's folder, and the record of where its workspace came from.
//!
//! The record is written last, so a folder without one holds nothing of value but artifacts; only a
//! workspace that starts empty has none. A snapshot outranks any files beside it.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_protocol::AgentId;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::remote::Repo;
use super::{Result, Workspaces, digest};
use crate::error::At;
use crate::files;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub build: Option<String>,
    pub layout: Layout,
    pub checkouts: Vec<Checkout>,
    /// The commit that a later run asked for. It asks again if it is resumed after a push.
    pub ordered: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Layout {
    /// It began empty.
    #[default]
    Plain,
    Copy,
    Overlay,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkout {
    /// In the workspace. Empty for the only one.
    pub folder: String,
    /// As its caller wrote it. A transfer may have none.
    pub url: Option<String>,
    pub lfs_server: Option<String>,
    /// The commit that settings are read from.
    pub policy: String,
    /// The commit whose files the agent found. For a transfer that is not `head`.
    pub files: String,
    pub head: Option<String>,
    /// The latest commit that it started with and that the remote had.
    pub base: Option<String>,
    pub branch: String,
    /// Set if the remote had `branch` already: where the work goes if that has moved.
    pub spare_branch: Option<String>,
    pub pushed: Option<Pushed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pushed {
    pub branch: String,
    /// The same commit in the workspace and on the remote, unless something was redacted.
    pub local: String,
    pub remote: String,
    /// As the outbox had it.
    pub redacted: BTreeMap<String, String>,
}

/// Whoever has one that came from [`Workspaces::turn`] is alone in the folder.
#[derive(Clone)]
pub(super) struct AgentFolder {
    path: PathBuf,
    _turn: Option<Arc<OwnedMutexGuard<()>>>,
}

impl Workspaces {
    pub(super) fn agents(&self) -> PathBuf {
        self.0.kept.join("agents")
    }

    pub(super) fn folder_of(&self, agent: &AgentId) -> AgentFolder {
        AgentFolder::at(self.agents().join(folder_name(agent)))
    }

    pub(super) async fn turn(&self, folder: AgentFolder) -> AgentFolder {
        let turn = self.0.agent_turns.of(&folder.path.to_string_lossy()).lock_owned().await;
        AgentFolder { _turn: Some(turn.into()), ..folder }
    }

    pub(super) fn turn_if_free(&self, folder: AgentFolder) -> Option<AgentFolder> {
        let turn = self.0.agent_turns.of(&folder.path.to_string_lossy()).try_lock_owned().ok()?;
        Some(AgentFolder { _turn: Some(turn.into()), ..folder })
    }
}

pub(super) fn folder_name(agent: &AgentId) -> String {
    let id = agent.as_str();
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_name = (1..=100).contains(&id.len()) && id.chars().all(is_plain);
    if is_name { id.to_owned() } else { format!("_{}", digest([id])) }
}

impl AgentFolder {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, _turn: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn files(&self, layout: Layout) -> PathBuf {
        self.path.join(match layout {
            Layout::Plain => "plain",
            Layout::Copy => "copy",
            Layout::Overlay => "layers",
        })
    }

    pub(super) fn snapshot(&self) -> PathBuf {
        self.path.join("snapshot.tar.zst")
    }

    pub(super) fn artifacts(&self) -> PathBuf {
        self.path.join("artifacts")
    }

    /// A link to the log of the image that it asked for.
    pub(super) fn build_log(&self) -> PathBuf {
        self.path.join("build.log")
    }

    /// The commits that were uploaded for it.
    pub(super) fn transfer(&self) -> Repo {
        Repo::at(self.path.join("transfer.git"))
    }

    /// Only a cluster's copies have one.
    pub(super) fn mark_file(&self) -> PathBuf {
        self.path.join("copy.json")
    }

    /// For what no follow-up needs.
    pub(super) fn temp(&self) -> PathBuf {
        self.path.join("temp")
    }

    pub(super) fn record(&self) -> Result<Option<Record>> {
        let file = self.record_file();
        match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let is_plain = self.files(Layout::Plain).exists() || self.snapshot().exists();
                Ok(is_plain.then(Record::default))
            }
            bytes => Ok(Some(serde_json::from_slice(&bytes.at(&file)?).at(&file)?)),
        }
    }

    pub(super) fn write(&self, record: &Record) -> Result<()> {
        let file = self.record_file();
        Ok(files::replace(&file, &serde_json::to_vec(record).at(&file)?).at(&file)?)
    }

    pub(super) fn has_disk(&self) -> bool {
        self.disks().iter().any(|disk| disk.exists())
    }

    fn disks(&self) -> [PathBuf; 3] {
        [Layout::Plain, Layout::Copy, Layout::Overlay].map(|layout| self.files(layout))
    }

    /// Removes all but its artifacts. The record goes first, so that a kill leaves no half of one.
    pub(super) fn start_over(&self) -> Result<()> {
        let rest = files::list(&self.path).at(&self.path)?;
        for path in std::iter::once(self.record_file()).chain(rest) {
            if path != self.artifacts() && path != self.mark_file() {
                files::remove(&path).at(&path)?;
            }
        }
        Ok(())
    }

    fn record_file(&self) -> PathBuf {
        self.path.join("record.json")
    }

    /// Removes its disk, which must not be in use.
    pub(super) fn clear(&self) -> Result<()> {
        for path in self.disks().into_iter().chain([self.temp()]) {
            files::remove(&path).at(&path)?;
        }
        Ok(())
    }
}
