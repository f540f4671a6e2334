//! Where in a diff a comment goes, in GitLab's terms.

use drover_protocol::Finding;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};

use super::wire::{DiffRefs, File};

/// A line of a diff. On a side that lacks it, its number is that of the next line there.
#[derive(Clone, Copy)]
struct Line {
    old: u64,
    new: u64,
    is_added: bool,
    is_removed: bool,
}

impl Line {
    /// GitLab refuses an unchanged line without both numbers, and a changed line with both.
    fn numbers(self) -> Value {
        let mut numbers = json!({});
        if !self.is_added {
            numbers["old_line"] = self.old.into();
        }
        if !self.is_removed {
            numbers["new_line"] = self.new.into();
        }
        numbers
    }

    fn end_of_range(self, path: &str) -> Value {
        let hash = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, path.as_bytes()));
        let mut end = self.numbers();
        end["line_code"] = format!("{hash}_{}_{}", self.old, self.new).into();
        end["type"] = if self.is_added { "new" } else { "old" }.into();
        end
    }
}

/// `None` if the diff does not show the finding's last line.
pub(super) fn of(finding: &Finding, refs: &DiffRefs, files: &[File]) -> Option<Value> {
    let file = files.iter().find(|file| file.new_path == finding.path)?;
    let lines = lines(file.diff.as_deref()?);
    let numbered = |number: u64| {
        lines.iter().copied().find(|line| match finding.on_old_side {
            true => !line.is_added && line.old == number,
            false => !line.is_removed && line.new == number,
        })
    };
    let last = numbered(finding.line)?;
    let mut position = last.numbers();
    for (key, value) in [
        ("position_type", "text"),
        ("base_sha", refs.base_sha.as_deref()?),
        ("start_sha", refs.start_sha.as_deref()?),
        ("head_sha", refs.head_sha.as_deref()?),
        ("old_path", &file.old_path),
        ("new_path", &file.new_path),
    ] {
        position[key] = value.into();
    }
    if let Some(first) = finding.start_line.filter(|it| *it < finding.line).and_then(numbered) {
        let [start, end] = [first, last].map(|line| line.end_of_range(&file.new_path));
        position["line_range"] = json!({"start": start, "end": end});
    }
    Some(position)
}

fn lines(hunks: &str) -> Vec<Line> {
    let (mut all, mut next) = (Vec::new(), None);
    for text in hunks.lines().filter(|text| !text.starts_with('\\')) {
        if let Some(head) = text.strip_prefix("@@ -") {
            let start = |range: &str| range.split([',', ' ']).next()?.parse::<u64>().ok();
            next = start(head).zip(head.split_once('+').and_then(|(_, range)| start(range)));
        } else if let Some((old, new)) = next {
            let (is_added, is_removed) = (text.starts_with('+'), text.starts_with('-'));
            all.push(Line { old, new, is_added, is_removed });
            next = old.checked_add((!is_added).into()).zip(new.checked_add((!is_removed).into()));
        }
    }
    all
}
