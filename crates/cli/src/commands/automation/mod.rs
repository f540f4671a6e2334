//! `drover automation`

mod files;
mod memory;
mod runs;
mod show;

use std::path::PathBuf;

use clap::ValueHint;
use reqwest::{Method, Url};
use serde_json::{Value, json};

pub(super) use self::show::{definition_lines, read_bot, report};
use super::listing::Listing;
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the automations that you may see
    #[command(alias = "ls")]
    List(Listing),
    /// Print an automation's definition
    Show {
        name: String,
        /// An earlier one
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u32>,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Store the bot in a folder on the server
    #[command(alias = "add")]
    Create(files::Create),
    /// Change an automation in your editor, or from a folder
    Edit(files::Edit),
    /// Write an automation to a folder
    Export {
        name: String,
        /// [default: its name]
        #[arg(value_hint = ValueHint::DirPath)]
        dir: Option<PathBuf>,
        /// An earlier one
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u32>,
    },
    /// Let its triggers wake it
    Enable { name: String },
    /// Have nothing wake it
    Disable { name: String },
    /// Run it now
    Run(runs::Start),
    /// List its runs, each with the revision that it used
    #[command(alias = "runs")]
    History(Recent),
    /// List its revisions
    Revisions {
        #[command(flatten)]
        recent: Recent,
        /// With what each one changed
        #[arg(long, conflicts_with = "json")]
        diff: bool,
    },
    /// Save an earlier revision again, as the newest
    Rollback { name: String, revision: u32 },
    /// Read and change its notes, and see who wrote them
    #[command(subcommand)]
    Memory(memory::Command),
    /// Choose who sees it; or as an admin, hand it to the team
    Scope { name: String, scope: Scope },
    /// Replace its webhook's key, and print the new one
    RotateKey { name: String },
    /// Delete it, and cancel its runs
    #[command(aliases = ["rm", "remove"])]
    Delete { name: String },
}

#[derive(clap::Args)]
pub(super) struct Recent {
    name: String,
    /// How many to list, the newest first
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Clone, Copy, Default, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub(super) enum Scope {
    /// You and admins see it, and it runs as you
    #[default]
    Private,
    /// The team sees it, and it runs as you
    #[value(alias = "team-visible")]
    TeamVisible,
    /// Admins manage it, and it runs as the team
    #[value(alias = "team-owned")]
    TeamOwned,
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = &Client::from_env()?;
    let change = async |name: &str, action: &str, body: Value, done: &str| {
        let changed = client.submit(Method::POST, url(client, &[name, action]), &body).await?;
        report(&mut Reporter::new(false), done, &changed)
    };
    let done = match command {
        Command::Run(start) => return runs::start(client, start).await,
        Command::List(listing) => show::list(client, &listing).await,
        Command::Show { name, revision, json } => {
            show::one(&fetch(client, &name, revision).await?, json)
        }
        Command::Create(create) => files::create(client, create).await,
        Command::Edit(edit) => files::edit(client, edit).await,
        Command::Export { name, dir, revision } => {
            files::export(client, &name, dir, revision).await
        }
        Command::Enable { name } => change(&name, "enable", json!({}), "Enabled").await,
        Command::Disable { name } => change(&name, "disable", json!({}), "Disabled").await,
        Command::History(recent) => runs::history(client, &recent).await,
        Command::Revisions { recent, diff } => show::revisions(client, &recent, diff).await,
        Command::Rollback { name, revision } => {
            change(&name, "rollback", json!({ "revision": revision }), "Rolled back").await
        }
        Command::Memory(command) => memory::execute(client, command).await,
        Command::Scope { name, scope } => {
            change(&name, "scope", json!({ "scope": scope }), "Changed").await
        }
        Command::RotateKey { name } => {
            let changed =
                client.submit(Method::POST, url(client, &[&name, "key"]), &json!({})).await?;
            show::key(&mut Reporter::new(false), &changed)
        }
        Command::Delete { name } => {
            client.delete(url(client, &[&name])).await?;
            Reporter::new(false).note(format!("Deleted {name}. Its agents stay."));
            Ok(())
        }
    };
    done.map(|()| Exit::Done)
}

pub(super) fn url(client: &Client, below: &[&str]) -> Url {
    client.url(&[&["v1", "automations"], below].concat(), &[])
}

pub(super) async fn fetch(
    client: &Client,
    name: &str,
    revision: Option<u32>,
) -> Result<Value, CliError> {
    let revision = revision.map(|number| number.to_string());
    client.get(client.url(&["v1", "automations", name], &[("revision", revision.as_deref())])).await
}

impl Recent {
    async fn fetch(&self, client: &Client, what: &str) -> Result<Value, CliError> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let limit = (self.limit - items.len()).clamp(1, 100).to_string();
            let query = [("limit", Some(limit.as_str())), ("cursor", cursor.as_deref())];
            let path = ["v1", "automations", &self.name].into_iter().chain(what.split('/'));
            let mut page = client.get(client.url(&path.collect::<Vec<_>>(), &query)).await?;
            items.extend(client.read::<Vec<Value>>(page["items"].take())?);
            items.truncate(self.limit);
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if cursor.is_none() || items.len() == self.limit {
                return Ok(items.into());
            }
        }
    }
}
