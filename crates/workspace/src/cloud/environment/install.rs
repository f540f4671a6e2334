//! Runs `install`, in a sandbox that has the environment's network and the build secrets.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use drover_config::NetworkPolicy;
use drover_sandbox::{Answer, Command, Egress, Exit, Sandbox, Spec};
use tokio::io::AsyncReadExt;

use super::{Recipe, Step};
use crate::cloud::machine::Machine;
use crate::cloud::redact::Redactor;
use crate::cloud::source::Source;
use crate::cloud::{CloudError, Order, Result, lock, tail};
use crate::git::{self, Git};

const KEPT_BYTES: usize = 64 << 10;
const SHOWN_BYTES: usize = 4000;
const SHOWN_REFUSALS: usize = 5;

/// The first few connections that a build was refused, where nobody can be asked.
#[derive(Default)]
pub(crate) struct Refusals(Arc<Mutex<BTreeSet<String>>>);

impl Refusals {
    pub(crate) fn egress(&self, network: &NetworkPolicy, spec: &Spec) -> Egress {
        let seen = self.0.clone();
        Egress::new(network.clone(), spec, move |refusal| {
            let mut seen = lock(&seen);
            if seen.len() < SHOWN_REFUSALS {
                seen.insert(format!("\n{refusal}"));
            }
            Box::pin(async { Answer::No })
        })
    }

    /// Each after a line end.
    pub(crate) fn lines(&self) -> String {
        lock(&self.0).iter().cloned().collect()
    }
}

pub(super) async fn run(order: &Order<'_>, recipe: &Recipe, machine: &Machine) -> Result<()> {
    let spec = machine.spec(recipe.variables.clone());
    let refusals = Refusals::default();
    let egress = refusals.egress(&recipe.network, &spec);
    let sandbox = Sandbox::start(spec.egress(egress)).await?;
    let redactor = Redactor::new(recipe.variables.values())?;
    let mut outcome = Ok(());
    for step in &recipe.install {
        let command = redactor.text(step.command.as_bytes());
        (order.report)(format!("Running `install`: {command}"));
        let (exit, output) = run_step(&sandbox, step).await?;
        let ending = match exit {
            Exit::Code(0) => continue,
            Exit::Code(code) => format!("failed with exit code {code}"),
            Exit::Signal(signal) => format!("was ended by signal {signal}"),
        };
        // Redacted first, so that no secret is cut in two.
        let output = redactor.text(&output);
        let said = tail(&output, SHOWN_BYTES).trim();
        let output = said.to_owned() + &redactor.text(refusals.lines().as_bytes());
        outcome = Err(CloudError::Install { command, ending, output });
        break;
    }
    let limits = sandbox.shutdown().await;
    if let Err(CloudError::Install { output, .. }) = &mut outcome {
        output.extend(limits.iter().map(|limit| format!("\n{limit}")));
    }
    outcome
}

/// Returns the end of what it printed.
async fn run_step(sandbox: &Sandbox, step: &Step) -> Result<(Exit, Vec<u8>)> {
    const SCRIPT: &str = r#"exec "$(command -v bash || echo sh)" -c "$0" 2>&1 < /dev/null"#;
    // Once the shell has ended, so does the output, even if it has left a daemon behind.
    let script = format!("({SCRIPT}) > \"$1\"; code=$?; tail -c {KEPT_BYTES} \"$1\"; exit $code");
    let log = sandbox.temp_dir().join("install.log");
    let command = Command::new("sh").args(["-c", &script, &step.command]).arg(log);
    let mut process = sandbox.spawn(command.cwd(Path::new(".").join(&step.folder))).await?;
    let mut output = Vec::new();
    if let Some(stdout) = process.stdout.take() {
        let _ = stdout.take(KEPT_BYTES as u64).read_to_end(&mut output).await;
    }
    Ok((process.wait().await?, output))
}

/// Keeps what `install` did out of the agent's commits. Returns a warning, if there is one.
pub(super) async fn settle(
    machine: &Machine,
    git: &Git,
    source: &Source,
) -> Result<Option<String>> {
    let git = git.at(&source.folder);
    let changed = git
        .run(&["diff", "--name-only", "-z", "--ignore-submodules", &source.commit.id, "--"])
        .await?;
    // This also refreshes the index, which each agent would otherwise have to do.
    git.run(&["checkout", "--quiet", "--force", "--detach", &source.commit.id, "--"]).await?;
    let options = ["--others", "--exclude-standard", "--directory", "--no-empty-directory"];
    let added = git.run(&[&["ls-files", "-z"], &options[..]].concat()).await?;
    let patterns: Vec<_> = git::fields(&added).flat_map(exactly).collect();
    let exclude = git.run(&["rev-parse", "--path-format=absolute", "--git-path", "info/exclude"]);
    if let Ok(exclude) = git::path(exclude.await?.trim_ascii_end()).strip_prefix(git.root()) {
        machine.append(exclude, &patterns)?;
    }
    let changed: Vec<_> = git::fields(&changed).map(git::line).take(10).collect();
    Ok((!changed.is_empty()).then(|| {
        format!("`install` changed tracked files, which were put back: {}", changed.join(", "))
    }))
}

/// The line of an ignore file that matches `path` alone.
fn exactly(path: &[u8]) -> Vec<u8> {
    let escaped = path.iter().flat_map(|&byte| match byte {
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        b'\n' | b'\r' => vec![b'?'],
        _ => vec![byte],
    });
    [b'/'].into_iter().chain(escaped).chain([b'\n']).collect()
}
