//! What a value is held against.

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::cases::text_of;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Matcher {
    Equals(Value),
    /// The value may have more.
    Fields(Vec<(String, Matcher)>),
    Items(Vec<Matcher>),
    Regex(Regex),
    /// Part of a text, or one item of a list.
    Includes(Box<Matcher>),
    Not(Box<Matcher>),
    /// Of a number, or of the length of a list or a text.
    AtLeast(f64),
    AtMost(f64),
    All(Vec<Matcher>),
}

const OPERATORS: [&str; 6] = ["equals", "regex", "includes", "not", "min", "max"];

impl TryFrom<Value> for Matcher {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let has_only_operators = |table: &Map<String, Value>| {
            !table.is_empty() && table.keys().all(|key| OPERATORS.contains(&key.as_str()))
        };
        let field = |(key, it): (String, Value)| Ok((key, it.try_into()?));
        match value {
            Value::Object(table) if has_only_operators(&table) => {
                table.into_iter().map(operator).collect::<Result<_, _>>().map(Self::All)
            }
            Value::Object(it) => {
                it.into_iter().map(field).collect::<Result<_, _>>().map(Self::Fields)
            }
            Value::Array(list) => {
                list.into_iter().map(Self::try_from).collect::<Result<_, _>>().map(Self::Items)
            }
            plain => Ok(Self::Equals(plain)),
        }
    }
}

fn operator((name, value): (String, Value)) -> Result<Matcher, String> {
    let number = || value.as_f64().ok_or(format!("`{name}` is a number"));
    Ok(match name.as_str() {
        "regex" => {
            let regex = Regex::new(value.as_str().ok_or("`regex` is text")?);
            Matcher::Regex(regex.map_err(|error| error.to_string())?)
        }
        "includes" => Matcher::Includes(Box::new(value.try_into()?)),
        "not" => Matcher::Not(Box::new(value.try_into()?)),
        "min" => Matcher::AtLeast(number()?),
        "max" => Matcher::AtMost(number()?),
        _ => Matcher::Equals(value),
    })
}

impl Matcher {
    /// `value`, without the fields that it says nothing of.
    pub(super) fn relevant(&self, value: &Value) -> Value {
        match self {
            Self::Fields(fields) if value.is_object() => {
                fields.iter().map(|(key, it)| (key.clone(), it.relevant(&value[key]))).collect()
            }
            _ => value.clone(),
        }
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        let size = || match value {
            Value::Array(list) => Some(list.len() as f64),
            Value::String(text) => Some(text.chars().count() as f64),
            other => other.as_f64(),
        };
        match self {
            Self::Equals(Value::Number(wanted)) => wanted.as_f64() == value.as_f64(),
            Self::Equals(wanted) => wanted == value,
            Self::Fields(fields) => {
                value.is_object() && fields.iter().all(|(key, it)| it.accepts(&value[key]))
            }
            Self::Items(items) => value.as_array().is_some_and(|list| {
                list.len() == items.len() && items.iter().zip(list).all(|(it, at)| it.accepts(at))
            }),
            Self::Regex(regex) => !value.is_null() && regex.is_match(&text_of(value)),
            Self::Includes(inner) => match (value, &**inner) {
                (Value::Array(list), _) => list.iter().any(|item| inner.accepts(item)),
                (Value::Null, _) => false,
                (_, Self::Equals(part)) => text_of(value).contains(&text_of(part)),
                _ => false,
            },
            Self::Not(inner) => !inner.accepts(value),
            Self::AtLeast(least) => size().is_some_and(|size| size >= *least),
            Self::AtMost(most) => size().is_some_and(|size| size <= *most),
            Self::All(all) => all.iter().all(|it| it.accepts(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tables_match_partly_and_operators_combine() {
        let review = json!({"body": "Two bugs", "findings": [{"line": 3}, {"line": 9}], "n": 1.0});
        let accepts = |matcher: Value| Matcher::try_from(matcher).unwrap().accepts(&review);
        for matcher in [
            json!({"n": 1}),
            json!({"body": {"regex": "(?i)two", "not": {"includes": "fine"}}}),
            json!({"findings": {"includes": {"line": {"min": 5}}, "max": 2}}),
            json!({"findings": [{"line": 3}, {}]}),
        ] {
            assert!(accepts(matcher.clone()), "{matcher}");
        }
        for matcher in [
            json!({"body": "Two"}),
            json!({"absent": {"regex": "null"}}),
            json!({"findings": [{"line": 3}]}),
            json!({"findings": {"includes": {"line": 4}}}),
            json!({"equals": {"n": 1.0}}),
        ] {
            assert!(!accepts(matcher.clone()), "{matcher}");
        }
    }
}
