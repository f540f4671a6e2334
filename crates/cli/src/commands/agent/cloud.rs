//! `drover agent`, for a server's agents.

use serde_json::json;

use crate::client::Client;
use crate::commands::listing::text;
use crate::error::{CliError, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen};
use crate::view::{Entry, Layout, Replay, table, units};

const TASK_WIDTH: usize = 60;

pub(super) async fn list(limit: u32, json: bool) -> Result<(), CliError> {
    let client = Client::from_env()?;
    let agents = client.agents(limit as usize).await?;
    if json {
        return print_json(&json!(agents));
    }
    if agents.is_empty() {
        Reporter::new(false).note("No agents yet. Start one with `drover run --cloud`.");
        return Ok(());
    }
    let approvals = client.approvals().await?;
    let mut rows = vec![["ID", "STATUS", "USED", "TASK"].map(|title| Line::of(BOLD, title))];
    for agent in &agents {
        let id = client.read(agent["id"].clone())?;
        let status = match text(&agent["status"]).as_str() {
            _ if approvals.iter().any(|it| it.agent_id == id) => Line::of(CAUTION, "waiting"),
            "ACTIVE" => Line::of(CAUTION, "running"),
            "IDLE" => Line::of(GOOD, "idle"),
            other => Line::of(DIM, other.to_lowercase()),
        };
        let used = text(&agent["updatedAt"]).parse().map(units::ago).unwrap_or_default();
        let task = Line::of(PLAIN, text(&agent["name"])).clip(TASK_WIDTH);
        rows.push([Line::of(ACCENT, units::short_id(&id)), status, Line::of(PLAIN, used), task]);
    }
    delivered(Screen::stdout().print(table(&rows)))
}

pub(super) async fn show(typed: &str, full: bool, json: bool) -> Result<(), CliError> {
    let client = Client::from_env()?;
    let id = client.find_agent(typed).await?;
    let (mut agent, events) = (client.agent(&id).await?, client.events(&id).await?);
    if json {
        agent["events"] = json!(events);
        return print_json(&agent);
    }
    let (mut screen, mut layout, mut replay) =
        (Screen::stdout(), Layout::new(full), Replay::default());
    let working =
        (agent["status"] == "ACTIVE").then(|| Entry::Note("It is still working.".to_owned()));
    let entries = events.iter().flat_map(|event| replay.entries(event));
    let entries = entries.chain(working).chain([Entry::Resume(id)]);
    let lines: Vec<_> = entries.flat_map(|entry| layout.lines(&entry, &screen)).collect();
    delivered(screen.print(lines))
}

pub(super) async fn build_log(typed: &str) -> Result<(), CliError> {
    let client = Client::from_env()?;
    let id = client.find_agent(typed).await?;
    let log = client.get(client.url(&["v1", "agents", id.as_str(), "build-log"], &[])).await?;
    let Some(log) = log["text"].as_str() else {
        let message = format!("{} has no build log", units::short_id(&id));
        let help = "There is one for 30 days, where environment.json has `image` or `build`.";
        return Err(CliError::failed(message, help));
    };
    delivered(Screen::stdout().print(log.lines().map(|line| Line::of(PLAIN, line))))
}

pub(super) async fn cancel(typed: &str) -> Result<(), CliError> {
    let client = Client::from_env()?;
    let id = client.find_agent(typed).await?;
    let was_running = client.cancel(&id, &client.latest_run(&id).await?).await?;
    let id = units::short_id(&id);
    Reporter::new(false).note(match was_running {
        true => {
            format!("Cancelled the run of {id}. Its files stay; `drover pull {id}` brings them.")
        }
        false => format!("{id} has no run to cancel."),
    });
    Ok(())
}
