//! `drover slack`

use drover_config::{Config, Home};
use drover_connectors::slack::{Transport, manifest};
use reqwest::Url;

use crate::error::{CliError, Exit, delivered};
use crate::reporter::Reporter;
use crate::terminal::write_stdout;

/// Slack's limit.
const MAX_NAME: usize = 35;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the manifest from which Slack creates the app
    Manifest {
        /// What the app is called in Slack
        #[arg(long, default_value = "Drover", value_parser = name)]
        name: String,
        /// The server's public address [default: `public_url` in config.toml]
        #[arg(long, value_parser = address)]
        url: Option<String>,
        /// Use Socket Mode, which is also the default without a public address
        #[arg(long, conflicts_with = "url")]
        socket: bool,
    },
}

pub(super) fn execute(command: Command) -> Result<Exit, CliError> {
    let Command::Manifest { name, url, socket } = command;
    let config = Config::load(&Home::from_env()?)?;
    let socket = socket || config.slack().is_some_and(|slack| slack.app_token_env.is_some());
    let public = config.server().public_url.as_deref().and_then(|url| address(url).ok());
    let url = url.or(public.filter(|_| !socket));
    let transport = url.as_deref().map_or(Transport::Socket, Transport::Webhook);
    delivered(write_stdout(&format!("{:#}\n", manifest(&name, transport))))?;

    let mut reporter = Reporter::new(false);
    reporter
        .note("At https://api.slack.com/apps, create an app from this manifest and install it.");
    reporter
        .note("Give the server its bot token as SLACK_BOT_TOKEN, and add [slack] to config.toml.");
    reporter.note(match transport {
        Transport::Webhook(_) => "Give it the signing secret as SLACK_SIGNING_SECRET.",
        Transport::Socket => {
            "Give it an app-level token with `connections:write` as SLACK_APP_TOKEN, and put \
             app_token_env = \"SLACK_APP_TOKEN\" under [slack]."
        }
    });
    Ok(Exit::Done)
}

fn name(text: &str) -> Result<String, String> {
    let name = Some(text.trim()).filter(|it| (1..=MAX_NAME).contains(&it.chars().count()));
    name.map(str::to_owned).ok_or_else(|| format!("it must have 1 to {MAX_NAME} characters"))
}

fn address(text: &str) -> Result<String, String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    let url = url.filter(|url| url.query().is_none() && url.fragment().is_none());
    let url = url.ok_or("Slack needs an address like https://drover.example.com")?;
    Ok(url.as_str().trim_end_matches('/').trim_end_matches("/hooks/slack").to_owned())
}
