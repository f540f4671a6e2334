//! Reads YAML as JSON.

use std::collections::HashMap;

use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

const MAX_DEPTH: usize = 64;
const MAX_BYTES: usize = 8 << 20;
/// The least that a value takes to write, beside its text.
const VALUE_BYTES: usize = 2;

/// Several documents give a list.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    check_extent(text)?;
    let mut documents = YamlLoader::load_from_str(text).map_err(|cause| cause.to_string())?;
    Ok(convert(if documents.len() == 1 { documents.remove(0) } else { Yaml::Array(documents) }))
}

/// Of a value, with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

/// The loader recurses, and copies whatever has an anchor and whatever an alias names.
fn check_extent(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    let (mut open, mut anchors) = (Vec::<(usize, Extent)>::new(), HashMap::new());
    let mut total = 0;
    loop {
        let (event, at) = parser.next_token().map_err(|cause| cause.to_string())?;
        let (anchor, extent) = match event {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                total += VALUE_BYTES;
                open.push((anchor, Extent { bytes: VALUE_BYTES, depth: 1 }));
                (0, Extent::default())
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => {
                total += text.len() + VALUE_BYTES;
                (anchor, Extent { bytes: text.len() + VALUE_BYTES, depth: 0 })
            }
            Event::Alias(named) => {
                let extent: Extent = anchors.get(&named).copied().unwrap_or_default();
                total += extent.bytes;
                (0, extent)
            }
            _ => continue,
        };
        if anchor > 0 {
            total += extent.bytes;
            anchors.insert(anchor, extent);
        }
        if let Some((_, parent)) = open.last_mut() {
            parent.bytes += extent.bytes;
            parent.depth = parent.depth.max(extent.depth + 1);
        }
        let line = at.line();
        if open.len() + extent.depth > MAX_DEPTH {
            return Err(format!("line {line}: it is nested more than {MAX_DEPTH} deep"));
        }
        if total > MAX_BYTES {
            return Err(format!("line {line}: its aliases make it over {} MiB", MAX_BYTES >> 20));
        }
    }
}

fn convert(yaml: Yaml) -> Value {
    match yaml {
        Yaml::Real(_) => yaml.as_f64().into(),
        Yaml::Integer(it) => it.into(),
        Yaml::String(it) => it.into(),
        Yaml::Boolean(it) => it.into(),
        Yaml::Array(list) => list.into_iter().map(convert).collect(),
        Yaml::Hash(table) => {
            let entry = |(key, value)| (super::text_of(&convert(key)), convert(value));
            Value::Object(table.into_iter().map(entry).collect())
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}
