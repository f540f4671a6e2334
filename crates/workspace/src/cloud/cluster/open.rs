//! A worker's copy, for as long as an attempt has it open.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Mutex, MutexGuard};

use super::Cluster;
use super::contents::Contents;
use super::mark::{Mark, State};
use super::upload::Files;
use crate::cloud::agent::AgentFolder;
use crate::cloud::prepare::RESTORING;
use crate::cloud::{CloudError, Order, Result, Workspace, Workspaces, lock};

pub(in crate::cloud) struct OpenCopy {
    /// Locked while the files are stored, or the artifacts replaced.
    mark: Mutex<Mark>,
    latest_step: AtomicU64,
    behind: Option<Behind>,
}

/// The snapshot from which a workspace goes on. Another worker may have got further.
#[derive(Clone, Copy, Debug)]
pub struct Behind {
    /// It lacks the work of any call after this event.
    pub seq: u64,
    /// No file had been stored, so the workspace is as a new agent's.
    pub is_blank: bool,
}

impl Workspaces {
    pub(in crate::cloud) async fn open_copy(
        &self,
        cluster: &Cluster,
        order: &Order<'_>,
        folder: AgentFolder,
    ) -> Result<Workspace> {
        let (agent, on_download) = (order.agent, || (order.report)(RESTORING.into()));
        loop {
            let snapshot = cluster.store.snapshot(agent).await?;
            let mut mark = self.catch_up(cluster, agent, &folder, &snapshot, &on_download).await?;
            mark.state = State::Open;
            folder.write_mark(&mark)?;
            let opening = self.open(order, folder.clone());
            let mut workspace = cluster.sharing_build_log(agent, &folder, opening).await?;
            let mark = folder.mark().unwrap_or(mark);

            // Last, since it gives up whatever another worker has not stored.
            if !mark.is_newest(&snapshot)
                && !cluster.store.open_copy(agent, &mark.copy, &snapshot.contents).await?
            {
                // Fails if that is because the agent is gone.
                cluster.store.agent(agent).await?;
                workspace.close().await;
                continue;
            }
            let stored = Contents::of(&snapshot)?.unwrap_or_default();
            let build = lock(&workspace.record).build.clone();
            if let Some(id) = build.filter(|id| stored.record.build.as_ref() != Some(id)) {
                self.upload_base_ahead(id);
            }
            let behind = Behind { seq: snapshot.seq, is_blank: stored.disk.is_none() };
            let behind = mark.is_behind.then_some(behind);
            workspace.copy = Some(OpenCopy { mark: mark.into(), latest_step: 0.into(), behind });
            return Ok(workspace);
        }
    }

    /// While the model works. If it fails, the first snapshot tries again.
    fn upload_base_ahead(&self, id: String) {
        let workspaces = self.clone();
        tokio::spawn(async move { workspaces.upload_base(workspaces.cluster()?, &id).await.ok() });
    }
}

/// On one machine none of these does anything.
impl Workspace {
    /// Set until [`Self::note_caught_up`] has been called, in this attempt or a later one.
    pub fn behind(&self) -> Option<Behind> {
        self.copy.as_ref()?.behind
    }

    /// The log has told of the steps that it lacks.
    pub async fn note_caught_up(&self) -> Result<()> {
        let Some(mut mark) = self.alone_with_files().await else { return Ok(()) };
        mark.0.is_behind = false;
        self.folder.write_mark(&mark.0)
    }

    /// Its files hold the work of the calls up to this event.
    pub fn note_step(&self, seq: u64) {
        if let Some(copy) = &self.copy {
            copy.latest_step.fetch_max(seq, Ordering::Relaxed);
        }
    }

    /// Makes its files the agent's snapshot, unless they are. `is_last` if nothing will change them.
    pub async fn store(&self, is_last: bool) -> Result<()> {
        let Some((cluster, copy)) = self.workspaces.cluster().zip(self.copy.as_ref()) else {
            return Ok(());
        };
        let mut mark = copy.mark.lock().await;
        let seq = copy.latest_step.load(Ordering::Relaxed);
        let (record, disk) = (lock(&self.record).clone(), Some(self.machine.disk().clone()));
        let files = Files { folder: &self.folder, record, disk };
        self.workspaces.upload_files(cluster, &files, &mut mark, Some(seq)).await?;
        mark.state = if is_last { State::Stored } else { State::Open };
        self.folder.write_mark(&mark)
    }

    /// Whoever goes on after a crash then has the very commit that is about to be pushed, and so
    /// cannot make a second one.
    pub(in crate::cloud) async fn store_before_push(&self) -> Result<()> {
        match self.store(false).await {
            Err(error @ CloudError::Store(_)) => Err(error),
            // Files that cannot be packed are all the more reason to push.
            _ => Ok(()),
        }
    }

    /// Fails if another attempt has the run now.
    pub(in crate::cloud) async fn check_lease(&self) -> Result<()> {
        let Some(cluster) = self.workspaces.cluster() else { return Ok(()) };
        Ok(cluster.store.check_fence().await?)
    }

    /// No snapshot is taken while this is held.
    pub(in crate::cloud) async fn alone_with_files(&self) -> Option<Alone<'_>> {
        Some(Alone(self.copy.as_ref()?.mark.lock().await))
    }
}

pub(in crate::cloud) struct Alone<'a>(MutexGuard<'a, Mark>);
