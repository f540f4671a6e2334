//! From a definition to the values of its form, and back.

use drover_bot::{BOT_TOOLS, CRON};
use serde_json::{Number, Value};

use super::Definition;
use super::fields::{Shape, budget_keys, has_field, settings, trigger_shapes};
use crate::dashboard::Form;
use crate::error::{ApiError, Code};

/// The field that holds, as JSON, every key that has no field of its own.
pub(in crate::dashboard) const OTHER: &str = "other";
/// Ticked if `tools` is set, since that may be set to none.
pub(super) const ONLY_TOOLS: &str = "only_tools";
/// What a save takes beside the definition.
const BESIDE: [&str; 4] = ["scope", "enabled", "revision", "note"];
const MAX_TRIGGERS: usize = 200;

/// Each list of tools, with the field and value that put one of the bots' tools into it. The
/// list's other entries are lines in a field of its own name.
const TOOL_LISTS: [(&str, &str, &str); 4] = [
    ("extra_tools", "tool", "on"),
    ("disallowed_tools", "tool", "off"),
    ("require", "require", "true"),
    ("ask", "ask", "true"),
];

pub(in crate::dashboard) fn fill(mut definition: Definition) -> Form {
    let mut form = Form::default();
    let mut take = |key: &str| definition.shift_remove(key).unwrap_or_default();
    for (key, shape) in settings() {
        match take(&key) {
            Value::Bool(is_on) if shape == Shape::Choice => form.set(&key, is_on),
            value => put(&mut form, &key, &value),
        }
    }
    put(&mut form, "budget", &take("budget"));
    for (index, trigger) in take("triggers").as_array().into_iter().flatten().enumerate() {
        put(&mut form, &trigger_at(index), trigger);
    }
    if let tools @ Value::Array(_) = take("tools") {
        form.set(ONLY_TOOLS, "true");
        texts(&tools).for_each(|tool| form.add("tools", tool));
    }
    for (list, field, value) in TOOL_LISTS {
        let names = take(list);
        let (own, others): (Vec<_>, Vec<_>) = texts(&names).partition(|it| BOT_TOOLS.contains(it));
        own.iter().for_each(|tool| form.set(format!("{field}.{tool}"), value));
        form.set(list, others.join("\n"));
    }
    let other = Some(definition).filter(|rest| !rest.is_empty());
    form.with(OTHER, other.map(|rest| format!("{:#}", Value::from(rest))).unwrap_or_default())
}

fn put(form: &mut Form, name: &str, value: &Value) {
    match value {
        Value::Null | Value::Bool(false) => {}
        Value::String(text) => form.set(name, text),
        Value::Array(_) => form.set(name, texts(value).collect::<Vec<_>>().join("\n")),
        Value::Object(table) => {
            table.iter().for_each(|(key, value)| put(form, &format!("{name}.{key}"), value));
        }
        Value::Number(number) => form.set(name, number.to_string().trim_end_matches(".0")),
        Value::Bool(true) => form.set(name, "true"),
    }
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// What cannot be read is left out, and refused on the form.
pub(in crate::dashboard) fn read(form: &mut Form) -> Result<Definition, ApiError> {
    let mut definition = Definition::new();
    let mut set = |key: &str, value: Option<Value>| {
        definition.extend(value.map(|value| (key.to_owned(), value)));
    };
    for (key, shape) in settings() {
        set(&key, value_of(form, &key, shape));
    }
    set("budget", budget(form));
    let shapes = trigger_shapes();
    let trigger = |index| {
        let value = |(key, shape): &(String, Shape)| {
            Some((key.clone(), value_of(form, &format!("{}.{key}", trigger_at(index)), *shape)?))
        };
        Value::Object(shapes.iter().filter_map(value).collect())
    };
    set("triggers", list((0..count_triggers(form)?).map(trigger)));
    set("tools", form.holds(ONLY_TOOLS, "true").then(|| lines(form, "tools").into()));
    for (key, field, value) in TOOL_LISTS {
        let own = BOT_TOOLS.into_iter().filter(|it| form.holds(format!("{field}.{it}"), value));
        set(key, list(own.chain(lines(form, key))));
    }
    definition.extend(other(form));
    Ok(definition)
}

fn value_of(form: &Form, name: &str, shape: Shape) -> Option<Value> {
    match shape {
        Shape::Text => form.optional(name).map(Value::from),
        Shape::Verbatim => Some(form.get(name)).filter(|it| !it.is_empty()).map(Value::from),
        Shape::Lines => list(lines(form, name)),
        Shape::Flag => form.holds(name, "true").then_some(true.into()),
        Shape::Choice => form.get(name).parse::<bool>().ok().map(Value::from),
        Shape::Facts => {
            let value =
                |fact: &str| Some((fact.to_owned(), list(lines(form, &format!("{name}.{fact}")))?));
            let table: Definition = facts_in(form, name).into_iter().filter_map(value).collect();
            (!table.is_empty()).then(|| table.into())
        }
    }
}

/// The keys below `name` that have a value.
pub(super) fn facts_in<'a>(form: &'a Form, name: &str) -> Vec<&'a str> {
    let filled = form.pairs().filter(|(_, value)| !value.trim().is_empty());
    let mut facts: Vec<_> =
        filled.filter_map(|(its, _)| its.strip_prefix(name)?.strip_prefix('.')).collect();
    facts.sort_unstable();
    facts.dedup();
    facts
}

/// Of a text area, or of a group of checkboxes.
pub(super) fn lines<'a>(form: &'a Form, name: &str) -> Vec<&'a str> {
    let lines = form.all(name).into_iter().flat_map(str::lines);
    lines.map(str::trim).filter(|line| !line.is_empty()).collect()
}

fn list(entries: impl IntoIterator<Item = impl Into<Value>>) -> Option<Value> {
    let entries: Vec<Value> = entries.into_iter().map(Into::into).collect();
    (!entries.is_empty()).then(|| entries.into())
}

fn budget(form: &mut Form) -> Option<Value> {
    let mut budget = Definition::new();
    for key in budget_keys() {
        let name = format!("budget.{key}");
        let number = match key.ends_with("_usd") {
            true => form.parsed::<Dollars>(&name, "Write dollars, such as 2.50.").map(|it| it.0),
            false => form.parsed::<u64>(&name, "Write a whole number.").map(Number::from),
        };
        budget.extend(number.map(|number| (key, number.into())));
    }
    (!budget.is_empty()).then(|| budget.into())
}

struct Dollars(Number);

impl std::str::FromStr for Dollars {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.trim_start_matches('$').parse().ok().and_then(Number::from_f64).map(Self).ok_or(())
    }
}

fn other(form: &mut Form) -> Definition {
    let Some(text) = form.optional(OTHER) else { return Definition::new() };
    let rest: Definition = match serde_json::from_str(&text) {
        Ok(rest) => rest,
        Err(error) => {
            form.refuse(OTHER, format!("This is not a JSON object: {error}."));
            return Definition::new();
        }
    };
    match rest.keys().find(|key| has_field(key) || BESIDE.contains(&key.as_str())) {
        Some(key) => form.refuse(OTHER, format!("`{key}` is not set here. Remove it.")),
        None => return rest,
    }
    Definition::new()
}

/// Checkboxes have no order, and a new one would pass for a change.
pub(in crate::dashboard) fn keep_order(definition: &mut Definition, earlier: &Definition) {
    for key in TOOL_LISTS.map(|it| it.0).into_iter().chain(["tools"]) {
        let (Some(Value::Array(list)), Some(Value::Array(earlier))) =
            (definition.get_mut(key), earlier.get(key))
        else {
            continue;
        };
        list.sort_by_key(|tool| earlier.iter().position(|it| it == tool).unwrap_or(usize::MAX));
    }
}

pub(super) fn trigger_at(index: usize) -> String {
    format!("triggers[{index}]")
}

pub(super) fn count_triggers(form: &Form) -> Result<usize, ApiError> {
    let is_free = |index: &usize| form.get(format!("{}.on", trigger_at(*index))).is_empty();
    (0..=MAX_TRIGGERS).find(is_free).ok_or_else(|| {
        ApiError::invalid(format!("the form takes up to {MAX_TRIGGERS} triggers"))
            .with_help("Use `drover automation edit`.".to_owned())
    })
}

/// Does what a button other than "Save" asks for. False if it was none of those.
pub(in crate::dashboard) fn take_step(form: &mut Form) -> Result<bool, ApiError> {
    let (step, count) = (form.get("step").to_owned(), count_triggers(form)?);
    if let (Some(on), "add") = (form.optional("new_trigger"), step.as_str()) {
        let at = trigger_at(count);
        if on == CRON {
            form.set(format!("{at}.timezone"), form.get("zone").to_owned());
        }
        form.set(format!("{at}.on"), on);
    } else if let Some(gone) = step.strip_prefix("remove ").and_then(|it| it.parse().ok()) {
        *form = without_trigger(form, gone);
    }
    Ok(!step.is_empty())
}

fn without_trigger(form: &Form, gone: usize) -> Form {
    let mut kept = Form::default();
    for (name, value) in form.pairs() {
        let parts = name.strip_prefix("triggers[").and_then(|rest| rest.split_once(']'));
        match parts.and_then(|(index, key)| Some((index.parse::<usize>().ok()?, key))) {
            Some((index, _)) if index == gone => {}
            Some((index, key)) if index > gone => kept.add(trigger_at(index - 1) + key, value),
            _ => kept.add(name, value),
        }
    }
    kept
}

/// Puts each problem of a refused save at its field.
pub(in crate::dashboard) fn mark(
    form: &mut Form,
    definition: &Definition,
    mut error: ApiError,
) -> Result<(), ApiError> {
    let whole = Value::from(definition.clone());
    for problem in &mut error.problems {
        let path = problem.field.clone();
        let (list, entry) = match path.strip_suffix(']').and_then(|it| it.rsplit_once('[')) {
            Some((list, _)) => {
                let pointer = format!("/{}", path.replace(']', "").replace(['[', '.'], "/"));
                (list, whole.pointer(&pointer).and_then(Value::as_str))
            }
            None => (path.as_str(), None),
        };
        let key = list.split(['.', '[']).next().unwrap_or_default();
        let is_tool_list = TOOL_LISTS.iter().any(|it| it.0 == key);
        problem.field = match entry {
            Some(tool) if is_tool_list && BOT_TOOLS.contains(&tool) => format!("tool.{tool}"),
            _ if key.is_empty() || has_field(key) || BESIDE.contains(&key) => list.to_owned(),
            _ => OTHER.to_owned(),
        };
        let subject = if problem.field == OTHER { Some(path.as_str()) } else { entry };
        if let Some(subject) = subject.filter(|it| !problem.message.contains(*it)) {
            problem.message = format!("`{subject}`: {}", problem.message);
        }
    }
    let field = match error.code {
        Code::Conflict if !form.has("revision") => "name",
        Code::RoleForbidden if form.has("scope") => "scope",
        _ => "",
    };
    form.refuse_with(field, error)
}
