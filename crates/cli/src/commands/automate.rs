//! `drover automate`, and `/automate` in a conversation.

use std::io::{self, Write};
use std::path::Path;

use drover_workspace::Checkout;
use jiff::tz::TimeZone;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::automation::{Scope, definition_lines, read_bot, report, url};
use super::listing::{text, time};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

pub(super) const QUESTION: &str = "Save it? [y/N]";

#[derive(clap::Args)]
pub(super) struct Args {
    /// What it is to do, and when
    #[arg(required = true)]
    description: Vec<String>,
    /// The server's model that drafts it
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Who manages it, who sees it, and as whom it runs
    #[arg(long, value_enum, default_value_t)]
    scope: Scope,
    /// Save it without asking
    #[arg(short, long)]
    yes: bool,
}

pub(super) struct Wish<'a> {
    pub description: &'a str,
    pub workspace: &'a Path,
    /// What has been said so far, if it comes from a conversation.
    pub conversation: &'a str,
    pub model: Option<&'a str>,
    pub scope: Scope,
}

/// An automation that the server would accept.
pub(super) struct Draft {
    client: Client,
    body: Value,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let reporter = &mut Reporter::new(false);
    let wish = Wish {
        description: &args.description.join(" "),
        workspace: Path::new("."),
        conversation: "",
        model: args.model.as_deref(),
        scope: args.scope,
    };
    let draft = Draft::show(reporter, wish).await?;
    let mut reply = if args.yes { "yes".to_owned() } else { String::new() };
    if !args.yes {
        let _ = write!(io::stderr(), "\n{QUESTION} ");
        io::stdin()
            .read_line(&mut reply)
            .map_err(|error| CliError::io("read the answer", &error))?;
    }
    Ok(if draft.settle(reporter, &reply).await? { Exit::Done } else { Exit::Failed })
}

impl Draft {
    pub(super) async fn show(reporter: &mut Reporter, wish: Wish<'_>) -> Result<Self, CliError> {
        let client = Client::from_env()?;
        reporter.note("Drafting...");
        let (Wish { description, model, scope, .. }, context) = (&wish, context(&wish).await);
        let body =
            json!({"description": description, "context": context, "model": model, "scope": scope});
        // A model may take longer than an ordinary request is given.
        let request = client.request(Method::POST, client.url(&["v1", "automation-drafts"], &[]));
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        let reply = client.slow_json(request).await?;
        let mut body: serde_json::Map<String, Value> = client.read(reply["automation"].clone())?;
        body.insert("scope".into(), json!(scope));

        let bot = read_bot(&reply["automation"])?;
        let next = reply.get("nextRunAt").map(|at| format!(" It would next run at {}.", time(at)));
        reporter.note(format!("A draft, named {}.{}", bot.name, next.unwrap_or_default()));
        reporter.result(definition_lines(&bot))?;
        reply["warnings"].as_array().into_iter().flatten().for_each(|it| reporter.warn(text(it)));
        Ok(Self { client, body: body.into() })
    }

    /// Saves it if `reply` is a yes, and says whether it did.
    pub(super) async fn settle(
        self,
        reporter: &mut Reporter,
        reply: &str,
    ) -> Result<bool, CliError> {
        if !["y", "yes"].contains(&reply.trim().to_lowercase().as_str()) {
            reporter.note("Nothing was saved.");
            return Ok(false);
        }
        let mut saved =
            self.client.submit(Method::POST, url(&self.client, &[]), &self.body).await?;
        // They were shown with the draft.
        saved["warnings"].take();
        report(reporter, "Created", &saved).map(|()| true)
    }
}

/// What "at 9" and "this repository" mean here.
async fn context(wish: &Wish<'_>) -> String {
    let zone = TimeZone::system().iana_name().map(|name| format!("Time zone: {name}"));
    let upstream = async { Checkout::find(wish.workspace).await.ok()?.upstream().await.ok()? };
    let repository = upstream.await.map(|it| format!("The current repository: {}", it.url));
    let said = Some(wish.conversation).filter(|said| !said.is_empty());
    let said = said.map(|said| format!("The conversation so far:\n{said}"));
    [zone, repository, said].into_iter().flatten().collect::<Vec<_>>().join("\n")
}
