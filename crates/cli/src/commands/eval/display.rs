//! A line for each case as it ends, with what went wrong.

use std::time::Duration;

use drover_evals::cases::{Case, CaseResult, Replies, Results, Summary, Verdict};
use serde_json::json;

use crate::error::CliError;
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen};
use crate::view::{table, units};

pub(super) struct Display {
    pub reporter: Reporter,
    pub json: bool,
    pub verbose: bool,
}

impl Display {
    pub(super) fn list(&mut self, cases: &[Case]) -> Result<(), CliError> {
        if self.json {
            return print_json(&json!(cases));
        }
        let row = |case: &Case| {
            let description = case.description.as_deref().unwrap_or_default();
            [
                Line::of(PLAIN, &case.id),
                Line::of(DIM, case.tags.join(",")),
                Line::of(DIM, description),
            ]
        };
        self.reporter.result(table(&cases.iter().map(row).collect::<Vec<_>>()))
    }

    pub(super) fn case(&self, result: &CaseResult) {
        if self.json {
            return;
        }
        let (word, style) = match result.verdict {
            Verdict::Passed => ("passed ", GOOD),
            Verdict::Scored => ("scored ", CAUTION),
            Verdict::Skipped => ("skipped", CAUTION),
            Verdict::Failed => ("FAILED ", BAD),
        };
        let time = units::duration(Duration::from_millis(result.duration_ms));
        let heading = Line::of(if result.is_fatal { BAD } else { style }, word);
        let mut lines =
            vec![heading.and(PLAIN, format!(" {}", result.case.id)).and(DIM, format!("  {time}"))];
        let explanation = result.explain(self.verbose);
        lines.extend(explanation.lines().map(|line| Line::of(PLAIN, format!("    {line}"))));
        // If stdout is gone, the summary says so.
        let _ = Screen::stdout().print(lines);
    }

    pub(super) fn conclude(&mut self, results: &Results) -> Result<(), CliError> {
        results.printed.iter().for_each(|line| self.reporter.note(line));
        results.errors.iter().for_each(|error| self.reporter.warn(error));
        if self.json {
            return print_json(&json!(results));
        }
        let Summary { ok, passed, scored, skipped, failed, unfinished, spend, .. } =
            results.summary;
        let others =
            [(failed, "failed"), (scored, "scored"), (skipped, "skipped"), (unfinished, "not run")];
        let others = others.iter().filter(|(count, _)| *count > 0);
        let others: String = others.map(|(count, word)| format!(", {count} {word}")).collect();
        let cost = match results.summary.replies {
            Replies::Replayed => "replayed".to_owned(),
            _ => format!("{} · {}", units::tokens(&spend.usage), units::cost(spend.cost_usd)),
        };
        let time = units::duration(Duration::from_millis(results.summary.duration_ms));
        let counts = Line::of(if ok { BOLD } else { BAD }, format!("{passed} passed{others}"));
        self.reporter.result(vec![counts.and(DIM, format!(" · {time} · {cost}"))])?;
        if results.results.iter().any(|it| it.verdict == Verdict::Skipped && it.is_fatal) {
            self.reporter.note("A skipped case fails the run, unless you pass --allow-skipped.");
        }
        Ok(())
    }
}
