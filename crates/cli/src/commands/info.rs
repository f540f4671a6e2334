//! `drover info`

use drover_bot::Bot;
use drover_bot::manifest::{Approval, Effect, Origin, ToolManifest};
use serde_json::json;

use super::validate::{self, Args};
use crate::error::{CliError, Exit};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BOLD, DIM, Line, PLAIN};
use crate::view::table;

const MAX_SUMMARY_CHARACTERS: usize = 70;

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let found = args.examine(&mut reporter).await?;
    if !found.problems.0.is_empty() {
        return validate::report(&found, args.json, &mut reporter);
    }
    found.warnings.iter().for_each(|warning| reporter.warn(warning.to_string()));
    let bot = &found.bot;
    if args.json {
        let mut all = json!(bot.manifest);
        all["name"] = json!(bot.name);
        all["instructions"] = json!(bot.instructions);
        all["settings"] = bot.fields().into();
        all["extraTools"] = json!(bot.tools());
        print_json(&all)?;
    } else {
        reporter.result([facts(bot), parts(bot)].concat())?;
    }
    Ok(Exit::Done)
}

fn facts(bot: &Bot) -> Vec<Line> {
    let (spec, hosting) = (&bot.spec, &bot.manifest.hosting);
    let triggers: Vec<_> = spec.triggers.iter().map(|trigger| trigger.on.as_str()).collect();
    let facts = [
        ("Model", spec.model.clone().unwrap_or_else(|| "the default".to_owned())),
        ("Repositories", spec.repos.join(", ")),
        ("Triggers", triggers.join(", ")),
        ("Built-in tools", spec.tools.as_ref().map_or("all".to_owned(), |it| it.join(", "))),
        ("Extra tools", Vec::from_iter(bot.tools()).join(", ")),
        ("Requires", spec.require.join(", ")),
        ("Secrets", hosting.secret_names.join(", ")),
        ("Hosts", hosting.egress_domains.join(", ")),
        ("Needs Node", if bot.manifest.has_code() { "yes" } else { "no" }.to_owned()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let facts = facts.map(|(title, value)| Line::of(DIM, format!("{title:16}")).and(PLAIN, value));
    let description = spec.description.as_deref().map(summary).unwrap_or_default();
    [Line::of(BOLD, &bot.name).and(PLAIN, format!("  {description}").trim_end())]
        .into_iter()
        .chain(facts)
        .collect()
}

fn parts(bot: &Bot) -> Vec<Line> {
    let manifest = &bot.manifest;
    let mut rows = Vec::new();
    let mut add = |kind: &str, origin: &Origin, about: String| {
        let (name, file) = (Line::of(ACCENT, &origin.name), Line::of(DIM, &origin.file));
        rows.push([Line::of(PLAIN, kind), name, file, Line::of(PLAIN, about)]);
    };
    manifest.tools.iter().for_each(|it| add("tool", &it.origin, of_tool(it)));
    manifest.skills.iter().for_each(|it| add("skill", &it.origin, summary(&it.description)));
    manifest.subagents.iter().for_each(|it| add("subagent", &it.origin, summary(&it.description)));
    for connection in &manifest.connections {
        let about = if connection.is_hidden { "for its code only" } else { "" };
        add("connection", &connection.origin, about.to_owned());
    }
    for channel in &manifest.channels {
        let routes = channel.routes.iter().map(|it| format!("{} {}", it.method, it.path));
        let mut all: Vec<_> =
            routes.chain(channel.triggers.iter().map(|it| it.on.clone())).collect();
        all.dedup();
        add("channel", &channel.origin, all.join(", "));
    }
    manifest.hooks.iter().for_each(|it| add("hook", &it.origin, it.events.join(", ")));
    manifest.schedules.iter().for_each(|it| add("schedule", &it.origin, it.cron.clone()));
    manifest.reminders.iter().for_each(|it| add("reminder", it, String::new()));
    if rows.is_empty() { Vec::new() } else { [vec![Line::default()], table(&rows)].concat() }
}

fn of_tool(tool: &ToolManifest) -> String {
    let effect = match tool.effect {
        Some(Effect::Read) => "read",
        Some(Effect::Write) => "write",
        Some(Effect::Idempotent) => "idempotent",
        Some(Effect::Dynamic) => "effect by input",
        None => "effect undeclared",
    };
    let approval = match tool.needs_approval {
        Approval::Never => "",
        Approval::Always => ", needs approval",
        Approval::Dynamic => ", may need approval",
    };
    format!("({effect}{approval}) {}", summary(&tool.description))
}

fn summary(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    match line.char_indices().nth(MAX_SUMMARY_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}
