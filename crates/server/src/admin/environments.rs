//! The environments of `config.toml`, which only an edit to that file can change.

use axum::extract::State;
use drover_config::{DiskChoice, ImageBuilder, ImageUse, MachineSettings, NetworkMode};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::Json;
use crate::paging::Page;
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_environments))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NamedEnvironment {
    pub name: String,
    /// Their addresses.
    pub repos: Vec<String>,
    /// `ordinary` or `fast`.
    #[schema(value_type = String)]
    pub disk: DiskChoice,
    /// `allowlist`, `defaults` or `everything`.
    #[schema(value_type = String)]
    pub network_mode: NetworkMode,
    pub allowed_hosts: Vec<String>,
    pub denied_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_limit_bytes: Option<u64>,
    /// Absent unless each sandbox is in a VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm: Option<EnvironmentVm>,
    pub images: EnvironmentImages,
    /// The workers of a cluster that run its agents. Absent: the pool `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct EnvironmentVm {
    pub cpus: u8,
    /// Whether KVM is used where the host has it.
    pub kvm: bool,
}

/// What repositories' images may do.
#[derive(Serialize, ToSchema)]
pub(crate) struct EnvironmentImages {
    /// `build`, `pull` or `none`.
    pub allow: &'static str,
    /// `buildah`, `podman` or `docker`. Absent: whichever of the first two works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builder: Option<&'static str>,
    /// The server's own images that they may name.
    pub local: Vec<String>,
}

impl From<&MachineSettings> for NamedEnvironment {
    fn from(machine: &MachineSettings) -> Self {
        let owned = |hosts: Vec<&str>| hosts.into_iter().map(str::to_owned).collect();
        Self {
            name: machine.name.clone(),
            repos: machine.repos.iter().map(|repo| repo.url.clone()).collect(),
            pool: machine.pool.clone(),
            disk: machine.disk,
            network_mode: machine.network_mode(),
            allowed_hosts: owned(machine.allowed_hosts()),
            denied_hosts: owned(machine.denied_hosts()),
            memory_limit_bytes: machine.resources.memory_bytes,
            process_limit: machine.resources.processes,
            disk_limit_bytes: machine.resources.disk_bytes,
            vm: machine.vm.as_ref().map(|vm| EnvironmentVm { cpus: vm.cpus, kvm: vm.may_use_kvm }),
            images: EnvironmentImages {
                allow: match machine.images.allow {
                    ImageUse::Build => "build",
                    ImageUse::Pull => "pull",
                    ImageUse::None => "none",
                },
                builder: machine.images.builder.map(|builder| match builder {
                    ImageBuilder::Buildah => "buildah",
                    ImageBuilder::Podman => "podman",
                    ImageBuilder::Docker => "docker",
                }),
                local: machine.images.local.clone(),
            },
        }
    }
}

/// List the environments all of whose repositories you may use
#[utoipa::path(get, path = "/v1/environments", tag = "admin",
    responses((status = 200, body = Page<NamedEnvironment>)))]
pub(crate) async fn list_environments(
    State(app): State<App>,
    caller: Caller,
) -> Result<Json<Page<NamedEnvironment>>, ApiError> {
    let mut usable = Vec::new();
    'environments: for machine in app.config().environments() {
        for repo in &machine.repos {
            if !app.store().may_use_repository(&caller.user, &repo.url).await? {
                continue 'environments;
            }
        }
        usable.push(machine.into());
    }
    Ok(Json(Page::whole(usable)))
}
