//! A command that no agent asked for, in a sandbox of its own: a worktree's set-up, or a check.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::Settings;
use drover_protocol::RunMode;
use drover_sandbox::{Answer, Egress, Exit, JobReport, Local, Sandbox, Spec};

use crate::lock;
use crate::{RunError, Runner, worktree, worktrees};

const PATIENCE: Duration = Duration::from_secs(30 * 60);
const LINES_KEPT: usize = 40;

pub(crate) struct Errand<'a> {
    pub runner: &'a Runner,
    pub settings: &'a Settings,
    pub workspace: &'a Path,
    pub run_mode: Option<RunMode>,
}

pub(crate) struct Done {
    /// How it ended, unless it succeeded. It goes on from the command's name.
    pub failure: Option<String>,
    /// The end of what it printed.
    pub output: String,
    pub warnings: Vec<String>,
}

impl Errand<'_> {
    /// Nobody is asked anything: what the network policy does not allow is refused.
    pub(crate) async fn run(
        self,
        command: &str,
        adjust: impl FnOnce(Spec) -> Result<Spec, RunError>,
        on_output: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Done, RunError> {
        self.run_within(PATIENCE, command, adjust, on_output).await
    }

    pub(crate) async fn run_within(
        self,
        patience: Duration,
        command: &str,
        adjust: impl FnOnce(Spec) -> Result<Spec, RunError>,
        on_output: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Done, RunError> {
        let Self { runner, settings, workspace, run_mode } = self;
        let (home, config) = (runner.home(), runner.config());
        let temp = worktrees(home, config).confinement().scratch()?;
        let local = Local {
            workspace: workspace.to_owned(),
            temp: temp.path().to_owned(),
            caches: worktree::caches(home, config, workspace)?,
            hidden: home.dirs(),
            secret_vars: config.secret_vars(),
            confined: settings.permissions().run_mode(run_mode)? != RunMode::Everything,
        };
        let spec = adjust(Spec::local(local).settings(settings))?;
        let refused = Arc::<Mutex<Vec<String>>>::default();
        let record = Arc::clone(&refused);
        let egress = Egress::new(settings.network().clone(), &spec, move |refusal| {
            lock(&record).push(refusal.to_string());
            Box::pin(async { Answer::No })
        });
        let sandbox = Sandbox::start(spec.egress(egress)).await?;
        let JobReport { exit, output, undone } =
            sandbox.shell(command).await?.wait(patience, on_output).await?;
        let undone = undone.iter().map(|path| format!("{path} is protected, and was put back"));
        let mut warnings: Vec<_> = undone.chain(sandbox.shutdown().await).collect();
        warnings.append(&mut lock(&refused));

        let failure = match exit {
            Some(Exit::Code(0)) => None,
            Some(Exit::Code(code)) => Some(format!("failed with status {code}")),
            Some(Exit::Signal(signal)) => Some(format!("was ended by signal {signal}")),
            None if patience.as_secs() < 120 => Some(format!("was stopped after {patience:?}")),
            None => Some(format!("was stopped after {} minutes", patience.as_secs() / 60)),
        };
        let end = if output.omitted_bytes == 0 { output.head } else { output.tail };
        let lines: Vec<_> = end.lines().collect();
        let output = lines[lines.len().saturating_sub(LINES_KEPT)..].join("\n");
        Ok(Done { failure, output, warnings })
    }
}
