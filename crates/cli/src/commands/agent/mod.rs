//! `drover agent`

mod cloud;

use std::path::{Path, PathBuf};

use clap::{ValueHint, value_parser};
use drover_config::{Config, Home};
use drover_protocol::AgentId;
use drover_store::{AgentRecord, RunStatus, Standing, Store, StoreError};
use serde_json::{Value, json};

use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen};
use crate::view::{Entry, Layout, Replay, table, units};

const TASK_WIDTH: usize = 48;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List agents, the most recently used first
    #[command(alias = "ls")]
    List {
        /// Only those that work in this folder
        #[arg(long, alias = "workspace", value_name = "DIR", value_hint = ValueHint::DirPath)]
        cwd: Option<PathBuf>,
        /// How many to list
        #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
        #[arg(value_parser = value_parser!(u32).range(1..))]
        limit: u32,
        /// Those of the server at DROVER_URL, the newest first
        #[arg(long, conflicts_with = "cwd")]
        cloud: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print an agent's transcript
    Show {
        /// Its id, or the start of it
        id: String,
        /// Do not shorten outputs and diffs
        #[arg(long)]
        full: bool,
        /// Look on the server at DROVER_URL
        #[arg(long)]
        cloud: bool,
        /// Print the agent and all its events as a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the log of the build of an agent's image, on the server at DROVER_URL
    BuildLog {
        /// Its id, or the start of it
        id: String,
    },
    /// Stop the run of an agent on the server at DROVER_URL
    Cancel {
        /// Its id, or the start of it
        id: String,
        /// Only a server's runs can be cancelled from elsewhere, so this changes nothing
        #[arg(long, hide = true)]
        cloud: bool,
    },
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let done = match command {
        Command::List { cloud: true, limit, json, .. } => cloud::list(limit, json).await,
        Command::Show { cloud: true, id, full, json } => cloud::show(&id, full, json).await,
        Command::BuildLog { id } => cloud::build_log(&id).await,
        Command::Cancel { id, .. } => cloud::cancel(&id).await,
        Command::List { cwd, limit, json, .. } => {
            read(async |log| log.list(cwd.as_deref(), limit, json).await).await
        }
        Command::Show { id, json: true, .. } => read(async |log| log.dump(&id).await).await,
        Command::Show { id, full, .. } => read(async |log| log.show(&id, full).await).await,
    };
    done.map(|()| Exit::Done)
}

/// The log can be read whatever state config.toml is in.
async fn read(reader: impl AsyncFnOnce(&Log) -> Result<(), CliError>) -> Result<(), CliError> {
    let home = Home::from_env()?;
    let log = Log { store: Store::open(home.data_dir()).await?, home };
    let done = reader(&log).await;
    log.store.close().await;
    done
}

struct Log {
    home: Home,
    store: Store,
}

impl Log {
    async fn list(&self, cwd: Option<&Path>, limit: u32, json: bool) -> Result<(), CliError> {
        let workspace = cwd.map(super::workspace).transpose()?;
        let agents = self.store.agents(workspace.as_deref(), limit).await?;
        if json {
            let agents = agents.iter().map(|agent| self.to_json(agent)).collect();
            return print_json(&agents);
        }
        if agents.is_empty() {
            let has_cluster = Config::load(&self.home).is_ok_and(|it| it.cluster().is_some());
            Reporter::new(false).note(match has_cluster {
                true => "No agents on this machine. --cloud lists the cluster's.",
                false => "No agents yet. Start one with `drover run`.",
            });
            return Ok(());
        }
        let titles =
            ["ID", "STATUS", "USED", "COST", "TASK", "FOLDER"].map(|it| Line::of(BOLD, it));
        let rows = [titles].into_iter().chain(agents.iter().map(|agent| self.row(agent)));
        delivered(Screen::stdout().print(table(&rows.collect::<Vec<_>>())))
    }

    /// Of a cluster's agent, this machine has nothing, or a copy that stopped when it moved.
    async fn find(&self, id: &str) -> Result<AgentRecord, CliError> {
        let found = self.store.find_agent(id).await;
        let is_elsewhere = match &found {
            Ok(agent) if agent.cloud.is_none() => false,
            Ok(_) => matches!(Standing::of(self.home.data_dir()).await?, Standing::Moved(_)),
            Err(StoreError::NoSuchAgent(_)) => id.trim().starts_with(AgentId::CLOUD_PREFIX),
            Err(_) => false,
        };
        if is_elsewhere {
            let help = "Add --cloud to look on the server at DROVER_URL.";
            return Err(CliError::usage(format!("there is no agent `{id}` on this machine"), help));
        }
        Ok(found?)
    }

    async fn dump(&self, id: &str) -> Result<(), CliError> {
        let agent = self.find(id).await?;
        let mut object = self.to_json(&agent);
        object["events"] = json!(self.store.events(&agent.id, 0, u32::MAX).await?);
        print_json(&object)
    }

    async fn show(&self, id: &str, full: bool) -> Result<(), CliError> {
        let agent = self.find(id).await?;
        let (mut screen, mut layout) = (Screen::stdout(), Layout::new(full));
        let mut print = |entries: Vec<Entry>| {
            let lines: Vec<_> = entries.iter().flat_map(|it| layout.lines(it, &screen)).collect();
            screen.print(lines)
        };
        let (mut replay, mut seen) = (Replay::default(), 0);
        loop {
            let events = self.store.events(&agent.id, seen, super::EVENTS_A_PAGE).await?;
            let Some(last) = events.last() else { break };
            seen = last.seq;
            if let Err(error) = print(events.iter().flat_map(|it| replay.entries(it)).collect()) {
                return delivered(Err(error));
            }
        }
        let resume = Entry::Resume(agent.id.clone());
        delivered(print(match self.status(&agent) {
            "running" => vec![Entry::Note("It is still working.".to_owned())],
            "interrupted" => vec![Entry::Note("Its process ended here.".to_owned()), resume],
            _ => vec![resume],
        }))
    }

    fn status(&self, agent: &AgentRecord) -> &'static str {
        match agent.status {
            RunStatus::Running if agent.cloud.is_some() => "running",
            RunStatus::Running if drover_runner::is_working(&self.home, &agent.id) => "running",
            RunStatus::Running => "interrupted",
            status => status.as_str(),
        }
    }

    fn row(&self, agent: &AgentRecord) -> [Line; 6] {
        let status = self.status(agent);
        let style = match status {
            "finished" => GOOD,
            "error" => BAD,
            _ => CAUTION,
        };
        [
            Line::of(ACCENT, units::short_id(&agent.id)),
            Line::of(style, status),
            Line::of(PLAIN, units::ago(agent.updated_at)),
            Line::of(PLAIN, agent.spend.cost_usd.map_or("unknown".to_owned(), units::dollars)),
            Line::of(PLAIN, &agent.name).clip(TASK_WIDTH),
            Line::of(DIM, units::folder(&agent.workspace)),
        ]
    }

    fn to_json(&self, agent: &AgentRecord) -> Value {
        json!({
            "id": agent.id,
            "name": agent.name,
            "status": self.status(agent),
            "workspace": agent.workspace.to_string_lossy(),
            "model": agent.model,
            "usage": agent.spend.usage,
            "cost_usd": agent.spend.cost_usd,
            "created_at": agent.created_at,
            "updated_at": agent.updated_at,
        })
    }
}
