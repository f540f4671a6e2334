//! Turns a [`Spec`] into the data that a helper enforces. Policy lives here, mechanism there.

mod caches;
mod credentials;
mod environment;
mod extra_paths;
mod folders;
mod git;
mod git_config;
mod git_index;
mod layout;
mod masks;
mod network;
mod package_settings;
mod patterns;
mod policy_files;
pub(crate) mod server;
mod view;

use std::path::PathBuf;

use drover_config::ReadBoundary;
use serde::{Deserialize, Serialize};

pub(crate) use self::environment::Environment;
use self::folders::Folders;
use self::layout::Layout;
pub(crate) use self::patterns::{IgnoreFiles, Matcher, Patterns};
pub(crate) use self::policy_files::is_protected_name;
pub(crate) use self::view::{Access, Kind, Mount, Root, View};
use crate::limits::Limits;
use crate::{SandboxError, Spec};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Isolation {
    #[default]
    None,
    /// Namespaces, Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone.
    Landlock,
    Seatbelt,
    /// Namespaces alone, with every privilege kept.
    Workshop,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) isolation: Isolation,
    pub(crate) view: View,
    pub(crate) patterns: Patterns,
    /// Whether file operations write only where the view allows. They always read by it.
    pub(crate) limits_writes: bool,
    pub(crate) read_only: bool,
    pub(crate) is_companion: bool,
    pub(crate) has_proxy: bool,
    /// Whether namespaces to enter follow the plan, as descriptors.
    pub(crate) has_namespaces: bool,
    /// The names of the brokered secrets. Their values stay with the host.
    pub(crate) brokered: Vec<String>,
    pub(crate) workspace: PathBuf,
    /// As commands see it.
    pub(crate) temp: PathBuf,
    /// Where the helper keeps long output, and copies of what it undid.
    pub(crate) output: PathBuf,
    pub(crate) shell: PathBuf,
    pub(crate) env: Environment,
    pub(crate) limits: Limits,
    /// Set on a server.
    pub(crate) inside: Option<server::Inside>,
}

/// Creates the private folders, and returns the plan with warnings about it.
pub(crate) fn make(spec: &Spec, isolation: Isolation) -> Result<(Plan, Vec<String>), SandboxError> {
    if let Some(on_server) = &spec.server {
        return server::make(spec, on_server);
    }
    let folders = Folders::create(spec, isolation)?;
    let bounded = |boundary| boundary == ReadBoundary::Workspace;
    let root = match spec.policy.as_ref().is_some_and(|policy| bounded(policy.read_boundary)) {
        true => Root::Empty,
        false => Root::Host,
    };
    let mut plan = Plan {
        isolation,
        patterns: spec
            .companion
            .as_ref()
            .map_or_else(|| spec.patterns.clone(), |_| Patterns::default()),
        limits_writes: spec.local.confined,
        read_only: spec.is_read_only(),
        is_companion: spec.companion.is_some(),
        has_proxy: spec.egress.is_some()
            && matches!(isolation, Isolation::Namespaces | Isolation::Seatbelt),
        workspace: folders.workspace.clone(),
        temp: folders.temp.clone(),
        output: folders.temp.join(folders::OUTPUT),
        env: Environment::for_commands(spec),
        ..Plan::default()
    };
    let mut layout = Layout::new(&plan, root, folders.given.clone());
    if plan.limits_writes || root == Root::Empty {
        let confined_env = lay_out(spec, &folders, &mut layout, &mut plan)
            .map_err(|error| SandboxError::Start(error.to_string()))?;
        if isolation != Isolation::None {
            plan.env = confined_env;
        }
    }
    for script in spec.companion.iter().flatten() {
        layout.fix(&script.path, script.contents.to_vec(), script.executable);
    }
    let warnings;
    (plan.view, warnings) = layout.finish();

    // Never one that the agent could have put on the path.
    let bash = plan.env.programs_named("bash").find(|bash| {
        let real = bash.canonicalize().unwrap_or_default();
        [bash, &real].iter().all(|path| {
            !path.starts_with(&plan.workspace) && plan.view.access(path) == Access::Read
        })
    });
    plan.shell = bash.unwrap_or_else(|| "/bin/sh".into());
    plan.env.set("TMPDIR", &plan.temp);
    plan.env.set("PWD", &plan.workspace);
    Ok((plan, warnings))
}

/// Returns the variables that go with the layout.
fn lay_out(
    spec: &Spec,
    folders: &Folders,
    layout: &mut Layout,
    plan: &mut Plan,
) -> std::io::Result<Environment> {
    let homes = credentials::homes(&spec.env);
    let mut env = plan.env.clone();
    env.confine();

    layout.grant(&plan.workspace, if plan.read_only { Kind::ReadOnly } else { Kind::Writable });
    credentials::hide(layout, &spec.env, &homes);
    for hidden in &spec.local.hidden {
        layout.hide(std::path::absolute(hidden)?);
    }
    folders.hide_from_commands(layout);
    extra_paths::add_writable(layout, spec);
    (plan.temp, plan.output) = folders.add_temp(layout, spec)?;
    extra_paths::add_readable(layout, spec);
    layout.keep_visible(homes.iter().cloned().chain(env.search_path()));

    let git = git::add(layout, &env, &homes);
    policy_files::add(layout, &homes);
    spec.protected.iter().for_each(|path| layout.protect(path));
    let shares_caches = spec.policy.as_ref().is_some_and(|policy| policy.shared_build_cache);
    caches::add(layout, &mut env, &folders.caches, shares_caches && !plan.is_companion)?;
    package_settings::add(layout, &mut env, &homes)?;
    if plan.isolation != Isolation::None {
        masks::add(layout, &mut env, &plan.patterns, &git)?;
    }
    if let Some(egress) = spec.egress.as_ref().filter(|_| plan.has_proxy) {
        network::add(layout, &mut env, egress)?;
    }
    Ok(env)
}
