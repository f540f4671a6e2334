//! Data for cases, in JSON, JSON Lines or YAML.

use std::path::{Path, PathBuf};

use drover_config::read_text_file;
use serde_json::Value;

use super::yaml;

/// Where `path` leads, unless that is out of the project. A case may come from a sandbox.
pub(crate) fn within(project: &Path, path: &str) -> Result<PathBuf, String> {
    let real =
        |it: &Path| it.canonicalize().map_err(|cause| format!("cannot read {path}: {cause}"));
    let (root, file) = (real(project)?, real(&project.join(path))?);
    file.starts_with(root).then_some(file).ok_or(format!("{path} is outside the project"))
}

/// The file's extension says what it holds. JSON Lines gives a list.
pub(crate) fn load(project: &Path, path: &str) -> Result<Value, String> {
    let parse = match Path::new(path).extension().and_then(|it| it.to_str()) {
        Some("json") => |text: &str| serde_json::from_str(text).map_err(|it| it.to_string()),
        Some("jsonl" | "ndjson") => json_lines,
        Some("yaml" | "yml") => yaml::parse,
        _ => return Err(format!("{path} is not a .json, .jsonl or .yaml file")),
    };
    let text = read_text_file(&within(project, path)?);
    let text = text.map_err(|cause| format!("cannot read {path}: {cause}"))?;
    parse(&text.unwrap_or_default()).map_err(|cause| format!("cannot read {path}: {cause}"))
}

fn json_lines(text: &str) -> Result<Value, String> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let row = |(line, number): (&str, u32)| {
        serde_json::from_str::<Value>(line).map_err(|cause| {
            let cause = cause.to_string().replace(" at line 1 ", " at ");
            format!("line {number}: {cause}")
        })
    };
    lines.map(row).collect()
}
