//! What an automation is, and the switches that its head offers.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_protocol::{BUILTIN_TOOLS, BotBudget, Trigger};
use drover_store::RunRecord;
use serde_json::{Value, json};

use super::form::{event_name, next_times};
use super::runs::{RunRow, rows};
use super::{Shown, url_of};
use crate::app::App;
use crate::automations::history::{RunNow, run_automation};
use crate::automations::registry;
use crate::automations::switches::{disable_automation, enable_automation};
use crate::dashboard::{Posted, Reply, Viewer, deliveries, markdown, page, show, wording};
use crate::extract::{Json, Path};

const RECENT_RUNS: u32 = 5;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/{name}", get(overview))
        .route("/automations/{name}/enable", post(enable))
        .route("/automations/{name}/disable", post(disable))
        .route("/automations/{name}/run", post(run))
}

#[derive(Template)]
#[template(path = "automations/overview.html")]
struct Overview {
    viewer: Viewer,
    it: Shown,
    warnings: Vec<String>,
    triggers: Vec<TriggerLine>,
    /// Each a label and its values.
    facts: Vec<(&'static str, Vec<String>)>,
    runs: Vec<RunRow>,
}

struct TriggerLine {
    on: String,
    meaning: String,
    filters: Vec<(String, String)>,
    times: Option<String>,
    /// The file of the bot's folder that brings it.
    file: Option<String>,
}

async fn overview(State(app): State<App>, viewer: Viewer, Path(name): Path<String>) -> Reply {
    let it = Shown::find(&app, &viewer, &name).await?;
    let (bot, manifest) = (&it.bot, &it.bot.manifest);
    let mut triggers: Vec<_> = bot.spec.triggers.iter().map(|it| line(it, None)).collect();
    for channel in &manifest.channels {
        triggers.extend(channel.triggers.iter().map(|it| line(it, Some(&channel.origin.file))));
    }
    triggers.extend(manifest.schedules.iter().map(|it| line(&it.trigger(), Some(&it.origin.file))));
    if !it.record.enabled {
        triggers.iter_mut().for_each(|line| line.times = None);
    }
    let recent: Vec<RunRecord> =
        registry(&app).runs(&viewer, &it.record, None, RECENT_RUNS).await?;
    let runs_as = app.store().user(it.record.runs_as).await?.map(|user| user.name);
    let (warnings, facts) = (bot.warnings(app.engine.connectors()), facts(&app, &it, runs_as));
    page(&Overview { viewer, warnings, triggers, facts, runs: rows(recent), it })
}

fn line(trigger: &Trigger, file: Option<&str>) -> TriggerLine {
    let (all, usual) = (json!(trigger), json!(Trigger::default()));
    let mut filters = Vec::new();
    for (key, value) in all.as_object().into_iter().flatten() {
        match value {
            _ if key == "on" || *value == usual[key] => {}
            Value::Object(facts) => filters.extend(facts.iter().map(|(k, v)| (k.clone(), text(v)))),
            _ => filters.push((key.clone(), text(value))),
        }
    }
    let Trigger { on, schedule, timezone, .. } = trigger.clone();
    TriggerLine {
        meaning: event_name(&on),
        times: schedule.is_some().then(|| next_times(schedule, timezone)),
        file: file.map(str::to_owned),
        on,
        filters,
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(list) => list.iter().map(text).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}

fn facts(app: &App, it: &Shown, runs_as: Option<String>) -> Vec<(&'static str, Vec<String>)> {
    let (bot, spec) = (&it.bot, &it.bot.spec);
    let one = |value: &Option<String>| value.iter().cloned().collect();
    let model = app.config().model(spec.model.as_deref()).map(|model| model.name());
    let own = bot.manifest.tools.iter().map(|tool| tool.origin.name.as_str());
    let BotBudget { run_usd, day_usd, run_tokens, day_tokens } = spec.budget;
    let budget = [
        run_usd.map(|it| format!("{} a run", show::dollars(it))),
        day_usd.map(|it| format!("{} a day", show::dollars(it))),
        run_tokens.map(|it| format!("{} tokens a run", show::count(it))),
        day_tokens.map(|it| format!("{} tokens a day", show::count(it))),
    ];
    let is_kept = |tool: &&str| !spec.disallowed_tools.iter().any(|it| it == tool);
    let built_in = match &spec.tools {
        Some(tools) if tools.is_empty() => "None".to_owned(),
        Some(tools) => {
            tools.iter().map(String::as_str).filter(is_kept).collect::<Vec<_>>().join(", ")
        }
        None => match BUILTIN_TOOLS.iter().copied().filter(|it| !is_kept(it)).collect::<Vec<_>>() {
            gone if gone.is_empty() => "All".to_owned(),
            gone => format!("All but {}", gone.join(", ")),
        },
    };
    let mut facts = vec![
        ("Runs as", one(&runs_as)),
        ("Model", one(&model.ok().or(spec.model.clone()))),
        ("Repositories", spec.repos.clone()),
        ("Branch", one(&spec.branch)),
        ("Environment", one(&spec.environment)),
        ("Channels", spec.channels.clone()),
        ("Projects", spec.projects.clone()),
        ("Built-in tools", vec![built_in]),
        ("Other tools", bot.tools().into_iter().chain(own).map(str::to_owned).collect()),
        ("Required", spec.require.clone()),
        ("Asks before", spec.ask.clone()),
        ("CI autofix", one(&spec.autofix.map(|is_on| if is_on { "On" } else { "Off" }.to_owned()))),
        ("MCP servers", spec.mcp_servers.keys().cloned().collect()),
        ("Budget", budget.into_iter().flatten().collect()),
        ("Time limit", one(&spec.timeout)),
    ];
    facts.retain(|(_, values)| !values.is_empty());
    facts
}

async fn enable(State(app): State<App>, Path(name): Path<String>, posted: Posted) -> Reply {
    enable_automation(State(app), posted.viewer.caller.clone(), Path(name.clone())).await?;
    posted.viewer.redirect(&url_of(&name), "Enabled.")
}

async fn disable(State(app): State<App>, Path(name): Path<String>, posted: Posted) -> Reply {
    disable_automation(State(app), posted.viewer.caller.clone(), Path(name.clone())).await?;
    posted.viewer.redirect(&url_of(&name), "Disabled. Its runs go on.")
}

async fn run(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let request = Some(Json(RunNow { text: form.get("text").to_owned() }));
    let (_, Json(delivery)) =
        run_automation(State(app), viewer.caller.clone(), Path(name), request).await?;
    match delivery.bots.iter().find_map(|it| it.agent_id.as_ref()) {
        Some(agent) => viewer.redirect(&format!("/agents/{agent}"), ""),
        None => viewer.redirect(&deliveries::url_of(&delivery.id), ""),
    }
}
