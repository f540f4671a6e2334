//! Whether a run has the `browser` and `computer` tools.

use drover_agent::Provision;
use drover_computer::{Facility, Lack};
use drover_protocol::{AgentMode, Failure, FailureCode, RunMode, RunOptions, SandboxLevel, Source};
use drover_sandbox::Sandbox;

/// One that the options or `also_named` ask for by name must work. The others are there if they can.
pub(crate) async fn provide(
    sandbox: &Sandbox,
    options: &RunOptions,
    run_mode: RunMode,
    also_named: &[String],
) -> Result<Vec<Provision>, Failure> {
    let mut provisions = Vec::new();
    for facility in Facility::ALL.into_iter().filter(|_| options.mode == AgentMode::Agent) {
        let tool = facility.tool();
        let is_named = options.tools.iter().flatten().chain(also_named).any(|name| name == tool)
            && options.disallowed_tools.iter().all(|name| name != tool);
        // A benchmark's results must not depend on what its machine happens to have.
        let is_default = options.offers_builtin(tool) && options.source != Source::Bench;
        // Links and dialogs reach what commands do, unseen by the rules for the file tools.
        let is_default = is_default && (options.tools.is_some() || options.offers_builtin("shell"));
        if is_named {
            insist_on(facility, sandbox, run_mode).await?;
        }
        if is_named || is_default && lack(facility, sandbox, run_mode).is_none() {
            provisions.push(Provision { facility, is_named });
        }
    }
    Ok(provisions)
}

pub(crate) fn lack(facility: Facility, sandbox: &Sandbox, run_mode: RunMode) -> Option<Lack> {
    // Each command then needs approval, and a browser would be a way around that.
    let is_unguarded = sandbox.level() == SandboxLevel::Off && run_mode != RunMode::Everything;
    if is_unguarded { Some(Lack::FullSandbox) } else { facility.lack(sandbox) }
}

async fn insist_on(
    facility: Facility,
    sandbox: &Sandbox,
    run_mode: RunMode,
) -> Result<(), Failure> {
    let found = match lack(facility, sandbox, run_mode) {
        Some(Lack::Programs(_)) => facility.lack_inside(sandbox).await,
        other => Ok(other),
    };
    let (message, help) = match found {
        Ok(None) => return Ok(()),
        Ok(Some(lack)) => (format!("the tool `{}` {lack}", facility.tool()), Some(lack.help())),
        Err(error) => (error.to_string(), error.help()),
    };
    Err(Failure { code: FailureCode::Setup, message, help })
}
