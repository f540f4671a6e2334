//! Asks a project's code what it declares. It runs confined, with no secrets and no network.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Findings;
use crate::compile::Compiled;
use crate::manifest::{Manifest, Module, Origin};
use crate::{Bot, BotLog, Confinement, Files, Host, HostError, Hosts, Launch, NoCallbacks};

const TIME_TO_LOAD: Duration = Duration::from_secs(30);

/// What the code says that has its place outside the manifest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Said {
    pub(super) agent: Option<Agent>,
    pub(super) instructions: Vec<Instructions>,
    problems: Vec<Reported>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Agent {
    pub(super) spec: Map<String, Value>,
    pub(super) instructions: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Instructions {
    pub(super) file: String,
    pub(super) markdown: String,
}

#[derive(Deserialize)]
struct Reported {
    #[serde(flatten)]
    origin: Origin,
    severity: String,
    message: String,
    help: Option<String>,
}

pub(super) struct Description<'a> {
    pub(super) hosts: &'a Hosts,
    pub(super) name: &'a str,
    pub(super) files: &'a Files,
    pub(super) node_modules: Option<&'a Path>,
}

impl Description<'_> {
    /// Of the modules that compile. Nothing, if they cannot be described.
    pub(super) async fn of(&self, modules: &[Module], findings: &mut Findings) -> (Manifest, Said) {
        let compiled = match Compiled::of(self.files, modules).await {
            Ok(compiled) => Arc::new(compiled),
            Err(error) => return refuse(&Origin::default(), &error, findings),
        };
        let is_needed = |file: &str| {
            modules.iter().any(|it| !it.kind.is_eval() && compiled.uses(&it.file).contains(file))
        };
        for (file, problems) in &compiled.problems {
            let list =
                if is_needed(file) { &mut findings.problems.0 } else { &mut findings.warnings };
            list.extend_from_slice(problems);
        }
        let is_sound = |module: &&Module| {
            let used = compiled.uses(&module.file);
            !module.kind.is_eval() && !used.iter().any(|it| compiled.problems.contains_key(*it))
        };
        let sound: Vec<_> = modules.iter().filter(is_sound).cloned().collect();
        if sound.is_empty() {
            return Default::default();
        }
        let (mut manifest, mut said) = match self.ask(&compiled, &sound).await {
            Ok(described) => described,
            Err(error @ (HostError::Died(_) | HostError::TimedOut(_))) => {
                return refuse(&self.culprit(&compiled, &sound).await, &error, findings);
            }
            Err(error) => return refuse(&Origin::default(), &error, findings),
        };
        for Reported { origin, severity, message, help } in said.problems.drain(..) {
            match severity.as_str() {
                "warning" => findings.warn(&origin, message, help),
                _ => findings.refuse(&origin, message, help),
            }
        }
        let of_tools = manifest.tools.iter().flat_map(|tool| compiled.uses(&tool.origin.file));
        let mentions = |code: &[u8]| String::from_utf8_lossy(code).contains("workspaceDir");
        manifest.uses_workspace = of_tools.filter_map(|file| self.files.get(file)).any(mentions);
        (manifest, said)
    }

    async fn ask(
        &self,
        compiled: &Arc<Compiled>,
        modules: &[Module],
    ) -> Result<(Manifest, Said), HostError> {
        let bot = Bot {
            name: self.name.to_owned(),
            files: self.files.clone(),
            manifest: Arc::new(Manifest { modules: modules.to_vec(), ..Manifest::default() }),
            ..Bot::default()
        };
        let node_modules = self.node_modules.map(Path::to_owned);
        let launch =
            Launch { node_modules, confinement: Confinement::Isolated, ..Launch::default() };
        let host = Host::new(self.hosts, &bot, launch, BotLog::default(), Some(compiled.clone()));
        let answer = host.request("describe", json!({}), Arc::new(NoCallbacks), Some(TIME_TO_LOAD));
        let answer: Value = answer.await?;
        let both =
            Manifest::deserialize(&answer).and_then(|it| Ok((it, Said::deserialize(&answer)?)));
        both.map_err(|error| HostError::Garbled(error.to_string()))
    }

    /// The first module that, loaded alone, ends the process or never returns.
    async fn culprit(&self, compiled: &Arc<Compiled>, modules: &[Module]) -> Origin {
        for module in modules {
            if modules.len() == 1 || self.ask(compiled, std::slice::from_ref(module)).await.is_err()
            {
                return Origin { file: module.file.clone(), line: 1, ..Origin::default() };
            }
        }
        Origin::default()
    }
}

fn refuse(origin: &Origin, error: &HostError, findings: &mut Findings) -> (Manifest, Said) {
    let help = match error {
        HostError::Died(_) | HostError::TimedOut(_) => {
            Some("A module should only define things. Do the work in its functions.".to_owned())
        }
        _ => error.help(),
    };
    findings.refuse(origin, format!("cannot be loaded: {error}"), help);
    Default::default()
}
