//! Why a case did not pass, with the transcript around it.

use serde_json::Value;

use crate::cases::results::{CaseResult, Check, Severity, Verdict};
use crate::cases::turn::Turn;
use crate::cases::{clip, text_of};

/// How many entries are shown on each side of the one that a failure is about.
const AROUND: usize = 4;
const MAX_ENTRY_CHARACTERS: usize = 240;

struct Entry {
    turn: usize,
    event: u64,
    text: String,
}

impl CaseResult {
    /// The first thing that went wrong, in a line.
    pub fn headline(&self) -> String {
        let miss = self.misses().next().map(|it| format!("{}: {}", it.name, it.message));
        let text = self.reason.clone().or(miss).unwrap_or_default();
        let skipped = if self.verdict == Verdict::Skipped { "skipped: " } else { "" };
        format!("{skipped}{}", text.lines().next().unwrap_or_default())
    }

    /// Empty for a case that passed, unless `in_full`.
    pub fn explain(&self, in_full: bool) -> String {
        let mut lines = Vec::from_iter(self.reason.clone());
        let shown = self.checks.iter().filter(|it| in_full || is_miss(it));
        lines.extend(shown.map(|check| self.describe(check)));
        if in_full || !lines.is_empty() && self.verdict != Verdict::Skipped {
            lines.extend(self.transcript(in_full));
            lines.extend(self.logs.iter().map(|line| format!("log: {line}")));
        }
        lines.join("\n")
    }

    fn misses(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| is_miss(check))
    }

    fn describe(&self, check: &Check) -> String {
        let line = check.line.map(|line| format!(":{line}")).unwrap_or_default();
        let score = match check.threshold {
            Some(threshold) => format!(" scored {:.2} of {threshold} needed", check.score),
            None if check.score.fract() != 0.0 => format!(" scored {:.2}", check.score),
            None => String::new(),
        };
        let (file, name) = (&self.case.file, clip(&check.name, 300));
        match check.is_missed() && !check.message.is_empty() {
            true => {
                format!("✗ {file}{line}: {name}{score}\n  {}", check.message.replace('\n', "\n  "))
            }
            false if check.is_missed() => format!("✗ {file}{line}: {name}{score}"),
            false => format!("✓ {file}{line}: {name}{score}"),
        }
    }

    fn transcript(&self, in_full: bool) -> Vec<String> {
        let entries: Vec<_> = self.turns.iter().flat_map(entries).collect();
        // A failure that is about no one event is shown at the end of its turn.
        let place = |check: &Check| {
            entries.iter().rposition(|entry| {
                check.turn.is_none_or(|turn| turn == entry.turn)
                    && check.event.is_none_or(|event| entry.event <= event)
            })
        };
        let marked: Vec<_> =
            self.misses().filter(|it| it.event.is_some()).filter_map(place).collect();
        let end = entries.len().checked_sub(1).filter(|_| self.reason.is_some());
        let centres: Vec<_> = self.misses().filter_map(place).chain(end).collect();
        let mut lines = Vec::new();
        for (at, Entry { text, .. }) in entries.iter().enumerate() {
            if in_full || at == 0 || centres.iter().any(|centre| centre.abs_diff(at) <= AROUND) {
                let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
                let mark = if marked.contains(&at) { '>' } else { ' ' };
                lines.push(format!("{mark} │ {}", clip(&text, MAX_ENTRY_CHARACTERS)));
            } else if lines.last().is_none_or(|last| last != "  ⋮") {
                lines.push("  ⋮".to_owned());
            }
        }
        lines
    }
}

fn is_miss(check: &Check) -> bool {
    check.is_missed() && check.severity != Severity::Soft
}

fn entries(turn: &Turn) -> Vec<Entry> {
    let of_event = |event: &Value| {
        let (index, data) = (event["index"].as_u64().unwrap_or_default(), &event["data"]);
        let field = |name: &str| text_of(&data[name]);
        let texts = match event["type"].as_str().unwrap_or_default() {
            "message.received" => vec![format!("user: {}", field("text"))],
            "message.completed" => vec![format!("bot: {}", field("text"))],
            "actions.requested" => {
                let calls = data["calls"].as_array().into_iter().flatten();
                calls.map(|it| format!("→ {} {}", text_of(&it["toolName"]), it["args"])).collect()
            }
            "action.result" => {
                let flags = [("isError", " failed"), ("stubbed", " (captured)")];
                let how = flags.iter().find(|(key, _)| data[key] == true).map_or("", |it| it.1);
                vec![format!("← {}{how}: {}", field("toolName"), field("output"))]
            }
            "effect.made" => vec![format!("wrote {}", field("effect"))],
            "connection.refused" => vec![format!("blocked: {}", field("host"))],
            "turn.failed" => vec![format!("failed: {}", field("message"))],
            _ => Vec::new(),
        };
        texts.into_iter().map(move |text| Entry { turn: turn.index, event: index, text })
    };
    turn.events.iter().flat_map(of_event).collect()
}
