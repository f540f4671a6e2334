//! What the form shows, from the catalogues of services, events and tools.

use drover_bot::{Bot, CRON, PURPOSES, Schedule, WEBHOOK, event_kind, trigger_keys};
use drover_connectors::{EventKind, SERVICES, Service};
use drover_protocol::{BUILTIN_TOOLS, BotSpec, Trigger};
use jiff::Timestamp;

use super::fields::{Shape, budget_keys, choices, lists, trigger_shapes, wording};
use super::values::{count_triggers, facts_in, lines, trigger_at};
use crate::app::App;
use crate::dashboard::Form;
use crate::dashboard::wording::label;
use crate::error::ApiError;

const TIMES_SHOWN: usize = 3;
/// Seldom set, so they are folded away unless they are.
const FINE_POINTS: [&str; 5] = ["missed", "topic", "allow_bots", "allow_anyone", "busy"];

pub(in crate::dashboard) struct Editor {
    pub triggers: Vec<TriggerView>,
    pub events: Vec<EventGroup>,
    pub tools: Vec<ToolRow>,
    pub builtins: Vec<(String, bool)>,
    pub lists: Vec<Field>,
    pub budget: Vec<Field>,
    pub models: Vec<String>,
    pub default_model: String,
    pub environments: Vec<String>,
    /// Whether a folded field has a value or a refusal.
    pub has_more: bool,
}

pub(in crate::dashboard) struct TriggerView {
    /// Of its field `on`.
    pub name: String,
    /// Always in view.
    pub fields: Vec<Field>,
    pub folded: Vec<Field>,
    /// For a schedule.
    pub times: Option<String>,
    pub is_webhook: bool,
}

pub(in crate::dashboard) struct EventGroup {
    pub label: String,
    /// Each with its description.
    pub events: Vec<(&'static str, String)>,
}

pub(in crate::dashboard) struct ToolRow {
    pub name: &'static str,
    pub purpose: &'static str,
    pub usual: &'static str,
}

pub(in crate::dashboard) struct Field {
    pub name: String,
    pub label: String,
    pub hint: &'static str,
    pub example: &'static str,
    pub control: Control,
}

pub(in crate::dashboard) enum Control {
    Line,
    Area,
    Flag,
    Choice(&'static [(&'static str, &'static str)]),
    /// Each with whether it is ticked.
    Ticks(Vec<(String, bool)>),
}

impl Editor {
    pub(in crate::dashboard) fn of(app: &App, form: &Form) -> Result<Self, ApiError> {
        let config = app.config();
        let is_in_use = |name: &str| form.refusal(name).is_some() || !form.trimmed(name).is_empty();
        let folded =
            ["disallowed_tools", "extra_tools", "require", "ask", "run_mode", super::OTHER];
        let budget = |key: String| field(format!("budget.{key}"), &key, Control::Line);
        let mut environments: Vec<_> =
            config.environments().iter().map(|it| it.name.clone()).collect();
        let unknown = form.optional("environment").filter(|it| !environments.contains(it));
        environments.extend(unknown);
        Ok(Self {
            triggers: (0..count_triggers(form)?).map(|index| trigger(form, index)).collect(),
            events: events(app),
            tools: PURPOSES.into_iter().map(tool).collect(),
            builtins: ticks(form, "tools", BUILTIN_TOOLS),
            lists: lists().into_iter().map(places).collect(),
            budget: budget_keys().into_iter().map(budget).collect(),
            models: config.models().iter().map(|model| model.name()).collect(),
            default_model: config.model(None).map(|model| model.name()).unwrap_or_default(),
            environments,
            has_more: folded.into_iter().any(is_in_use),
        })
    }
}

fn trigger(form: &Form, index: usize) -> TriggerView {
    let at = trigger_at(index);
    let on = form.get(format!("{at}.on"));
    let (keys, event) = (trigger_keys(on), event_kind(on).map(|(_, event)| event));
    let (mut fields, mut folded) = (Vec::new(), Vec::new());
    // A value stays in view though the event has no use for it, so that no change of event loses it.
    let mut offer = |field: Field, applies: bool, is_main: bool| {
        if is_main || form.refusal(&field.name).is_some() || !lines(form, &field.name).is_empty() {
            fields.push(field);
        } else if applies {
            folded.push(field);
        }
    };
    for (key, shape) in trigger_shapes().into_iter().filter(|(key, _)| key != "on") {
        let (name, applies) = (format!("{at}.{key}"), keys.contains(&key));
        let control = match shape {
            Shape::Facts => {
                let offered = event.map_or(&[][..], |event| event.facts);
                let others = facts_in(form, &name).into_iter();
                let others = others.filter(|fact| offered.iter().all(|(it, _)| it != fact));
                for (fact, values) in offered.iter().copied().chain(others.map(|it| (it, &[][..])))
                {
                    let name = format!("{name}.{fact}");
                    let control = match values {
                        [] => Control::Area,
                        values => Control::Ticks(ticks(form, &name, values)),
                    };
                    offer(field(name, fact, control), true, false);
                }
                continue;
            }
            Shape::Flag => Control::Flag,
            Shape::Lines => Control::Area,
            _ if form.get(&name).contains('\n') => Control::Area,
            _ if !choices(&key).is_empty() => Control::Choice(choices(&key)),
            _ => Control::Line,
        };
        let is_main = applies && on == CRON && !FINE_POINTS.contains(&key.as_str());
        offer(field(name, &key, control), applies, is_main);
    }
    folded.sort_by_key(|it| FINE_POINTS.iter().any(|key| it.name == format!("{at}.{key}")));
    let part = |key: &str| form.optional(format!("{at}.{key}"));
    let times = (on == CRON).then(|| next_times(part("schedule"), part("timezone")));
    TriggerView { name: format!("{at}.on"), fields, folded, times, is_webhook: on == WEBHOOK }
}

fn field(name: String, key: &str, control: Control) -> Field {
    let (label, hint, example) = wording(key);
    let hint =
        if hint.is_empty() && matches!(control, Control::Area) { "One a line." } else { hint };
    Field { name, label, hint, example, control }
}

/// Outside a trigger, a project is named with its service.
fn places(key: String) -> Field {
    let field = field(key.clone(), &key, Control::Area);
    if key == "projects" { Field { example: "linear:ENG", ..field } } else { field }
}

/// Whatever else the form has ticked is offered too.
fn ticks(form: &Form, name: &str, offered: &[&str]) -> Vec<(String, bool)> {
    let ticked = lines(form, name);
    let others = ticked.iter().filter(|it| !offered.contains(it));
    offered.iter().chain(others).map(|it| ((*it).to_owned(), ticked.contains(it))).collect()
}

fn events(app: &App) -> Vec<EventGroup> {
    let own = [CRON, WEBHOOK].map(|on| (on, event_name(on)));
    let mut services: Vec<_> = SERVICES.iter().collect();
    let is_connected = |name| app.engine.connectors().get(name).is_some();
    services.sort_by_key(|service| !is_connected(service.name));
    let groups = services.into_iter().map(|service| EventGroup {
        label: label(service.name)
            + if is_connected(service.name) { "" } else { " (not connected)" },
        events: service.events.iter().map(|event| (event.name, event_name(event.name))).collect(),
    });
    [EventGroup { label: "Drover".to_owned(), events: own.into() }]
        .into_iter()
        .chain(groups)
        .collect()
}

/// What a trigger's `on` means.
pub(in crate::dashboard) fn event_name(on: &str) -> String {
    match (on, event_kind(on)) {
        (_, Some((service, event))) => format!("{}: {}", label(service.name), event.description),
        (CRON, _) => "On a schedule".to_owned(),
        (WEBHOOK, _) => "Its webhook is called".to_owned(),
        _ => on.to_owned(),
    }
}

fn tool((name, purpose): (&'static str, &'static str)) -> ToolRow {
    let has = |spec| Bot { spec, ..Bot::default() }.tools().contains(name);
    let beside = |other: &&str| {
        *other != name && has(BotSpec { extra_tools: vec![(*other).into()], ..BotSpec::default() })
    };
    let woken = |service: &&Service| {
        let on = |event: &EventKind| Trigger { on: event.name.into(), ..Trigger::default() };
        has(BotSpec { triggers: service.events.iter().map(on).collect(), ..BotSpec::default() })
    };
    let usual = if has(BotSpec::default()) {
        "Default: on"
    } else if has(BotSpec { repos: vec![String::new()], ..BotSpec::default() })
        || PURPOSES.iter().map(|(other, _)| other).any(beside)
        || SERVICES.iter().any(woken)
    {
        "Default: as needed"
    } else {
        "Default: off"
    };
    ToolRow { name, purpose, usual }
}

/// A sentence on when a schedule fires next, in its own zone, or on why it cannot.
pub(in crate::dashboard) fn next_times(
    schedule: Option<String>,
    timezone: Option<String>,
) -> String {
    if schedule.is_none() {
        return "Its next times show here.".to_owned();
    }
    let schedule = match Schedule::of(&Trigger { schedule, timezone, ..Trigger::default() }) {
        Ok(schedule) => schedule,
        Err(problems) => {
            let causes: Vec<_> = problems.0.into_iter().map(|it| it.message).collect();
            return format!("No times: {}.", causes.join("; "));
        }
    };
    let times = std::iter::successors(Some(Timestamp::now()), |time| schedule.next_after(*time));
    let times =
        times.skip(1).take(TIMES_SHOWN).map(|time| time.to_zoned_datetime(schedule.zone().clone()));
    let times: Vec<_> = times.map(|it| it.strftime("%a %-d %b %Y, %H:%M %Z").to_string()).collect();
    format!("Next: {}", times.join(" · "))
}
