//! Between a folder and the server.

use std::io;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use drover_bot::{Bot, Problem, Problems};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::{Scope, fetch, read_bot, report, url};
use crate::client::Client;
use crate::commands::listing::text;
use crate::error::CliError;
use crate::reporter::Reporter;

#[derive(clap::Args)]
pub(crate) struct Create {
    /// It holds bot/instructions.md and bot/agent.toml
    #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// [default: its package's name, else its folder's]
    #[arg(long)]
    name: Option<String>,
    /// Who manages it, who sees it, and as whom it runs
    #[arg(long, value_enum, default_value_t)]
    scope: Scope,
    /// Let nothing wake it yet
    #[arg(long)]
    disabled: bool,
}

#[derive(clap::Args)]
pub(crate) struct Edit {
    name: String,
    /// Take the definition from this folder
    #[arg(long, value_name = "DIR", requires = "base", value_hint = ValueHint::DirPath)]
    from: Option<PathBuf>,
    /// The revision that the folder began as, so that nobody's later save is lost
    #[arg(long, value_name = "REVISION", requires = "from")]
    base: Option<u32>,
    /// Why it changes
    #[arg(short = 'm', long, value_name = "TEXT")]
    note: Option<String>,
}

pub(super) async fn create(client: &Client, create: Create) -> Result<(), CliError> {
    let Create { dir, name, scope, disabled } = create;
    let body = json!({ "name": name, "scope": scope, "enabled": !disabled });
    let created = send(client, Method::POST, url(client, &[]), &dir, body).await?;
    report(&mut Reporter::new(false), "Created", &created)
}

pub(super) async fn edit(client: &Client, edit: Edit) -> Result<(), CliError> {
    let Edit { name, from, base, note } = edit;
    let save = async |dir: &Path, base: Value| {
        let body = json!({ "name": name, "revision": base, "note": note });
        let saved = send(client, Method::PUT, url(client, &[&name]), dir, body).await?;
        let done = if saved["revision"] == base { "Nothing has changed in" } else { "Saved" };
        report(&mut Reporter::new(false), done, &saved)
    };
    if let Some(dir) = from {
        return save(&dir, base.into()).await;
    }
    let current = fetch(client, &name, None).await?;
    // A save that changes nothing shows, before anything is typed, whether one would be allowed.
    let unchanged = client.request(Method::PUT, url(client, &[&name])).body(current.to_string());
    match client.json(unchanged).await {
        Err(refusal) if refusal.problems.is_empty() => return Err(refusal.error),
        _ => {}
    }
    let scratch = drover_bot::private_folder("drover-").map_err(unwritable)?;
    let bot = read_bot(&current)?;
    let folder = bot.export(scratch.path()).map_err(unwritable)?;
    let saving = async {
        open_editor(bot.texts().map(|(name, _)| folder.join(name)))?;
        save(scratch.path(), current["revision"].clone()).await
    };
    saving.await.map_err(|error| {
        let kept = format!(
            "Your text is kept. To save it: drover automation edit {name} --from {} --base {}",
            scratch.keep().display(),
            current["revision"],
        );
        let help = error.help.map_or(kept.clone(), |help| format!("{help}\n{kept}"));
        CliError { help: Some(help), ..error }
    })
}

pub(super) async fn export(
    client: &Client,
    name: &str,
    dir: Option<PathBuf>,
    revision: Option<u32>,
) -> Result<(), CliError> {
    let automation = fetch(client, name, revision).await?;
    let dir = dir.unwrap_or_else(|| name.into());
    let (mut bot, revision) = (read_bot(&automation)?, automation["revision"].to_string());
    let mut saving =
        format!("drover automation edit {name} --from {} --base {revision}", dir.display());
    if automation["deployed"] == true {
        let address =
            client.url(&["v1", "automations", name, "files"], &[("revision", Some(&revision))]);
        bot.files = client.read(client.get(address).await?["files"].take())?;
        saving = format!("drover deploy --name {name} --dir {}", dir.display());
    }
    let folder = bot.export(&dir).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => CliError::usage(
            format!("{} holds a bot already", dir.display()),
            "Name another folder.",
        ),
        _ => unwritable(error),
    })?;
    Reporter::new(false).note(format!(
        "Wrote revision {revision} to {}.\n\
         To save changes: {saving}",
        folder.display(),
    ));
    Ok(())
}

/// Sends the bot in `dir`, with the keys of `beside`. What is refused is named by file and line.
async fn send(
    client: &Client,
    method: Method,
    url: Url,
    dir: &Path,
    beside: Value,
) -> Result<Value, CliError> {
    let bot = Bot::load(dir)?;
    let mut body = bot.fields();
    body.extend([
        ("name".into(), bot.name.into()),
        ("instructions".into(), bot.instructions.into()),
    ]);
    let beside = beside.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    body.extend(beside.map(|(key, value)| (key.clone(), value.clone())));
    let request = client.request(method, url).header(CONTENT_TYPE, "application/json");
    client.json(request.body(Value::from(body).to_string())).await.map_err(|refusal| {
        let problem = |it: &Value| {
            let help = it["help"].as_str().map(str::to_owned);
            Problem::new(text(&it["field"]), text(&it["message"])).with_help(help)
        };
        match refusal.problems.iter().map(problem).collect::<Vec<_>>() {
            none if none.is_empty() => refusal.error,
            problems => Problems(problems).in_folder(dir).into(),
        }
    })
}

pub(super) fn open_editor(files: impl IntoIterator<Item = PathBuf>) -> Result<(), CliError> {
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = chosen.into_iter().find(|it| !it.trim().is_empty()).unwrap_or_else(|| "vi".into());
    // As in git, the variable may hold arguments.
    let mut shell = std::process::Command::new("sh");
    let status = shell.args(["-c", &format!("{editor} \"$@\""), "sh"]).args(files).status();
    match status.map_err(|error| CliError::io("start the editor", &error))?.success() {
        true => Ok(()),
        false => Err(CliError::failed("the editor failed", "Set EDITOR to one that works.")),
    }
}

fn unwritable(error: io::Error) -> CliError {
    CliError::io("write the bot's files", &error)
}
