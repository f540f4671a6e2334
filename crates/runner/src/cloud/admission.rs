//! Checks a request before it is stored, and fills in what it leaves to the server.

use drover_config::{DEFAULT_POOL, Inline, check_pool_name};
use drover_protocol::{
    CloudSpec, Limits, Part, RepoSpec, RunMode, RunOptions, Topic, TopicKind, UserId,
};
use drover_store::{NewCloudAgent, NewRun, StoreError};
use drover_workspace::{CloudError, PullRequestPage};

use super::CloudRunner;
use super::secrets::Secrets;
use super::snapshots::unshared;
use crate::RunError;
use crate::redact::Redactor;

const MAX_NAME_CHARACTERS: usize = 100;
const MAX_SLUG_CHARACTERS: usize = 40;

/// Each message is for the caller, and says what to change.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Model(String),
    #[error("{0}")]
    Repository(String),
    #[error("{0}")]
    Branch(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl CloudRunner {
    /// The pool whose workers run the agent. It follows a change to the environment's `pool`.
    pub fn pool_of(&self, spec: &CloudSpec) -> String {
        let environment = self.config().environment(spec.environment.as_deref()).ok();
        let named = spec.pool.as_deref().or(environment.and_then(|it| it.pool.as_deref()));
        named.unwrap_or(DEFAULT_POOL).to_owned()
    }

    pub async fn admit_agent(
        &self,
        agent: &mut NewCloudAgent,
        run: &mut NewRun,
    ) -> Result<(), Rejection> {
        let spec = &mut agent.spec;
        let environment = self.config().environment(spec.environment.as_deref());
        let environment = environment.map_err(|error| Rejection::Invalid(error.to_string()))?;
        if spec.repos.is_empty() && spec.environment.is_some() {
            spec.repos.clone_from(&environment.repos);
        }
        self.check_pool(spec).await?;
        let mcp_servers = agent.confidential.mcp_servers.clone().unwrap_or_default();
        check(&Inline { mcp_servers, subagents: spec.subagents.clone() })?;

        let redactor = Secrets::of_owner(self.store(), agent.owner, spec).await?.redactor();
        agent.name = redactor.text(&agent.name).chars().take(MAX_NAME_CHARACTERS).collect();
        let history = redactor.whole(std::mem::take(&mut run.history));
        run.history = history.map_err(|error| Rejection::Invalid(error.to_string()))?;
        if spec.branch.is_empty() {
            spec.branch = branch_for(&agent.name, agent.id.as_str());
        }
        let checked = match (self.workspaces.check(spec), &spec.transfer) {
            (Ok(()), Some(id)) => self.workspaces.find_transfer(id).await,
            (checked, _) => checked,
        };
        checked.map_err(|error| {
            let message = with_help(&error, error.help());
            match error {
                CloudError::Store(error) => Rejection::Store(unshared(error)),
                CloudError::Repository { .. } => Rejection::Repository(message),
                CloudError::BranchName(_) => Rejection::Branch(message),
                _ => Rejection::Invalid(message),
            }
        })?;
        if run.options.checkout.is_none() {
            for repo in &mut spec.repos {
                self.find_branch(repo).await?;
            }
        }
        self.complete_options(run)?;
        redact(&redactor, &mut run.prompt);
        Ok(())
    }

    /// One machine runs every agent, whatever pool its environment names.
    async fn check_pool(&self, spec: &CloudSpec) -> Result<(), Rejection> {
        let pool = self.pool_of(spec);
        if pool == DEFAULT_POOL || !self.store().is_shared() {
            return Ok(());
        }
        check_pool_name(&pool).map_err(|fix| {
            Rejection::Invalid(format!("that is not a name that a pool can have. {fix}"))
        })?;
        if self.store().pools().await?.contains(&pool) {
            return Ok(());
        }
        Err(Rejection::Invalid(format!(
            "no worker has ever joined the pool `{pool}`. Check its name, or start `drover worker \
             --pool {pool}`."
        )))
    }

    /// Of a pull request that git cannot find.
    async fn find_branch(&self, repo: &mut RepoSpec) -> Result<(), Rejection> {
        let page = repo.pr_url.as_deref().and_then(PullRequestPage::at);
        let Some(id) = page.filter(|it| !it.has_ref).map(|it| it.number.to_string()) else {
            return Ok(());
        };
        let refused = |cause: &str| {
            Rejection::Repository(format!("cannot start from pull request {id}: {cause}"))
        };
        let forge = self.connectors().forge_of(&repo.url);
        let (service, forge, place) =
            forge.ok_or_else(|| refused("config.toml sets up no forge for its repository"))?;
        let topic =
            Topic { service: service.into(), kind: TopicKind::PullRequest, place, id: id.clone() };
        let pull = forge.pull_request(&topic).await.map_err(|error| refused(&error.to_string()))?;
        if pull.is_from_fork {
            return Err(refused(
                "it comes from a fork, whose commits the repository does not hold",
            ));
        }
        repo.starting_ref = Some(pull.head_branch);
        Ok(())
    }

    pub async fn admit_run(
        &self,
        owner: UserId,
        spec: &CloudSpec,
        run: &mut NewRun,
    ) -> Result<(), Rejection> {
        self.complete_options(run)?;
        self.admit_message(owner, spec, &mut run.prompt).await
    }

    fn complete_options(&self, run: &mut NewRun) -> Result<(), Rejection> {
        let mcp_servers = run.confidential.mcp_servers.clone().unwrap_or_default();
        check(&Inline { mcp_servers, subagents: Vec::new() })?;
        let options = &mut run.options;
        options.force = false;
        let modes = [options.run_mode, self.config().server().run_mode];
        let by_strictness = [RunMode::Allowlist, RunMode::AutoReview];
        options.run_mode = by_strictness.into_iter().find(|mode| modes.contains(&Some(*mode)));
        options.limits = within(options.limits, self.config().server().run_limits);
        let main = self.runner.catalogue.main(self.config(), options, &run.prompt, None);
        let main = main.map_err(|error| match error {
            RunError::NoImages(_) | RunError::Unpriced(_) => {
                Rejection::Invalid(with_help(&error, error.help()))
            }
            _ => Rejection::Model(with_help(&error, error.help())),
        })?;
        options.model = Some(main.model.info().name.clone());
        Ok(())
    }

    /// A message is stored before any run reads it, so its secrets go now.
    pub async fn admit_message(
        &self,
        owner: UserId,
        spec: &CloudSpec,
        message: &mut [Part],
    ) -> Result<(), Rejection> {
        redact(&Secrets::of_owner(self.store(), owner, spec).await?.redactor(), message);
        Ok(())
    }
}

fn redact(redactor: &Redactor, message: &mut [Part]) {
    for part in message {
        if let Part::Text { text } = part {
            *text = redactor.text(text).into_owned();
        }
    }
}

fn check(inline: &Inline) -> Result<(), Rejection> {
    inline.check().map_err(|error| Rejection::Invalid(error.to_string()))
}

fn with_help(error: &dyn std::fmt::Display, help: Option<String>) -> String {
    help.map_or_else(|| error.to_string(), |help| format!("{error}. {help}"))
}

pub(super) fn spendable(options: &RunOptions) -> Limits {
    let allowance = options.autofix.as_ref().map(|autofix| autofix.allowance);
    within(options.limits, allowance.unwrap_or_default())
}

fn within(asked: Limits, ceiling: Limits) -> Limits {
    fn lower<T: PartialOrd>(asked: Option<T>, ceiling: Option<T>) -> Option<T> {
        ceiling.into_iter().chain(asked).reduce(|least, it| if it < least { it } else { least })
    }
    Limits {
        timeout_ms: lower(asked.timeout_ms, ceiling.timeout_ms),
        max_cost_usd: lower(asked.max_cost_usd, ceiling.max_cost_usd),
        max_tokens: lower(asked.max_tokens, ceiling.max_tokens),
    }
}

/// The id's part keeps apart two agents of one name.
fn branch_for(name: &str, id: &str) -> String {
    let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let slug = slug[..slug.len().min(MAX_SLUG_CHARACTERS)].trim_end_matches('-');
    let tag = &crate::folders::name_for(id.as_bytes())[..6];
    format!("drover/{}-{tag}", if slug.is_empty() { "agent" } else { slug })
}
