//! Finds an image builder, and runs it as the server's user would.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use drover_config::{ImageBuilder, ImageSettings};
use drover_sandbox::{Command, Local, Sandbox, Spec};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::log::Log;
use crate::cloud::remote::last_words;
use crate::cloud::{CloudError, Result};
use crate::error::At;
use crate::files;
use crate::git;

/// By these a builder finds its own images, or its daemon. No build step sees them.
const INHERITED: [&str; 5] = ["PATH", "HOME", "XDG_", "CONTAINERS_", "DOCKER_"];

#[derive(Clone)]
pub(super) struct Builder {
    pub kind: ImageBuilder,
    pub program: PathBuf,
}

/// What makes a builder root, for a server that is not.
#[derive(Default)]
pub(super) struct Rootless {
    pub namespace: Option<OwnedFd>,
    pub variables: BTreeMap<String, String>,
}

impl Builder {
    /// Those that are installed and may be used, the best first. There is at least one.
    pub(super) fn candidates(settings: &ImageSettings) -> Result<Vec<Self>> {
        let confinable = vec![ImageBuilder::Buildah, ImageBuilder::Podman];
        let kinds = settings.builder.map_or(confinable, |chosen| vec![chosen]);
        let found: Vec<_> = kinds.into_iter().filter_map(Self::find).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        Err(CloudError::NoBuilder(match (settings.builder, Self::find(ImageBuilder::Docker)) {
            (Some(chosen), _) => format!("{} is not on its PATH", name_of(chosen)),
            (None, None) => "neither buildah nor podman is on its PATH".into(),
            (None, Some(_)) => "it has only docker, whose builds it cannot confine".into(),
        }))
    }

    fn find(kind: ImageBuilder) -> Option<Self> {
        let path = std::env::var_os("PATH")?;
        let mut places = std::env::split_paths(&path).map(|folder| folder.join(name_of(kind)));
        let program = places.find(|program| program.is_absolute() && program.is_file())?;
        Some(Self { kind, program })
    }

    pub(super) fn name(&self) -> &'static str {
        name_of(self.kind)
    }

    /// Of one of the host's own images.
    pub(super) async fn id_of(settings: &ImageSettings, image: &str) -> Result<String> {
        let builder = Self::candidates(settings)?.remove(0);
        let mut command = tokio::process::Command::from(builder.command());
        let output = command.args(["images", "--quiet", "--no-trunc", image]).output().await;
        let output = output.at(&builder.program)?;
        if output.status.success() && !output.stdout.is_empty() {
            return Ok(git::line(&output.stdout));
        }
        let cause = format!("{} does not have the local image {image}", builder.name());
        Err(CloudError::Image { cause, output: last_words(&output.stderr) })
    }

    /// Confines nothing, but ends what runs in it when the server ends.
    pub(super) async fn on_host(folder: &Path) -> Result<Sandbox> {
        let temp = folder.join("host");
        let local = Local {
            workspace: folder.to_owned(),
            caches: temp.clone(),
            temp,
            hidden: Vec::new(),
            secret_vars: Vec::new(),
            confined: false,
        };
        Ok(Sandbox::start(Spec::local(local).environment(inherited())).await?)
    }

    /// The arguments that write `image` to `file`.
    pub(super) fn save(&self, image: &str, file: &str) -> Vec<String> {
        match self.kind {
            ImageBuilder::Docker => ["save", "--output", file, image].map(Into::into).into(),
            _ => {
                let name = image.split('@').next().unwrap_or(image);
                let to = format!("docker-archive:{file}:{name}");
                ["push", "--quiet", "--remove-signatures", image, &to].map(Into::into).into()
            }
        }
    }

    /// Fails with the end of what it printed.
    pub(super) async fn run(
        &self,
        place: &Sandbox,
        args: Vec<String>,
        variables: &[(String, &str)],
        log: &mut Log,
    ) -> Result<()> {
        let command = Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@" 2>&1 < /dev/null"#]);
        let command = command.arg(&self.program).args(args);
        let command = variables.iter().fold(command, |it, (name, value)| it.env(name, value));
        let mut process = place.spawn(command).await?;
        log.take_tail();
        if let Some(output) = process.stdout.take() {
            log.follow(output).await;
        }
        if process.wait().await?.success() {
            return Ok(());
        }
        Err(CloudError::Image { cause: format!("{} failed", self.name()), output: log.take_tail() })
    }

    /// The builder makes the namespace, since it knows which other ids the user may have.
    pub(super) async fn rootless(&self) -> Result<Rootless> {
        let mut rootless = Rootless::default();
        if rustix::process::geteuid().is_root() {
            return Ok(rootless);
        }
        let mut command = tokio::process::Command::from(self.command());
        command.args(["unshare", "/bin/sh", "-c", "env; echo $$; read -r _"]).stdin(Stdio::piped());
        let mut holder = command.spawn().at(&self.program)?;
        let mut lines = holder.stdout.take().map(|output| BufReader::new(output).lines());
        while let Some(lines) = &mut lines
            && let Ok(Some(line)) = lines.next_line().await
        {
            if let Ok(pid) = line.parse::<u32>() {
                let path = PathBuf::from(format!("/proc/{pid}/ns/user"));
                rootless.namespace = Some(File::open(&path).at(&path)?.into());
                break;
            }
            let is_mark =
                |it: &(&str, _)| it.0.starts_with("_CONTAINERS_") || it.0 == "BUILDAH_ISOLATION";
            let mark = line.split_once('=').filter(is_mark);
            rootless.variables.extend(mark.map(|(name, value)| (name.into(), value.into())));
        }
        let said = holder.wait_with_output().await.at(&self.program)?.stderr;
        if rootless.namespace.is_some() {
            return Ok(rootless);
        }
        let cause = format!("{} cannot work without root", self.name());
        Err(CloudError::Image { cause, output: last_words(&said) })
    }

    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.env_clear().envs(inherited()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

/// Also what a rootless builder has made under other ids, which only it can remove. It blocks.
pub(super) fn remove(folder: &Path) -> std::io::Result<()> {
    files::remove(folder).or_else(|_| {
        for builder in Builder::candidates(&ImageSettings::default()).into_iter().flatten() {
            let _ = builder.command().args(["unshare", "rm", "-rf", "--"]).arg(folder).output();
        }
        files::remove(folder)
    })
}

fn name_of(kind: ImageBuilder) -> &'static str {
    match kind {
        ImageBuilder::Buildah => "buildah",
        ImageBuilder::Podman => "podman",
        ImageBuilder::Docker => "docker",
    }
}

fn inherited() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    let is_kept = |name: &str| {
        INHERITED.iter().any(|it| name == *it || it.ends_with('_') && name.starts_with(it))
    };
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_kept))
}
