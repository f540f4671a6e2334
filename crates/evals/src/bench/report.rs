//! The results as one page, which loads nothing and runs no script.

use std::collections::{BTreeSet, HashMap};
use std::io;

use askama::Template;

use super::ledger::{Record, Status};
use super::{Results, Score};

#[derive(Template)]
#[template(path = "bench.html")]
struct Page<'a> {
    results: &'a Results,
    /// The best first.
    ranking: Vec<&'a Score>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    task: &'a str,
    /// Each model's trials, in the order of the ranking, with their numbers on the page.
    cells: Vec<Vec<(usize, &'a Record)>>,
}

pub(super) fn render(results: &Results) -> io::Result<String> {
    let mut ranking: Vec<_> = results.models.iter().collect();
    let value = |score: &Score| score.pass_rate.map_or(-1.0, |rate| rate.value);
    ranking.sort_by(|a, b| value(b).total_cmp(&value(a)));
    let (mut rows, mut places) = (Vec::new(), HashMap::new());
    for (number, record) in results.trials.iter().enumerate() {
        let row = *places.entry(&record.task).or_insert_with(|| {
            rows.push(Row { task: &record.task, cells: vec![Vec::new(); ranking.len()] });
            rows.len() - 1
        });
        if let Some(column) = ranking.iter().position(|score| score.model == record.model) {
            rows[row].cells[column].push((number, record));
        }
    }
    Page { results, ranking, rows }.render().map_err(io::Error::other)
}

impl Page<'_> {
    /// What a reader should know before comparing the rates.
    fn cautions(&self) -> Vec<String> {
        let results = self.results;
        let scored = |score: &&Score| -> BTreeSet<_> {
            let own = results.trials.iter().filter(|record| record.model == score.model);
            own.filter(|it| matches!(it.status, Status::Passed | Status::Failed))
                .map(|record| &record.task)
                .collect()
        };
        let task_sets: BTreeSet<_> = self.ranking.iter().map(scored).collect();
        let left_out = [
            (
                Status::Error,
                "met a failure of the infrastructure. Running the same command again retries",
            ),
            (Status::Unfinished, "did not finish. Running the same command again resumes"),
            (Status::Unchecked, "had no check. SWE-bench's harness can grade"),
        ];
        let left_out =
            left_out.into_iter().filter_map(|(status, what)| match results.count(status) {
                0 => None,
                1 => Some(format!("One trial is not in the rates, as it {what} it.")),
                count => Some(format!("{count} trials are not in the rates, as they {what} them.")),
            });
        let uneven = "The models were not all scored on the same tasks.".to_owned();
        left_out.chain((task_sets.len() > 1).then_some(uneven)).collect()
    }

    fn trials(&self) -> usize {
        self.results.trials_per_task as usize
    }

    fn chart_height(&self) -> usize {
        self.ranking.len() * 56 + 24
    }

    fn percent(&self, share: f64) -> String {
        format!("{:.1}%", share * 100.0).replace(".0%", "%")
    }

    fn dollars(&self, dollars: Option<f64>) -> String {
        match dollars {
            Some(dollars) if dollars > 0.0 && dollars < 0.1 => format!("${dollars:.4}"),
            Some(dollars) => format!("${:.2}", dollars.abs()),
            None => "–".to_owned(),
        }
    }

    fn time(&self, seconds: Option<f64>) -> String {
        match seconds.map(|exact| (exact, exact.round() as u64)) {
            Some((exact, ..60)) => format!("{exact:.1}s"),
            Some((_, whole)) if whole % 60 == 0 => format!("{}m", whole / 60),
            Some((_, whole)) => format!("{}m {:02}s", whole / 60, whole % 60),
            None => "–".to_owned(),
        }
    }

    fn millis(&self, milliseconds: u64) -> String {
        self.time(Some(milliseconds as f64 / 1e3))
    }

    fn tokens(&self, count: u64) -> String {
        match count {
            ..1000 => count.to_string(),
            1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
            _ => format!("{:.1}M", count as f64 / 1e6),
        }
    }

    /// Colour alone would not do for every reader.
    fn mark(&self, status: Status) -> char {
        match status {
            Status::Passed => '✓',
            Status::Failed => '✕',
            Status::Error => '!',
            Status::Unchecked => '?',
            Status::Unfinished => '·',
        }
    }
}
