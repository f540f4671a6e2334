//! Tells a client what an agent would get, before it uploads anything.

use std::time::Duration;

use axum::extract::State;
use drover_config::NetworkMode;
use drover_engine::Role;
use drover_protocol::{RepoSpec, RunMode};
use drover_workspace::{CloudError, Workspaces};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Query};
use crate::launch::check_grants;

/// A remote that takes longer is left for the run to judge.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wish {
    /// A repository's URL.
    repository: Option<String>,
    model: Option<String>,
    environment: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Preview {
    /// Its full name.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_refusal: Option<String>,
    /// Why the server will not, or cannot, fetch the repository for you.
    #[serde(skip_serializing_if = "Option::is_none")]
    repository_refusal: Option<String>,
    /// What the server lacks for the environment's VMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    vm_refusal: Option<String>,
    /// Why a repository could not have an `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    image_refusal: Option<String>,
    /// Why it could not have a `build`.
    #[serde(skip_serializing_if = "Option::is_none")]
    build_refusal: Option<String>,
    /// Whether the environment, if one is named, brings its own repositories.
    has_own_repositories: bool,
    /// Whether it has one alone, and that is the repository.
    is_own_repository: bool,
    #[schema(value_type = String)]
    network_mode: NetworkMode,
    /// Absent: a run asks only where a hook does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    run_mode: Option<RunMode>,
    max_request_bytes: usize,
}

/// See whether a repository, a model and an environment can be used, and what a run would get
#[utoipa::path(get, path = "/v1/preview", tag = "drover", params(Wish),
    responses((status = 200, body = Preview)))]
pub(super) async fn preview_agent(
    State(app): State<App>,
    caller: Caller,
    Query(Wish { repository, model, environment: name }): Query<Wish>,
) -> Result<Json<Preview>, ApiError> {
    let config = app.config();
    let environment = config.environment(name.as_deref());
    let environment =
        environment.map_err(|error| ApiError::invalid(&error).with_help(error.help()))?;
    let own = if name.is_some() { &environment.repos[..] } else { &[] };
    let model = config.model(model.as_deref());
    let repository_refusal = match &repository {
        Some(url) => refusal(&app, &caller, url).await?,
        None => None,
    };
    // What is installed on a front says nothing of the workers.
    let is_front = app.engine.role() == Role::Front;
    let image_refusal = |builds| match Workspaces::check_images(environment, builds) {
        Err(CloudError::NoBuilder(_)) if is_front => None,
        checked => checked.err().map(explained),
    };
    Ok(Json(Preview {
        model_refusal: model.as_ref().err().map(ToString::to_string),
        model: model.ok().map(|model| model.name()),
        repository_refusal,
        vm_refusal: Workspaces::check_vms(environment).err().filter(|_| !is_front).map(explained),
        image_refusal: image_refusal(false),
        build_refusal: image_refusal(true),
        has_own_repositories: !own.is_empty(),
        is_own_repository: matches!((own, &repository), ([one], Some(url)) if bare(&one.url) == bare(url)),
        network_mode: environment.network_mode(),
        run_mode: config.server().run_mode,
        max_request_bytes: config.server().max_request_bytes,
    }))
}

async fn refusal(app: &App, caller: &Caller, url: &str) -> Result<Option<String>, ApiError> {
    let repo = RepoSpec { url: url.to_owned(), ..RepoSpec::default() };
    match check_grants(app, caller, &[repo]).await {
        Err(error) if error.code == crate::error::Code::RepositoryAccess => {
            return Ok(Some(error.message));
        }
        granted => granted?,
    }
    let reached = tokio::time::timeout(PATIENCE, app.engine.workspaces().reach(url)).await;
    Ok(reached.ok().and_then(Result::err).map(|error| error.to_string()))
}

fn explained(error: CloudError) -> String {
    format!("{error}. {}", error.help().unwrap_or_default()).trim_end().to_owned()
}

fn bare(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git")
}
