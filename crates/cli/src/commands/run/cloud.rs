//! `drover run --cloud`

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use drover_protocol::{AgentId, AgentMode, Limits, Part, RunMode, RunOptions};
use drover_runner::{Attendant, RunError, RunRequest, Runner, Target};
use drover_store::{AgentRecord, MovesOf, RunStatus, StoreError};
use serde_json::json;

use super::conversation::Conversation;
use super::{Args, prompt};
use crate::client::Client;
use crate::cloud::{Accepted, Cloud, how_to_reach};
use crate::commands::{workspace, workspace_or_current};
use crate::driver::{Driver, Told};
use crate::error::{CliError, Exit, delivered};
use crate::output::{Format, Output, json_line};
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::terminal::{self, write_stdout};
use crate::view::units;

#[derive(clap::Args)]
#[command(next_help_heading = "On a server")]
pub(crate) struct CloudArgs {
    /// Work on the server at DROVER_URL, starting from this checkout as it is
    #[arg(long, conflicts_with_all = ["apart", "force", "trust"])]
    pub cloud: bool,
    /// Start from this one of the server's environments
    #[arg(long, value_name = "NAME", requires = "cloud")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    environment: Option<String>,
    /// Print the agent's id and leave it running
    #[arg(long, requires = "cloud", conflicts_with = "stream_partial_output")]
    detach: bool,
}

enum Origin {
    Fresh,
    /// A conversation that moves.
    Local(Box<AgentRecord>),
    Server(AgentId),
}

pub(super) async fn run(
    args: &Args,
    runner: &Runner,
    reporter: &mut Reporter,
) -> Result<Exit, CliError> {
    let mut options = args.options()?;
    if options.run_mode == Some(RunMode::Everything) {
        let help = "Leave out --run-mode: by default a run there asks only where a hook does.";
        return Err(CliError::usage("a server never turns its sandbox off", help));
    }
    let mut parts =
        args.image.iter().map(|path| prompt::image(path)).collect::<Result<Vec<_>, _>>()?;
    let client = Client::from_env()?;
    let folder = workspace_or_current(args.cwd.as_deref())?;
    let origin = origin(args, runner, &client, &folder).await?;
    let (is_there, unfinished) = match &origin {
        Origin::Fresh => (false, false),
        Origin::Local(agent) => (false, agent.status != RunStatus::Finished),
        Origin::Server(_) => (true, false),
    };
    if is_there && args.server.environment.is_some() {
        let help = "Leave out --environment, or start a new agent.";
        return Err(CliError::usage("an agent keeps the environment that it started in", help));
    }
    let text = prompt::text(&args.prompt, is_there || unfinished, reporter)?;
    let is_text = args.output_format == Format::Text;
    let interactive = !args.print && !args.server.detach && is_text && terminal::is_interactive();
    let converses = text.is_none() && interactive && args.prompt.is_empty();
    match &text {
        Some(text) => parts.insert(0, Part::text(text)),
        None if converses => {}
        None => go_on(args, runner, &origin, &mut options).await?,
    }

    let (target, workspace, moving) = target(args, origin, folder)?;
    let signals = Signals::listen()?;
    let (environment, moving) = (args.server.environment.clone(), RefCell::new(moving));
    let cloud = Cloud {
        client,
        runner,
        signals: signals.clone(),
        workspace: workspace.clone(),
        environment,
        moving,
    };
    if args.server.detach {
        let request = RunRequest::new(target, text.map(|_| parts), options);
        return detach(&cloud, request, is_text, reporter).await;
    }
    let mut driver = Driver {
        runner,
        cloud: Some(&cloud),
        signals,
        reporter,
        output: Output::new(args.output_format, args.stream_partial_output),
        target,
        options,
        trust: false,
        model: None,
        steerable: interactive,
        told: Told::default(),
    };
    if converses {
        if !is_there {
            cloud.checkout().await?;
        }
        let history_file = runner.home().data_dir().join("history");
        return Conversation { driver, workspace, history_file, images: parts, unfinished }
            .hold(None)
            .await;
    }
    let outcome = driver.work(text.map(|_| parts)).await?;
    driver.show_how_to_resume();
    super::mention_unsent(reporter);
    Ok(Exit::of(&outcome))
}

async fn origin(
    args: &Args,
    runner: &Runner,
    client: &Client,
    folder: &Path,
) -> Result<Origin, CliError> {
    let store = runner.store();
    let agent = match &args.resume {
        Some(Some(typed)) => match store.find_agent(typed).await {
            Ok(agent) if agent.cloud.is_none() => agent,
            Ok(_) | Err(StoreError::NoSuchAgent(_)) => {
                return Ok(Origin::Server(client.find_agent(typed).await?));
            }
            Err(error) => return Err(error.into()),
        },
        None if !args.latest => return Ok(Origin::Fresh),
        _ => {
            let moves = store.moves(MovesOf::Workspace(folder)).await?;
            let away = moves.into_iter().find(|moved| moved.away);
            match (store.agents(Some(folder), 1).await?.pop(), away) {
                (Some(agent), away)
                    if away.as_ref().is_none_or(|it| it.updated_at < agent.updated_at) =>
                {
                    agent
                }
                (_, Some(away)) => return Ok(Origin::Server(away.remote_id)),
                _ => {
                    let message = format!("no agent has worked in {}", folder.display());
                    let help = "Pick one from `drover agent list --cloud` for --resume.";
                    return Err(CliError::usage(message, help));
                }
            }
        }
    };
    let Some(remote) = runner.moved_to(&agent.id).await? else {
        return Ok(Origin::Local(agent.into()));
    };
    match client.agent(&remote).await {
        Ok(_) => Ok(Origin::Server(remote)),
        Err(refusal) if refusal.code == "agent_not_found" => Ok(Origin::Local(agent.into())),
        Err(refusal) => Err(refusal.error),
    }
}

/// Checks that there is something to do without a prompt.
async fn go_on(
    args: &Args,
    runner: &Runner,
    origin: &Origin,
    options: &mut RunOptions,
) -> Result<(), CliError> {
    match origin {
        Origin::Local(agent) if agent.status == RunStatus::Finished => {
            Err(RunError::NothingToResume(agent.id.clone()).into())
        }
        Origin::Local(agent) if args.image.is_empty() => {
            let last = runner.store().run(&agent.latest_run_id).await?.options;
            let (given, earlier) = (options.limits, last.limits);
            // Going on with the same task neither lifts a limit nor turns a plan into changes.
            options.limits = Limits {
                timeout_ms: given.timeout_ms.or(earlier.timeout_ms),
                max_cost_usd: given.max_cost_usd.or(earlier.max_cost_usd),
                max_tokens: given.max_tokens.or(earlier.max_tokens),
            };
            if options.mode == AgentMode::Agent {
                options.mode = last.mode;
            }
            Ok(())
        }
        Origin::Server(_)
            if *options == RunOptions::default()
                && args.image.is_empty()
                && !args.server.detach =>
        {
            Ok(())
        }
        Origin::Server(_) => Err(CliError::usage(
            "without a prompt the latest run is followed as it is, so those options cannot apply",
            "Leave them out, or give a prompt for a new run.",
        )),
        Origin::Fresh | Origin::Local(_) => Err(super::no_prompt()),
    }
}

/// Also the folder that it starts from, and the local agent that moves.
fn target(
    args: &Args,
    origin: Origin,
    folder: PathBuf,
) -> Result<(Target, PathBuf, Option<AgentId>), CliError> {
    let (workspace, moving) = match origin {
        Origin::Server(id) => return Ok((Target::Existing(id), folder, None)),
        Origin::Fresh => (folder, None),
        Origin::Local(agent) => {
            super::check_folder(args, &agent)?;
            (workspace(&agent.workspace)?, Some(agent.id))
        }
    };
    Ok((
        Target::New { id: AgentId::generate_for_cloud(), workspace: workspace.clone() },
        workspace,
        moving,
    ))
}

async fn detach(
    cloud: &Cloud<'_>,
    request: RunRequest,
    is_text: bool,
    reporter: &mut Reporter,
) -> Result<Exit, CliError> {
    let attendant = Attendant { cancel: cloud.signals.leaving().clone(), ..Attendant::default() };
    let reporter = RefCell::new(reporter);
    let tell = |entry| reporter.borrow_mut().show(&entry);
    let Accepted { agent, run } = cloud.start(request, &attendant, &tell).await?;
    reporter.borrow_mut().note(format!(
        "Started {}. {}",
        units::short_id(&agent),
        how_to_reach(&agent)
    ));
    let result = json!({
        "type": "result",
        "subtype": "detached",
        "is_error": false,
        "request_id": run,
        "session_id": agent,
    });
    delivered(write_stdout(&if is_text { format!("{agent}\n") } else { json_line(&result) }))?;
    Ok(Exit::Done)
}
