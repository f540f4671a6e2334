//! A case, in whichever form it was written.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_bot::Problem;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::fixture::Fixture;
use super::written::Step;

pub(crate) const MAX_ITERATIONS: u32 = 100;
/// Such a case looks back on the others of its file: it brings them along, and runs after them.
pub(crate) const SUMMARY_TAG: &str = "eval-summary";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    /// With the number of its iteration, if it has several.
    pub id: String,
    /// Relative to the project.
    pub file: String,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub metadata: Map<String, Value>,
    /// From 1.
    pub iteration: u32,
    pub iterations: u32,
    pub real_writes: bool,
    #[serde(skip)]
    pub(crate) timeout: Option<Duration>,
    #[serde(skip)]
    pub(crate) judge: Option<String>,
    #[serde(skip)]
    pub(crate) fixture: Fixture,
    #[serde(skip)]
    pub(crate) reporters: Vec<Reporter>,
    #[serde(skip)]
    pub(crate) body: Body,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Steps(Arc<[Step]>),
    /// With the reason.
    Skipped(String),
    /// Its `test(t)` runs in Node, which knows it by this id.
    Script(String),
}

/// Paths are relative to the project.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Reporter {
    Junit { file_path: PathBuf, suite_name: Option<String> },
    Artifacts { dir: PathBuf },
}

impl Case {
    /// What its iterations share.
    pub fn base_id(&self) -> &str {
        let base = self.id.rsplit_once('/').filter(|_| self.iterations > 1);
        base.map_or(&self.id, |(base, _)| base)
    }

    pub(crate) fn is_summary(&self) -> bool {
        self.tags.iter().any(|tag| tag == SUMMARY_TAG)
    }

    pub(crate) fn is_below(&self, id: &str) -> bool {
        self.id.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// One case for each of its iterations.
    pub(crate) fn repeated(self) -> Result<Vec<Self>, Problem> {
        // An id names the files of its recording and its result.
        let is_plain =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
        if !self.id.split('/').all(is_plain) {
            return Err(self.problem(format!("{:?} cannot be the id of a case", self.id)));
        }
        if !(1..=MAX_ITERATIONS).contains(&self.iterations) {
            return Err(self.problem(format!("`iterations` is from 1 to {MAX_ITERATIONS}")));
        }
        let nth = |iteration| match self.iterations {
            1 => self.clone(),
            _ => Self { id: format!("{}/{iteration}", self.id), iteration, ..self.clone() },
        };
        Ok((1..=self.iterations).map(nth).collect())
    }

    pub(crate) fn problem(&self, message: String) -> Problem {
        Problem { file: Some(self.file.clone().into()), ..Problem::new("", message) }
    }
}

/// The id of the eval in `evals/review/index.eval.ts` is `review`. An id stays as it is.
pub(crate) fn id_of(file: &str) -> &str {
    let Some((path, _)) = file.rsplit_once(".eval.") else { return file };
    let path = path.trim_start_matches("./");
    let path = path.strip_prefix("evals/").unwrap_or(path);
    path.strip_suffix("/index").unwrap_or(path)
}
