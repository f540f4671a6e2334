//! Takes the steps that lead up to a run, and reports on each where a run would stop at the first.
//!
//! It grants no trust, calls no model and runs nothing of the repository's.

use std::path::{Path, PathBuf};

use drover_computer::Facility;
use drover_config::{
    Config, FileRead, Home, Layer, NetworkMode, Settings, TrustItem, TrustState, TrustStore,
    Warning, WarningKind,
};
use drover_protocol::{AgentId, AgentMode, RunMode, RunOptions, SandboxLevel};
use drover_sandbox::{Probe, SandboxError};
use drover_store::Store;
use serde::Serialize;

use crate::claim::Claim;
use crate::connections::Connections;
use crate::isolation::Isolation;
use crate::models::Catalogue;
use crate::{Attendant, RunError, facilities, folders, load_settings};

/// A fact is absent if a problem kept it from being found.
#[derive(Debug, Default, Serialize)]
pub struct Checkup {
    pub workspace: PathBuf,
    /// What this machine gives.
    pub sandbox: Option<SandboxLevel>,
    /// What a run here would get, which the settings can lower.
    pub run_sandbox: Option<SandboxLevel>,
    pub model: Option<String>,
    pub run_mode: Option<RunMode>,
    pub network_mode: Option<NetworkMode>,
    pub browser: Option<Readiness>,
    pub computer: Option<Readiness>,
    /// Also absent if nothing in the repository needs trust.
    pub trust: Option<TrustState>,
    pub needs_trust: Vec<TrustItem>,
    pub files: Vec<FileRead>,
    pub warnings: Vec<Finding>,
    /// Harmless oddities in the files.
    pub notes: Vec<Finding>,
    /// Each of these would keep a run from starting.
    pub problems: Vec<Finding>,
}

/// Whether a run here would have a tool.
#[derive(Debug, Serialize)]
pub struct Readiness {
    pub ready: bool,
    /// What is missing, and how to get it.
    pub lack: Option<String>,
    pub help: Option<String>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    /// Complete in itself: it names the file and key too.
    pub message: String,
    pub help: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub key: Option<String>,
}

impl Checkup {
    pub async fn of(home: &Home, workspace: &Path) -> Self {
        let mut checkup = Self { workspace: workspace.to_owned(), ..Self::default() };
        checkup.check_machine().await;
        let Some(config) = checkup.note(Config::load(home)) else { return checkup };
        checkup.check_config(home, &config);
        let settings = load_settings(home, &config, workspace, false, &Attendant::default()).await;
        if let Some(settings) = checkup.note(settings) {
            checkup.check_settings(home, &settings);
            let started = checkup.rehearse(home, &config, &settings).await;
            checkup.note(started);
        }
        checkup
    }

    async fn check_machine(&mut self) {
        match drover_sandbox::probe().await {
            Ok(Probe { level, warnings }) => {
                self.sandbox = Some(level);
                self.warn(warnings);
            }
            // Whether a run can do without is for the rehearsal to find.
            Err(error) => {
                let is_absent = matches!(error, SandboxError::Unavailable(_));
                self.sandbox = is_absent.then_some(SandboxLevel::Off);
                self.warnings.push(Finding { help: error.help(), ..error.to_string().into() });
            }
        }
    }

    fn check_config(&mut self, home: &Home, config: &Config) {
        let file = home.config_file();
        if file.exists() {
            let summary = "models, providers and the network".to_owned();
            self.files.push(FileRead { file, layer: Layer::User, summary });
        }
        self.warn(config.warnings().to_vec());
        let model = self.note(config.model(None));
        let model = model.and_then(|entry| self.note(drover_model::connect(entry)));
        self.model = model.map(|model| model.info().name.clone());
    }

    fn check_settings(&mut self, home: &Home, settings: &Settings) {
        self.files.extend_from_slice(settings.files());
        self.run_mode = self.note(settings.permissions().run_mode(None));
        self.network_mode = Some(settings.network().mode);
        if let Some(request) = settings.trust_request() {
            self.trust = self.note(TrustStore::new(home).state(request));
            self.needs_trust.clone_from(&request.items);
        }
        self.sort(settings.warnings());
    }

    /// Starts the sandbox and chooses the models, for an agent that is never stored.
    async fn rehearse(
        &mut self,
        home: &Home,
        config: &Config,
        settings: &Settings,
    ) -> Result<(), RunError> {
        let Some(run_mode) = self.run_mode else { return Ok(()) };
        let (agent, mode) = (&AgentId::generate(), AgentMode::Agent);
        let _claim = Claim::take(home, agent).await?;
        let isolation =
            Isolation { home, config, settings, agent, run_mode, mode, hidden: Vec::new() };
        if let Some((sandboxes, warnings)) =
            self.note(isolation.start(&Connections::default()).await)
        {
            self.run_sandbox = Some(sandboxes.agent().level());
            [self.browser, self.computer] = Facility::ALL.map(|facility| {
                let lack = facilities::lack(facility, sandboxes.agent(), run_mode);
                let (ready, help) = (lack.is_none(), lack.as_ref().map(|lack| lack.help()));
                Some(Readiness { ready, lack: lack.map(|lack| lack.to_string()), help })
            });
            self.warn(warnings);
            self.warn(sandboxes.shutdown().await);
        }
        let _ = std::fs::remove_dir_all(folders::temp(home, agent));
        if self.run_sandbox == Some(SandboxLevel::Off) {
            self.sort(&settings.unenforced_without_sandbox());
        }

        Store::open(home.data_dir()).await?.close().await;
        let catalogue = Catalogue::default();
        let main = catalogue.main(config, &RunOptions::default(), &[], None)?;
        self.warn(catalogue.around(main, config, settings, run_mode)?.1);
        Ok(())
    }

    /// Keeps an error as a problem.
    fn note<T>(&mut self, result: Result<T, impl Into<RunError>>) -> Option<T> {
        let problem = |error: RunError| Finding { help: error.help(), ..error.to_string().into() };
        result.map_err(|error| add(&mut self.problems, problem(error.into()))).ok()
    }

    fn warn(&mut self, warnings: Vec<String>) {
        warnings.into_iter().for_each(|message| add(&mut self.warnings, message.into()));
    }

    fn sort(&mut self, warnings: &[Warning]) {
        for warning in warnings {
            let Warning { kind, file, line, key, .. } = warning.clone();
            let list = if kind == WarningKind::Note { &mut self.notes } else { &mut self.warnings };
            add(list, Finding { file: Some(file), line, key, ..warning.to_string().into() });
        }
    }
}

impl From<String> for Finding {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

/// Two steps can meet the same fault.
fn add(findings: &mut Vec<Finding>, finding: Finding) {
    if findings.iter().all(|it| it.message != finding.message) {
        findings.push(finding);
    }
}
