//! Makes a case of each row of a dataset.

use std::path::Path;

use serde_json::Value;

use crate::cases::{dataset, text_of};

/// Each row's name, and `case` with the row's fields in the place of each `{{field}}`.
pub(super) fn fill(
    project: &Path,
    dataset: &Value,
    case: &Value,
) -> Result<Vec<(String, Value)>, String> {
    let path = dataset.as_str().ok_or("write the path of a file")?;
    let rows = dataset::load(project, path)?;
    let rows = rows.as_array().filter(|rows| !rows.is_empty());
    let rows = rows.ok_or(format!("{path} holds no list of rows"))?.iter().enumerate();
    let filled = |(index, row): (usize, &Value)| {
        let name = row.get("id").map_or_else(|| format!("{index:04}"), text_of);
        let case = substitute(case, row)
            .map_err(|field| format!("row {name} of {path} has no `{field}`"))?;
        Ok((name, case))
    };
    rows.map(filled).collect()
}

/// The error is the field that is missing.
fn substitute(value: &Value, row: &Value) -> Result<Value, String> {
    match value {
        Value::String(text) => substitute_text(text, row),
        Value::Array(list) => list.iter().map(|it| substitute(it, row)).collect(),
        Value::Object(table) => {
            let entry = |(key, it): (&String, _)| Ok((key.clone(), substitute(it, row)?));
            table.iter().map(entry).collect::<Result<_, _>>().map(Value::Object)
        }
        other => Ok(other.clone()),
    }
}

/// A field that stands alone keeps its type. What is not a plain name between the braces stays.
fn substitute_text(text: &str, row: &Value) -> Result<Value, String> {
    let is_name = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut pieces = text.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((field, rest)) = piece.split_once("}}").filter(|(it, _)| is_name(it)) else {
            filled.extend(["{{", piece]);
            continue;
        };
        let value = row.get(field).ok_or(field)?;
        if text.len() == field.len() + "{{}}".len() {
            return Ok(value.clone());
        }
        filled.extend([&text_of(value), rest]);
    }
    Ok(filled.into())
}
