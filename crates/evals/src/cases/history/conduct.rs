//! What a bot made of a delivery, in terms that two runs can be compared by.

use std::collections::BTreeMap;

use drover_protocol::{Effect, Finding, Spend};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cases::text_of;
use crate::cases::turn::Turn;

/// Two findings this close together are taken for one.
const NEARBY_LINES: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Conduct {
    /// `finished`, `error`, `cancelled`, `waiting`, or with no run, what became of the delivery.
    pub outcome: String,
    /// Why it failed, or woke nothing.
    pub reason: String,
    pub answer: String,
    /// How many of each kind. A review's kind includes its verdict.
    pub writes: BTreeMap<String, usize>,
    pub findings: Vec<Remark>,
    /// Absent if a model has no price.
    pub cost_usd: Option<f64>,
    pub tokens: u64,
}

/// A review's finding on a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub path: String,
    pub line: u64,
    pub body: String,
    fingerprint: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub outcome: bool,
    pub writes: bool,
    pub new_findings: Vec<Remark>,
    pub lost_findings: Vec<Remark>,
}

impl Conduct {
    pub(super) fn new(outcome: &str, reason: &str, spend: Spend) -> Self {
        Self {
            outcome: outcome.to_owned(),
            reason: reason.to_owned(),
            cost_usd: spend.cost_usd,
            tokens: spend.usage.total(),
            ..Self::default()
        }
    }

    pub(super) fn note_effect(&mut self, effect: &Effect) {
        let kind = text_of(&json!(effect)["type"]);
        let kind = match effect {
            // Drover's own, or known to only one of a real run and a captured one.
            Effect::Check { .. }
            | Effect::Question { .. }
            | Effect::ResolveThread { .. }
            | Effect::Push { .. } => return,
            Effect::Review { verdict, findings, .. } => {
                self.findings.extend(findings.iter().map(Remark::from));
                format!("{kind} ({})", text_of(&json!(verdict)))
            }
            _ => kind,
        };
        *self.writes.entry(kind).or_default() += 1;
    }

    /// A real push is no effect, so it is known by its call.
    pub(super) fn note_turn(&mut self, turn: &Turn) {
        self.answer.clone_from(&turn.message);
        let calls = turn.tool_calls.iter();
        for _ in calls.filter(|it| it.name == "push_to_pr" && it.status == "completed") {
            *self.writes.entry("push".to_owned()).or_default() += 1;
        }
    }

    /// Wording is left out: no two runs of a model share it.
    pub(super) fn changes_since(&self, earlier: &Self) -> Changes {
        let (mut new_findings, mut lost_findings) =
            (self.findings.clone(), earlier.findings.clone());
        let likenesses: [fn(&Remark, &Remark) -> bool; 2] = [Remark::is_known_as, Remark::is_near];
        for is_like in likenesses {
            new_findings.retain(|new| {
                let twin = lost_findings.iter().position(|old| is_like(new, old));
                twin.map(|at| lost_findings.remove(at)).is_none()
            });
        }
        let (outcome, writes) = (self.outcome != earlier.outcome, self.writes != earlier.writes);
        Changes { outcome, writes, new_findings, lost_findings }
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Remark {
    fn is_known_as(&self, other: &Self) -> bool {
        let (new, known) = (std::slice::from_ref(&self.fingerprint), [other.fingerprint.as_str()]);
        // That of a review by a bot's own code has no parts to know it by.
        let has_parts = self.fingerprint.contains('-');
        has_parts && self.path == other.path && drover_runner::recognise(new, &known) == [Some(0)]
    }

    fn is_near(&self, other: &Self) -> bool {
        self.path == other.path && self.line.abs_diff(other.line) <= NEARBY_LINES
    }
}

impl From<&Finding> for Remark {
    fn from(finding: &Finding) -> Self {
        let Finding { path, line, body, fingerprint, .. } = finding.clone();
        Self { path, line, body, fingerprint }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(all: &[(&str, u64, &str)]) -> Conduct {
        let remark = |(path, line, fingerprint): &(&str, u64, &str)| Remark {
            path: path.to_string(),
            line: *line,
            body: String::new(),
            fingerprint: fingerprint.to_string(),
        };
        Conduct { findings: all.iter().map(remark).collect(), ..Conduct::default() }
    }

    #[test]
    fn a_finding_that_has_moved_or_is_reworded_is_no_change() {
        let then = found(&[("a", 5, "b-c1-w1-0"), ("a", 20, "b-c2-w2-0"), ("b", 9, "own1")]);
        let now = found(&[("a", 50, "b-c1-w3-0"), ("a", 21, "b-c4-w4-0"), ("b", 30, "own2")]);
        let Changes { new_findings, lost_findings, .. } = now.changes_since(&then);
        let lines = |all: Vec<Remark>| all.iter().map(|it| it.line).collect::<Vec<_>>();
        assert_eq!((lines(new_findings), lines(lost_findings)), (vec![30], vec![9]));
    }
}
