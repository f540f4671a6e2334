//! What came of a case, and of all of them.

use drover_protocol::Spend;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::mentions::Mention;
use super::turn::Turn;
use super::{Case, Replies};
use crate::stats::Rate;

/// An assertion scores 0 or 1, and a grade that is given no threshold must be nearer to 1.
const USUAL_THRESHOLD: f64 = 0.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    /// From 0 to 1.
    pub score: f64,
    pub severity: Severity,
    pub threshold: Option<f64>,
    /// What was found.
    pub message: String,
    /// Where the eval's file asks for it.
    pub line: Option<usize>,
    pub turn: Option<usize>,
    /// The index of the event that it is about.
    pub event: Option<u64>,
    #[serde(skip_serializing)]
    pub(crate) mentions: Vec<Mention>,
}

/// What a miss means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// The case fails.
    #[default]
    Gate,
    /// The case is only scored.
    AtLeast,
    /// Nothing.
    Soft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Passed,
    Scored,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseResult {
    #[serde(flatten)]
    pub case: Case,
    pub verdict: Verdict,
    /// Whether it fails the whole run.
    pub is_fatal: bool,
    /// Why it did not reach its end, or was skipped.
    pub reason: Option<String>,
    pub checks: Vec<Check>,
    pub metrics: Map<String, Value>,
    /// What the bot's code printed, and its test logged.
    pub logs: Vec<String>,
    pub turns: Vec<Turn>,
    /// With its judges'.
    pub spend: Spend,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub bot: String,
    pub ok: bool,
    pub replies: Replies,
    pub passed: usize,
    pub scored: usize,
    pub skipped: usize,
    pub failed: usize,
    /// Those that an interruption left without a result.
    pub unfinished: usize,
    /// The iterations of a case count as one.
    pub pass_rate: Option<Rate>,
    pub spend: Spend,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Results {
    #[serde(flatten)]
    pub summary: Summary,
    pub results: Vec<CaseResult>,
    /// What reporters threw. Any of it fails the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// What the eval files and their reporters printed.
    #[serde(skip)]
    pub printed: Vec<String>,
}

impl Check {
    pub fn is_missed(&self) -> bool {
        self.score < self.threshold.unwrap_or(USUAL_THRESHOLD)
    }
}

impl Verdict {
    pub(crate) fn of(checks: &[Check]) -> Self {
        let misses = |severity| checks.iter().any(|it| it.severity == severity && it.is_missed());
        match (misses(Severity::Gate), misses(Severity::AtLeast)) {
            (true, _) => Self::Failed,
            (_, true) => Self::Scored,
            _ => Self::Passed,
        }
    }
}

impl Summary {
    pub(crate) fn of(bot: &str, replies: Replies, results: &[CaseResult], wanted: usize) -> Self {
        let count = |verdict| results.iter().filter(|it| it.verdict == verdict).count();
        let tallies = results.chunk_by(|a, b| a.case.base_id() == b.case.base_id()).map(|tries| {
            let tries = tries.iter().filter(|it| it.verdict != Verdict::Skipped);
            (tries.clone().filter(|it| it.verdict == Verdict::Passed).count(), tries.count())
        });
        let mut spend = Spend::default();
        results.iter().for_each(|result| spend += result.spend);
        Self {
            bot: bot.to_owned(),
            ok: results.len() == wanted && !results.iter().any(|it| it.is_fatal),
            replies,
            passed: count(Verdict::Passed),
            scored: count(Verdict::Scored),
            skipped: count(Verdict::Skipped),
            failed: count(Verdict::Failed),
            unfinished: wanted - results.len(),
            pass_rate: Rate::of(tallies),
            spend,
            duration_ms: 0,
        }
    }
}
