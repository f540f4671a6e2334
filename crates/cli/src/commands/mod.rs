//! The commands, each in the module of its name.

mod account;
mod acp;
mod agent;
mod amounts;
mod approval;
mod audit;
mod automate;
mod automation;
mod backtest;
mod backup;
mod bench;
mod bridge;
mod completions;
mod delivery;
mod demo;
mod deploy;
mod dev;
mod doctor;
mod effect;
mod eval;
mod forge;
mod github;
mod info;
mod init;
mod key;
mod listing;
mod logs;
mod mcp;
mod migrate;
mod pause;
mod pull;
mod replay;
mod run;
mod secret;
mod serve;
mod slack;
mod tool;
mod trust;
mod usage;
mod user;
mod validate;
mod worker;
mod worktree;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::Styles;
use clap::{Parser, Subcommand};

use crate::error::{CliError, Exit};
use crate::terminal::{ACCENT, BAD, BOLD, CAUTION, GOOD};

const EVENTS_A_PAGE: u32 = 500;

const STYLES: Styles = Styles::plain()
    .header(BOLD)
    .usage(BOLD)
    .literal(ACCENT)
    .error(BAD.bold())
    .valid(GOOD)
    .invalid(CAUTION);

const GETTING_STARTED: &str = "\
Getting started:
  drover demo                          See it work; needs no key
  drover run \"fix the failing test\"    One task in this folder
  drover run                           A conversation";

/// An open, self-hosted platform for coding agents
#[derive(Parser)]
#[command(name = "drover", version, styles = STYLES, max_term_width = 100)]
#[command(after_help = GETTING_STARTED)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
// Building the options of all commands would slow each start. As a result, a doc comment on a
// struct of options replaces its command's summary in `--help`.
#[command(defer = true)]
enum Command {
    /// Put an agent to work in a folder, on one task or in a conversation
    Run(Box<run::Args>),
    /// Watch an agent fix a failing test in a small sample project
    Demo(demo::Args),
    /// List past agents and read their transcripts
    #[command(subcommand)]
    Agent(agent::Command),
    /// List, review, apply and remove the worktrees that agents worked in
    Worktree(worktree::Args),
    /// Score models on a file of tasks, and write a report
    Bench(Box<bench::Args>),
    /// Check the sandbox, the model and the settings that a run would have
    Doctor(doctor::Args),
    /// Trust a repository's hooks, MCP servers and permissions, and list them
    Trust(trust::Args),
    /// Check MCP servers, and log in to them
    Mcp(mcp::Args),
    /// Bring a server's agent here: its changes and its conversation
    Pull(pull::Args),
    /// Run a bot's folder here, talk to it, and reload it on each save
    Dev(dev::Args),
    /// Make a bot's folder the newest revision on a server, or go back to an earlier one
    Deploy(deploy::Args),
    /// Follow what a bot's code prints, or a session's events
    Logs(logs::Args),
    /// Start a bot's project, from a template or an automation
    Init(init::Args),
    /// Run an edited bot over a server's past deliveries, and show what changes
    Backtest(backtest::Args),
    /// Have the model draft an automation from a description, and save it on a server
    Automate(automate::Args),
    /// Create, change, run and look back on a server's automations
    #[command(subcommand)]
    Automation(automation::Command),
    /// Check a bot's folder, and name each problem by file and line
    Validate(validate::Args),
    /// Show what a bot's folder defines
    Info(validate::Args),
    /// Run a bot's evals, with its writes captured
    Eval(Box<eval::Args>),
    /// Try a bot's own tools
    #[command(subcommand)]
    Tool(tool::Command),
    /// List and answer the questions that a server's runs wait for
    #[command(subcommand)]
    Approval(approval::Command),
    /// List what has reached a server's bots, and what became of it
    #[command(subcommand)]
    Delivery(delivery::Command),
    /// List, retry and drop a server's writes to forges and chats
    #[command(subcommand)]
    Effect(effect::Command),
    /// Suspend all of a server's work, or one bot's
    Pause(pause::Args),
    /// Let a server's paused work go on
    Resume(pause::Args),
    /// Add and remove a server's users, and grant them repositories
    #[command(subcommand)]
    User(user::Command),
    /// Make and revoke a server's API keys
    #[command(subcommand)]
    Key(key::Command),
    /// Store secrets for a server's runs
    #[command(subcommand)]
    Secret(secret::Command),
    /// Link your forge, Slack and MCP accounts to your user on a server
    #[command(subcommand)]
    Account(account::Command),
    /// Sum up the runs, tokens and cost on a server
    Usage(usage::Args),
    /// Connect a server to GitHub, and replay pull requests to it
    #[command(subcommand)]
    Github(github::Command),
    /// Replay GitLab's merge requests to a server
    #[command(subcommand)]
    Gitlab(forge::Command),
    /// Replay Bitbucket's pull requests to a server
    #[command(subcommand)]
    Bitbucket(forge::Command),
    /// Replay Gitea's or Forgejo's pull requests to a server
    #[command(subcommand)]
    Gitea(forge::Command),
    /// Set up the Slack app through which bots listen and answer
    #[command(subcommand)]
    Slack(slack::Command),
    /// List who changed what on a server
    Audit(audit::Args),
    /// Serve cloud agents and bots over HTTP, alone or as a cluster's front
    Serve(serve::Args),
    /// Work on a cluster's runs
    Worker(worker::Args),
    /// Move this machine's server to the cluster in config.toml
    Migrate(migrate::Args),
    /// Copy a server's data to one file, even while it is serving
    Backup(backup::Args),
    /// Bring back a server's data from a backup
    Restore(backup::restore::Args),
    /// Serve the protocol through which SDKs run agents
    Bridge(bridge::Args),
    /// Be an editor's agent, over the Agent Client Protocol
    Acp(acp::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Cli {
    /// Exits after help, the version or a usage error.
    pub(crate) fn from_command_line() -> Self {
        Self::from_words(std::env::args_os().collect()).unwrap_or_else(|error| error.exit())
    }

    pub(crate) fn from_words(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        // Cursor's CLI has no `run`, so its scripts begin with an option.
        let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        if first.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&first) {
            words.insert(1, "run".into());
        }
        Self::try_parse_from(words)
    }

    /// Any other command mostly waits, and threads would only slow its start.
    pub(crate) fn needs_threads(&self) -> bool {
        matches!(
            self.command,
            Command::Serve(_)
                | Command::Worker(_)
                | Command::Dev(_)
                | Command::Bridge(_)
                | Command::Acp(_)
        )
    }

    pub(crate) async fn execute(self) -> Result<Exit, CliError> {
        match self.command {
            Command::Run(args) => run::execute(*args).await,
            Command::Demo(args) => demo::execute(args).await,
            Command::Agent(command) => agent::execute(command).await,
            Command::Worktree(args) => worktree::execute(args).await,
            Command::Bench(args) => bench::execute(*args).await,
            Command::Doctor(args) => doctor::execute(args).await,
            Command::Trust(args) => trust::execute(args).await,
            Command::Mcp(args) => mcp::execute(args).await,
            Command::Pull(args) => pull::execute(args).await,
            Command::Approval(command) => approval::execute(command).await,
            Command::Delivery(command) => delivery::execute(command).await,
            Command::Effect(command) => effect::execute(command).await,
            Command::Pause(args) => pause::pause(args).await,
            Command::Resume(args) => pause::resume(args).await,
            Command::User(command) => user::execute(command).await,
            Command::Key(command) => key::execute(command).await,
            Command::Secret(command) => secret::execute(command).await,
            Command::Dev(args) => dev::execute(args).await,
            Command::Deploy(args) => deploy::execute(args).await,
            Command::Logs(args) => logs::execute(args).await,
            Command::Automate(args) => automate::execute(args).await,
            Command::Automation(command) => automation::execute(command).await,
            Command::Init(args) => init::execute(args).await,
            Command::Backtest(args) => backtest::execute(args).await,
            Command::Validate(args) => validate::execute(args).await,
            Command::Eval(args) => eval::execute(*args).await,
            Command::Info(args) => info::execute(args).await,
            Command::Tool(command) => tool::execute(command).await,
            Command::Account(command) => account::execute(command).await,
            Command::Usage(args) => usage::execute(args).await,
            Command::Github(command) => github::execute(command).await,
            Command::Gitlab(command) => forge::execute("gitlab", command).await,
            Command::Bitbucket(command) => forge::execute("bitbucket", command).await,
            Command::Gitea(command) => forge::execute("gitea", command).await,
            Command::Slack(command) => slack::execute(command),
            Command::Audit(args) => audit::execute(args).await,
            Command::Serve(args) => serve::execute(args).await,
            Command::Worker(args) => worker::execute(args).await,
            Command::Migrate(args) => migrate::execute(args).await,
            Command::Backup(args) => backup::execute(args).await,
            Command::Restore(args) => backup::restore::execute(args).await,
            Command::Bridge(args) => bridge::execute(args).await,
            Command::Acp(args) => acp::execute(args).await,
            Command::Completions(args) => completions::execute(&args),
        }
    }
}

fn no_server_in(home: &drover_config::Home) -> CliError {
    CliError::usage(
        format!("no server has run in {}", home.data_dir().display()),
        "Run this as the server's user, with its DROVER_HOME.",
    )
}

fn workspace_or_current(dir: Option<&Path>) -> Result<PathBuf, CliError> {
    workspace(dir.unwrap_or(Path::new(".")))
}

/// `dir` by the name that the log knows it under.
fn workspace(dir: &Path) -> Result<PathBuf, CliError> {
    let unusable = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot work in {}: {cause}", dir.display());
        CliError::usage(message, "Give --cwd a folder that exists.")
    };
    let real = dir.canonicalize().map_err(|error| unusable(&error))?;
    if real.is_dir() { Ok(real) } else { Err(unusable(&"it is not a folder")) }
}
