//! What differs between two runs of the same case, and so never makes a recording stale.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const KINDS: [(&str, &str); 6] = [
    (
        "path",
        r"(?:/[\w.-]+)*/drover-eval-\w+|/tmp/(?:tmp\.|\.tmp)\w+|(?:127\.0\.0\.1|localhost):\d{4,5}",
    ),
    ("branch", r"\bdrover/[a-z0-9-]*[0-9a-f]{6}\b"),
    ("id", r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"),
    (
        "date",
        concat!(
            r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
            r"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:\d\d? )?",
            r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+(?: \d{4})? \d\d:\d\d(?::\d\d)?",
            r"(?: [A-Z]{3,4})?(?: \d{4})?",
            r"|\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b",
        ),
    ),
    ("duration", r"\b\d+(?:\.\d+)? ?ms\b|\b\d+\.\d+ ?s\b"),
    ("hash", r"[0-9a-f]{32,}|\b[0-9a-f]{7,}\b"),
];

static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let groups = KINDS.map(|(kind, pattern)| format!("(?<{kind}>{pattern})"));
    Regex::new(&groups.join("|")).ok()
});

/// `text` with what `replace` makes of each volatile value, which it is given after its kind.
pub(super) fn replace(text: &str, mut replace: impl FnMut(&str, &str) -> String) -> String {
    let Some(pattern) = &*PATTERN else { return text.to_owned() };
    let replaced = pattern.replace_all(text, |found: &Captures<'_>| {
        let value = &found[0];
        // An amount or a word is no hash, though it may be spelled like one.
        let is_mixed = || {
            value.contains(|it: char| it.is_ascii_digit())
                && value.contains(|it: char| it.is_ascii_alphabetic())
        };
        match KINDS.iter().find(|(kind, _)| found.name(kind).is_some()) {
            Some((kind, _)) if *kind != "hash" || is_mixed() => replace(kind, value),
            _ => value.to_owned(),
        }
    });
    replaced.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_is_found_and_nothing_else() {
        let masked = |text| replace(text, |kind, _| format!("<{kind}>"));
        assert_eq!(
            masked(
                "file:///var/t/drover-eval-a1B2c3/repos on drover/x-y-123456 at 4f2a9c1, \
                 run-0190a5c2-7b1e-7c3d-8e4f-0a1b2c3d4e5f, 2026-12-25T10:00:00Z, \
                 Fri Dec 25 15:16:40 UTC 2026, Dec  5 09:30 a.txt, 1798211800.000100, in 0.31s"
            ),
            "file://<path>/repos on <branch> at <hash>, run-<id>, <date>, <date>, <date> a.txt, \
             <date>, in <duration>"
        );
        let steady = "12000000 cents were defaced in src/a.rs:12 after 30s";
        assert_eq!(masked(steady), steady);
    }
}
