//! Automations on the screen.

use drover_bot::{Bot, WEBHOOK, read_spec};
use drover_protocol::BotSpec;
use serde_json::Value;

use super::{Recent, url};
use crate::client::Client;
use crate::commands::listing::{Listing, text, time};
use crate::error::{CliError, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{BOLD, DIM, Line, PLAIN, Screen};
use crate::view::patch_lines;

pub(super) async fn list(client: &Client, listing: &Listing) -> Result<(), CliError> {
    let titles = ["NAME", "STATE", "SCOPE", "RUNS AS", "REVISION", "TRIGGERS", "NEXT RUN"];
    listing.print(&client.get(url(client, &[])).await?["items"], titles, |it| {
        let [name, scope, runs_as] = ["name", "scope", "runsAs"].map(|field| text(&it[field]));
        let (revision, triggers) = (it["revision"].to_string(), triggers(it).join(", "));
        [name, state(it).to_owned(), scope, runs_as, revision, triggers, time(&it["nextRunAt"])]
    })
}

pub(super) fn one(automation: &Value, json: bool) -> Result<(), CliError> {
    if json {
        return print_json(automation);
    }
    let [name, scope, runs_as] = ["name", "scope", "runsAs"].map(|field| text(&automation[field]));
    let summary = format!("  revision {}, {}, {scope}", automation["revision"], state(automation));
    let has_webhook = triggers(automation).contains(&WEBHOOK);
    let facts = [
        ("Runs as", runs_as),
        ("Folder", text(&automation["folder"])),
        ("Next run", time(&automation["nextRunAt"])),
        ("Webhook", if has_webhook { text(&automation["webhook"]["url"]) } else { String::new() }),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let mut lines = vec![Line::of(BOLD, name).and(PLAIN, summary)];
    lines
        .extend(facts.map(|(title, value)| Line::of(DIM, format!("{title:10}")).and(PLAIN, value)));
    lines.extend(definition_lines(&read_bot(automation)?));
    delivered(Screen::stdout().print(lines))?;
    warn(&mut Reporter::new(false), automation);
    Ok(())
}

pub(super) async fn revisions(
    client: &Client,
    recent: &Recent,
    diff: bool,
) -> Result<(), CliError> {
    let revisions = recent.fetch(client, "revisions").await?;
    let row = |it: &Value| {
        [it["revision"].to_string(), time(&it["createdAt"]), text(&it["author"]), text(&it["note"])]
    };
    if !diff {
        return recent.listing.print(&revisions, ["REVISION", "SAVED", "AUTHOR", "NOTE"], row);
    }
    let lines = revisions.as_array().into_iter().flatten().flat_map(|it| {
        let heading = Line::of(BOLD, format!("Revision {}", row(it).join("  ").trim_end()));
        [heading].into_iter().chain(patch_lines(&text(&it["diff"]))).chain([Line::default()])
    });
    delivered(Screen::stdout().print(lines))
}

/// Says what a change has left. `done` is a verb, such as "Saved".
pub(crate) fn report(
    reporter: &mut Reporter,
    done: &str,
    automation: &Value,
) -> Result<(), CliError> {
    let [name, scope] = ["name", "scope"].map(|field| text(&automation[field]));
    let next = automation.get("nextRunAt").map(|at| format!(" It next runs at {}.", time(at)));
    let (revision, next) = (&automation["revision"], next.unwrap_or_default());
    reporter.note(format!("{done} {name} (revision {revision}, {scope}).{next}"));
    warn(reporter, automation);
    if automation["webhook"]["key"].is_string() && triggers(automation).contains(&WEBHOOK) {
        key(reporter, automation)?;
    }
    Ok(())
}

/// The key alone goes to stdout.
pub(super) fn key(reporter: &mut Reporter, automation: &Value) -> Result<(), CliError> {
    let [url, key] = ["url", "key"].map(|field| text(&automation["webhook"][field]));
    reporter.note(format!("The key of {url}, shown only this once:"));
    reporter.result(vec![Line::of(PLAIN, key)])
}

pub(crate) fn read_bot(automation: &Value) -> Result<Bot, CliError> {
    let keys = serde_json::to_value(BotSpec::default()).unwrap_or_default();
    let mut fields = automation.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| keys.get(key).is_some());
    let [name, instructions] = ["name", "instructions"].map(|field| text(&automation[field]));
    Ok(Bot { name, instructions, spec: read_spec(fields)?, ..Bot::default() })
}

pub(crate) fn definition_lines(bot: &Bot) -> Vec<Line> {
    let mut lines = Vec::new();
    for (name, text) in bot.texts() {
        lines.extend([Line::default(), Line::of(BOLD, name)]);
        lines.extend(text.lines().map(|line| Line::of(PLAIN, format!("  {line}").trim_end())));
    }
    lines
}

fn warn(reporter: &mut Reporter, automation: &Value) {
    automation["warnings"].as_array().into_iter().flatten().for_each(|it| reporter.warn(text(it)));
}

fn state(automation: &Value) -> &'static str {
    if automation["enabled"] == true { "enabled" } else { "disabled" }
}

fn triggers(automation: &Value) -> Vec<&str> {
    let all = automation["triggers"].as_array().into_iter().flatten();
    all.filter_map(|trigger| trigger["on"].as_str()).collect()
}
