//! Results as files, and a failure in words.

mod explanation;

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::results::{CaseResult, Summary, Verdict};
use super::{EvalError, write_file};
use crate::junit;

pub(crate) fn write_junit(file: &Path, suite: &str, all: &[&CaseResult]) -> Result<(), EvalError> {
    let case = |result: &&CaseResult| junit::Case {
        name: result.case.id.clone(),
        verdict: match result.verdict {
            _ if result.is_fatal => junit::Verdict::Failed,
            Verdict::Skipped => junit::Verdict::Skipped,
            _ => junit::Verdict::Passed,
        },
        message: result.headline(),
        output: result.explain(false),
        time: Duration::from_millis(result.duration_ms),
    };
    let suites =
        vec![junit::Suite { name: suite.to_owned(), cases: all.iter().map(case).collect() }];
    write(file, junit::render(suite, suites))
}

pub(crate) fn write_artifacts(
    dir: &Path,
    summary: &Summary,
    all: &[&CaseResult],
) -> Result<(), EvalError> {
    let mut lines = String::new();
    for result in all {
        write(&dir.join(format!("evals/{}.json", result.case.id)), pretty(result))?;
        let mut line = serde_json::json!(result);
        line.as_object_mut().map(|line| line.shift_remove("turns"));
        lines.push_str(&format!("{line}\n"));
    }
    write(&dir.join("results.jsonl"), Ok(lines))?;
    write(&dir.join("summary.json"), pretty(summary))
}

fn pretty(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn write(file: &Path, text: io::Result<String>) -> Result<(), EvalError> {
    let written = text.and_then(|text| write_file(file, &text));
    written.map_err(|cause| EvalError::Unwritable { file: file.to_owned(), cause })
}
