//! Lays out stacked bars, one a day. Widths are percentages, so that text keeps its size.

use jiff::civil::Date;

use crate::dashboard::show;

/// That of the bars' area, in pixels. `usage.html` leaves room around it.
const HEIGHT: f64 = 160.0;
const DAY_LABELS: usize = 4;
/// A limit that is further above the highest bar would flatten them all.
const LIMIT_WITHIN: f64 = 4.0;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Dollars,
    Count,
}

pub(super) struct Series {
    pub name: String,
    /// A class.
    pub colour: &'static str,
    /// One a day.
    pub values: Vec<f64>,
}

pub(super) struct Chart {
    pub title: &'static str,
    /// For those who cannot see it.
    pub summary: String,
    pub series: Vec<Series>,
    pub days: Vec<Day>,
    /// Each with its distance from the top.
    pub levels: Vec<(f64, String)>,
    pub limit: Option<(f64, String)>,
}

pub(super) struct Day {
    pub name: String,
    pub is_labelled: bool,
    /// These are percentages of the chart's width.
    pub left: f64,
    pub middle: f64,
    pub width: f64,
    /// Those that are not empty.
    pub pieces: Vec<Piece>,
    /// One for each series.
    pub amounts: Vec<String>,
}

pub(super) struct Piece {
    pub colour: &'static str,
    pub top: f64,
    pub height: f64,
    pub tip: String,
}

impl Unit {
    fn show(self, amount: f64) -> String {
        match self {
            Self::Dollars => show::dollars(amount),
            Self::Count => show::count(amount.round() as u64),
        }
    }

    /// The smallest step between two levels that is worth a label.
    fn least(self) -> f64 {
        match self {
            Self::Dollars => 0.001,
            Self::Count => 1.0,
        }
    }
}

impl Chart {
    pub(super) fn new(
        title: &'static str,
        unit: Unit,
        dates: &[Date],
        series: Vec<Series>,
        limit: Option<f64>,
    ) -> Self {
        let total_on = |day: usize| series.iter().map(|it| it.values[day]).sum::<f64>();
        let totals: Vec<_> = (0..dates.len()).map(total_on).collect();
        let highest = totals.iter().copied().fold(0.0, f64::max);
        let limit = limit.filter(|limit| *limit <= highest * LIMIT_WITHIN);
        let (step, steps) = scale(highest.max(limit.unwrap_or(0.0)), unit.least());
        let pixels = |amount: f64| amount / (step * f64::from(steps)) * HEIGHT;

        let (slot, labelled) = (100.0 / dates.len() as f64, dates.len().div_ceil(DAY_LABELS));
        let days = dates.iter().enumerate().map(|(index, date)| {
            let (name, mut top) = (date.strftime("%b %-d").to_string(), HEIGHT);
            let pieces = series.iter().filter(|it| it.values[index] > 0.0).map(|it| {
                let (amount, colour) = (it.values[index], it.colour);
                top -= pixels(amount);
                let tip = format!("{name}, {}: {}", it.name, unit.show(amount));
                Piece { colour, top: rounded(top), height: rounded(pixels(amount)), tip }
            });
            let (middle, width) = (slot * (index as f64 + 0.5), (slot * 0.72).min(8.0));
            Day {
                pieces: pieces.collect(),
                amounts: series.iter().map(|it| unit.show(it.values[index])).collect(),
                is_labelled: index % labelled == labelled / 2,
                left: rounded(middle - width / 2.0),
                middle: rounded(middle),
                width: rounded(width),
                name,
            }
        });
        let days: Vec<_> = days.collect();
        let level = |amount: f64| (rounded(HEIGHT - pixels(amount)), unit.show(amount));
        let peak = totals.iter().position(|total| *total == highest).map(|day| &days[day].name);
        let summary = format!(
            "{title} by day: {} in all, and at most {}, on {}.",
            unit.show(totals.iter().sum()),
            unit.show(highest),
            peak.map_or("", String::as_str),
        );
        let levels = (0..=steps).map(|count| level(step * f64::from(count))).collect();
        Self { title, summary, levels, limit: limit.map(level), days, series }
    }
}

/// A round step, and how many of them reach `highest`: four at most.
fn scale(highest: f64, least: f64) -> (f64, u32) {
    let rough = (highest / 4.0).max(least);
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|step| *step >= rough);
    let step = step.unwrap_or(10.0 * power);
    (step, ((highest / step).ceil() as u32).clamp(1, 4))
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn levels_are_round_and_reach_the_highest_bar() {
        let scales = [0.0, 3.0, 4.5, 70.0, 1001.0].map(|highest| super::scale(highest, 1.0));
        assert_eq!(scales, [(1.0, 1), (1.0, 3), (2.0, 3), (20.0, 4), (500.0, 3)]);
    }
}
