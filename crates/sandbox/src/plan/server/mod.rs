//! The plan of a server's sandbox, made in two halves.
//!
//! The host lays out the root. What depends on the agent's files is worked out by the helper, once
//! it stands in that root: there no symlink in a checkout can lead to a file of the host's.

pub(crate) mod guest;
mod image;
mod system;

use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::{SANDBOX_HOME, SandboxKind};
use serde::{Deserialize, Serialize};

pub(crate) use self::image::Scratch;
pub(crate) use self::system::own_files;
use super::folders::{OUTPUT, create_private, unusable};
use super::{
    Environment, Isolation, Kind, Layout, Mount, Patterns, Plan, Root, credentials, git, masks,
    network, policy_files,
};
use crate::limits::{Allowance, Limits};
use crate::machine::OnServer;
use crate::{SERVER_WORKSPACE, SandboxError, Spec, paths};

const TEMP: &str = "/tmp";
const GIVEN: &str = "/etc/drover-run";
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const UNUSED_PATHS: &str = "On a server, sandbox.json cannot open further paths or close the temp \
    folder. List folders to be read under `toolchains` in the environment.";

/// What is left for the helper to do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inside {
    has_image: bool,
    pub(crate) scratch: Option<Scratch>,
    /// To be written into the new root.
    pub(crate) files: Vec<(PathBuf, String)>,
    /// A companion's, each of them `Fixed`.
    pub(crate) scripts: Vec<Mount>,
    guards_checkouts: bool,
    protected: Vec<PathBuf>,
}

impl Inside {
    fn given(&self) -> PathBuf {
        if self.has_image { image::GIVEN } else { GIVEN }.into()
    }
}

pub(crate) fn make(spec: &Spec, server: &OnServer) -> Result<(Plan, Vec<String>), SandboxError> {
    let failed = |error: io::Error| SandboxError::Start(error.to_string());
    let (machine, is_companion) = (&server.machine, spec.companion.is_some());
    let scripts = spec.companion.iter().flatten().map(|script| Mount {
        at: script.path.clone(),
        kind: Kind::Fixed { content: script.contents.to_vec(), executable: script.executable },
    });
    let mut inside = Inside {
        has_image: server.image.is_some(),
        scratch: None,
        files: if server.image.is_some() { Vec::new() } else { own_files() },
        scripts: scripts.filter(|script| script.at.starts_with(SERVER_WORKSPACE)).collect(),
        guards_checkouts: spec.policy.is_some(),
        protected: spec.protected.clone(),
    };
    let allowance = || server.allowance.get_or_init(|| Allowance::new(machine).map_err(failed));
    let limits = match server.vm {
        Some(_) => Limits::default(),
        None => allowance().as_ref().map_err(Clone::clone)?.limits.clone(),
    };
    let mut plan = Plan {
        isolation: Isolation::Namespaces,
        patterns: if is_companion { Patterns::default() } else { spec.patterns.clone() },
        limits_writes: true,
        read_only: spec.is_read_only(),
        is_companion,
        has_proxy: spec.egress.is_some(),
        has_namespaces: !machine.disk.descriptors().is_empty(),
        workspace: SERVER_WORKSPACE.into(),
        temp: TEMP.into(),
        output: Path::new(TEMP).join(OUTPUT),
        env: variables(spec, server),
        limits,
        ..Plan::default()
    };

    let mut layout = Layout::new(&plan, Root::Empty, inside.given());
    if server.image.is_none() {
        layout.view = system::view();
    }
    add_folders(&mut layout, spec, server)?;
    if let Some(egress) = &spec.egress {
        plan.brokered = egress.brokered_names().map(str::to_owned).collect();
        network::add_placeholders(&mut plan.env, egress);
        if let Some(bundle) = network::bundle(&mut layout, &spec.env, egress).map_err(failed)? {
            let path = inside.given().join("certificates.pem");
            plan.env.trust(&path);
            inside.files.push((path, bundle));
        }
    }
    if let Some(policy) = &spec.policy {
        let opens = !policy.readwrite_paths.is_empty() || !policy.readonly_paths.is_empty();
        layout.warnings.extend((opens || policy.disable_tmp_write).then(|| UNUSED_PATHS.into()));
    }
    if spec.is_kind(SandboxKind::Off) {
        layout.warnings.push("`insecure_none` in sandbox.json has no effect on a server.".into());
    }
    let warnings;
    (plan.view, warnings) = layout.finish();
    if let Some(image) = &server.image {
        let root = fs::canonicalize(&image.root);
        let root = root.map_err(|error| unusable("image", &image.root, &error))?;
        // Hooks must find the programs that the image had, whatever the agent does to its own.
        let writable = !is_companion && !plan.read_only;
        image::fill(&mut plan.view, &root, writable);
        if writable && !image.is_draft {
            let layers = std::path::absolute(machine.temp.join("system")).map_err(failed)?;
            inside.scratch = Some(Scratch { image: root, layers });
        }
    }
    plan.inside = Some(inside);
    Ok((plan, warnings))
}

fn add_folders(layout: &mut Layout, spec: &Spec, server: &OnServer) -> Result<(), SandboxError> {
    let (machine, disk) = (&server.machine, &server.machine.disk);
    let writes_home = !layout.read_only && spec.companion.is_none();
    for (name, at, writable) in
        [("workspace", SERVER_WORKSPACE, !layout.read_only), ("home", SANDBOX_HOME, writes_home)]
    {
        let made = create_private(&disk.path().join(name)).and_then(|()| disk.path_for_helper());
        let from = made.map_err(|error| unusable("disk", disk.path(), &error))?.join(name);
        layout.grant(at.as_ref(), Kind::Moved { from, writable });
    }
    let own = match (&spec.companion, server.is_teams) {
        (None, _) => "agent",
        (Some(_), false) => "companion",
        (Some(_), true) => "team",
    };
    let temp = machine.temp.join(own);
    let made = create_private(&temp).and_then(|()| std::path::absolute(&temp));
    let from = made.map_err(|error| unusable("temp folder", &temp, &error))?;
    layout.grant(TEMP.as_ref(), Kind::Moved { from, writable: true });
    for (folder, at) in &server.shown {
        let from = fs::canonicalize(folder);
        let from = from.map_err(|error| unusable("folder to show", folder, &error))?;
        layout.grant(at, Kind::Moved { from, writable: false });
    }

    for folder in machine.toolchains.iter().chain(&spec.readable) {
        let is_taken = |real: PathBuf| {
            [SERVER_WORKSPACE, SANDBOX_HOME, TEMP]
                .iter()
                .any(|own| Path::new(own).starts_with(&real))
        };
        if folder.canonicalize().is_ok_and(is_taken) {
            let cause = io::Error::other("the sandbox has a folder of its own there");
            return Err(unusable("toolchain", folder, &cause));
        }
        layout.show(folder);
    }
    if !machine.toolchains.is_empty() {
        credentials::hide(layout, &spec.env, &credentials::homes(&spec.env));
    }
    for path in spec.local.hidden.iter().filter_map(|path| std::path::absolute(path).ok()) {
        layout.hide(path);
    }
    // A path of the host's may have a namesake among the sandbox's own files.
    layout.forget_unseen();
    Ok(())
}

fn variables(spec: &Spec, server: &OnServer) -> Environment {
    let (machine, is_agents) = (&server.machine, spec.companion.is_none());
    let mut path: Vec<_> = machine.toolchains.iter().map(|folder| folder.join("bin")).collect();
    path.extend(is_agents.then(|| Path::new(SANDBOX_HOME).join(".local/bin")));

    let mut env = Environment::unattended();
    // `LANG` would make each process load a dozen files for the same effect.
    env.set("LC_CTYPE", "C.UTF-8");
    let of_image = server.image.iter().flat_map(|image| &image.variables);
    of_image.for_each(|(name, value)| env.set(name, value));
    path.extend(std::env::split_paths(env.get("PATH").unwrap_or(SYSTEM_PATH.as_ref())));
    env.set("PATH", std::env::join_paths(path).unwrap_or_else(|_| SYSTEM_PATH.into()));
    env.set("USER", system::user_name());
    // Programs take settings and code from the home, so a companion must not use the agent's.
    env.set("HOME", if is_agents { SANDBOX_HOME } else { TEMP });
    if spec.is_read_only() {
        env.set("XDG_CACHE_HOME", "/tmp/.cache");
    }
    let is_rustups = |folder: &&PathBuf| folder.join("toolchains").is_dir();
    if let Some(folder) = machine.toolchains.iter().find(is_rustups) {
        env.set("RUSTUP_HOME", folder);
    }
    if !server.is_teams {
        machine.variables.iter().for_each(|(name, value)| env.set(name, value));
    }
    env.quiet_git();
    env.set("TMPDIR", TEMP);
    env.set("PWD", SERVER_WORKSPACE);
    env
}

/// The helper's half. It leaves in the plan the view from inside, and returns warnings.
pub(crate) fn finish(plan: &mut Plan, inside: &Inside) -> io::Result<Vec<String>> {
    let bash = ["/usr/bin/bash", "/bin/bash"].into_iter().find(|bash| Path::new(bash).exists());
    plan.shell = bash.unwrap_or("/bin/sh").into();
    // Without it, bash looks the user up at every start.
    plan.env.set("SHELL", &plan.shell);

    let mut layout = Layout::new(plan, Root::Host, inside.given());
    for Mount { at, kind } in plan.view.mounts() {
        match kind {
            Kind::Moved { writable: true, .. } => layout.grant(at, Kind::Writable),
            Kind::Moved { .. } => layout.grant(at, Kind::ReadOnly),
            _ => layout.grant(at, kind.clone()),
        }
    }
    inside.protected.iter().for_each(|path| layout.protect(path));
    if inside.guards_checkouts {
        let is_checkout = |top: &PathBuf| top.join(".git").symlink_metadata().is_ok();
        let mut tops = vec![plan.workspace.clone()];
        if !is_checkout(&plan.workspace) {
            let entries = paths::children(&plan.workspace);
            tops = entries.filter(|top| is_checkout(top) && !top.is_symlink()).collect();
        }
        let git = git::add_checkouts(&mut layout, &tops);
        policy_files::add(&mut layout, &[]);
        masks::add(&mut layout, &mut plan.env, &plan.patterns, &git)?;
    }
    let warnings;
    (plan.view, warnings) = layout.finish();
    inside.scripts.iter().for_each(|script| plan.view.set(&script.at, script.kind.clone()));
    Ok(warnings)
}
