//! `drover run`

mod args;
mod automate;
mod best_of;
mod cloud;
mod conversation;
mod prompt;
mod standings;
mod worktree;

use drover_config::Home;
use drover_protocol::{AgentId, Part, RunMode};
use drover_runner::{Runner, Target};
use drover_store::{AgentRecord, RunStatus};

pub(super) use self::args::Args;
use self::conversation::Conversation;
use crate::driver::{Driver, Told};
use crate::error::{CliError, Exit};
use crate::output::{Format, Output};
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::terminal;
use crate::view::units;

pub(super) async fn execute(mut args: Args) -> Result<Exit, CliError> {
    if !args.server.cloud {
        drover_sandbox::expect_one(args.run_mode != Some(RunMode::Everything));
    }
    args.apart.release_prompt(&mut args.prompt);
    let mut reporter = Reporter::new(args.quiet || args.output_format != Format::Text);
    let (home, config) = reporter.load_config()?;
    let runner = match args.starts_at_once() {
        true => Runner::open_lazily(home.clone(), config)?,
        false => Runner::open(home.clone(), config).await?,
    };
    let exit = match args.server.cloud {
        true => cloud::run(&args, &runner, &mut reporter).await,
        false => run(&args, &home, &runner, &mut reporter).await,
    };
    runner.close().await;
    exit
}

async fn run(
    args: &Args,
    home: &Home,
    runner: &Runner,
    reporter: &mut Reporter,
) -> Result<Exit, CliError> {
    let options = args.options()?;
    let mut parts =
        args.image.iter().map(|path| prompt::image(path)).collect::<Result<Vec<_>, _>>()?;
    let resumed = resumed_agent(args, runner).await?;
    if let Some(agent) = &resumed
        && let Some(remote) = runner.moved_to(&agent.id).await?
    {
        reporter.warn(format!(
            "this agent moved to a server, and goes on here without what it did there; \
             `drover pull {}` brings that",
            units::short_id(&remote)
        ));
    }
    let (target, workspace) = match &resumed {
        Some(agent) => (Target::Existing(agent.id.clone()), agent.workspace.clone()),
        None => {
            let workspace = super::workspace_or_current(args.cwd.as_deref())?;
            (Target::New { id: AgentId::generate(), workspace: workspace.clone() }, workspace)
        }
    };
    let earlier = resumed.as_ref().map(|_| worktree::resumed(args, runner, &workspace));
    let earlier = earlier.transpose()?.flatten();
    let unfinished = resumed.as_ref().is_some_and(|agent| agent.status != RunStatus::Finished);
    // Until the signals are ours, Ctrl-C ends a wait for stdin in the usual way.
    let text = prompt::text(&args.prompt, unfinished, reporter)?;

    let interactive =
        !args.print && args.output_format == Format::Text && terminal::is_interactive();
    let mut driver = Driver {
        runner,
        cloud: None,
        signals: Signals::listen()?,
        reporter,
        output: Output::new(args.output_format, args.stream_partial_output),
        target,
        options,
        trust: args.trust,
        model: None,
        steerable: interactive,
        told: Told::default(),
    };
    let prompt = match text {
        Some(text) => {
            parts.insert(0, Part::text(text));
            Some(parts)
        }
        None if interactive && args.prompt.is_empty() && args.apart.best_of.is_none() => {
            let ready = worktree::enter(args, &mut driver, &parts).await?;
            let workspace = ready.as_ref().map_or(workspace, |it| it.workspace.clone());
            let history_file = home.data_dir().join("history");
            let conversation =
                Conversation { driver, workspace, history_file, images: parts, unfinished };
            let exit = conversation.hold(resumed.as_ref()).await;
            worktree::leave(reporter, ready.map(|it| it.worktree).or(earlier));
            return exit;
        }
        None if resumed.is_some() && parts.is_empty() => None,
        None => return Err(no_prompt()),
    };
    let task = prompt.as_deref().unwrap_or_default();
    if let Some(models) = &args.apart.best_of {
        return best_of::run(args, models, driver, workspace, task.to_vec()).await;
    }
    let ready = worktree::enter(args, &mut driver, task).await?;
    let outcome = driver.work(prompt).await?;
    driver.show_how_to_resume();
    worktree::leave(reporter, ready.map(|it| it.worktree).or(earlier));
    mention_unsent(reporter);
    Ok(Exit::of(&outcome))
}

fn no_prompt() -> CliError {
    let help = "Give one as an argument or on stdin: drover run \"fix the failing test\"";
    CliError::usage("there is no prompt", help)
}

fn mention_unsent(reporter: &mut Reporter) {
    let unsent = reporter.console.draft().trim().to_owned();
    if !unsent.is_empty() {
        reporter.warn(format!("the agent never got this message: {unsent}"));
    }
}

fn check_folder(args: &Args, agent: &AgentRecord) -> Result<(), CliError> {
    if args.cwd.is_some() && super::workspace_or_current(args.cwd.as_deref())? != agent.workspace {
        let message = format!("{} works in {}", agent.id, agent.workspace.display());
        return Err(CliError::usage(message, "Leave out --cwd, or start a new agent there."));
    }
    Ok(())
}

async fn resumed_agent(args: &Args, runner: &Runner) -> Result<Option<AgentRecord>, CliError> {
    let store = runner.store();
    if let Some(Some(id)) = &args.resume {
        let agent = runner.find_local(id).await?;
        check_folder(args, &agent)?;
        return Ok(Some(agent));
    }
    if !args.latest && args.resume.is_none() {
        return Ok(None);
    }
    let mut workspace = super::workspace_or_current(args.cwd.as_deref())?;
    if let Some(name) = args.apart.name()? {
        workspace = worktree::folder_in(runner, &workspace, &name).await?;
    }
    let latest = store.agents(Some(&workspace), 1).await?.pop().ok_or_else(|| {
        let help =
            "Start one with `drover run`, or pick one from `drover agent list` for --resume.";
        CliError::usage(format!("no agent has worked in {}", workspace.display()), help)
    })?;
    Ok(Some(latest))
}
