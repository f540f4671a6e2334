//! Adds usage up by day and by group.

use std::collections::BTreeMap;

use drover_store::UsageRow;
use jiff::civil::Date;

use super::chart::Series;

/// The classes of the first groups. The last also takes in all further ones.
const COLOURS: [&str; 6] = ["first", "second", "third", "fourth", "fifth", "sixth"];

pub(super) struct Grouping {
    pub name: &'static str,
    pub label: &'static str,
    key: fn(&UsageRow) -> &str,
}

pub(super) static GROUPINGS: [Grouping; 4] = [
    Grouping { name: "bot", label: "Bot", key: |row| row.bot.as_deref().unwrap_or("No bot") },
    Grouping { name: "user", label: "User", key: |row| &row.user },
    Grouping { name: "model", label: "Model", key: |row| &row.model },
    Grouping { name: "source", label: "Source", key: |row| &row.source },
];

#[derive(Default)]
pub(super) struct Sum {
    pub runs: u64,
    pub finished: u64,
    pub failed: u64,
    pub tokens: u64,
    pub cost: f64,
    pub unpriced_calls: u64,
}

impl Sum {
    fn add(&mut self, row: &UsageRow) {
        self.runs += row.runs;
        self.finished += row.finished_runs;
        self.failed += row.failed_runs;
        self.tokens = self.tokens.saturating_add(row.usage.total());
        self.cost += row.cost_usd;
        self.unpriced_calls += row.unpriced_calls;
    }

    /// Of the runs that finished or failed.
    pub(super) fn success(&self) -> String {
        let rate = (self.finished * 100).checked_div(self.finished + self.failed);
        rate.map_or_else(|| "—".to_owned(), |rate| format!("{rate}%"))
    }
}

impl<'a> FromIterator<&'a UsageRow> for Sum {
    fn from_iter<Rows: IntoIterator<Item = &'a UsageRow>>(rows: Rows) -> Self {
        let mut sum = Self::default();
        rows.into_iter().for_each(|row| sum.add(row));
        sum
    }
}

impl Grouping {
    /// The most costly first.
    pub(super) fn sums(&self, rows: &[UsageRow]) -> Vec<(String, Sum)> {
        let mut sums = BTreeMap::<&str, Sum>::new();
        rows.iter().for_each(|row| sums.entry((self.key)(row)).or_default().add(row));
        let mut sums: Vec<_> = sums.into_iter().map(|(name, sum)| (name.to_owned(), sum)).collect();
        sums.sort_by(|(_, a), (_, b)| b.cost.total_cmp(&a.cost).then(b.tokens.cmp(&a.tokens)));
        sums
    }
}

pub(super) fn series(
    rows: &[UsageRow],
    days: &[Date],
    grouping: &Grouping,
    groups: &[(String, Sum)],
    value: fn(&UsageRow) -> f64,
) -> Vec<Series> {
    let named =
        &groups[..if groups.len() > COLOURS.len() { COLOURS.len() - 1 } else { groups.len() }];
    let place = |row: &UsageRow| {
        named.iter().position(|(name, _)| name == (grouping.key)(row)).unwrap_or(named.len())
    };
    let rest = (named.len() < groups.len()).then_some("All others");
    let names = named.iter().map(|(name, _)| name.as_str()).chain(rest);
    let series = names.zip(COLOURS).enumerate().map(|(index, (name, colour))| {
        by_day(name, colour, rows.iter().filter(|row| place(row) == index), days, value)
    });
    series.collect()
}

pub(super) fn outcomes(rows: &[UsageRow], days: &[Date]) -> Vec<Series> {
    let other =
        |row: &UsageRow| row.runs.saturating_sub(row.finished_runs + row.failed_runs) as f64;
    vec![
        by_day("Finished", "finished", rows.iter(), days, |row| row.finished_runs as f64),
        by_day("Failed", "failed", rows.iter(), days, |row| row.failed_runs as f64),
        by_day("Cancelled or unfinished", "other", rows.iter(), days, other),
    ]
}

fn by_day<'a>(
    name: &str,
    colour: &'static str,
    rows: impl Iterator<Item = &'a UsageRow>,
    days: &[Date],
    value: fn(&UsageRow) -> f64,
) -> Series {
    let mut values = vec![0.0; days.len()];
    for row in rows {
        if let Ok(day) = days.binary_search(&row.day) {
            values[day] += value(row);
        }
    }
    Series { name: name.to_owned(), colour, values }
}
