//! Gives an agent its workspace: a new one, or the one that its last run left.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use drover_config::{Inline, MachineSettings, Repository, Settings, Tree};
use drover_protocol::{AgentId, CloudSpec};
use futures_util::future::{BoxFuture, try_join_all};

use super::agent::{AgentFolder, Checkout, Layout, Record};
use super::environment::{self, Recipe};
use super::machine::{self, WORKSPACE};
use super::remote::{Commit, Mirror};
use super::services::Services;
use super::source::Start;
use super::{CloudError, Result, Workspace, Workspaces, artifacts, blocking, digest};
use crate::error::At;
use crate::files::Folder;

pub(super) const RESTORING: &str = "Restoring the workspace from its snapshot";

/// Whether the agent's owner may use the repository at a URL.
pub type MayUse<'a> = dyn Fn(String) -> BoxFuture<'a, bool> + Send + Sync + 'a;

pub struct Order<'a> {
    pub agent: &'a AgentId,
    pub spec: &'a CloudSpec,
    pub environment: &'a MachineSettings,
    /// The commit at which the first repository must be. A workspace at another is made anew.
    pub head: Option<&'a str>,
    /// Where the first repository's settings come from, if not from the default branch.
    pub base_branch: Option<&'a str>,
    /// For `install` and a Dockerfile alone.
    pub build_variables: &'a BTreeMap<String, String>,
    /// Asked of submodules and LFS servers. The caller has checked the request's own URLs.
    pub may_use: &'a MayUse<'a>,
    /// Told of each step that may take a while.
    pub report: &'a (dyn Fn(String) + Send + Sync),
}

impl Order<'_> {
    fn is_met_by(&self, record: &Record) -> bool {
        let Some(first) = record.checkouts.first() else { return self.spec.repos.is_empty() };
        let pushed = first.pushed.as_ref().map(|pushed| pushed.remote.as_str());
        let known = [first.head.as_deref(), record.ordered.as_deref(), pushed];
        self.head.is_none() || known.contains(&self.head)
    }

    pub(super) fn branch(&self) -> String {
        match self.spec.branch.as_str() {
            "" => format!("drover/{:.8}", digest([self.agent.as_str()])),
            branch => branch.to_owned(),
        }
    }
}

impl Workspaces {
    /// Waits while the agent has another one open. The future may be dropped at any point.
    pub async fn prepare(&self, order: Order<'_>) -> Result<Workspace> {
        let folder = self.turn(self.folder_of(order.agent)).await;
        match self.cluster() {
            // Boxed, so that a single machine does not carry room for this.
            Some(cluster) => Box::pin(self.open_copy(cluster, &order, folder)).await,
            None => self.open(&order, folder).await,
        }
    }

    pub(super) async fn open(&self, order: &Order<'_>, folder: AgentFolder) -> Result<Workspace> {
        let Some(mut record) = folder.record()?.filter(|record| order.is_met_by(record)) else {
            return self.create(order, folder).await;
        };
        if self.was_rewound(order, &record).await? {
            return self.create(order, folder).await;
        }
        // A cluster says so before it downloads one.
        if folder.snapshot().exists() && self.cluster().is_none() {
            (order.report)(RESTORING.into());
        }
        let machine = self.reopen(&folder, &mut record, order.environment).await?;
        if order.head.is_some() && record.ordered.as_deref() != order.head {
            record.ordered = order.head.map(str::to_owned);
            folder.write(&record)?;
        }
        let policies = self.policies(&folder, &machine, &record.checkouts).await?;
        let repository = repository(&record.checkouts, policies);
        let (services, _) = self.read_services(order, &repository, &record.checkouts).await?;
        Ok(Workspace::new(self.clone(), folder, record, machine, repository, services))
    }

    /// Whether somebody has taken the agent's commits off its branch. Its next push would restore them.
    async fn was_rewound(&self, order: &Order<'_>, record: &Record) -> Result<bool> {
        let Some((first, head)) = record.checkouts.first().zip(order.head) else {
            return Ok(false);
        };
        match first.url.as_ref().zip(first.pushed.as_ref()) {
            Some((url, pushed)) if pushed.remote != head && pushed.branch == first.branch => {
                Ok(self.head_of(url, &pushed.branch).await?.is_some_and(|now| now == head))
            }
            _ => Ok(false),
        }
    }

    async fn create(&self, order: &Order<'_>, folder: AgentFolder) -> Result<Workspace> {
        self.check(order.spec)?;
        if folder.path().exists() {
            let earlier = folder.clone();
            blocking(move || earlier.start_over()).await?;
        }
        fs::create_dir_all(folder.path()).at(folder.path())?;
        let starts = self.starts(order, &folder).await?;
        let checkouts: Vec<_> = starts.iter().map(|start| start.checkout.clone()).collect();
        let repository =
            repository(&checkouts, starts.iter().map(|it| it.policy.clone()).collect());
        let (mut services, settings) = self.read_services(order, &repository, &checkouts).await?;
        let Some(settings) = settings else {
            let mut record = Record::default();
            let machine = self.reopen(&folder, &mut record, order.environment).await?;
            return Ok(Workspace::new(self.clone(), folder, record, machine, repository, services));
        };

        let (network, mut image) = (settings.network(), None);
        if let Some(wish) = &services.image
            && let Some(start) = starts.iter().find(|start| start.source.folder == wish.folder)
        {
            // Boxed, so that agents without an image do not carry room for this.
            let made = Box::pin(self.image_for(order, &folder, start, wish, network));
            let (made, warning) = made.await?;
            image = Some(made);
            services.warnings.extend(warning);
        }
        let recipe =
            |alone| Recipe::new(order, &starts, &services.install, network, image.as_ref(), alone);
        let shared = recipe(false).await?;
        let build = match self.build_for(order, &shared).await {
            // This may be the very branch that mends it.
            Err(CloudError::Install { .. }) if shared.stands_in_for(&starts) => {
                (order.report)("`install` fails on the default branch; trying it here".into());
                self.build_for(order, &recipe(true).await?).await?
            }
            build => build?,
        };
        let contents = build.contents()?;
        let (disk, layout) = machine::new_disk(&folder, Some(&build), order.environment).await?;
        let machine = self.machine(disk, Some(&build), folder.temp(), order.environment)?;
        for (start, built) in starts.iter().zip(&contents.checkouts) {
            environment::begin(&machine, start, built).await?;
        }
        if let Ok(kept) = Folder::open(&folder.artifacts()) {
            let workspace = machine.folder("".as_ref())?;
            blocking(move || artifacts::put_back(&kept, &workspace)).await?;
        }
        let record = Record { build: Some(build.id), layout, ordered: None, checkouts };
        folder.write(&record)?;
        services.warnings.extend(contents.warnings);
        let mut made = Workspace::new(self.clone(), folder, record, machine, repository, services);
        if layout == Layout::Overlay {
            made.first_print = made.machine.print().await?;
        }
        Ok(made)
    }

    async fn starts(&self, order: &Order<'_>, folder: &AgentFolder) -> Result<Vec<Start>> {
        let repos = &order.spec.repos;
        let mut names = Vec::new();
        for repo in repos {
            let name = self.address(&repo.url)?.name();
            let numbered = (2..).map(|number| format!("{name}-{number}"));
            let mut choices = std::iter::once(name.clone()).chain(numbered);
            let free = choices.find(|name| name != "artifacts" && !names.contains(name));
            names.push(free.filter(|_| repos.len() > 1).unwrap_or_default());
        }
        let starts = repos.iter().zip(names).map(|(repo, name)| self.start_in(order, repo, name));
        let mut starts = try_join_all(starts).await?;
        if let Some(id) = &order.spec.transfer {
            starts = vec![self.start_from_upload(order, folder, id, starts.pop()).await?];
        }
        for Start { source, checkout, .. } in &mut starts {
            self.follow_links(order, source, 0).await?;
            checkout.lfs_server = source.lfs_server.as_ref().map(ToString::to_string);
        }
        Ok(starts)
    }

    /// There are no settings where there is nothing to build.
    async fn read_services(
        &self,
        order: &Order<'_>,
        repository: &Repository,
        checkouts: &[Checkout],
    ) -> Result<(Services, Option<Settings>)> {
        if checkouts.is_empty() && order.environment.install.is_none() {
            return Ok((Services::new(&[], order.environment), None));
        }
        let (config, environment) = (self.0.config.clone(), order.environment.clone());
        let repository = repository.clone();
        blocking(move || {
            let settings =
                Settings::for_server(&config, &environment, repository, Inline::default())?;
            Ok((Services::new(&settings.cloud_environments()?, &environment), Some(settings)))
        })
        .await
    }

    pub(super) fn mirror_of(&self, checkout: &Checkout) -> Result<Option<Arc<Mirror>>> {
        checkout.url.as_ref().map(|url| self.mirror(self.address(url)?)).transpose()
    }
}

fn repository(checkouts: &[Checkout], mut policies: Vec<Arc<Commit>>) -> Repository {
    if let [_] = checkouts {
        let tree = policies.remove(0);
        return Repository::new(WORKSPACE.into(), WORKSPACE.into(), WORKSPACE.into(), tree);
    }
    let trees = policies.into_iter().map(|tree| tree as Arc<dyn Tree>);
    let folders = checkouts.iter().map(|checkout| checkout.folder.clone());
    Repository::side_by_side(WORKSPACE.into(), folders.zip(trees).collect())
}
