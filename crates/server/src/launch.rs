//! Turns requests into work for the engine, once their caller is known to be allowed.

use drover_config::{DEFAULT_POOL, Inline};
use drover_engine::Steered;
use drover_protocol::{
    AgentId, CloudSpec, Confidential, Part, RepoSpec, RunOptions, Source, text_of,
};
use drover_store::{NewCloudAgent, NewRun, NewSteer, RequestKey, RunRecord, StoreError};

use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::error::{ApiError, Code, SHORT_WAIT};
use crate::idempotency::{Attempt, Idempotency};
use crate::outbound::reach;
use crate::wire::check_length;
use crate::wire::extras::{self, McpServer};
use crate::wire::offer::Offer;
use crate::wire::prompt::Prompt;
use crate::wire::requests::{self, CreateAgent, CreateRun, Env};

const MAX_NAME_CHARACTERS: usize = 100;

pub(crate) struct Webhook {
    pub url: String,
    pub secret: Option<String>,
}

pub(crate) async fn create(
    app: &App,
    caller: &Caller,
    request: CreateAgent,
    webhook: Option<Webhook>,
    idempotency: Idempotency,
) -> Result<(CloudAgent, RunRecord), ApiError> {
    let create = |request_key| async move {
        let (agent, run) = new_agent(app, caller, request, webhook).await?;
        let run = NewRun { request_key, ..run };
        app.engine.create(agent, run).await.map_err(|error| refusal(app, error))
    };
    let attempt = idempotency.once(app, caller, create).await?;
    let run = run_of(app, caller, "agent.create", attempt).await?;
    Ok((app.agent(caller, &run.agent_id).await?, run))
}

pub(crate) async fn follow_up(
    app: &App,
    caller: &Caller,
    agent: &CloudAgent,
    request: CreateRun,
    idempotency: Idempotency,
) -> Result<RunRecord, ApiError> {
    let queue = |request_key| queue_run(app, caller, agent, request, request_key);
    run_of(app, caller, "run.create", idempotency.once(app, caller, queue).await?).await
}

async fn queue_run(
    app: &App,
    caller: &Caller,
    agent: &CloudAgent,
    request: CreateRun,
    request_key: Option<RequestKey>,
) -> Result<RunRecord, ApiError> {
    check_grants(app, caller, &agent.cloud.spec.repos).await?;
    let latest = app.store().run(&agent.record.latest_run_id).await?;
    let CreateRun { model, mode, run_mode, limits, .. } = request;
    let CreateRun { tools, disallowed_tools, system_prompt, tuned, .. } = request;
    let offer = Offer { tools, disallowed_tools, system_prompt, tuned };
    let mut before = offer.over(latest.options)?;
    match &mut before.assignment {
        // The answer is for the caller, and not for the thread that woke the bot.
        Some(assignment) => assignment.was_asked = false,
        None => before.source = caller.source,
    }
    let run = NewRun {
        options: requests::run_options(&before, model, mode, run_mode, limits)?,
        confidential: Confidential {
            variables: extras::variables("envVars", request.env_vars)?,
            mcp_servers: inline(request.mcp_servers, &agent.cloud.spec)?,
            ..Confidential::default()
        },
        prompt: request.prompt.into_parts(app, reach(&caller.user)).await?,
        request_key,
        ..NewRun::default()
    };
    app.engine.follow_up(&agent.record.id, run).await.map_err(|error| refusal(app, error))
}

pub(crate) async fn steer(
    app: &App,
    caller: &Caller,
    agent: &CloudAgent,
    prompt: Prompt,
    idempotency: Idempotency,
) -> Result<Steered, ApiError> {
    let id = &agent.record.id;
    let steer = |request_key| async move {
        check_grants(app, caller, &agent.cloud.spec.repos).await?;
        let message = prompt.into_parts(app, reach(&caller.user)).await?;
        let steer = NewSteer { message, request_key, claim: None };
        app.engine.steer(id, steer).await.map_err(|error| refusal(app, error))
    };
    Ok(match idempotency.once(app, caller, steer).await? {
        Attempt::First(steered) => {
            app.audit(caller, "run.steer", id.as_str()).await;
            steered
        }
        Attempt::Repeat(receipt) => match receipt.run_id {
            Some(run) if receipt.steered => Steered::Taken(run),
            run => Steered::Queued(run),
        },
    })
}

async fn run_of(
    app: &App,
    caller: &Caller,
    action: &str,
    attempt: Attempt<RunRecord>,
) -> Result<RunRecord, ApiError> {
    match attempt {
        Attempt::First(run) => {
            tracing::info!(agent = %run.agent_id, run = %run.id, "accepted a run");
            app.audit(caller, action, run.agent_id.as_str()).await;
            Ok(run)
        }
        Attempt::Repeat(receipt) => {
            let none = || StoreError::NoSuchAgent(receipt.agent_id.to_string());
            Ok(app.store().run(receipt.run_id.as_ref().ok_or_else(none)?).await?)
        }
    }
}

async fn new_agent(
    app: &App,
    caller: &Caller,
    request: CreateAgent,
    webhook: Option<Webhook>,
) -> Result<(NewCloudAgent, NewRun), ApiError> {
    let variables = extras::variables("envVars", request.env_vars)?;
    // A bridge has named the agent to its caller before the first run.
    if request.agent_id.is_some() && !variables.is_empty() && caller.source != Source::Sdk {
        return Err(ApiError::invalid("`agentId` cannot be given with `envVars`"));
    }
    let id = requests::agent_id(request.agent_id)?;
    if let Some(name) = &request.name {
        check_length("name", name, 1..=MAX_NAME_CHARACTERS)?;
    }
    let (webhook_url, webhook_secret) = webhook.map(|it| (it.url, it.secret)).unzip();
    let keeps_branch = request.auto_generate_branch == Some(false) && request.branch_name.is_none();
    let (environment, pool) = request.env.map(Env::into_choice).transpose()?.unwrap_or_default();
    pool.iter().try_for_each(|pool| check_pool(app, caller, pool))?;
    let spec = CloudSpec {
        repos: requests::repos(request.repos.unwrap_or_default())?,
        environment,
        pool,
        branch: request.branch_name.unwrap_or_default(),
        work_on_current_branch: request.work_on_current_branch.unwrap_or(keeps_branch),
        auto_create_pr: request.auto_create_pr == Some(true),
        skip_reviewer_request: request.skip_reviewer_request == Some(true),
        subagents: extras::subagents(request.custom_subagents.unwrap_or_default())?,
        transfer: request.transfer.map(|id| crate::moving::redeem(app, caller, &id)).transpose()?,
        webhook_url,
        metadata: request.metadata.unwrap_or_default(),
        ..CloudSpec::default()
    };
    let environment = app.config().environment(spec.environment.as_deref());
    let environment = environment.map_err(|error| ApiError::invalid(format!("`env`: {error}")))?;
    if spec.environment.is_some() && !environment.repos.is_empty() && !spec.repos.is_empty() {
        return Err(ApiError::invalid(
            "`repos` cannot be given with an environment that has its own",
        ));
    }
    let uses_its_repos = spec.repos.is_empty() && spec.environment.is_some();
    check_grants(app, caller, if uses_its_repos { &environment.repos } else { &spec.repos })
        .await?;

    let confidential = Confidential {
        variables,
        mcp_servers: inline(request.mcp_servers, &spec)?,
        webhook_secret: webhook_secret.flatten(),
        ..Confidential::default()
    };
    let CreateAgent { model, mode, run_mode, limits, .. } = request;
    let CreateAgent { tools, disallowed_tools, system_prompt, tuned, .. } = request;
    let offer = Offer { tools, disallowed_tools, system_prompt, tuned };
    let first = offer.over(RunOptions { source: caller.source, ..RunOptions::default() })?;
    let run = NewRun {
        options: requests::run_options(&first, model, mode, run_mode, limits)?,
        confidential: Confidential {
            variables: extras::variables("runEnvVars", request.run_env_vars)?,
            ..Confidential::default()
        },
        prompt: request.prompt.into_parts(app, reach(&caller.user)).await?,
        history: request.history.unwrap_or_default(),
        ..NewRun::default()
    };
    let name = request.name.unwrap_or_else(|| name_from(&run.prompt));
    Ok((NewCloudAgent { id, name, owner: caller.user.id, bot: None, spec, confidential }, run))
}

/// A pool that environments name may be there for what only their rules allow. So it is reached
/// through them, unless the caller is an admin.
fn check_pool(app: &App, caller: &Caller, pool: &str) -> Result<(), ApiError> {
    if !app.store().is_shared() {
        let message = "`env.type` must be `cloud`: this server is one machine, and has no pools";
        return Err(ApiError::new(Code::FeatureUnavailable, message));
    }
    let is_usual =
        pool == DEFAULT_POOL || pool == app.engine.runner().pool_of(&CloudSpec::default());
    let is_named = app.config().environments().iter().any(|it| it.pool.as_deref() == Some(pool));
    if is_named && !is_usual && !caller.is_admin() {
        let message = format!("only an admin may choose the pool `{pool}` by its name");
        let help = "Choose one of its environments instead. GET /v1/environments lists them.";
        return Err(ApiError::new(Code::RoleForbidden, message).with_help(help.to_owned()));
    }
    Ok(())
}

/// Checks the servers together with the agent's subagents, as its run will read them.
fn inline(
    given: Option<Vec<McpServer>>,
    spec: &CloudSpec,
) -> Result<Option<extras::McpServers>, ApiError> {
    let servers = given.map(extras::mcp_servers).transpose()?;
    let mcp_servers = servers.clone().unwrap_or_default();
    let checked = Inline { mcp_servers, subagents: spec.subagents.clone() }.check();
    checked.map(|()| servers).map_err(|error| ApiError::invalid(&error).with_help(error.help()))
}

/// The agent, if the caller passes the checks that a message to it must pass.
pub(crate) async fn steerable_agent(
    app: &App,
    caller: &Caller,
    id: &AgentId,
) -> Result<CloudAgent, ApiError> {
    let agent = app.agent(caller, id).await?;
    check_grants(app, caller, &agent.cloud.spec.repos).await?;
    Ok(agent)
}

pub(crate) async fn check_grants(
    app: &App,
    caller: &Caller,
    repos: &[RepoSpec],
) -> Result<(), ApiError> {
    for (index, RepoSpec { url, .. }) in repos.iter().enumerate() {
        if !app.store().may_use_repository(&caller.user, url).await? {
            // An address with a login in it must not come back in a message.
            let name = if url.contains('@') { format!("`repos[{index}]`") } else { url.clone() };
            let message = format!("{} has not been granted {name}", caller.user.name);
            let help = "An admin can grant it with `drover user grant`.".to_owned();
            return Err(ApiError::new(Code::RepositoryAccess, message).with_help(help));
        }
    }
    Ok(())
}

/// The engine cuts it short once secrets are redacted, as half of one would not be recognised.
fn name_from(prompt: &[Part]) -> String {
    let text = text_of(prompt);
    text.trim().lines().next().unwrap_or_default().to_owned()
}

fn refusal(app: &App, error: drover_engine::EngineError) -> ApiError {
    match ApiError::from(error) {
        full if full.code == Code::UsageLimitExceeded => {
            full.at_limit(app.config().server().max_queued_runs as u64, SHORT_WAIT)
        }
        other => other,
    }
}
