//! The commands that `environment.json`, or else the server's environment, asks for.

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{CloudEnvironment, ImageBuilder, MachineSettings};
use drover_sandbox::{Exit, Sandbox};

use super::environment::Step;
use super::image::{Wanted, Wish};
use super::machine::WORKSPACE;
use super::{Result, tail};

/// A `start` that is itself a server never ends.
const START_WAIT: Duration = Duration::from_secs(10);
const SHOWN_BYTES: usize = 2000;
const LOGS: &str = "$TMPDIR/terminals";
const BUILT_ON_HOST: &str =
    "The Dockerfile's steps run in containers on the server's own kernel, and not in a VM.";
const BUILT_AS_ROOT: &str = "The server is root, so a fault in the image builder would give a \
    Dockerfile the whole machine. Run the server as an ordinary user.";
const MADE_BY_DOCKER: &str = "Docker's daemon makes the image, so the environment's lists of \
    hosts and of local images, and its limits, do not bind that.";

#[derive(Default)]
pub(super) struct Services {
    pub image: Option<Wish>,
    pub install: Vec<Step>,
    start: Vec<Step>,
    /// Each with what the model is told of it.
    terminals: Vec<(Step, String)>,
    pub warnings: Vec<String>,
}

impl Services {
    pub(super) fn new(files: &[(&Path, &CloudEnvironment)], environment: &MachineSettings) -> Self {
        let mut services = Self::default();
        for (folder, file) in files {
            let folder = folder.strip_prefix(WORKSPACE).unwrap_or(Path::new(""));
            services.install.extend(step(folder, file.install.as_ref()));
            services.start.extend(step(folder, file.start.as_ref()));
            for terminal in &file.terminals {
                let labels = [&terminal.name, &terminal.description].into_iter().flatten();
                let label: String = labels.map(|label| format!(" ({label})")).collect();
                services.terminals.extend(step(folder, Some(&terminal.command)).zip(Some(label)));
            }
            let (has_image, has_build) = (services.image.is_some(), file.build.is_some());
            let wanted = file.build.clone().map(Wanted::Build);
            if let Some(wanted) = wanted.or(file.image.clone().map(Wanted::Name)) {
                services.image.get_or_insert(Wish { folder: folder.to_owned(), wanted });
            }
            let one_image = "an agent has one image, and another is named before it";
            let unused = [
                ("image", file.image.is_some() && (has_image || has_build), one_image),
                ("build", has_build && has_image, one_image),
                ("user", file.user.is_some(), "commands run as the server's user"),
                (
                    "repositoryDependencies",
                    !file.repository_dependencies.is_empty(),
                    "name those repositories in the request",
                ),
            ];
            for (key, _, instead) in unused.into_iter().filter(|(_, is_set, _)| *is_set) {
                let file = folder.join("environment.json");
                let warning = format!("`{key}` in {} is not acted on: {instead}.", file.display());
                services.warnings.push(warning);
            }
        }
        if let Some(Wish { wanted, .. }) = &services.image {
            let builds = matches!(wanted, Wanted::Build(_));
            let shares_kernel = builds && environment.vm.is_some();
            services.warnings.extend(shares_kernel.then(|| BUILT_ON_HOST.into()));
            let as_root = builds && rustix::process::geteuid().is_root();
            services.warnings.extend(as_root.then(|| BUILT_AS_ROOT.into()));
            let is_dockers = environment.images.builder == Some(ImageBuilder::Docker);
            services.warnings.extend(is_dockers.then(|| MADE_BY_DOCKER.into()));
        }
        if services.install.is_empty() {
            services.install.extend(step(Path::new(""), environment.install.as_ref()));
        }
        if services.start.is_empty() {
            services.start.extend(step(Path::new(""), environment.start.as_ref()));
        }
        services
    }

    /// Returns warnings.
    pub(super) async fn start(&self, sandbox: &Sandbox) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for step in &self.start {
            let report = sandbox.shell(&step.line()).await?.wait(START_WAIT, &|_| {}).await?;
            let (Some(Exit::Code(code @ 1..)) | Some(Exit::Signal(code))) = report.exit else {
                continue;
            };
            let output = report.output.head + &report.output.tail;
            let said = tail(&output, SHOWN_BYTES).trim();
            warnings.push(format!("`start` ({}) failed with {code}: {said}", step.command));
        }
        for (number, (step, _)) in (1..).zip(&self.terminals) {
            let log = format!("mkdir -p \"{LOGS}\"; exec > \"{LOGS}/{number}.log\" 2>&1");
            sandbox.shell(&format!("{log}\n{}", step.line())).await?;
        }
        Ok(warnings)
    }

    pub(super) fn description(&self) -> impl Iterator<Item = String> {
        (1..).zip(&self.terminals).map(|(number, (step, label))| {
            let command = &step.command;
            format!("`{command}`{label} runs in the background and prints to {LOGS}/{number}.log.")
        })
    }
}

impl Step {
    /// The names of the workspace's folders need no quoting.
    fn line(&self) -> String {
        format!("cd ./{} || exit\n{}", self.folder.display(), self.command)
    }
}

fn step(folder: &Path, command: Option<&String>) -> Option<Step> {
    let command = command.filter(|command| !command.trim().is_empty())?.clone();
    Some(Step { folder: PathBuf::from(folder), command })
}
