//! The files of the output folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use drover_protocol::Event;
use serde_json::json;

use super::error::at;
use super::ledger::{Record, Status};
use super::names::model_file_name;
use super::{BenchError, Results, report};
use crate::atif;
use crate::junit::{self, Case, Suite, Verdict};

pub(super) const PATCH: &str = "patch.diff";
pub const REPORT: &str = "report.html";

pub(super) fn write(out: &Path, results: &Results) -> Result<(), BenchError> {
    save(&out.join("results.json"), &format!("{:#}\n", results.to_json()))?;
    for (name, text) in [("junit.xml", to_junit(results)), (REPORT, report::render(results))] {
        let path = out.join(name);
        save(&path, &text.map_err(at(&path))?)?;
    }
    write_predictions(out, results)
}

pub(super) fn save_transcripts(
    out: &Path,
    record: &Record,
    log: &[Event],
) -> Result<(), BenchError> {
    let folder = out.join(record.folder());
    let lines: String = log.iter().map(|event| format!("{}\n", json!(event))).collect();
    save(&folder.join("events.jsonl"), &lines)?;
    match atif::trajectory(&record.agent, log) {
        Some(trajectory) => save(&folder.join("trajectory.json"), &format!("{trajectory:#}\n")),
        None => Ok(()),
    }
}

/// Whole or not at all.
pub(super) fn save(path: &Path, text: &str) -> Result<(), BenchError> {
    let draft = path.with_added_extension("part");
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::create(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().map_err(at(path))
}

/// SWE-bench's harness takes one model, and one patch a task, in a file.
fn write_predictions(out: &Path, results: &Results) -> Result<(), BenchError> {
    let mut files = BTreeMap::<_, String>::new();
    for record in &results.trials {
        let name = match (model_file_name(&record.model), record.trial) {
            (model, 1) => format!("{model}.jsonl"),
            (model, trial) => format!("{model}.trial-{trial}.jsonl"),
        };
        let lines = files.entry(name).or_default();
        if record.state.has_patch {
            let path = out.join(record.folder()).join(PATCH);
            let prediction = json!({
                "instance_id": record.task,
                "model_name_or_path": record.model,
                "model_patch": fs::read_to_string(&path).map_err(at(&path))?,
            });
            lines.push_str(&format!("{prediction}\n"));
        }
    }
    files.iter().try_for_each(|(name, lines)| save(&out.join("predictions").join(name), lines))
}

fn to_junit(results: &Results) -> io::Result<String> {
    let case = |record: &Record| Case {
        name: match results.trials_per_task {
            1 => record.task.clone(),
            _ => format!("{} (trial {})", record.task, record.trial),
        },
        verdict: match record.status {
            Status::Passed => Verdict::Passed,
            Status::Failed => Verdict::Failed,
            Status::Error => Verdict::Error,
            Status::Unchecked | Status::Unfinished => Verdict::Skipped,
        },
        message: Some(record.explanation())
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| record.status.name().to_owned()),
        output: record.output.clone(),
        time: Duration::from_millis(record.duration_ms),
    };
    let suites = results.models.iter().map(|score| Suite {
        name: score.model.clone(),
        cases: results.trials.iter().filter(|it| it.model == score.model).map(case).collect(),
    });
    junit::render(&results.name, suites.collect())
}
