//! Has a builder pull or build one image, and write it to an archive.
//!
//! Buildah and podman work in a [`Workshop`], on a store that holds only the images that the
//! environment lists. Docker's work is done by its daemon, where none of that can be arranged.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use drover_config::{ImageBuilder, MachineSettings, NetworkMode};
use drover_sandbox::{Egress, Local, Sandbox, Spec, Workshop};
use serde_json::{Value, json};

use super::builder::Builder;
use super::log::Log;
use super::plan::{Origin, Plan};
use crate::cloud::environment::Refusals;
use crate::cloud::{CloudError, Result, new_id};
use crate::error::At;

pub(super) const ARCHIVE: &str = "image.tar";
const SYSTEM_POLICY: &str = "/etc/containers/policy.json";
const STORE: [&str; 6] =
    ["--root", "/run/workshop/store", "--runroot", "/run/store", "--cgroup-manager", "cgroupfs"];
/// In place of the machine's. With netavark a builder takes a lock in the networks' folder, and the
/// machine's is read-only here. An older builder's own list of capabilities would add `MKNOD`.
const BUILDER_SETTINGS: &str = r#"
[containers]
default_capabilities = [
    "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETFCAP", "SETGID",
    "SETPCAP", "SETUID", "SYS_CHROOT",
]

[network]
network_config_dir = "/run/workshop/networks"
"#;

pub(super) struct Job<'a> {
    pub plan: &'a Plan,
    pub environment: &'a MachineSettings,
    /// The job's own. It leaves [`ARCHIVE`] there.
    pub folder: &'a Path,
    pub hidden: &'a [PathBuf],
    pub log: &'a mut Log,
}

impl Job<'_> {
    pub(super) async fn run(mut self) -> Result<()> {
        let builders = Builder::candidates(&self.environment.images)?;
        if let Origin::Dockerfile(text, context) = &self.plan.origin {
            self.write("Dockerfile", text)?;
            context.write(&self.folder.join("context")).await?;
        }
        let host = Builder::on_host(self.folder).await?;
        let first = &builders[0];
        match &self.plan.origin {
            Origin::Name(name) if !self.plan.local.is_empty() => {
                self.log.line(format!("Copying the local image {name}"));
                first.run(&host, first.save(name, ARCHIVE), &[], self.log).await
            }
            _ if first.kind == ImageBuilder::Docker => self.by_daemon(first, &host).await,
            _ => {
                let refusals = Refusals::default();
                let (builder, workshop) = self.first_that_works(&builders, &refusals).await?;
                let mut outcome = self.in_workshop(builder, &host, &workshop).await;
                workshop.shutdown().await;
                if let Err(CloudError::Image { output, .. }) = &mut outcome {
                    self.log.take_tail();
                    self.log.line(refusals.lines());
                    *output = format!("{output}\n{}", self.log.take_tail()).trim().into();
                }
                outcome
            }
        }
    }

    async fn first_that_works<'b>(
        &mut self,
        builders: &'b [Builder],
        refusals: &Refusals,
    ) -> Result<(&'b Builder, Sandbox)> {
        self.furnish()?;
        let spec = Spec::local(Local {
            workspace: self.folder.to_owned(),
            temp: self.folder.to_owned(),
            caches: self.folder.to_owned(),
            hidden: Vec::new(),
            secret_vars: Vec::new(),
            confined: true,
        });
        let mut causes = Vec::new();
        for builder in builders {
            match self.open(builder, refusals.egress(&self.plan.network, &spec)).await {
                Ok(workshop) => return Ok((builder, workshop)),
                Err(error) => causes.push(error.to_string()),
            }
        }
        Err(CloudError::NoBuilder(causes.join("; ")))
    }

    fn furnish(&self) -> Result<()> {
        for name in ["home", "networks", "run", "tmp"] {
            fs::DirBuilder::new().mode(0o700).create(self.folder.join(name)).at(self.folder)?;
        }
        let logins = self.environment.images.auth_file.as_ref().map(|it| fs::read(it).at(it));
        self.write("auth.json", logins.transpose()?.unwrap_or_else(|| "{}".into()))?;
        self.write(
            "any.json",
            json!({"default": [{"type": "insecureAcceptAnything"}]}).to_string(),
        )?;
        self.write("containers.conf", BUILDER_SETTINGS)?;
        self.write("registries.json", registries_only()?.to_string())
    }

    async fn open(&mut self, builder: &Builder, egress: Egress) -> Result<Sandbox> {
        let rootless = builder.rootless().await?;
        let mut variables = rootless.variables;
        for (name, path) in [
            ("HOME", "home"),
            ("XDG_RUNTIME_DIR", "run"),
            ("TMPDIR", "tmp"),
            ("CONTAINERS_CONF", "containers.conf"),
            ("REGISTRY_AUTH_FILE", "auth.json"),
        ] {
            variables.insert(name.into(), format!("{}/{path}", Workshop::FOLDER));
        }
        let path = std::env::var("PATH").unwrap_or_default();
        // Debian keeps the container runtime there.
        variables.insert("PATH".into(), format!("{path}:/usr/sbin"));
        let homes = std::env::home_dir().into_iter().chain(["/home".into(), "/root".into()]);
        let homes = homes.filter(|home| !builder.program.starts_with(home));
        let workshop = Workshop {
            folder: std::path::absolute(self.folder).at(self.folder)?,
            hidden: self.hidden.iter().cloned().chain(homes).collect(),
            variables,
            egress,
            user_namespace: rootless.namespace,
        };
        let workshop = workshop.start().await?;
        builder.run(&workshop, in_store(["images", "--quiet"]), &[], self.log).await?;
        Ok(workshop)
    }

    async fn in_workshop(
        &mut self,
        builder: &Builder,
        host: &Sandbox,
        workshop: &Sandbox,
    ) -> Result<()> {
        for (number, name) in self.plan.local.iter().enumerate() {
            self.log.line(format!("Copying the local image {name}"));
            let file = format!("local-{number}.tar");
            builder.run(host, builder.save(name, &file), &[], self.log).await?;
            let from = format!("docker-archive:{file}");
            let load = in_store(["pull", "--quiet", "--signature-policy", "any.json", &from]);
            builder.run(workshop, load, &[], self.log).await?;
        }
        let policy = format!("--signature-policy={}/registries.json", Workshop::FOLDER);
        let image = match &self.plan.origin {
            Origin::Name(name) => {
                builder.run(workshop, in_store(["pull", &policy, name]), &[], self.log).await?;
                name
            }
            Origin::Dockerfile(..) => {
                // The "host" is the workshop, whose network is the proxy alone.
                let options = ["--network=host", "--dns=none", "--layers=false", "--format=docker"];
                let mut args = in_store(["build", &policy].into_iter().chain(options));
                match self.environment.resources.memory_bytes {
                    Some(most) if rustix::process::geteuid().is_root() => {
                        args.push(format!("--memory={most}"));
                    }
                    Some(_) => self.log.line("`memory_limit` does not bind a build without root."),
                    None => {}
                }
                self.build(builder, workshop, args, "localhost/drover").await?;
                "localhost/drover"
            }
        };
        let mut save = builder.save(image, ARCHIVE);
        save.insert(1, "--signature-policy=any.json".into());
        builder.run(workshop, in_store(save), &[], self.log).await
    }

    async fn by_daemon(&mut self, docker: &Builder, host: &Sandbox) -> Result<()> {
        if let Origin::Name(name) = &self.plan.origin {
            docker.run(host, vec!["pull".into(), name.clone()], &[], self.log).await?;
            return docker.run(host, docker.save(name, ARCHIVE), &[], self.log).await;
        }
        // Its cache would hand one repository what another's secrets have fetched.
        let mut args = vec!["build".to_owned(), "--no-cache".into(), "--force-rm".into()];
        if self.plan.network.mode != NetworkMode::Everything {
            self.log.line("Docker cannot keep to an allowlist, so `RUN` has no network.");
            args.push("--network=none".into());
        }
        args.extend(self.plan.local.is_empty().then(|| "--pull".into()));
        let image = format!("localhost/drover:{}", new_id());
        self.build(docker, host, args, &image).await?;
        let saved = docker.run(host, docker.save(&image, ARCHIVE), &[], self.log).await;
        saved.and(docker.run(host, vec!["rmi".into(), image], &[], self.log).await)
    }

    /// Secrets reach the builder in variables, and a step only as the files that it mounts.
    async fn build(
        &mut self,
        builder: &Builder,
        place: &Sandbox,
        mut args: Vec<String>,
        image: &str,
    ) -> Result<()> {
        let mut variables = vec![("DOCKER_BUILDKIT".to_owned(), "1")];
        for (number, (name, value)) in self.plan.secrets.iter().enumerate() {
            args.push(format!("--secret=id={name},env=DROVER_SECRET_{number}"));
            variables.push((format!("DROVER_SECRET_{number}"), value));
        }
        let dockerfile = format!("--file={}/Dockerfile", place.workspace().display());
        args.extend([dockerfile, format!("--tag={image}"), "context".into()]);
        builder.run(place, args, &variables, self.log).await
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.join(name);
        Ok(fs::write(&path, contents).at(&path)?)
    }
}

fn in_store(args: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    STORE.into_iter().map(Into::into).chain(args.into_iter().map(Into::into)).collect()
}

/// The machine's rules for registries' signatures. `FROM` may also name a folder or an archive of
/// the host's, and this refuses those.
fn registries_only() -> Result<Value> {
    let path = Path::new(SYSTEM_POLICY);
    let system: Value = serde_json::from_slice(&fs::read(path).at(path)?).at(path)?;
    let mut rules = system["transports"]["docker"].as_object().cloned().unwrap_or_default();
    rules.entry("").or_insert_with(|| system["default"].clone());
    Ok(json!({"default": [{"type": "reject"}], "transports": {"docker": rules}}))
}
