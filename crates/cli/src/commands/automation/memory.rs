//! `drover automation memory`

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use reqwest::Method;
use serde_json::{Value, json};

use super::files::open_editor;
use super::{Recent, url};
use crate::client::Client;
use crate::commands::listing::{Listing, text, time};
use crate::error::{CliError, delivered};
use crate::reporter::Reporter;
use crate::terminal::{BOLD, Line, Screen, harmless, write_stdout};
use crate::view::patch_lines;

/// Well above what a server takes, so that it is the one to say how much that is.
const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List an automation's notes
    #[command(alias = "ls")]
    List {
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a note
    Show(Which),
    /// Change a note in your editor, or replace it by a file
    Edit {
        #[command(flatten)]
        which: Which,
        /// Take the text from this file, or from stdin with -
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        from: Option<PathBuf>,
    },
    /// Delete a note
    #[command(aliases = ["rm", "remove"])]
    Delete { name: String, note: String },
    /// List which run or person changed the notes
    History {
        #[command(flatten)]
        recent: Recent,
        /// With what each one changed
        #[arg(long, conflicts_with = "json")]
        diff: bool,
    },
    /// Take one change back, and keep the later ones
    Undo {
        name: String,
        /// Its number in the history
        change: u64,
    },
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The automation
    name: String,
    #[arg(default_value = "MEMORIES.md")]
    note: String,
}

pub(super) async fn execute(client: &Client, command: Command) -> Result<(), CliError> {
    let change = match command {
        Command::List { name, listing } => {
            let notes = client.get(url(client, &[&name, "memory"])).await?;
            return listing.print(&notes["items"], ["NOTE", "BYTES", "CHANGED"], |it| {
                [text(&it["name"]), text(&it["content"]).len().to_string(), time(&it["updatedAt"])]
            });
        }
        Command::Show(which) => {
            let content = harmless(&text(&client.get(which.url(client)).await?["content"]));
            return delivered(write_stdout(&format!("{}\n", content.trim_end_matches('\n'))));
        }
        Command::History { recent, diff } => return history(client, &recent, diff).await,
        Command::Edit { which, from: Some(file) } => {
            let body = json!({ "content": read(&file)? });
            client.submit(Method::PUT, which.url(client), &body).await?
        }
        Command::Edit { which, from: None } => match edit(client, &which).await? {
            Some(change) => change,
            None => {
                Reporter::new(false).note("Nothing has changed.");
                return Ok(());
            }
        },
        Command::Delete { name, note } => client.delete(Which { name, note }.url(client)).await?,
        Command::Undo { name, change } => {
            let address = url(client, &[&name, "memory", "history", &change.to_string(), "undo"]);
            client.submit(Method::POST, address, &json!({})).await?
        }
    };
    let (note, kind) = (text(&change["note"]), text(&change["kind"]));
    Reporter::new(false).note(format!("{note} was {kind}, as change {}.", change["number"]));
    Ok(())
}

impl Which {
    fn url(&self, client: &Client) -> reqwest::Url {
        url(client, &[&self.name, "memory", "notes", &self.note])
    }
}

/// The server refuses the text if a run has changed the note meanwhile.
async fn edit(client: &Client, which: &Which) -> Result<Option<Value>, CliError> {
    let notes = client.get(url(client, &[&which.name, "memory"])).await?;
    let note = notes["items"].as_array().into_iter().flatten().find(|it| it["name"] == *which.note);
    let (old, version) =
        note.map_or((String::new(), json!(0)), |it| (text(&it["content"]), it["version"].clone()));
    let unwritable = |error| CliError::io("write the note to a file", &error);
    let scratch = drover_bot::private_folder("drover-").map_err(unwritable)?;
    let file = scratch.path().join("note.md");
    std::fs::write(&file, &old).map_err(unwritable)?;
    open_editor([file.clone()])?;
    let content = read(&file)?;
    if content == old {
        return Ok(None);
    }
    let body = json!({ "content": content, "version": version });
    client.submit(Method::PUT, which.url(client), &body).await.map(Some).map_err(|error| {
        let _ = scratch.keep();
        let kept = format!("Your text is kept in {}.", file.display());
        CliError {
            help: Some(error.help.map_or(kept.clone(), |it| format!("{it}\n{kept}"))),
            ..error
        }
    })
}

fn read(file: &Path) -> Result<String, CliError> {
    let unreadable = |error| CliError::io(&format!("read {}", file.display()), &error);
    if file != Path::new("-") {
        let text = drover_config::read_text_file(file).map_err(unreadable)?;
        return text.ok_or_else(|| unreadable(io::ErrorKind::NotFound.into()));
    }
    io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).map_err(unreadable)
}

async fn history(client: &Client, recent: &Recent, diff: bool) -> Result<(), CliError> {
    let changes = recent.fetch(client, "memory/history").await?;
    let row = |it: &Value| {
        let by_run = || format!("{} of {}", text(&it["runId"]), text(&it["agentId"]));
        let by = it["user"].as_str().map_or_else(by_run, str::to_owned);
        let what = it["undoes"].as_u64().map_or(text(&it["kind"]), |it| format!("undid {it}"));
        [it["number"].to_string(), time(&it["createdAt"]), text(&it["note"]), what, by]
    };
    if !diff {
        return recent.listing.print(&changes, ["CHANGE", "TIME", "NOTE", "WHAT", "BY"], row);
    }
    let lines = changes.as_array().into_iter().flatten().flat_map(|it| {
        let heading = Line::of(BOLD, format!("Change {}", row(it).join("  ")));
        [heading].into_iter().chain(patch_lines(&text(&it["diff"]))).chain([Line::default()])
    });
    delivered(Screen::stdout().print(lines))
}
