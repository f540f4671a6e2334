//! Starting an automation by hand, and its past runs.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Recent, url};
use crate::client::Client;
use crate::commands::listing::{text, time};
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::view::units;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Start {
    name: String,
    /// What it is told beside its instructions
    text: Option<String>,
    /// Wait for the run to end, and print its answer
    #[arg(long)]
    wait: bool,
}

pub(super) async fn start(client: &Client, start: Start) -> Result<Exit, CliError> {
    let (name, body) = (&start.name, json!({ "text": start.text.unwrap_or_default() }));
    let delivery = client.submit(Method::POST, url(client, &[name, "runs"]), &body).await?;
    let [agent, run, reason] =
        ["agentId", "runId", "reason"].map(|it| text(&delivery["bots"][0][it]));
    let mut reporter = Reporter::new(false);
    if run.is_empty() {
        let cause = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        let help =
            format!("`drover delivery show {}` says what becomes of it.", text(&delivery["id"]));
        return Err(CliError::failed(format!("{name} has not started{cause}"), help));
    }
    reporter.note(format!("Started. Its transcript: drover agent show --cloud {agent}"));
    if !start.wait {
        return Ok(Exit::Done);
    }
    loop {
        let run = client.get(client.url(&["v1", "agents", &agent, "runs", &run], &[])).await?;
        match text(&run["status"]).as_str() {
            "FINISHED" => return reporter.answer(&text(&run["result"])).map(|()| Exit::Done),
            "CANCELLED" => return Err(failure(&json!({ "message": "the run was cancelled" }))),
            "ERROR" => return Err(failure(&run["error"])),
            _ => tokio::time::sleep(POLL).await,
        }
    }
}

fn failure(error: &Value) -> CliError {
    let help = error["help"].as_str().map(str::to_owned);
    CliError { exit: Exit::Failed, message: text(&error["message"]), help }
}

pub(super) async fn history(client: &Client, recent: &Recent) -> Result<(), CliError> {
    let titles = ["AGENT", "BEGAN", "TRIGGER", "REVISION", "COST", "STATUS"];
    recent.listing.print(&recent.fetch(client, "runs").await?, titles, |run| {
        let cost = run["cost"]["rawCostCents"].as_f64().map(|cents| units::dollars(cents / 100.0));
        let cause = run["error"]["code"].as_str().map(|code| format!(" ({code})"));
        [
            text(&run["agentId"]),
            time(&run["createdAt"]),
            text(&run["trigger"]),
            run["revision"].as_u64().map(|number| number.to_string()).unwrap_or_default(),
            cost.unwrap_or_default(),
            text(&run["status"]).to_lowercase() + &cause.unwrap_or_default(),
        ]
    })
}
