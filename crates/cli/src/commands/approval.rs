//! `drover approval`

use drover_protocol::ApprovalId;

use crate::client::Client;
use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, DIM, Line, Screen};
use crate::view::{approval_rows, decided, units};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the questions that wait for you, or as an admin for anyone
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let the call run, this once
    Allow {
        /// The approval's id, or the start of it
        id: String,
    },
    /// Refuse the call; the run goes on without it
    Deny {
        /// The approval's id, or the start of it
        id: String,
    },
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    match command {
        Command::List { json: true } => {
            let open = client.get(client.url(&["v1", "approvals"], &[])).await?;
            print_json(&open["items"])?;
        }
        Command::List { json: false } => list(&client).await?,
        Command::Allow { id } => answer(&client, &id, true).await?,
        Command::Deny { id } => answer(&client, &id, false).await?,
    }
    Ok(Exit::Done)
}

/// Each is shown whole, as a run would show it: a table would cut what is to be judged.
async fn list(client: &Client) -> Result<(), CliError> {
    let (open, mut screen) = (client.approvals().await?, Screen::stdout());
    if open.is_empty() {
        Reporter::new(false).note("No run waits for an answer.");
    }
    let width = if screen.is_rich() { screen.size().0 - 1 } else { usize::MAX };
    let blocks = open.into_iter().map(|mut approval| {
        approval.question.always = None;
        let left = approval.expires_at.duration_since(jiff::Timestamp::now());
        let left = units::duration(left.try_into().unwrap_or_default());
        let facts = format!("  agent {}, denied in {left}", units::short_id(&approval.agent_id));
        let mut rows = approval_rows(&approval.question, width);
        rows[0] = Line::of(ACCENT, units::short_approval(&approval.question.id)).and(DIM, facts);
        rows
    });
    delivered(screen.print(blocks.collect::<Vec<_>>().join(&Line::default())))
}

async fn answer(client: &Client, typed: &str, allow: bool) -> Result<(), CliError> {
    let approval = client.answer(&find(client, typed.trim()).await?, allow).await?;
    let Some(decision) = approval.decision else { return Ok(()) };
    let verdict = decided(Some(&approval.question.subject), &decision);
    if decision.allowed != allow {
        let message = format!("it had been decided already. {verdict}");
        return Err(CliError::failed(message, "Only the first answer counts."));
    }
    Reporter::new(false).note(verdict);
    Ok(())
}

/// One that has been decided is no longer listed, so only its whole id finds it.
async fn find(client: &Client, typed: &str) -> Result<ApprovalId, CliError> {
    let start = typed.strip_prefix(ApprovalId::PREFIX).unwrap_or(typed);
    let start = ApprovalId::new(format!("{}{start}", ApprovalId::PREFIX));
    let open = client.approvals().await?.into_iter().map(|approval| approval.question.id);
    let mut ids = open.filter(|id| id.as_str().starts_with(start.as_str()));
    let help = "`drover approval list` shows those that wait.";
    match (ids.next().filter(|_| start.as_str() != ApprovalId::PREFIX), ids.next()) {
        (Some(id), None) => Ok(id),
        (Some(_), Some(_)) => {
            Err(CliError::usage(format!("more than one approval's id starts with `{typed}`"), help))
        }
        (None, _) if start.as_str().len() == ApprovalId::generate().as_str().len() => Ok(start),
        (None, _) => {
            Err(CliError::usage(format!("no approval `{typed}` waits for an answer"), help))
        }
    }
}
