//! `drover effect`

use reqwest::Method;
use serde_json::{Value, json};

use super::listing::{Listing, text, time};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::view::describe_effect;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the writes that wait for a service, or whose outcome is unknown
    #[command(alias = "ls")]
    List {
        /// List the latest in this state instead
        #[arg(long)]
        #[arg(value_parser = ["waiting", "unknown", "landed", "rejected", "outdated", "dropped", "recorded"])]
        state: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Try one again now. One of unknown outcome is sent anew, so look for it first
    Retry {
        /// The effect's id
        id: String,
    },
    /// Give one up
    Drop {
        /// The effect's id
        id: String,
    },
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    let (id, action, note) = match command {
        Command::List { state, listing } => return list(&client, state.as_deref(), &listing).await,
        Command::Retry { id } => (id, "retry", "It is being sent."),
        Command::Drop { id } => (id, "drop", "It will not be sent."),
    };
    client
        .submit(Method::POST, client.url(&["v1", "effects", &id, action], &[]), &json!({}))
        .await?;
    Reporter::new(false).note(note);
    Ok(Exit::Done)
}

async fn list(client: &Client, state: Option<&str>, listing: &Listing) -> Result<Exit, CliError> {
    let (mut effects, mut cursor) = (Vec::new(), None);
    loop {
        let query = [("state", state), ("limit", Some("100")), ("cursor", cursor.as_deref())];
        let page = client.get(client.url(&["v1", "effects"], &query)).await?;
        effects.extend(page["items"].as_array().into_iter().flatten().cloned());
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        // Those that need attention are listed to the last.
        if cursor.is_none() || !matches!(state, None | Some("waiting" | "unknown")) {
            break;
        }
    }
    let titles = ["ID", "TIME", "STATE", "BOT", "WHAT", "WHY"];
    listing.print(&Value::Array(effects), titles, |item| {
        let what = serde_json::from_value(item["effect"].clone()).map(|it| describe_effect(&it));
        let what = what.unwrap_or_else(|_| text(&item["effect"]["type"]));
        let [id, state, bot, cause] = ["id", "state", "bot", "cause"].map(|it| text(&item[it]));
        [id, time(&item["createdAt"]), state, bot, what, cause]
    })?;
    Ok(Exit::Done)
}
