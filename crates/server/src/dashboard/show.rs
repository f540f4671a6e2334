//! Times, counts and money, as people read them. Templates pass values or references as they please.

use std::time::Duration;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Html;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A `T` behind any number of references.
pub(crate) trait Value<T> {
    fn value(&self) -> T;
}

impl<T, V: Value<T>> Value<T> for &V {
    fn value(&self) -> T {
        (**self).value()
    }
}

macro_rules! values {
    ($($kind:ty),*) => {$(
        impl Value<$kind> for $kind {
            fn value(&self) -> $kind {
                *self
            }
        }
    )*};
}

values!(Timestamp, Duration, f64, Option<f64>, u64, usize);

/// "5m ago" or "in 2h". `times.js` keeps it fresh by the same rules.
pub(crate) fn ago(then: impl Value<Timestamp>) -> Html {
    let then = then.value();
    let text = relative(then, Timestamp::now());
    let title = then.strftime("%b %-d, %Y, %H:%M UTC");
    Html::trusted(format!(r#"<time datetime="{then:.0}" title="{title}" data-ago>{text}</time>"#))
}

/// In UTC, until `times.js` puts it in the reader's zone.
pub(crate) fn moment(at: impl Value<Timestamp>) -> Html {
    let at = at.value();
    let text = at.strftime("%b %-d, %Y, %H:%M UTC");
    Html::trusted(format!(r#"<time datetime="{at:.0}" data-moment>{text}</time>"#))
}

fn relative(then: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs();
    let span = match seconds.abs() {
        ..60 if seconds > -5 => return "just now".to_owned(),
        span @ ..60 => format!("{span}s"),
        span @ 60..3600 => format!("{}m", span / 60),
        span @ 3600..86_400 => format!("{}h", span / 3600),
        span @ 86_400..2_592_000 => format!("{}d", span / 86_400),
        _ => return then.strftime("%b %-d, %Y").to_string(),
    };
    if seconds < 0 { format!("in {span}") } else { format!("{span} ago") }
}

pub(crate) fn duration(duration: impl Value<Duration>) -> String {
    let duration = duration.value();
    let both = |large: u64, unit, small: u64, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    };
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => both(seconds / 60, "m", seconds % 60, "s"),
        seconds @ 3600..172_800 => both(seconds / 3600, "h", seconds / 60 % 60, "m"),
        seconds => both(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

/// A small amount is not rounded to nothing.
pub(crate) fn dollars(amount: impl Value<f64>) -> String {
    let amount = amount.value();
    let places = if amount > 0.0 && amount < 0.01 { 4 } else { 2 };
    // An empty sum is -0.
    let mut text = format!("{:.places$}", amount.abs());
    let mut comma = text.find('.').unwrap_or_default();
    while comma > 3 {
        comma -= 3;
        text.insert(comma, ',');
    }
    format!("{}${text}", if amount < 0.0 { "-" } else { "" })
}

/// A model with no price has none.
pub(crate) fn cost(amount: impl Value<Option<f64>>) -> String {
    amount.value().map_or_else(|| "—".to_owned(), dollars)
}

pub(crate) fn count(count: impl Value<u64>) -> String {
    let (amount, unit) = match count.value() {
        count @ 0..1000 => return count.to_string(),
        count @ 1000..999_950 => (count as f64 / 1e3, "k"),
        count @ 999_950..999_950_000 => (count as f64 / 1e6, "M"),
        count => (count as f64 / 1e9, "B"),
    };
    format!("{}{unit}", format!("{amount:.1}").trim_end_matches(".0"))
}

pub(crate) fn bytes(count: impl Value<u64>) -> String {
    let (amount, unit) = match count.value() {
        count @ 0..0x400 => return format!("{count} B"),
        count @ 0x400..0x10_0000 => (count as f64 / f64::from(1 << 10), "KiB"),
        count @ 0x10_0000..0x4000_0000 => (count as f64 / f64::from(1 << 20), "MiB"),
        count => (count as f64 / f64::from(1 << 30), "GiB"),
    };
    format!("{} {unit}", format!("{amount:.1}").trim_end_matches(".0"))
}

/// "1 run", "2 runs".
pub(crate) fn counted(count: impl Value<usize>, noun: &str) -> String {
    drover_protocol::counted(count.value(), noun)
}

/// Text as one segment of a path, or one value of a query.
pub(crate) fn segment(text: impl AsRef<str>) -> String {
    utf8_percent_encode(text.as_ref(), SEGMENT).to_string()
}

/// An address from outside, if it is safe to link to.
pub(crate) fn link(address: &str) -> Option<&str> {
    let (scheme, _) = address.split_once("://")?;
    ["http", "https"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe)).then_some(address)
}

/// An error's message and its help, as sentences.
pub(crate) fn explained(message: &str, help: Option<&str>) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    let is_word = rest.chars().take_while(|c| *c != ' ').all(|c| c.is_alphabetic() || c == ',');
    let first = if is_word { first.to_uppercase() } else { first.to_owned() };
    let stop = if message.ends_with(['.', '?', '!']) { "" } else { "." };
    format!("{first}{rest}{stop} {}", help.unwrap_or_default()).trim_end().to_owned()
}

/// A message of our own, with what it has between backticks as code.
pub(crate) fn message(text: impl AsRef<str>) -> Html {
    let parts: Vec<_> = text.as_ref().split('`').map(super::html::escaped).collect();
    let marked = parts.iter().enumerate().map(|(index, part)| match index % 2 {
        0 => part.to_string(),
        _ if index + 1 == parts.len() => format!("`{part}"),
        _ => format!("<code>{part}</code>"),
    });
    Html::trusted(marked.collect())
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn amounts_read_well_at_their_edges() {
        let amounts = [-0.0, 0.0031, 999.999, 1_234_567.5];
        assert_eq!(amounts.map(dollars), ["$0.00", "$0.0031", "$1,000.00", "$1,234,567.50"]);
        assert_eq!([999, 1000, 1250, 999_999].map(count), ["999", "1k", "1.2k", "1M"]);
        let durations = [1, 61, 3600, 604_800].map(Duration::from_secs);
        assert_eq!(durations.map(duration), ["1.0s", "1m 1s", "1h", "7d"]);
    }

    #[test]
    fn times_go_both_ways() {
        let now = Timestamp::UNIX_EPOCH;
        let at = |seconds| relative(now + SignedDuration::from_secs(seconds), now);
        let expected = ["just now", "in 30s", "2m ago", "in 2h", "Feb 10, 1970"];
        assert_eq!([-59, 30, -120, 7200, 40 * 86_400].map(at), expected);
    }

    #[test]
    fn a_message_keeps_its_text() {
        assert_eq!(explained("no such user", Some("Add one.")), "No such user. Add one.");
        assert_eq!(explained("a.test is down", None), "a.test is down.");
        assert_eq!(message("`<a>` or `b").to_string(), "<code>&#60;a&#62;</code> or `b");
    }
}
