//! A bot's settings as people write them. JSON and TOML pass through the same reader.

use drover_protocol::{BotBudget, BotSpec, Trigger};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::problems::suggest;
use crate::{Bot, Problems};

type Table = Map<String, Value>;

/// Names every key that is unknown or has the wrong type, and repeats no value.
pub fn read_spec(mut fields: Table) -> Result<BotSpec, Problems> {
    let mut problems = Problems::default();
    let budget = fields.shift_remove("budget").filter(|it| !it.is_null());
    let triggers = fields.shift_remove("triggers").filter(|it| !it.is_null());
    let mut spec: BotSpec = read(fields, &mut problems);
    if let Some(budget) = budget {
        spec.budget = read_below::<BotBudget>("budget", budget, &mut problems);
    }
    match triggers {
        None => {}
        Some(Value::Array(triggers)) => {
            let read = |(index, it)| {
                read_below::<Trigger>(&format!("triggers[{index}]"), it, &mut problems)
            };
            spec.triggers = triggers.into_iter().enumerate().map(read).collect();
        }
        Some(_) => {
            let help = "In agent.toml, begin each with a line `[[triggers]]`.";
            problems.add("triggers", "it must be a list of tables", help);
        }
    }
    problems.or(spec)
}

fn read_below<T: Default + Serialize + DeserializeOwned>(
    parent: &str,
    value: Value,
    problems: &mut Problems,
) -> T {
    let Value::Object(table) = value else {
        let known: Vec<_> = table_of(&T::default()).into_iter().map(|(key, _)| key).collect();
        let help = format!("Its keys are {}.", known.join(", "));
        problems.add(parent, "it must be a table", &help);
        return T::default();
    };
    let mut found = Problems::default();
    let value = read(table, &mut found);
    problems.add_below(parent, found);
    value
}

fn read<T: Default + Serialize + DeserializeOwned>(mut table: Table, problems: &mut Problems) -> T {
    let known = table_of(&T::default());
    table.retain(|key, value| {
        if !known.contains_key(key) {
            problems.add(
                key.escape_debug().to_string(),
                "there is no such key",
                &unknown_key(key, &known),
            );
            return false;
        }
        let alone = Value::Object([(key.clone(), value.clone())].into_iter().collect());
        match serde_json::from_value::<T>(alone) {
            _ if value.is_null() => false,
            Ok(_) => true,
            Err(error) => {
                problems.add(key, "its value cannot be used", &expected(key, value, &error));
                false
            }
        }
    });
    serde_json::from_value(Value::Object(table)).unwrap_or_default()
}

fn unknown_key(key: &str, known: &Table) -> String {
    let is_top = known.contains_key("triggers");
    match key {
        "name" if is_top => "A bot is named after its package, or else its folder.".to_owned(),
        "instructions" | "prompt" if is_top => {
            "They belong in instructions.md, or over the API in `instructions`.".to_owned()
        }
        // In TOML a key belongs to the table above it.
        _ if !is_top && table_of(&BotSpec::default()).contains_key(key) => {
            "Move it above the first table.".to_owned()
        }
        _ => suggest(key, known.keys().map(String::as_str)),
    }
}

fn expected(key: &str, value: &Value, error: &serde_json::Error) -> String {
    let error = error.to_string();
    let wanted = match error.rsplit_once(", expected ").map_or("", |(_, wanted)| wanted) {
        _ if key == "when" => "a table of lists, such as { conclusion = [\"failure\"] }",
        "a string" if value.is_array() && error.contains("sequence") => "one text in quotes",
        "a string" if !value.is_array() => "text in quotes",
        "a sequence" | "a string" => "a list of texts, such as [\"one\", \"two\"]",
        "a map" => "a table",
        "a boolean" => "true or false",
        "f64" => "a number",
        "u64" => "a whole number",
        "string or map" | "" => "a word in quotes",
        words => words,
    };
    format!("Set it to {wanted}.")
}

pub(crate) fn table_of(value: &impl Serialize) -> Table {
    match serde_json::to_value(value) {
        Ok(Value::Object(table)) => table,
        _ => Table::new(),
    }
}

/// Without the keys that say no more than their absence would.
fn written<T: Default + Serialize>(value: &T) -> Table {
    let (mut table, usual) = (table_of(value), table_of(&T::default()));
    table.retain(|key, value| usual.get(key) != Some(value));
    table
}

impl Bot {
    /// What [`read_spec`] reads.
    pub fn fields(&self) -> Table {
        let mut fields = written(&self.spec);
        if let Some(budget) = fields.get_mut("budget") {
            *budget = written(&self.spec.budget).into();
        }
        if let Some(triggers) = fields.get_mut("triggers") {
            *triggers = self.spec.triggers.iter().map(written).collect();
        }
        fields
    }

    /// The text of its agent.toml.
    pub fn settings_text(&self) -> String {
        to_toml(self.fields().into())
            .map(|it| toml::to_string(&it).unwrap_or_default())
            .unwrap_or_default()
    }
}

/// TOML has no null.
fn to_toml(value: Value) -> Option<toml::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(it) => it.into(),
        Value::Number(it) => it.as_i64().map(Into::into).or(it.as_f64().map(Into::into))?,
        Value::String(it) => it.into(),
        Value::Array(list) => toml::Value::Array(list.into_iter().filter_map(to_toml).collect()),
        Value::Object(table) => {
            let entries = table.into_iter().filter_map(|(key, it)| Some((key, to_toml(it)?)));
            toml::Value::Table(entries.collect())
        }
    })
}

pub(crate) fn from_toml(table: toml::Table) -> Table {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::String(it) => it.into(),
            toml::Value::Integer(it) => it.into(),
            toml::Value::Float(it) if it.is_finite() => it.into(),
            // JSON would make these null, which is read as absent.
            toml::Value::Float(it) => it.to_string().into(),
            toml::Value::Boolean(it) => it.into(),
            toml::Value::Datetime(it) => it.to_string().into(),
            toml::Value::Array(list) => list.into_iter().map(convert).collect(),
            toml::Value::Table(table) => from_toml(table).into(),
        }
    }
    table.into_iter().map(|(key, value)| (key, convert(value))).collect()
}
