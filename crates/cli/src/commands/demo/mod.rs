//! `drover demo`

mod project;
mod review;
mod script;
mod web;

use std::sync::Arc;

use drover_config::{ConfigError, Home};
use drover_model::Model;
use drover_protocol::{AgentId, Limits, Outcome, Part, RunOptions};
use drover_runner::{Runner, Target};

use self::project::{Inspection, Project};
use self::script::Script;
use crate::driver::{Driver, Told};
use crate::error::{CliError, Exit};
use crate::output::Output;
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::view::{Entry, patch_lines};

const TASK: &str = "`sh test.sh` fails. Find the cause and fix it, without changing the test.";

/// Many times what the task needs, so that trying Drover cannot run up a bill.
const LIMITS: Limits =
    Limits { timeout_ms: Some(15 * 60 * 1000), max_cost_usd: None, max_tokens: Some(500_000) };

const SCRIPTED: &str =
    "the model's replies are scripted. The loop, the tools and the sandbox are the real ones.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The model, as provider/model or an alias [default: yours, else scripted replies]
    #[arg(short, long)]
    model: Option<String>,
    /// Play scripted replies even if a model is set
    #[arg(long, conflicts_with = "model")]
    scripted: bool,
    /// Open the dashboard, where a bot with scripted replies reviews a sample pull request
    #[arg(long, conflicts_with = "model")]
    web: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    if args.web {
        return web::execute().await;
    }
    let mut reporter = Reporter::new(false);
    let (home, config) = reporter.load_config()?;
    let (scripted, notice) = match config.model(args.model.as_deref()) {
        _ if args.scripted => (true, format!("As you asked, {SCRIPTED}")),
        Err(ConfigError::NoModel { .. }) => (true, format!("No model is set, so {SCRIPTED}")),
        model => {
            let name = model?.name();
            (false, format!("Using your model, {name}. With --scripted, the demo calls no model."))
        }
    };
    reporter.show(&Entry::Notice(notice));
    let runner = Runner::open(home.clone(), config).await?;
    let exit = perform(args.model, scripted, &home, &runner, &mut reporter).await;
    runner.close().await;
    exit
}

async fn perform(
    model: Option<String>,
    scripted: bool,
    home: &Home,
    runner: &Runner,
    reporter: &mut Reporter,
) -> Result<Exit, CliError> {
    let project = Project::create()?;
    let signals = Signals::listen()?;
    let paced = reporter.is_animated();
    reporter.show(&Entry::Prompt(TASK.to_owned()));
    let mut driver = Driver {
        cloud: None,
        runner,
        signals: Arc::clone(&signals),
        reporter,
        output: Output::default(),
        target: Target::New { id: AgentId::generate(), workspace: project.folder.clone() },
        options: RunOptions { model, limits: LIMITS, ..RunOptions::default() },
        model: scripted.then(|| Arc::new(Script::new(script::fix, paced)) as Arc<dyn Model>),
        trust: false,
        steerable: false,
        told: Told::default(),
    };
    let outcome = driver.work(Some(vec![Part::text(TASK)])).await?;
    if !matches!(outcome, Outcome::Finished { .. }) {
        return Ok(Exit::of(&outcome));
    }
    let inspecting = project.inspect(home, runner.config());
    let Some(inspection) = signals.leaving().run_until_cancelled(inspecting).await else {
        return Ok(Exit::Interrupted);
    };
    judge(&inspection?, &project, reporter)?;

    let setup =
        if scripted { "set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, and " } else { "" };
    reporter
        .show(&Entry::Notice(format!("Next, {setup}try `drover run` in a project of your own.")));
    Ok(Exit::Done)
}

fn judge(
    inspection: &Inspection,
    project: &Project,
    reporter: &mut Reporter,
) -> Result<(), CliError> {
    let (Inspection { diff, test }, folder) = (inspection, project.folder.display());
    if !diff.succeeded {
        reporter.warn(format!("git could not show the changes: {}", diff.output));
    } else if !diff.output.is_empty() {
        reporter.show(&Entry::Notice(format!("The changes in {folder}:")));
        reporter.result(patch_lines(&diff.output))?;
    }
    if !test.succeeded {
        return Err(CliError::failed(
            format!("the agent has finished, but the test still fails:\n{}", test.output),
            format!("Look in {folder}, or try another --model."),
        ));
    }
    let verdict = "Checked: the original test passes when it is run again, in a new sandbox.";
    reporter.show(&Entry::Notice(verdict.to_owned()));
    Ok(())
}
