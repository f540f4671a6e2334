//! `drover pull`

use std::path::{Path, PathBuf};

use clap::ValueHint;
use drover_protocol::AgentId;
use drover_runner::{Arrival, Pulled, Runner};
use drover_store::MovesOf;
use drover_workspace::{Applied, Checkout, WorkspaceError};
use reqwest::Method;
use serde_json::{Value, json};

use super::listing::text;
use super::worktree::applied_lines;
use crate::client::Client;
use crate::cloud::how_to_reach;
use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::Screen;
use crate::view::{Entry, units};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The agent's id, or the start of it [default: the last that was sent from this folder]
    id: Option<String>,
    /// A folder of the checkout [default: the current one]
    #[arg(long, alias = "workspace", value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// Bring the conversation alone, and leave the files as they are
    #[arg(long)]
    no_changes: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(args.json);
    let client = Client::from_env()?;
    let (home, config) = reporter.load_config()?;
    let runner = Runner::open(home, config).await?;
    let pulled = pull(&args, &client, &runner).await;
    runner.close().await;
    let pulled = pulled?;
    if args.json {
        print_json(&to_json(&pulled))?;
    } else if let Some(applied) = &pulled.applied {
        delivered(Screen::stdout().print(applied_lines(applied)))?;
    }
    describe(&pulled, &mut reporter);
    Ok(Exit::Done)
}

async fn pull(args: &Args, client: &Client, runner: &Runner) -> Result<Pulled, CliError> {
    let folder = super::workspace_or_current(args.cwd.as_deref())?;
    let id = find(args.id.as_deref(), client, runner, &folder).await?;
    let agent = client.agent(&id).await?;
    if agent["status"] == "ACTIVE" {
        return Err(CliError::failed(format!("{id} is still at work"), how_to_reach(&id)));
    }
    let mut changes = None;
    if !args.no_changes {
        let repository = repository(&agent, &folder).await?;
        let query = [("repository", repository.as_deref())];
        let url = client.url(&["v1", "agents", id.as_str(), "changes"], &query);
        let response = client.send(client.request(Method::GET, url)).await.map_err(|refusal| {
            let error = refusal.error;
            let other = "`drover pull --no-changes` brings the conversation alone.".to_owned();
            CliError { help: error.help.or(Some(other)), ..error }
        })?;
        changes = Some(client.bytes(response).await?);
    }
    let events = client.events(&id).await?;
    Ok(runner.pull(&folder, Arrival { id, name: text(&agent["name"]), events, changes }).await?)
}

/// A local agent's id stands for the one that it moved to.
async fn find(
    typed: Option<&str>,
    client: &Client,
    runner: &Runner,
    folder: &Path,
) -> Result<AgentId, CliError> {
    let store = runner.store();
    let (moves, absence) = match typed {
        None => (
            store.moves(MovesOf::Workspace(folder)).await?,
            format!("nothing was sent to a server from {}", folder.display()),
        ),
        Some(typed) => match store.find_agent(typed).await {
            Ok(agent) if agent.cloud.is_none() => (
                store.moves(MovesOf::Local(&agent.id)).await?,
                format!("{} has never been on a server", agent.id),
            ),
            _ => return client.find_agent(typed).await,
        },
    };
    let latest = moves.into_iter().next().map(|moved| moved.remote_id);
    latest.ok_or_else(|| CliError::usage(absence, "Give an id from `drover agent list --cloud`."))
}

/// Which of the agent's repositories this checkout is, if it has several.
async fn repository(agent: &Value, folder: &Path) -> Result<Option<String>, CliError> {
    let help = "Run this in a checkout of the agent's repository, or add --no-changes.";
    let checkout = Checkout::find(folder).await.map_err(|error| match error {
        WorkspaceError::NotACheckout { .. } => CliError::usage(error, help),
        error => error.into(),
    })?;
    let urls: Vec<_> =
        agent["repos"].as_array().into_iter().flatten().map(|it| text(&it["url"])).collect();
    if urls.len() < 2 {
        return Ok(None);
    }
    let bare = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    let own = checkout.upstream().await?.map(|upstream| bare(&upstream.url));
    let same = urls.iter().find(|url| Some(bare(url)) == own).cloned();
    let unrelated =
        || CliError::usage(format!("this checkout's remote is none of {}", urls.join(", ")), help);
    same.map(Some).ok_or_else(unrelated)
}

fn describe(pulled: &Pulled, reporter: &mut Reporter) {
    if let Some(Applied { written, deleted, nested }) = &pulled.applied {
        if !nested.is_empty() {
            reporter.warn(format!(
                "changes in nested repositories stay there: {}",
                units::some(nested)
            ));
        }
        reporter.note(match written.len() + deleted.len() {
            0 => "The agent has no change that this checkout lacks.".to_owned(),
            count => format!("Applied {}, unstaged.", units::counted(count, "file")),
        });
    }
    if let Some(earlier) = &pulled.parted_from {
        let earlier = units::short_id(earlier);
        reporter.warn(format!(
            "{earlier} has gone on here too, so the server's conversation is a new agent"
        ));
    }
    if let Some(model) = &pulled.lost_model {
        reporter
            .warn(format!("{model} cannot be used here, so the agent goes on with your own model"));
    }
    if let Some(agent) = &pulled.agent {
        reporter.note(match pulled.new_events {
            0 => "The conversation was here already.",
            _ => "The conversation is here now.",
        });
        reporter.show(&Entry::Resume(agent.clone()));
    }
}

fn to_json(pulled: &Pulled) -> Value {
    let paths = |list: fn(&Applied) -> &Vec<PathBuf>| -> Vec<_> {
        pulled.applied.iter().flat_map(list).map(|path| path.to_string_lossy()).collect()
    };
    json!({
        "agent": pulled.agent,
        "new_events": pulled.new_events,
        "written": paths(|it| &it.written),
        "deleted": paths(|it| &it.deleted),
    })
}
