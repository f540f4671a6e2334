//! The results of `--best-of`, as a table and as JSON.

use std::time::Duration;

use drover_protocol::{Outcome, Spend};
use drover_runner::{Check, Standing};
use serde_json::{Value, json};

use super::worktree::show_how_to_apply;
use crate::commands::worktree::{size, to_json};
use crate::error::{CliError, Exit};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN};
use crate::view::{table, units};

/// Of a check that failed.
const OUTPUT_LINES: usize = 6;

pub(super) fn show(standings: &[Standing], reporter: &mut Reporter) -> Result<(), CliError> {
    for standing in standings {
        let name = &standing.worktree.name;
        if let Some((message, help)) = error_of(standing) {
            let message = format!("{name}: {message}");
            reporter.error(&CliError { exit: Exit::Failed, message, help });
        }
        if let Some(Check { failure: Some(how), output }) = &standing.check {
            let lines: Vec<_> = output.lines().collect();
            let end = lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter();
            let end: String = end.map(|line| format!("\n  {line}")).collect();
            reporter.note(format!("{name}: the check {how}{end}"));
        }
        if let Err(error) = &standing.changes {
            reporter.warn(format!("{name}: {error}"));
        }
    }
    let titles = ["WORKTREE", "MODEL", "RUN", "CHANGES", "TIME", "COST", "CHECK", "AGENT"];
    let titles = titles.map(|title| Line::of(BOLD, title));
    let rows: Vec<_> = [titles].into_iter().chain(standings.iter().map(row)).collect();
    reporter.result(table(&rows))?;
    match standings.iter().filter(|it| it.passed).collect::<Vec<_>>()[..] {
        [only] => show_how_to_apply(reporter, only.worktree.name.as_str()),
        _ => show_how_to_apply(reporter, "WORKTREE"),
    }
    Ok(())
}

pub(super) fn print(standings: &[Standing], exit: Exit, took: Duration) -> Result<(), CliError> {
    let mut spend = Spend::default();
    standings.iter().flat_map(|it| &it.run).for_each(|run| spend += run.spend);
    let result = json!({
        "type": "result",
        "subtype": match exit {
            Exit::Done => "success",
            Exit::Interrupted => "cancelled",
            Exit::Failed | Exit::Usage => "error",
        },
        "is_error": exit != Exit::Done,
        "duration_ms": took.as_millis() as u64,
        "usage": spend.usage,
        "cost_usd": spend.cost_usd,
        "candidates": standings.iter().map(object).collect::<Value>(),
    });
    print_json(&result)
}

fn row(standing: &Standing) -> [Line; 8] {
    let (run, status) = (standing.run.as_ref().ok(), status(standing));
    let cost = run.map(|run| run.spend.cost_usd.map_or("unknown".to_owned(), units::dollars));
    let or_dash = |text: Option<String>| text.map_or(Line::of(DIM, "-"), |it| Line::of(PLAIN, it));
    [
        Line::of(ACCENT, standing.worktree.name.as_str()),
        Line::of(PLAIN, &standing.model),
        Line::of(if status == "finished" { GOOD } else { BAD }, status),
        size(standing.changes.as_ref().ok()),
        or_dash(run.map(|run| units::duration(run.duration))),
        or_dash(cost),
        match &standing.check {
            Some(Check { failure: None, .. }) => Line::of(GOOD, "passed"),
            Some(_) => Line::of(BAD, "failed"),
            None => or_dash(None),
        },
        or_dash(run.map(|run| units::short_id(&run.agent_id).to_owned())),
    ]
}

fn object(standing: &Standing) -> Value {
    let run = standing.run.as_ref().ok();
    let check = standing.check.as_ref().map(|Check { failure, output }| {
        json!({ "passed": failure.is_none(), "failure": failure, "output": output })
    });
    json!({
        "model": standing.model,
        "session_id": run.map(|run| &run.agent_id),
        "status": status(standing),
        "passed": standing.passed,
        "answer": run.and_then(|run| match &run.outcome {
            Outcome::Finished { answer } => Some(answer),
            _ => None,
        }),
        "error": error_of(standing).map(|(message, help)| json!({ "message": message, "help": help })),
        "duration_ms": run.map(|run| run.duration.as_millis() as u64),
        "usage": run.map(|run| run.spend.usage),
        "cost_usd": run.and_then(|run| run.spend.cost_usd),
        "check": check,
        "worktree": to_json(&standing.worktree, standing.changes.as_ref().ok()),
    })
}

fn status(standing: &Standing) -> &'static str {
    match standing.run.as_ref().map(|run| &run.outcome) {
        Ok(Outcome::Finished { .. }) => "finished",
        Ok(Outcome::Cancelled) => "cancelled",
        Ok(Outcome::Error(_)) | Err(_) => "error",
    }
}

/// Its message and help.
fn error_of(standing: &Standing) -> Option<(String, Option<String>)> {
    match standing.run.as_ref().map(|run| &run.outcome) {
        Ok(Outcome::Error(failure)) => Some((failure.message.clone(), failure.help.clone())),
        Ok(_) => None,
        Err(error) => Some((error.to_string(), error.help())),
    }
}
