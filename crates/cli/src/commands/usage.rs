//! `drover usage`

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde_json::{Value, json};

use super::listing::{Listing, text};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::view::units;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to sum by; several with commas
    #[arg(long, value_delimiter = ',', default_value = "day")]
    #[arg(value_parser = ["day", "user", "bot", "source", "model"])]
    by: Vec<String>,
    /// The first day, in UTC, such as 2027-01-31 [default: so that there are 30]
    #[arg(long, value_name = "DAY")]
    since: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY")]
    until: Option<Date>,
    /// Only this user's; `team` is the team's own bots
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only this bot's
    #[arg(long, value_name = "NAME")]
    bot: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Sum {
    runs: u64,
    failed_runs: u64,
    tokens: u64,
    cost_usd: f64,
    unpriced_calls: u64,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let client = Client::from_env()?;
    let [since, until] = [args.since, args.until].map(|day| day.map(|day| day.to_string()));
    let query = [("since", &since), ("until", &until), ("user", &args.user), ("bot", &args.bot)];
    let query = query.map(|(name, value)| (name, value.as_deref()));
    let reply = client.get(client.url(&["v1", "usage"], &query)).await?;

    let (mut sums, mut total) = (BTreeMap::<Vec<String>, Sum>::new(), Sum::default());
    for row in reply["items"].as_array().into_iter().flatten() {
        sums.entry(args.by.iter().map(|key| text(&row[key])).collect()).or_default().add(row);
        total.add(row);
    }
    let item = |(names, sum): (Vec<String>, Sum)| {
        let mut item = json!(sum);
        args.by.iter().zip(names).for_each(|(key, name)| item[key] = name.into());
        item
    };
    let heading = args.by.join(" / ").to_uppercase();
    let titles = [heading.as_str(), "RUNS", "FAILED", "TOKENS", "COST"];
    args.listing.print(&sums.into_iter().map(item).collect(), titles, |it| {
        let names = args.by.iter().map(|key| it[key].as_str().filter(|it| !it.is_empty()));
        [
            names.map(|name| name.unwrap_or("-")).collect::<Vec<_>>().join(" / "),
            it["runs"].to_string(),
            it["failedRuns"].to_string(),
            units::rounded(it["tokens"].as_u64().unwrap_or_default()),
            cost(it["costUsd"].as_f64().unwrap_or_default(), it["unpricedCalls"] != 0),
        ]
    })?;
    if total.runs > 0 {
        let (tokens, cost) =
            (units::rounded(total.tokens), cost(total.cost_usd, total.unpriced_calls > 0));
        Reporter::new(false).note(format!("In all: {tokens} tokens, {cost}."));
    }
    Ok(Exit::Done)
}

impl Sum {
    fn add(&mut self, row: &Value) {
        let count = |value: &Value| value.as_u64().unwrap_or_default();
        self.runs += count(&row["runs"]);
        self.failed_runs += count(&row["failedRuns"]);
        self.tokens += count(&row["usage"]["totalTokens"]);
        self.cost_usd += row["costUsd"].as_f64().unwrap_or_default();
        self.unpriced_calls += count(&row["unpricedCalls"]);
    }
}

fn cost(dollars: f64, is_partial: bool) -> String {
    units::dollars(dollars) + if is_partial { " + unpriced" } else { "" }
}
