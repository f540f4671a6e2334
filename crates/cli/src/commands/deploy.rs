//! `drover deploy`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_bot::{Files, Hosts, name_of_project, own_node_modules};
use drover_config::{Config, Home};
use drover_workspace::Checkout;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::automation::{Scope, url};
use super::listing::text;
use crate::client::Client;
use crate::error::{CliError, Exit, delivered};
use crate::output::json_line;
use crate::reporter::Reporter;
use crate::terminal::write_stdout;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The bot's project
    #[arg(long, default_value = ".", value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// [default: its package's name, else its folder's]
    #[arg(long, alias = "slug")]
    name: Option<String>,
    /// For a first deploy: who manages it, who sees it, and as whom it runs [default: private]
    #[arg(long, value_enum)]
    scope: Option<Scope>,
    /// Why it changes
    #[arg(short = 'm', long, value_name = "TEXT")]
    note: Option<String>,
    /// Run its evals first, and deploy only if they pass
    #[arg(long)]
    require_evals: bool,
    /// Run those evals from their recordings
    #[arg(long, requires = "require_evals")]
    replay: bool,
    /// Check the folder and list the files that would be sent
    #[arg(long)]
    dry_run: bool,
    /// Upload nothing, and make an earlier revision the newest [default: the one before]
    #[arg(long, value_name = "REVISION")]
    #[arg(conflicts_with_all = ["scope", "note", "require_evals", "dry_run"])]
    rollback: Option<Option<u32>>,
    /// Print the automation as JSON
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let name = args.name.clone().map_or_else(|| name_of_project(&args.dir), Ok)?;
    if let Some(revision) = args.rollback {
        let client = Client::from_env()?;
        let (to, saved) = roll_back(&client, &name, revision).await?;
        let now = &saved["revision"];
        reporter.note(format!("Rolled {name} back to revision {to}, which is live as {now}."));
        return report(&mut reporter, &client, saved, args.json);
    }

    let files = Files::read(&args.dir)?;
    drover_bot::left_out(&args.dir).iter().for_each(|it| reporter.warn(it.to_string()));
    let was_checked = check(&args.dir, &files).await?;
    let client = (!args.dry_run).then(Client::from_env).transpose()?;
    if args.require_evals {
        super::eval::require(&args.dir, args.replay).await?;
        if Files::read(&args.dir)? != files {
            let message = "the project has changed while its evals ran";
            return Err(CliError::failed(message, "Deploy again, or ignore what they write."));
        }
    }
    let Some(client) = client else {
        if !was_checked {
            reporter.warn("its code was not checked: that needs Node and `npm install` here");
        }
        let paths: String = files.iter().map(|(path, _)| format!("{path}\n")).collect();
        return delivered(write_stdout(&paths)).map(|()| Exit::Done);
    };

    let before = client.get(url(&client, &[&name])).await.unwrap_or_default();
    if files.needs_packages() {
        reporter.note("Uploading. The server installs its packages, unless it has them.");
    }
    let commit = Checkout::head_of(&args.dir).await;
    let body = json!({"files": files, "scope": args.scope, "note": args.note, "commit": commit});
    let body = body.to_string();
    let request = client.request(Method::PUT, url(&client, &[&name, "files"]));
    // With no time limit, since the server has one for the install.
    let saved =
        client.slow_json(request.header(CONTENT_TYPE, "application/json").body(body)).await?;
    let revision: u32 = client.read(saved["revision"].clone())?;
    reporter.note(match before["revision"] == revision {
        true => format!("Nothing has changed in {name} since revision {revision}."),
        false => format!("Deployed {name} as revision {revision}."),
    });
    report(&mut reporter, &client, saved, args.json)
}

/// False if this machine lacks what its code needs. The server checks it in any case.
async fn check(dir: &Path, files: &Files) -> Result<bool, CliError> {
    let scratch = drover_bot::private_folder("drover-");
    let scratch = scratch.map_err(|error| CliError::io("make a temporary folder", &error))?;
    let hosts = Hosts::new(scratch.path(), Arc::new(Config::load(&Home::from_env()?)?));
    if files.needs_packages() && own_node_modules(dir).is_none() {
        return Ok(false);
    }
    match hosts.load_folder(dir).await {
        Err(_) if files.has_code() && hosts.node().is_err() => Ok(false),
        loaded => Ok(loaded.map(|_| true)?),
    }
}

/// Gives the revision that it went back to.
async fn roll_back(client: &Client, name: &str, to: Option<u32>) -> Result<(u32, Value), CliError> {
    let live: u32 = client.read(client.get(url(client, &[name])).await?["revision"].take())?;
    let Some(to) = to.or(live.checked_sub(1).filter(|before| *before > 0)) else {
        let help = format!("`drover automation disable {name}` turns it off.");
        return Err(CliError::failed(format!("{name} has no earlier revision"), help));
    };
    let address = url(client, &[name, "rollback"]);
    Ok((to, client.submit(Method::POST, address, &json!({"revision": to})).await?))
}

/// Stdout gets its address alone.
fn report(
    reporter: &mut Reporter,
    client: &Client,
    mut saved: Value,
    as_json: bool,
) -> Result<Exit, CliError> {
    saved["warnings"].as_array().into_iter().flatten().for_each(|it| reporter.warn(text(it)));
    let name = text(&saved["name"]);
    if saved["enabled"] == false {
        reporter.warn(format!("it is disabled. `drover automation enable {name}` turns it on."));
    }
    let address = client.url(&["bots", &name], &[]).to_string();
    let mut triggers = saved["triggers"].as_array().into_iter().flatten();
    let has_webhook = triggers.any(|trigger| trigger["on"] == drover_bot::WEBHOOK);
    if let Some(key) = saved["webhook"]["key"].as_str().filter(|_| has_webhook && !as_json) {
        let hook = text(&saved["webhook"]["url"]);
        reporter.note(format!("The key of {hook}, shown only this once:\n{key}"));
    }
    saved["url"] = address.clone().into();
    let output = if as_json { json_line(&saved) } else { format!("{address}\n") };
    delivered(write_stdout(&output)).map(|()| Exit::Done)
}
