//! `drover delivery`

use clap::value_parser;
use reqwest::Method;
use serde_json::{Value, json};

use super::listing::{Listing, text, time};
use crate::client::Client;
use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{DIM, Line, PLAIN, Screen};
use crate::view::table;

const PAGE: usize = 100;
const PREFIX: &str = "delivery-";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List what has arrived, the newest first, and what became of it
    #[command(alias = "ls")]
    List {
        /// Only those that concern this bot
        #[arg(long, value_name = "NAME")]
        bot: Option<String>,
        /// Only those from this source, such as github, slack, cron or webhook
        #[arg(long, value_name = "NAME")]
        service: Option<String>,
        /// Only those with this outcome, such as started, waiting, ignored or failed
        #[arg(long)]
        outcome: Option<String>,
        #[command(flatten)]
        extent: Extent,
    },
    /// Show what each bot made of one delivery
    Show {
        /// The delivery's id
        id: String,
        /// Print it as JSON; for an admin, with its payload
        #[arg(long)]
        json: bool,
    },
    /// Send a copy of a delivery to a bot, as if it were new
    Redeliver {
        /// The delivery's id
        id: String,
        /// The bot [default: the one that it concerned]
        #[arg(long, value_name = "NAME")]
        bot: Option<String>,
    },
    /// List what a bot has accepted and is not working on
    Backlog {
        /// The bot's name
        bot: String,
        #[command(flatten)]
        extent: Extent,
    },
    /// Drop a bot's backlog, or one delivery of it
    Drop {
        /// The bot's name
        bot: String,
        /// Only this delivery
        id: Option<String>,
    },
}

#[derive(clap::Args)]
pub(super) struct Extent {
    /// How many to list
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 50)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    match command {
        Command::List { bot, service, outcome, extent } => {
            let [bot, service, outcome] = [&bot, &service, &outcome].map(Option::as_deref);
            let query = [("bot", bot), ("service", service), ("outcome", outcome)];
            list(&client, &["v1", "deliveries"], &query, extent).await?;
        }
        Command::Backlog { bot, extent } => {
            list(&client, &["v1", "automations", &bot, "backlog"], &[], extent).await?;
        }
        Command::Show { id, json } => {
            let delivery = client.get(client.url(&["v1", "deliveries", &whole(&id)], &[])).await?;
            if json { print_json(&delivery)? } else { show(&delivery)? }
        }
        Command::Redeliver { id, bot } => {
            let url = client.url(&["v1", "deliveries", &whole(&id), "redeliver"], &[]);
            show(&client.submit(Method::POST, url, &json!({"bot": bot})).await?)?;
        }
        Command::Drop { bot, id } => {
            let id = id.as_deref().map(whole);
            let query = [("delivery", id.as_deref())];
            let url = client.url(&["v1", "automations", &bot, "backlog"], &query);
            let dropped = client.delete(url).await?["dropped"].as_u64().unwrap_or_default();
            if let (Some(id), 0) = (id, dropped) {
                let help = format!("`drover delivery backlog {bot}` lists it.");
                return Err(CliError::failed(format!("{id} is not in the backlog"), help));
            }
            Reporter::new(false).note(format!("Dropped {dropped} from the backlog of {bot}."));
        }
    }
    Ok(Exit::Done)
}

async fn list(
    client: &Client,
    path: &[&str],
    query: &[(&str, Option<&str>)],
    Extent { limit, listing }: Extent,
) -> Result<(), CliError> {
    let (mut deliveries, mut cursor) = (Vec::new(), None);
    loop {
        let wanted = (limit as usize - deliveries.len()).min(PAGE).to_string();
        let paging = [("limit", Some(wanted.as_str())), ("cursor", cursor.as_deref())];
        let page = client.get(client.url(path, &[query, &paging].concat())).await?;
        deliveries.extend(page["items"].as_array().into_iter().flatten().cloned());
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() || deliveries.len() >= limit as usize {
            break;
        }
    }
    listing.print(&Value::Array(deliveries), ["ID", "TIME", "EVENT", "OUTCOME"], |delivery| {
        let outcomes = bots(delivery).map(|it| format!("{} {}", text(&it["bot"]), outcome(it)));
        let outcomes = outcomes.reduce(|all, next| format!("{all}; {next}"));
        let id = text(&delivery["id"]).replacen(PREFIX, "", 1);
        [id, time(&delivery["receivedAt"]), event(delivery), outcomes.unwrap_or(status(delivery))]
    })
}

fn show(delivery: &Value) -> Result<(), CliError> {
    let mut rows = vec![
        ("Delivery".to_owned(), text(&delivery["id"])),
        ("Received".to_owned(), time(&delivery["receivedAt"])),
        ("Event".to_owned(), format!("{} ({})", event(delivery), text(&delivery["sourceId"]))),
        ("Summary".to_owned(), text(&delivery["summary"])),
        ("Status".to_owned(), status(delivery)),
    ];
    for it in bots(delivery) {
        let run = ["agentId", "runId", "runStatus"].map(|key| text(&it[key])).join("  ");
        rows.push((text(&it["bot"]), format!("{}  {run}", outcome(it)).trim_end().to_owned()));
    }
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    let rows: Vec<_> = rows.map(|(name, it)| [Line::of(DIM, name), Line::of(PLAIN, it)]).collect();
    delivered(Screen::stdout().print(table(&rows)))
}

fn whole(id: &str) -> String {
    format!("{PREFIX}{}", id.trim().trim_start_matches(PREFIX))
}

fn bots(delivery: &Value) -> impl Iterator<Item = &Value> {
    delivery["bots"].as_array().into_iter().flatten()
}

fn event(delivery: &Value) -> String {
    format!("{} {}", text(&delivery["service"]), text(&delivery["event"]))
}

fn status(delivery: &Value) -> String {
    with_reason(&delivery["status"], &delivery["reason"])
}

fn outcome(of_bot: &Value) -> String {
    with_reason(&of_bot["outcome"], &of_bot["reason"])
}

fn with_reason(what: &Value, why: &Value) -> String {
    why.as_str().map_or_else(|| text(what), |why| format!("{}: {why}", text(what)))
}
