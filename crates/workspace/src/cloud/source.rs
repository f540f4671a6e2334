//! Works out from which commits an agent starts, and gets them into mirrors.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use drover_protocol::RepoSpec;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::agent::Checkout;
use super::remote::{Address, Commit, Mirror, Refs, is_branch_name, is_hex};
use super::{CloudError, Order, Result, Workspaces, blocking};

const MAX_SUBMODULE_DEPTH: usize = 8;

/// A commit to check out.
#[derive(Clone)]
pub(super) struct Source {
    /// In the workspace.
    pub folder: PathBuf,
    /// A transfer may have none.
    pub mirror: Option<Arc<Mirror>>,
    pub commit: Arc<Commit>,
    /// The commit of the remote's whose LFS objects it needs.
    pub base: Option<String>,
    pub lfs_server: Option<Address>,
    pub submodules: Vec<Source>,
}

/// How an agent begins in one repository.
pub(super) struct Start {
    pub source: Source,
    /// The default branch's latest commit.
    pub trunk: Option<Arc<Commit>>,
    pub policy: Arc<Commit>,
    /// The branch, pull request or upload that alone may use what is built from its files.
    pub scope: String,
    /// Whether it is on none of the remote's branches and tags, so that anyone may have written it.
    pub is_from_fork: bool,
    /// The remote's branches that the workspace must have as they are now.
    pub branches: BTreeMap<String, String>,
    pub checkout: Checkout,
}

/// What a request's ref turned out to be.
struct Found {
    commit: String,
    /// The full name of its ref, or else the commit.
    name: String,
    /// Whether someone who can push to the repository put it there.
    is_own: bool,
}

impl Workspaces {
    pub(super) async fn start_in(
        &self,
        order: &Order<'_>,
        repo: &RepoSpec,
        folder: String,
    ) -> Result<Start> {
        let mirror = self.mirror(self.address(&repo.url)?)?;
        let refs = mirror.refs().await?;
        let default = refs.default_branch.as_deref();
        let Some((default, trunk)) = default.and_then(|name| Some((name, refs.branch(name)?)))
        else {
            return Err(CloudError::Empty(mirror.address.to_string()));
        };
        if !is_hex(trunk, 40..=40) {
            let cause = "it names its objects by SHA-256, which is not supported".into();
            return Err(CloudError::Repository { url: mirror.address.to_string(), cause });
        }
        if !mirror.has(trunk).await? {
            (order.report)(format!("Fetching {}", mirror.address));
        }
        let trunk = self.commit_of(&mirror, trunk, None).await?;
        let pull_ref = repo.pr_url.as_ref().map(|page| mirror.address.pull_request(page));
        let pull_ref = pull_ref.transpose()?.flatten();
        let start = || repo.starting_ref.clone().filter(|it| it != "HEAD");
        let wanted = pull_ref.clone().or_else(start).unwrap_or(default.into());
        let is_first = order.spec.repos.first() == Some(repo);
        let head = order.head.filter(|_| is_first);
        let mut found = match head {
            Some(head) => given(&mirror, head, pull_ref)?,
            None => find(&mirror, &refs, &wanted).await?,
        };
        // A pull request sets no rules, even where it is known only by its branch.
        found.is_own &= repo.pr_url.is_none();
        let commit = self.commit_of(&mirror, &found.commit, Some(&found.name)).await?;
        let is_from_fork = !found.is_own
            && !refs.branches().any(|(_, tip)| tip == commit.id)
            && !is_on_own_ref(&mirror, &commit.id).await?;

        let mut branches = BTreeMap::from([(default.to_owned(), trunk.id.clone())]);
        let base = order.base_branch.filter(|name| is_first && is_branch_name(name));
        let policy = match base.and_then(|name| Some((name, refs.branch(name)?))) {
            _ if found.is_own => commit.clone(),
            Some((name, tip)) => {
                branches.insert(name.to_owned(), tip.clone());
                self.commit_of(&mirror, tip, None).await?
            }
            None => trunk.clone(),
        };

        // Whoever names the head knows its branch too, though that may have moved on since.
        let named = head.and(repo.starting_ref.as_deref());
        let named = named.filter(|name| is_branch_name(name) && refs.branch(name).is_some());
        let current = named.filter(|_| !is_from_fork).or_else(|| current_branch(&refs, &found));
        let (branch, spare_branch) = match current {
            _ if !order.spec.work_on_current_branch => (order.branch(), None),
            Some(current) => (current.to_owned(), Some(order.branch())),
            None => {
                let url = &mirror.address;
                return Err(CloudError::Invalid(format!(
                    "there is no current branch to work on, as {wanted} is no branch of {url}"
                )));
            }
        };
        branches.extend(current.map(|name| (name.to_owned(), commit.id.clone())));
        let checkout = Checkout {
            folder,
            url: Some(repo.url.clone()),
            lfs_server: None,
            policy: policy.id.clone(),
            files: commit.id.clone(),
            head: Some(commit.id.clone()),
            base: Some(commit.id.clone()),
            branch,
            spare_branch,
            pushed: None,
        };
        let source = Source::new(checkout.folder.clone().into(), Some(mirror), commit);
        let (trunk, scope) = (Some(trunk), found.name);
        Ok(Start { source, trunk, policy, scope, is_from_fork, branches, checkout })
    }

    pub(super) async fn commit_of(
        &self,
        mirror: &Mirror,
        id: &str,
        through: Option<&str>,
    ) -> Result<Arc<Commit>> {
        if !mirror.obtain(id, through).await? {
            return Err(CloudError::NoSuchRef { url: mirror.address.to_string(), name: id.into() });
        }
        self.0.commits.get(&mirror.repo, id).await
    }

    /// Adds the other servers that `source` names. They are checked for each agent, though a build
    /// may have their files already.
    pub(super) fn follow_links<'a>(
        &'a self,
        order: &'a Order<'_>,
        source: &'a mut Source,
        depth: usize,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let commit = source.commit.clone();
            if commit.submodules.is_empty() && !commit.uses_lfs {
                return Ok(());
            }
            let read =
                move || Ok((commit.settings(".gitmodules")?, commit.settings(".lfsconfig")?));
            let (modules, lfs) = blocking(read).await?;
            let from = source.mirror.as_ref().map(|mirror| mirror.address.clone());
            if let Some(url) = lfs.get("lfs.url").filter(|_| from.is_some()) {
                source.lfs_server = Some(self.granted(order, from.as_ref(), url).await?);
            }
            for (path, id) in source.commit.submodules.clone() {
                let Some(url) = submodule_url(&modules, &path).filter(|_| from.is_some()) else {
                    continue;
                };
                let folder = source.folder.join(&path);
                if depth >= MAX_SUBMODULE_DEPTH || !stays_inside(&path) {
                    let cause = format!("the submodule {folder:?} lies too deep, or outside");
                    return Err(CloudError::Invalid(cause));
                }
                let mirror = self.mirror(self.granted(order, from.as_ref(), url).await?)?;
                let commit = self.commit_of(&mirror, &id, None).await?;
                let mut submodule = Source::new(folder, Some(mirror), commit);
                self.follow_links(order, &mut submodule, depth + 1).await?;
                source.submodules.push(submodule);
            }
            Ok(())
        }
        .boxed()
    }

    async fn granted(
        &self,
        order: &Order<'_>,
        from: Option<&Address>,
        url: &str,
    ) -> Result<Address> {
        let file_repos = &self.0.config.server().file_repos;
        let address = from.map_or_else(|| self.address(url), |it| it.follow(url, file_repos))?;
        // A repository's own LFS server is a path below it, for which nobody is granted anything.
        let repository = address.as_str().trim_end_matches("/info/lfs");
        let bare = |url: &str| url.trim_end_matches(".git").to_owned();
        let is_own = from.is_some_and(|from| bare(from.as_str()) == bare(repository));
        if is_own || (order.may_use)(repository.to_owned()).await {
            return Ok(address);
        }
        let cause = "a submodule or .lfsconfig names it, and you have not been granted it".into();
        Err(CloudError::Repository { url: address.to_string(), cause })
    }
}

impl Source {
    pub(super) fn new(folder: PathBuf, mirror: Option<Arc<Mirror>>, commit: Arc<Commit>) -> Self {
        let base = Some(commit.id.clone());
        Self { folder, mirror, commit, base, lfs_server: None, submodules: Vec::new() }
    }

    /// Itself and all of its submodules, each before those inside it.
    pub(super) fn with_submodules(&self) -> Vec<&Self> {
        let inside = self.submodules.iter().flat_map(Self::with_submodules);
        std::iter::once(self).chain(inside).collect()
    }
}

async fn find(mirror: &Mirror, refs: &Refs, wanted: &str) -> Result<Found> {
    for prefix in ["refs/heads/", "refs/tags/", "", "refs/"] {
        let name = format!("{prefix}{wanted}");
        if let Some(commit) = refs.commits.get(&name) {
            let is_own = name.starts_with("refs/heads/") || name.starts_with("refs/tags/");
            return Ok(Found { commit: commit.clone(), name, is_own });
        }
    }
    let mut commit = None;
    if is_hex(wanted, 7..=40) {
        commit = mirror.repo.commit(wanted).await?;
        if commit.is_none() {
            match wanted.len() {
                40 => drop(mirror.obtain(wanted, None).await?),
                _ => mirror.fetch_all().await?,
            }
            commit = mirror.repo.commit(wanted).await?;
        }
    }
    let unknown = || CloudError::NoSuchRef { url: mirror.address.to_string(), name: wanted.into() };
    let commit = commit.ok_or_else(unknown)?;
    let is_own = is_on_own_ref(mirror, &commit).await?;
    Ok(Found { name: commit.clone(), commit, is_own })
}

/// A head that an event named. It sets no rules, whoever pushed it.
fn given(mirror: &Mirror, head: &str, through: Option<String>) -> Result<Found> {
    if !is_hex(head, 40..=40) {
        return Err(CloudError::NoSuchRef { url: mirror.address.to_string(), name: head.into() });
    }
    Ok(Found { commit: head.to_owned(), name: through.unwrap_or(head.to_owned()), is_own: false })
}

async fn is_on_own_ref(mirror: &Mirror, commit: &str) -> Result<bool> {
    let args = ["for-each-ref", "--count=1", "--contains", commit, "refs/heads", "refs/tags"];
    Ok(!mirror.repo.git(&args).run().await?.is_empty())
}

/// Git does not say which branch a pull request is of, so that is the only one at its head.
fn current_branch<'a>(refs: &'a Refs, found: &'a Found) -> Option<&'a str> {
    let is_pull_request = !found.is_own && found.name.ends_with("/head");
    let name = found.name.strip_prefix("refs/heads/").or_else(|| {
        let mut at_head = refs.branches().filter(|(name, commit)| {
            *commit == found.commit && Some(*name) != refs.default_branch.as_deref()
        });
        let (name, _) = at_head.next().filter(|_| is_pull_request)?;
        at_head.next().is_none().then_some(name)
    });
    name.filter(|name| is_branch_name(name))
}

fn submodule_url<'a>(modules: &'a BTreeMap<String, String>, path: &Path) -> Option<&'a String> {
    let mut paths = modules.iter().filter(|(_, value)| Path::new(value) == path);
    let section = paths.find_map(|(key, _)| key.strip_suffix(".path"))?;
    let is_wanted = modules.get(&format!("{section}.update")).is_none_or(|how| how != "none");
    modules.get(&format!("{section}.url")).filter(|_| is_wanted)
}

fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(name) if name != ".git"))
}
