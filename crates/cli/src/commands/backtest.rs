//! `drover backtest`

use std::path::PathBuf;

use clap::{ValueHint, value_parser};
use drover_config::parse_duration;
use drover_evals::cases::{Backtest, Cap, Changes, Conduct, Episode, Replies, Retrial, Suite};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;

use super::amounts::dollars;
use super::listing::time;
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::terminal::{BAD, CAUTION, GOOD, Line, PLAIN};
use crate::view::units;

const USUAL_DOLLARS: f64 = 10.0;
const USUAL_TOKENS: u64 = 50_000_000;
const MAX_QUOTE_CHARACTERS: usize = 120;

const EXAMPLES: &str = "It runs the bot in --dir on this machine, over the deliveries that the server in DROVER_URL has stored,
the newest first. Writes are captured, not made.

Example:
  drover backtest --since 7d --max-cost 5

Exit status: 0 done, whatever has changed; 1 a delivery could not be run, or the cap was reached;
2 the folder or an option is wrong; 130 interrupted.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// How far back to go: a time such as 30d or 12h, or a date
    #[arg(long, default_value = "30d", value_name = "TIME", value_parser = since)]
    since: Timestamp,
    /// The bot's project
    #[arg(long, default_value = ".", value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// The bot's name on the server [default: the project's]
    #[arg(long)]
    name: Option<String>,
    /// For all runs together [default: 10]
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    max_cost: Option<f64>,
    /// For all runs together
    #[arg(long, value_name = "COUNT", default_value_t = USUAL_TOKENS, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u64).range(1..1 << 60))]
    max_tokens: u64,
    /// Only this many deliveries
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    limit: Option<usize>,
    /// Print the results as a JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    same: usize,
    changed: usize,
    skipped: usize,
    broken: usize,
    capped: usize,
    new_findings: usize,
    lost_findings: usize,
    /// Of those that were compared.
    cost_then_usd: Option<f64>,
    cost_now_usd: Option<f64>,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(args.json);
    let ((_, config), client) = (reporter.load_config()?, Client::from_env()?);
    let suite = Suite::open(&args.dir, config, Replies::Live).await?;
    suite.warnings.iter().for_each(|warning| reporter.warn(warning.to_string()));
    let name = args.name.clone().unwrap_or_else(|| suite.bot().to_owned());
    let cap = Cap { dollars: args.max_cost.unwrap_or(USUAL_DOLLARS), tokens: args.max_tokens };
    let mut backtest = Backtest::new(suite, cap);
    if !backtest.has_price()? {
        if args.max_cost.is_some() {
            let help = "Give it a `price` in config.toml, or use --max-tokens.";
            return Err(CliError::usage("--max-cost cannot hold: the model has no price", help));
        }
        reporter.warn("The model has no price, so only --max-tokens bounds this backtest.");
    }
    let episodes = episodes(&client, &name, &args).await?;

    crate::serving::widen_limits();
    let signals = Signals::listen()?;
    let mut tally = Tally { cost_then_usd: Some(0.0), cost_now_usd: Some(0.0), ..Tally::default() };
    let mut results = Vec::new();
    for episode in &episodes {
        let Some(retrial) = backtest.retry(episode, signals.leaving()).await else { break };
        tally.count(&episode.conduct, &retrial);
        if !args.json {
            reporter.result(lines(episode, &retrial))?;
        }
        let Episode { delivery, received_at, summary, run_id, conduct, .. } = episode;
        let mut result = json!(retrial);
        let about = json!({
            "delivery": delivery, "receivedAt": received_at, "summary": summary, "runId": run_id,
            "then": conduct,
        });
        for (key, value) in about.as_object().into_iter().flatten() {
            result[key] = value.clone();
        }
        results.push(result);
    }

    let (is_whole, spent) = (results.len() == episodes.len(), backtest.spend.cost_usd);
    if args.json {
        let all = json!({"bot": name, "summary": tally, "spentUsd": spent, "results": results});
        print_json(&all)?;
    } else if episodes.is_empty() {
        reporter.note(format!("The server has no deliveries for {name} from that time."));
    } else {
        reporter.result(tally.lines(spent))?;
    }
    Ok(match tally.broken + tally.capped {
        _ if !is_whole => Exit::Interrupted,
        0 => Exit::Done,
        _ => Exit::Failed,
    })
}

async fn episodes(client: &Client, name: &str, args: &Args) -> Result<Vec<Episode>, CliError> {
    let (since, most) = (args.since.to_string(), args.limit.unwrap_or(usize::MAX));
    let (mut all, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let query = [("since", Some(since.as_str())), ("cursor", cursor.as_deref())];
        let url = client.url(&["v1", "automations", name, "episodes"], &query);
        let mut page = client.get(url).await?;
        all.extend(client.read::<Vec<Episode>>(page["items"].take())?);
        all.truncate(most);
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() || all.len() == most {
            return Ok(all);
        }
    }
}

impl Tally {
    fn count(&mut self, then: &Conduct, retrial: &Retrial) {
        let sum = |all: Option<f64>, one: Option<f64>| Some(all? + one?);
        match retrial {
            Retrial::Skipped { .. } => self.skipped += 1,
            Retrial::Broken { .. } => self.broken += 1,
            Retrial::Capped => self.capped += 1,
            Retrial::Compared { now, changes } => {
                *(if changes.is_empty() { &mut self.same } else { &mut self.changed }) += 1;
                self.new_findings += changes.new_findings.len();
                self.lost_findings += changes.lost_findings.len();
                self.cost_then_usd = sum(self.cost_then_usd, then.cost_usd);
                self.cost_now_usd = sum(self.cost_now_usd, now.cost_usd);
            }
        }
    }

    fn lines(&self, spent: Option<f64>) -> Vec<Line> {
        let Self { same, changed, new_findings, lost_findings, .. } = self;
        let mut counts = format!("{changed} changed, {same} the same");
        let others = [
            (self.skipped, "skipped"),
            (self.broken, "could not be run"),
            (self.capped, "left out at the cap (--max-cost, --max-tokens)"),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            counts += &format!(", {count} {what}");
        }
        let [then, now, spent] = [self.cost_then_usd, self.cost_now_usd, spent].map(units::cost);
        let rows = [
            String::new(),
            format!("Deliveries: {counts}"),
            format!("Findings: {new_findings} new, {lost_findings} lost"),
            format!("Cost: {then} then, {now} now; {spent} spent in all"),
        ];
        rows.map(|row| Line::of(PLAIN, row)).into()
    }
}

fn lines(episode: &Episode, retrial: &Retrial) -> Vec<Line> {
    let (style, word, details) = match retrial {
        Retrial::Capped => return Vec::new(),
        Retrial::Skipped { reason } => (PLAIN, "skipped", vec![quote(reason)]),
        Retrial::Broken { reason } => (BAD, "not run", reason.lines().map(Into::into).collect()),
        Retrial::Compared { changes, .. } if changes.is_empty() => (GOOD, "same", Vec::new()),
        Retrial::Compared { now, changes } => {
            (CAUTION, "changed", differences(&episode.conduct, now, changes))
        }
    };
    let id = episode.run_id.as_ref().map_or(episode.delivery.as_str(), |run| run.as_str());
    let title = format!("{word:8}{}  {}  {id}", time(&json!(episode.received_at)), episode.summary);
    let details = details.iter().map(|detail| Line::of(PLAIN, format!("        {detail}")));
    [Line::of(style, title)].into_iter().chain(details).collect()
}

fn differences(then: &Conduct, now: &Conduct, changes: &Changes) -> Vec<String> {
    let outcome = |it: &Conduct| match it.reason.as_str() {
        "" => it.outcome.clone(),
        reason => format!("{} ({})", it.outcome, quote(reason)),
    };
    let writes = |it: &Conduct| {
        let kinds: Vec<_> =
            it.writes.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        if kinds.is_empty() { "none".to_owned() } else { kinds.join(", ") }
    };
    let mut lines = Vec::new();
    lines
        .extend(changes.outcome.then(|| format!("outcome: {} -> {}", outcome(then), outcome(now))));
    lines.extend(changes.writes.then(|| format!("writes: {} -> {}", writes(then), writes(now))));
    for (sign, findings) in [('+', &changes.new_findings), ('-', &changes.lost_findings)] {
        let places = findings.iter();
        lines
            .extend(places.map(|it| format!("{sign} {}:{} {}", it.path, it.line, quote(&it.body))));
    }
    lines.push(format!("cost: {} -> {}", units::cost(then.cost_usd), units::cost(now.cost_usd)));
    lines
}

fn quote(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match words.char_indices().nth(MAX_QUOTE_CHARACTERS) {
        Some((end, _)) => format!("{}…", &words[..end]),
        None => words,
    }
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(parse_duration(text)?).ok();
    let day =
        || Some(text.parse::<Date>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
    text.parse().ok().or_else(ago).or_else(day).ok_or("write it like 30d, 12h or 2027-01-31")
}
