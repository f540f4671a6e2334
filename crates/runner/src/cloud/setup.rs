//! Makes a run's workspace, settings and sandbox ready. This has a time limit of its own, so a
//! slow clone or install never uses up the run's.

use std::sync::Arc;

use drover_agent::{Log, Models, Place, Sandboxes};
use drover_config::{Inline, Layer, MachineSettings, Settings};
use drover_protocol::{AgentMode, EventBody, RunMode, SandboxLevel, UserId};
use drover_sandbox::{Expect, Sandbox};
use drover_store::StoreError;
use drover_workspace::{CloudError, Order, Workspace};
use futures_util::FutureExt;
use tokio::sync::mpsc;

use super::{CloudRunner, Job};
use crate::RunError;
use crate::attempt::{unenforced, warning};
use crate::bots::code::{Shelf, seed, skills};
use crate::connections::Connections;
use crate::error::tells_of_full_disk;

/// To tell whether the model has worked in an agent yet.
const RUNS_LOOKED_AT: u32 = 100;

pub(super) struct Ready {
    pub(super) workspace: Workspace,
    pub(super) settings: Arc<Settings>,
    pub(super) run_mode: RunMode,
    pub(super) models: Models,
    pub(super) sandboxes: Sandboxes,
    pub(super) connections: Connections,
    pub(super) shelf: Arc<Shelf>,
    /// To be stored before the first step.
    pub(super) events: Vec<EventBody>,
}

impl CloudRunner {
    pub(super) async fn set_up(&self, job: &Job) -> Result<Ready, RunError> {
        let limit = self.config().server().setup_timeout;
        let (mut vigil, mut patience) = (self.vigil(job), self.patience(job));
        loop {
            let ready = tokio::time::timeout(limit, self.assemble(job)).await;
            match ready.map_err(|_| RunError::SlowSetup(limit))? {
                Err(RunError::Cloud(CloudError::Store(error))) => vigil.outlast(error).await?,
                Err(error @ (RunError::Log(_) | RunError::Store(_))) => return Err(error),
                Err(error) if tells_of_full_disk(&error) => {
                    let cause = error.to_string();
                    if !patience.waits_out(cause).await {
                        return Err(error);
                    }
                }
                ready => return ready,
            }
        }
    }

    async fn assemble(&self, job: &Job) -> Result<Ready, RunError> {
        let (config, catalogue) = (self.config(), &self.runner.catalogue);
        self.check_grants(job).await?;
        let main = catalogue.main(config, &job.run.options, &[], None)?;
        let environment = config.environment(job.cloud.spec.environment.as_deref())?;
        let mut patience = self.patience(job);
        let workspace = loop {
            match self.prepare(job, environment).await {
                Err(RunError::Cloud(error)) if patience.outlasts(&error).await => {}
                prepared => break prepared?,
            }
        };
        let settings = Arc::new(self.settings(job, environment, &workspace).await?);
        let run_mode = job.run.options.run_mode.unwrap_or_default();
        let run_mode = settings.permissions().run_mode(Some(run_mode))?;
        let (models, of_models) = catalogue.around(main, config, &settings, run_mode)?;

        let connections = Connections::default();
        let shelf = Arc::new(self.shelf(job.duty.as_ref().map(|duty| &duty.bot)).await?);
        let sandboxes = start_sandboxes(job, &workspace, &settings, &connections, &shelf).await?;
        let of_seeding = match &job.duty {
            Some(duty) if !duty.bot.workspace_files().is_empty() => {
                let runs = self.store().runs(&job.run.agent_id, None, RUNS_LOOKED_AT).await?;
                let is_new = runs.iter().all(|run| run.spend.usage.total() == 0)
                    || workspace.behind().is_some_and(|behind| behind.is_blank);
                seed(&duty.bot, sandboxes.agent(), is_new).await
            }
            _ => Vec::new(),
        };
        let warnings = [
            workspace.warnings().to_vec(),
            sandboxes.agent().warnings().to_vec(),
            unenforced(&settings, SandboxLevel::Full, job.run.options.source),
            of_models,
            of_seeding,
            put_files(job, &workspace, sandboxes.agent()).await,
            workspace.start(sandboxes.agent()).await?,
        ];
        let events = warnings.concat().into_iter().map(warning).collect();
        Ok(Ready { workspace, settings, run_mode, models, sandboxes, connections, shelf, events })
    }

    /// A grant may have been revoked since the run was accepted.
    pub(super) async fn check_grants(&self, job: &Job) -> Result<(), RunError> {
        for repo in &job.cloud.spec.repos {
            if !self.may_reach(job, &repo.url).await? {
                return Err(RunError::NotGranted(repo.url.clone()));
            }
        }
        Ok(())
    }

    /// A team's bot needs no grant for its own repositories, as an admin gave it those.
    pub(crate) async fn may_reach(&self, job: &Job, url: &str) -> Result<bool, StoreError> {
        let is_teams = job.duty.as_ref().is_some_and(|duty| duty.is_teams);
        Ok(is_teams || self.may_use(job.cloud.owner, url).await?)
    }

    async fn may_use(&self, owner: UserId, url: &str) -> Result<bool, StoreError> {
        match self.store().user(owner).await? {
            Some(user) => self.store().may_use_repository(&user, url).await,
            None => Ok(false),
        }
    }

    /// Stores each step that the workspace reports, as it comes.
    async fn prepare(
        &self,
        job: &Job,
        environment: &MachineSettings,
    ) -> Result<Workspace, RunError> {
        let (owner, checkout) = (job.cloud.owner, job.run.options.checkout.as_ref());
        let (sender, mut steps) = mpsc::unbounded_channel();
        let preparing = async move {
            let may_use = |url: String| {
                async move { self.may_use(owner, &url).await.unwrap_or(false) }.boxed()
            };
            let order = Order {
                agent: &job.run.agent_id,
                spec: &job.cloud.spec,
                environment,
                head: checkout.map(|it| it.commit.as_str()),
                base_branch: checkout.and_then(|it| it.base_branch.as_deref()),
                build_variables: &job.secrets.for_build(),
                may_use: &may_use,
                report: &move |text| drop(sender.send(EventBody::WorkspaceStep { text })),
            };
            Ok::<_, RunError>(self.workspaces.shared_through(self.store()).prepare(order).await?)
        };
        let storing = async {
            while let Some(step) = steps.recv().await {
                job.log.append(None, vec![step]).await?;
            }
            Ok(())
        };
        let (workspace, stored) = tokio::join!(preparing, storing);
        stored.map_err(RunError::Log)?;
        workspace
    }

    async fn settings(
        &self,
        job: &Job,
        environment: &MachineSettings,
        workspace: &Workspace,
    ) -> Result<Settings, RunError> {
        let mcp_servers = job.secrets.confidential.mcp_servers.clone().unwrap_or_default();
        let mut subagents = job.cloud.spec.subagents.clone();
        subagents.extend(job.duty.iter().flat_map(|duty| duty.subagents()));
        let inline = Inline { mcp_servers, subagents };
        let (runner, environment) = (Arc::clone(&self.runner), environment.clone());
        let repository = workspace.repository();
        // The first reading of a commit's files waits for git.
        let loading = tokio::task::spawn_blocking(move || {
            Settings::for_server(runner.config(), &environment, repository, inline)
        });
        let settings = loading.await.map_err(|_| RunError::Interrupted)??;
        let skills = job.duty.iter().flat_map(|duty| skills(&duty.bot)).collect();
        Ok(settings.with_variables(job.secrets.variables()).with_skills(skills))
    }
}

/// Writes the files that came with the prompt, unless the model has begun in this workspace.
/// Returns warnings.
async fn put_files(job: &Job, workspace: &Workspace, sandbox: &Sandbox) -> Vec<String> {
    let mut warnings = Vec::new();
    let is_older = workspace.behind().is_some_and(|it| it.is_blank || it.seq < job.run.first_seq);
    if is_older || job.run.spend.usage.total() == 0 {
        for (path, text) in &job.secrets.confidential.files {
            let written = sandbox.write(path, text.clone().into_bytes(), Expect::Anything).await;
            warnings.extend(written.err().map(|error| format!("A file is left out: {error}")));
        }
    }
    warnings
}

async fn start_sandboxes(
    job: &Job,
    workspace: &Workspace,
    settings: &Settings,
    connections: &Connections,
    shelf: &Arc<Shelf>,
) -> Result<Sandboxes, RunError> {
    let spec = workspace.spec(job.secrets.variables()).settings(settings);
    let egress = connections.egress(settings, &spec);
    egress.broker(job.secrets.brokered());
    let team_files = settings.files().iter().filter(|read| read.layer == Layer::Team);
    let team_folders: Vec<_> =
        team_files.filter_map(|read| Some(read.file.parent()?.to_owned())).collect();
    let spec = spec.egress(egress.clone());
    let (agents, egress) = match job.duty.as_ref().is_some_and(|duty| duty.assignment.captured) {
        // Nobody can say what a command writes, so it gets no secrets and no way out.
        true => {
            let bare = workspace.spec([]).settings(settings);
            let closed = connections.egress_under(settings.network().only(&[]).0, &bare);
            (bare.egress(closed.clone()), closed)
        }
        false => (spec.clone(), egress),
    };
    let (agents, shelf) = (shelf.show_to_agent(agents), Arc::clone(shelf));
    let own = match job.run.options.mode {
        AgentMode::Agent => agents.clone(),
        AgentMode::Plan | AgentMode::Ask => agents.clone().read_only(),
    };
    let scripts = settings.scripts().to_vec();
    // With no files, or no rule about them to warn of, the model need not wait for the sandbox.
    let own = match workspace.is_bare() || own.is_plain() {
        true => Sandbox::on_demand(own).await?,
        false => Sandbox::start(own).await?,
    };
    let sandboxes = Sandboxes::new(own, egress, move |place| match place {
        Place::ReadOnly => agents.clone().read_only(),
        Place::Repository => shelf.show_to_servers(spec.clone()).companion(&scripts),
        Place::Host => spec.clone().team_companion(team_folders.clone()),
    });
    sandboxes.agent().start_ahead();
    Ok(sandboxes)
}
