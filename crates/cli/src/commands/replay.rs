//! `drover github replay`, and the same for the other forges

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueHint;
use clap::builder::PossibleValuesParser;
use drover_config::{Config, Secret};
use drover_connectors::replay::{self, EVENTS, Replay, Replayer, Unsigned, Wish};
use drover_model::http::client_builder;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::listing::text;
use crate::client::variable;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::terminal::{Line, PLAIN};

const DEV_SERVER: &str = "http://127.0.0.1:3000";
const TIMEOUT: Duration = Duration::from_secs(30);

const EXAMPLES: &str =
    "It reads the forge, and signs, as its table in this machine's config.toml says.
Events, actions and conclusions go by GitHub's names on every forge.
The bot's writes to the pull request are real. To capture them, use the fixtures in an eval.

Examples:
  drover github replay https://github.com/acme/shop/pull/12
  drover gitlab replay acme/shop#12 --comment \"/review is this safe?\"
  drover github replay acme/shop#12 --events '*' --fixtures-dir evals/fixtures/12";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Its address, or OWNER/NAME#NUMBER
    #[arg(value_name = "PULL_REQUEST")]
    pull_request: String,
    /// Which webhooks to make [default: pull_request, or with --comment, issue_comment]
    #[arg(long, value_name = "EVENT", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(EVENTS.into_iter().chain(["*"])))]
    events: Vec<String>,
    /// What has happened to the pull request
    #[arg(long, default_value = "opened")]
    #[arg(value_parser = ["opened", "reopened", "ready_for_review", "synchronize", "labeled", "closed"])]
    action: String,
    /// A new comment by its author, in place of the last real one
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// How each check has ended, such as failure
    #[arg(long, value_name = "WORD")]
    conclusion: Option<String>,
    /// Only the checks of this name
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The server [default: DROVER_URL, else that of `drover dev`]
    #[arg(long, value_hint = ValueHint::Url)]
    url: Option<String>,
    /// Write the payloads to this folder, and send nothing
    #[arg(long, value_name = "DIR", conflicts_with = "url", value_hint = ValueHint::DirPath)]
    fixtures_dir: Option<PathBuf>,
    /// Name the webhooks, and send nothing
    #[arg(long, conflicts_with = "fixtures_dir")]
    dry_run: bool,
}

pub(super) async fn execute(service: &str, args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let (_, config) = reporter.load_config()?;
    let forge = replay::replayer(&config, service).ok_or_else(|| {
        CliError::usage(
            format!("config.toml has no [{service}]"),
            "Copy that table from the server's.",
        )
    })?;
    let (repo, number) = forge.locate(&args.pull_request).ok_or_else(|| {
        let site = config.forge(service).map_or(&config.github().git_url, |it| &it.git_url);
        let help =
            format!("Write it like {site}/acme/shop{}12, or acme/shop#12.", forge.pulls_path());
        CliError::usage(format!("that is not a pull request on {site}"), help)
    })?;
    let events: Vec<_> = match &args.events[..] {
        [] if args.comment.is_some() => vec!["issue_comment"],
        [] => vec!["pull_request"],
        named if named.iter().any(|it| it == "*") => EVENTS.into(),
        named => named.iter().map(String::as_str).collect(),
    };
    let wish = Wish {
        events: &events,
        action: &args.action,
        comment: args.comment.as_deref(),
        conclusion: args.conclusion.as_deref(),
        context: args.context.as_deref(),
    };
    let sends = args.fixtures_dir.is_none() && !args.dry_run;
    let target =
        sends.then(|| Target::new(&config, service, &*forge, args.url.clone())).transpose()?;
    let Replay { is_open, payloads } = forge
        .replay(&repo, number, &wish)
        .await
        .map_err(|it| CliError { exit: Exit::Failed, message: it.to_string(), help: it.help() })?;
    if payloads.is_empty() {
        let message = format!("{repo}#{number} has nothing to make {} of", events.join(" or "));
        return Err(CliError::failed(message, "Choose other --events, or write a --comment."));
    }
    if sends && !is_open {
        reporter.warn("The pull request is closed, so no bot will take it for new work.");
    }

    for (index, (event, payload)) in payloads.iter().enumerate() {
        let name = format!("{event}.{}", text(&payload["action"]));
        let name = name.trim_end_matches('.');
        let result = match (&target, &args.fixtures_dir) {
            (Some(target), _) => format!("{name}  {}", target.send(event, payload).await?),
            (_, Some(dir)) => {
                let name = name.to_lowercase().replace([' ', ':'], "_");
                save(&dir.join(format!("{:02}-{name}.json", index + 1)), payload)?
            }
            _ => name.to_owned(),
        };
        reporter.result(vec![Line::of(PLAIN, result)])?;
    }
    if sends {
        reporter.note("`drover delivery show ID` says what became of one.");
    }
    Ok(Exit::Done)
}

fn save(file: &Path, payload: &Value) -> Result<String, CliError> {
    let write = || {
        file.parent().map(std::fs::create_dir_all).transpose()?;
        let mut new = std::fs::File::create_new(file)?;
        std::io::Write::write_all(&mut new, format!("{payload:#}\n").as_bytes())
    };
    write().map_err(|error| CliError::io(&format!("write {}", file.display()), &error))?;
    Ok(file.display().to_string())
}

struct Target<'a> {
    service: &'a str,
    forge: &'a dyn Replayer,
    http: reqwest::Client,
    url: Url,
    secret: Secret,
}

impl<'a> Target<'a> {
    fn new(
        config: &Config,
        service: &'a str,
        forge: &'a dyn Replayer,
        url: Option<String>,
    ) -> Result<Self, CliError> {
        let base = url.or_else(|| variable("DROVER_URL")).unwrap_or_else(|| DEV_SERVER.to_owned());
        let url = Url::parse(&format!("{}/hooks/{service}", base.trim_end_matches('/'))).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            CliError::usage(
                "that is not a server's address",
                format!("Write it like {DEV_SERVER}."),
            )
        })?;
        let name = forge.secret_variable();
        let secret = config.secret(name).ok_or_else(|| {
            CliError::usage(format!("{name} is not set"), "Set it to the server's webhook secret.")
        })?;
        let builder = client_builder(&url, None, None)
            .map_err(|error| CliError::usage(&error, error.help().unwrap_or_default()))?;
        let http = builder.timeout(TIMEOUT).build().map_err(|it| unreached(&url, &it))?;
        Ok(Self { service, forge, http, url, secret })
    }

    /// Returns the id that the server has given it.
    async fn send(&self, event: &str, payload: &Value) -> Result<String, CliError> {
        let body = payload.to_string();
        let request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let id = &uuid::Uuid::new_v4().to_string();
        let headers =
            self.forge.headers(&self.secret, &Unsigned { event, id, body: body.as_bytes() });
        let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let response = request.body(body).send().await.map_err(|it| unreached(&self.url, &it))?;
        let status = response.status();
        let reply = response.bytes().await.map_err(|it| unreached(&self.url, &it))?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        if status.is_success() {
            return Ok(text(&reply["id"]));
        }
        let message = format!("the server answered {status}: {}", text(&reply["error"]["message"]));
        let help = format!("See that it has [{}], with the same webhook secret.", self.service);
        Err(CliError::failed(message, help))
    }
}

fn unreached(url: &Url, error: &reqwest::Error) -> CliError {
    let help = "Start `drover dev`, or name a server with --url.";
    CliError::failed(format!("cannot reach {url}: {error}"), help)
}
