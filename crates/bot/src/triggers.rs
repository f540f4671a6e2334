//! Checks one trigger against what its event offers.

use drover_connectors::{EventKind, Filter, SERVICES, event_kind};
use drover_protocol::Trigger;

use crate::fields::table_of;
use crate::problems::suggest;
use crate::{CRON, Filters, Problems, Schedule, WEBHOOK};

const MAX_TOPIC_BYTES: usize = 200;

pub(crate) fn check(trigger: &Trigger) -> Problems {
    let mut problems = Problems::default();
    let on = trigger.on.as_str();
    let event = event_kind(on).map(|(_, event)| event);
    if event.is_none() && ![CRON, WEBHOOK].contains(&on) {
        let events = SERVICES.iter().flat_map(|service| service.events).map(|event| event.name);
        let message = match on {
            "" => "a trigger needs one".to_owned(),
            _ => format!("there is no event {on:?}"),
        };
        // Another service's event of that name is no answer.
        let service = on.split_once('.').and_then(|(name, _)| drover_connectors::service(name));
        let events = events.filter(|it| service.is_none_or(|own| it.starts_with(own.name)));
        problems.add("on", message, &suggest(on, [CRON, WEBHOOK].into_iter().chain(events)));
        return problems;
    }
    for (key, is_set, applies) in keys(trigger, event) {
        if is_set && !applies {
            problems.add(key, format!("it means nothing for `{on}`"), "Remove it.");
        }
    }
    if trigger.topic.as_ref().is_some_and(|it| it.trim().is_empty() || it.len() > MAX_TOPIC_BYTES) {
        problems.add("topic", "that is no name for a work item", "Write 1 to 200 characters.");
    }
    if on == CRON {
        problems.0.extend(Schedule::of(trigger).err().unwrap_or_default().0);
    }
    if let Some(event) = event {
        problems.0.extend(Filters::of(trigger).err().unwrap_or_default().0);
        check_facts(trigger, event, &mut problems);
    }
    check_channels(&trigger.channels, &mut problems);
    let Trigger { paths, base, branches, authors, labels, keywords, allow_bots, projects, .. } =
        trigger;
    let keys =
        ["paths", "base", "branches", "authors", "labels", "keywords", "allow_bots", "projects"];
    for (key, list) in
        keys.iter().zip([paths, base, branches, authors, labels, keywords, allow_bots, projects])
    {
        for (index, _) in list.iter().enumerate().filter(|(_, entry)| entry.trim().is_empty()) {
            problems.add(format!("{key}[{index}]"), "it is empty", "Remove it.");
        }
    }
    problems
}

/// The keys that mean something in a trigger on this event, beside `on`.
pub fn trigger_keys(on: &str) -> Vec<String> {
    let trigger = Trigger { on: on.to_owned(), ..Trigger::default() };
    let judged = keys(&trigger, event_kind(on).map(|(_, event)| event));
    let applies = |key: &String| judged.iter().all(|(its, _, applies)| its != key || *applies);
    let all = table_of(&trigger).into_iter().map(|(key, _)| key);
    all.filter(|key| key != "on").filter(applies).collect()
}

/// Each key, whether the trigger sets it, and whether its event has a use for it.
fn keys(trigger: &Trigger, event: Option<&EventKind>) -> [(&'static str, bool, bool); 17] {
    let has = |filter| event.is_some_and(|event| event.filters.contains(&filter));
    let is_cron = trigger.on == CRON;
    let is_folded = event_kind(&trigger.on).is_some_and(|(service, event)| service.folds(event));
    [
        ("schedule", trigger.schedule.is_some(), is_cron),
        ("timezone", trigger.timezone.is_some(), is_cron),
        ("missed", trigger.missed.is_some(), is_cron),
        ("topic", trigger.topic.is_some(), event.is_none()),
        ("channels", !trigger.channels.is_empty(), has(Filter::Channels)),
        ("projects", !trigger.projects.is_empty(), has(Filter::Projects)),
        ("paths", !trigger.paths.is_empty(), has(Filter::Paths)),
        ("base", !trigger.base.is_empty(), has(Filter::Base)),
        ("branches", !trigger.branches.is_empty(), has(Filter::Branches)),
        ("authors", !trigger.authors.is_empty(), has(Filter::Authors)),
        ("labels", !trigger.labels.is_empty(), has(Filter::Labels)),
        ("keywords", !trigger.keywords.is_empty(), has(Filter::Text)),
        ("regex", trigger.regex.is_some(), has(Filter::Text)),
        ("when", !trigger.when.is_empty(), event.is_some()),
        ("allow_bots", !trigger.allow_bots.is_empty(), event.is_some()),
        ("allow_anyone", trigger.allow_anyone, event.is_some()),
        ("busy", trigger.busy.is_some(), !is_folded),
    ]
}

fn check_facts(trigger: &Trigger, event: &EventKind, problems: &mut Problems) {
    for (key, values) in &trigger.when {
        let Some((_, known)) = event.facts.iter().find(|(fact, _)| fact == key) else {
            let help = suggest(key, event.facts.iter().map(|(fact, _)| *fact));
            problems.add(
                format!("when.{key}"),
                format!("`{}` has no such fact", event.name),
                &help,
            );
            continue;
        };
        for (index, value) in values.iter().enumerate() {
            if !known.is_empty() && !known.iter().any(|it| it.eq_ignore_ascii_case(value.trim())) {
                let help = suggest(value, known.iter().copied());
                problems.add(
                    format!("when.{key}[{index}]"),
                    format!("it is never {value:?}"),
                    &help,
                );
            }
        }
    }
}

pub(crate) fn check_channels(channels: &[String], problems: &mut Problems) {
    for (index, channel) in channels.iter().enumerate() {
        let is_usable = match channel.strip_prefix('#') {
            Some(name) => !name.is_empty() && !name.contains(char::is_whitespace),
            None if channel.is_empty() => false,
            None => {
                channel == "*"
                    || channel.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
            }
        };
        if !is_usable {
            let help = "Write an id such as \"C0123ABCD\", a name such as \"#eng\", or \"*\".";
            problems.add(format!("channels[{index}]"), format!("{channel:?} is no channel"), help);
        }
    }
}
