//! `drover logs`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use drover_bot::name_of_project;
use reqwest::Method;
use serde_json::Value;

use super::listing::{text, time};
use crate::client::{Client, variable};
use crate::error::{CliError, Exit, delivered};
use crate::output::json_line;
use crate::terminal::harmless;

/// Keeps a busy log within a key's rate limit.
const PAUSE: Duration = Duration::from_millis(500);
/// `drover dev` takes any.
const NO_KEY: &str = "none";
/// Each says again what another does.
const REPEATS: [&str; 3] = ["message.appended", "reasoning.appended", "actions.completed"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The bot [default: the one in --dir]
    name: Option<String>,
    /// The bot's project
    #[arg(long, default_value = ".", value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// Another server than DROVER_URL, such as that of `drover dev`
    #[arg(long)]
    url: Option<String>,
    /// Show this session's events instead
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Print what there is, and do not wait for more
    #[arg(long)]
    once: bool,
    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let name = args.name.clone().map_or_else(|| name_of_project(&args.dir), Ok)?;
    let client = match &args.url {
        Some(url) => Client::at(url, variable("DROVER_API_KEY").or(Some(NO_KEY.to_owned())))?,
        None => Client::from_env()?,
    };
    match &args.session {
        Some(session) => events(&client, &name, session, &args).await?,
        None => lines(&client, &name, &args).await?,
    }
    Ok(Exit::Done)
}

async fn lines(client: &Client, name: &str, args: &Args) -> Result<(), CliError> {
    let mut after = "0".to_owned();
    loop {
        let query = [("after", Some(after.as_str())), ("wait", (!args.once).then_some("true"))];
        let page = client.get(client.url(&["bots", name, "v1", "logs"], &query)).await?;
        for line in page["logs"].as_array().into_iter().flatten() {
            if !print(line, &text(&line["text"]), args.json)? {
                return Ok(());
            }
        }
        if args.once {
            return Ok(());
        }
        after = page["nextAfter"].to_string();
        tokio::time::sleep(PAUSE).await;
    }
}

async fn events(client: &Client, name: &str, session: &str, args: &Args) -> Result<(), CliError> {
    let route = if args.once { "events" } else { "stream" };
    let url = client.url(&["bots", name, "v1", "session", session, route], &[]);
    let (mut response, mut unread) =
        (client.send(client.request(Method::GET, url)).await?, Vec::new());
    let lost = |error| CliError::failed(format!("the stream broke: {error}"), "Run it again.");
    while let Some(chunk) = response.chunk().await.map_err(lost)? {
        unread.extend_from_slice(&chunk);
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let event: Value = serde_json::from_slice(&unread[..end]).unwrap_or_default();
            unread.drain(..=end);
            let kind = text(&event["type"]);
            let is_shown = args.json || !REPEATS.contains(&kind.as_str());
            if is_shown && !print(&event, &format!("{kind} {}", event["data"]), args.json)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// False once nobody reads.
fn print(entry: &Value, words: &str, as_json: bool) -> Result<bool, CliError> {
    let line = match as_json {
        true => json_line(entry),
        false => format!("{} {}\n", time(&entry["at"]), harmless(words)),
    };
    let written = io::stdout().write_all(line.as_bytes());
    let is_read = written.is_ok();
    delivered(written).map(|()| is_read)
}
