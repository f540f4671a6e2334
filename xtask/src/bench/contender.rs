//! One run of a coding agent, Drover or a peer, against a model that answers at once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::json;

use super::memory::Memory;
use crate::programs::{Program, conda_prefix, node_modules};
use crate::succeed;

pub(super) const PEERS: &[Program] = &[
    Program::Conda("nodejs=24"),
    Program::Debian("bubblewrap"),
    Program::Node("@openai/codex@0.177.3"),
    Program::Node("@earendil-works/pi-coding-agent@1.10.0"),
];
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(super) enum Contender<'a> {
    Drover(&'a Path),
    /// With its sandbox.
    Codex,
    /// It has no sandbox.
    Pi,
}

/// Watching a run's memory slows it down.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    Time,
    Memory,
}

/// What the model saw of a run.
pub(super) struct Trial {
    /// From launching the process to the first request's last byte.
    pub start: Duration,
    /// Each from the model's having its reply to the next request's last byte.
    pub steps: Vec<Duration>,
    /// At the last step, or if it was watched, the most that was seen.
    pub memory: Memory,
    pub first_request_bytes: usize,
    pub last_request: String,
}

struct Exchange {
    arrived: Instant,
    answered: Instant,
    bytes: usize,
}

impl Contender<'_> {
    /// Makes a home and an empty repository for it, below `scratch`.
    pub(super) fn prepare(self, scratch: &Path) -> Result<PathBuf> {
        let place = scratch.join(self.name());
        for folder in ["home/tmp", "home/.codex", "home/.pi/agent", "home/drover"] {
            fs::create_dir_all(place.join(folder))?;
        }
        succeed(Command::new("git").args(["init", "--quiet"]).arg(place.join("work")))?;
        uncache(&self.program())?;
        Ok(place)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Drover(_) => "Drover",
            Self::Codex => "Codex",
            Self::Pi => "pi",
        }
    }

    /// Has it run `true` in its shell, `count` times, and checks that each one worked.
    pub(super) fn run_true(self, place: &Path, count: usize, aim: Aim) -> Result<Trial> {
        let (step, success) = match self {
            Self::Drover(_) => (Step::shell("true"), "[No output.]"),
            Self::Codex => (Step::call("exec_command", json!({"cmd": "true"})), "with code 0"),
            Self::Pi => (Step::call("bash", json!({"command": "true"})), "\"(no output)\""),
        };
        let trial = self.run(place, vec![step; count], aim)?;
        let worked = trial.last_request.matches(success).count();
        ensure!(worked == count, "only {worked} of {}'s {count} steps worked", self.name());
        Ok(trial)
    }

    pub(super) fn run(self, place: &Path, steps: Vec<Step>, aim: Aim) -> Result<Trial> {
        let (last, exchanges) = (Latch::default(), Arc::new(Mutex::new(Vec::new())));
        let (ended, last_request) = mpsc::channel();
        let api = if matches!(self, Self::Pi) { Api::Chat } else { Api::Responses };
        let model = ScriptedModel::lean(api, {
            let (last, exchanges) = (last.clone(), Arc::clone(&exchanges));
            move |request| {
                let arrived = Instant::now();
                let mut exchanges = exchanges.lock().unwrap_or_else(PoisonError::into_inner);
                let step = steps.get(exchanges.len()).cloned().unwrap_or_else(|| {
                    let _ = ended.send(request.to_owned());
                    Step::text("done").held_until(&last)
                });
                exchanges.push(Exchange {
                    arrived,
                    answered: Instant::now(),
                    bytes: request.len(),
                });
                step
            }
        });

        let (home, complaints) = (place.join("home"), place.join("stderr"));
        let mut command = self.command(&home, &model)?;
        command.current_dir(place.join("work")).env("HOME", &home).env("TMPDIR", home.join("tmp"));
        command.stdin(Stdio::null()).stdout(fs::File::create(place.join("stdout"))?);
        command.stderr(fs::File::create(&complaints)?);
        let began = Instant::now();
        let mut process = command.spawn().with_context(|| format!("cannot run {}", self.name()))?;
        let pause = Duration::from_millis(if aim == Aim::Memory { 1 } else { 1_000 });
        let mut memory = Memory::default();
        let last_request = loop {
            if aim == Aim::Memory {
                memory.watch(process.id());
            }
            if let Ok(request) = last_request.recv_timeout(pause) {
                break Some(request);
            }
            if process.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                process.kill()?;
                break None;
            }
        };
        memory.watch(process.id());
        last.open();
        let (status, complaints) = (process.wait()?, fs::read_to_string(complaints)?);
        let last_request = last_request.filter(|_| status.success());
        let last_request =
            last_request.with_context(|| format!("{} failed: {complaints}", self.name()))?;
        let is_ordinary = !matches!(self, Self::Drover(_)) || !complaints.contains("warning");
        ensure!(is_ordinary, "the run was not an ordinary one: {complaints}");

        let exchanges = exchanges.lock().unwrap_or_else(PoisonError::into_inner);
        let first = exchanges.first().context("no request arrived")?;
        Ok(Trial {
            start: first.arrived - began,
            steps: exchanges.windows(2).map(|pair| pair[1].arrived - pair[0].answered).collect(),
            memory,
            first_request_bytes: first.bytes,
            last_request,
        })
    }

    fn program(self) -> PathBuf {
        match self {
            Self::Drover(binary) => binary.to_owned(),
            Self::Codex => codex_binary(),
            Self::Pi => conda_prefix().join("bin/node"),
        }
    }

    fn command(self, home: &Path, model: &ScriptedModel) -> Result<Command> {
        let arguments: &[&str] = match self {
            Self::Drover(_) => {
                fs::write(home.join("drover/config.toml"), model.config_toml(Api::Responses))?;
                &["run", "--output-format", "stream-json"]
            }
            Self::Codex => {
                fs::write(home.join(".codex/config.toml"), codex_config(&model.base_url()))?;
                &["exec"]
            }
            Self::Pi => {
                let lab = json!({
                    "baseUrl": model.base_url(), "api": "openai-completions", "apiKey": "none",
                    "models": [{"id": "coder"}],
                });
                let models = json!({"providers": {"lab": lab}});
                fs::write(home.join(".pi/agent/models.json"), models.to_string())?;
                &["--provider", "lab", "--model", "coder", "--print"]
            }
        };
        let mut command = Command::new(self.program());
        if let Self::Pi = self {
            command.arg(node_modules().join(".bin/pi"));
        }
        command.args(arguments).arg("go").env_clear();
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("SHELL", "/bin/bash");
        command.env("DROVER_HOME", home.join("drover")).env("PI_OFFLINE", "1");
        Ok(command)
    }
}

impl Trial {
    pub(super) fn mean_step(&self) -> Duration {
        self.steps.iter().sum::<Duration>().div_f64(self.steps.len().max(1) as f64)
    }
}

/// A file that has just been written is cached in large pieces, and a process then maps far more of
/// it than it uses. So each program is read from the disk, whether or not it is newly built.
fn uncache(program: &Path) -> Result<()> {
    let file = fs::File::open(program)?;
    file.sync_all()?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

/// Its own program, without the Node script that would start it.
fn codex_binary() -> PathBuf {
    let (package, arch) = match std::env::consts::ARCH {
        "aarch64" => ("arm64", "aarch64"),
        arch => ("x64", arch),
    };
    let path = format!("@openai/codex-linux-{package}/vendor/{arch}-unknown-linux-musl/bin/codex");
    node_modules().join(path)
}

fn codex_config(base_url: &str) -> String {
    format!(
        r#"model = "coder"
model_provider = "lab"
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
model_providers.lab = {{ name = "lab", base_url = "{base_url}", wire_api = "responses" }}
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
"#
    )
}
