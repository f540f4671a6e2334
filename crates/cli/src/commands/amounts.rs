//! Reads the times and the money that flags are given.

use jiff::SignedDuration;

pub(super) fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let duration = format!("{text}{unit}").parse::<SignedDuration>().ok();
    let milliseconds = duration.and_then(|duration| u64::try_from(duration.as_millis()).ok());
    milliseconds.filter(|it| *it > 0).ok_or("write a time above 0, such as 90, 90s, 5m or 1h30m")
}

pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    let dollars = text.trim().trim_start_matches('$').parse::<f64>().ok();
    dollars
        .filter(|it| it.is_finite() && *it > 0.0)
        .ok_or("write dollars above 0, such as 2 or 0.50")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_unless_they_name_a_unit() {
        let times = ["90", "90s", "0.5", "250ms", "5m", "1h30m", "2 min"];
        let expected = [90_000, 90_000, 500, 250, 300_000, 5_400_000, 120_000];
        assert_eq!(times.map(milliseconds), expected.map(Ok));
        for text in ["", "0", "-5", "soon", "inf", "1e99", "5x", "99999999999999999999h"] {
            assert!(milliseconds(text).is_err(), "{text}");
        }
    }
}
