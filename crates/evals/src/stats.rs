//! Pass rates, and how far to trust them.

use serde::Serialize;

/// Of the normal distribution, for 95%.
const Z: f64 = 1.959_963_984_540_054;

/// A share from 0 to 1, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// How many cases it rests on.
    pub cases: usize,
}

impl Rate {
    /// From how often each case passed, and how often it was tried. `None` if none was tried.
    ///
    /// Trials of one case are not independent, so each case is one observation in Wilson's
    /// interval. A share cannot vary more than a coin of the same mean does, so this errs wide.
    pub(crate) fn of(cases: impl IntoIterator<Item = (usize, usize)>) -> Option<Self> {
        let tried = cases.into_iter().filter(|(_, tried)| *tried > 0);
        let shares: Vec<_> = tried.map(|(passed, tried)| passed as f64 / tried as f64).collect();
        let (value, count) = (mean(&shares)?, shares.len() as f64);
        let weight = Z * Z / count;
        let centre = (value + weight / 2.0) / (1.0 + weight);
        let spread = Z * ((value * (1.0 - value) + weight / 4.0) / count).sqrt() / (1.0 + weight);
        let (low, high) =
            ((centre - spread).clamp(0.0, value), (centre + spread).clamp(value, 1.0));
        Some(Self { value, low, high, cases: shares.len() })
    }
}

pub(crate) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    mean(&values[last / 2..=last.div_ceil(2)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(cases: impl IntoIterator<Item = (usize, usize)>) -> [f64; 3] {
        let rate = Rate::of(cases).unwrap();
        [rate.value, rate.low, rate.high].map(|it| (it * 1e4).round() / 1e4)
    }

    #[test]
    fn single_trials_give_wilsons_interval() {
        assert_eq!(rounded((0..10).map(|case| (usize::from(case < 8), 1))), [0.8, 0.4902, 0.9433]);
        assert_eq!(rounded([(0, 1); 10]), [0.0, 0.0, 0.2775]);
        assert_eq!(rounded([(1, 1); 10]), [1.0, 0.7225, 1.0]);
    }

    #[test]
    fn repeating_a_case_neither_narrows_the_interval_nor_adds_to_its_weight() {
        assert_eq!(rounded([(100, 100), (0, 3), (0, 0)]), rounded([(1, 1), (0, 1)]));
        assert_eq!(Rate::of([(0, 0)]), None);
    }

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        let medians = [vec![], vec![9.0, 1.0, 2.0], vec![9.0, 1.0, 2.0, 4.0]].map(median);
        assert_eq!(medians, [None, Some(2.0), Some(3.0)]);
    }
}
