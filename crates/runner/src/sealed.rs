//! Set-up commands and checks around an agent that is being graded. They are always confined.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{Layers, Repository, SandboxKind, Settings};
use drover_protocol::RunMode;
use drover_sandbox::{SandboxError, Spec};

use crate::errand::{Done, Errand};
use crate::{Check, RunError, Runner, folders};

/// A workspace under the rules that it had when this was made, whatever is written to it later.
pub struct Sealed<'a> {
    runner: &'a Runner,
    settings: Settings,
}

/// What a command may see beside its workspace.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
}

impl Runner {
    /// The repository's own settings are not trusted.
    pub fn seal(&self, workspace: &Path) -> Result<Sealed<'_>, RunError> {
        let layers = Layers::new(self.config(), Repository::find(workspace)?);
        let settings = Settings::load(&layers, self.config())?;
        if settings.sandbox().kind == SandboxKind::Off {
            let cause = "`type` in sandbox.json is `insecure_none`".to_owned();
            return Err(SandboxError::Unavailable(cause).into());
        }
        Ok(Sealed { runner: self, settings })
    }

    /// For a workspace that is about to be removed. What cannot be removed stays.
    pub fn drop_caches(&self, workspace: &Path) {
        let _ = fs::remove_dir_all(folders::build_caches(self.home(), workspace));
    }
}

impl Sealed<'_> {
    pub async fn run(
        &self,
        command: &str,
        sight: &Sight,
        patience: Duration,
    ) -> Result<Check, RunError> {
        let Self { runner, settings } = self;
        let (workspace, run_mode) = (settings.repository().workspace(), Some(RunMode::Allowlist));
        let Sight { hidden, readable } = sight.clone();
        let adjust = |spec: Spec| Ok(spec.hide(hidden).readable(readable));
        let errand = Errand { runner, settings, workspace, run_mode };
        let Done { failure, output, warnings } =
            errand.run_within(patience, command, adjust, &|_| {}).await?;
        Ok(Check { failure, output: [vec![output], warnings].concat().join("\n") })
    }
}
