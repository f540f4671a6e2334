//! A bot's evals: the cases in its project's `evals` folder, in TOML or in TypeScript.
//!
//! Each case gets a `scene`: a server of its own, which captures writes, reads the case's `fixture`
//! in the place of the services, and may have a `recording` in the place of its models. A case
//! is `written` as steps, or is one of the `scripts` that call back from Node.

mod case;
mod dataset;
mod error;
mod fixture;
mod history;
mod judge;
mod mentions;
mod recording;
mod report;
mod results;
mod run;
mod scene;
mod scripts;
mod strays;
mod turn;
mod written;
mod yaml;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use drover_bot::{Bot, Hosts, Loaded, Problem, Problems, project_folder};
use drover_config::{Config, most_similar};
use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;

pub use self::case::Case;
use self::case::id_of;
pub use self::error::EvalError;
pub use self::fixture::SamplePullRequest;
pub use self::history::{
    Added, Addition, Backtest, Cap, Changes, Conduct, Episode, Remark, Retrial,
};
pub use self::results::{CaseResult, Check, Results, Severity, Summary, Verdict};
pub use self::run::{Artifacts, Options};
use self::scripts::{Scripts, Settings};
pub use self::turn::{ToolCall, Turn};

/// Where the models' replies come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Replies {
    Live,
    /// Live, and saved.
    Recorded,
    Replayed,
}

pub struct Suite {
    pub warnings: Vec<Problem>,
    project: PathBuf,
    bot: Bot,
    config: Config,
    replies: Replies,
    cases: Vec<Case>,
    settings: Settings,
    scripts: Option<Scripts>,
    hosts: Hosts,
    _scratch: TempDir,
}

impl Suite {
    /// Reads the bot in `dir` and its evals.
    pub async fn open(dir: &Path, config: Config, replies: Replies) -> Result<Self, EvalError> {
        let config = if replies == Replies::Replayed { config.without_models() } else { config };
        let scratch = scratch_folder()
            .map_err(|cause| EvalError::Unwritable { file: std::env::temp_dir(), cause })?;
        let hosts = Hosts::new(scratch.path(), Arc::new(config.clone()));
        let Loaded { bot, mut warnings } = hosts.load_folder(dir).await?;
        let project = project_folder(dir);
        warnings.extend(Problems(strays::find(&project)).below(&project).0);
        let project = project.canonicalize().unwrap_or(project);

        let mut problems = Problems::default();
        let mut found = written::cases(&project, &mut problems);
        let (scripts, mut settings) = (Scripts::of(&hosts, &bot, &project), Settings::default());
        if let Some(scripts) = &scripts {
            let listed = scripts.list(&mut problems).await?;
            found.extend(listed.0);
            settings = listed.1;
        }
        let cases = arrange(found, &mut problems);
        let cases = problems.or(cases)?;
        Ok(Self {
            warnings,
            project,
            bot,
            config,
            replies,
            cases,
            settings,
            scripts,
            hosts,
            _scratch: scratch,
        })
    }

    /// The name of its bot.
    pub fn bot(&self) -> &str {
        &self.bot.name
    }

    /// The cases at or below any of `ids` that have any of `tags`. An empty list rules nothing out.
    pub fn select(&self, ids: &[String], tags: &[String]) -> Result<Vec<Case>, EvalError> {
        if self.cases.is_empty() {
            return Err(EvalError::NoEvals(self.project.join("evals")));
        }
        let ids: Vec<_> = ids.iter().map(|id| id_of(id).trim_end_matches('/')).collect();
        // Among several, one that is mistyped would go unnoticed.
        if let Some(id) = ids.iter().find(|id| !self.cases.iter().any(|case| case.is_below(id))) {
            let similar = most_similar(id, self.cases.iter().map(Case::base_id));
            return Err(EvalError::NoMatch {
                wanted: format!("`{id}`"),
                similar: similar.map(str::to_owned),
            });
        }
        let is_picked = |case: &Case| {
            (ids.is_empty() || ids.iter().any(|id| case.is_below(id)))
                && (tags.is_empty() || tags.iter().any(|tag| case.tags.contains(tag)))
        };
        let summaries = self.cases.iter().filter(|case| case.is_summary() && is_picked(case));
        let whole_files: Vec<_> = summaries.map(|case| &case.file).collect();
        let picked =
            self.cases.iter().filter(|it| is_picked(it) || whole_files.contains(&&it.file));
        let picked: Vec<_> = picked.cloned().collect();
        match picked.is_empty() {
            true => Err(EvalError::NoMatch {
                wanted: format!("the tag `{}`", tags.join("` or `")),
                similar: None,
            }),
            false => Ok(picked),
        }
    }
}

/// What is wrong with the evals of the bot in `dir`, as far as can be told without running code.
pub fn examine(dir: &Path) -> Vec<Problem> {
    let (project, mut problems) = (project_folder(dir), Problems::default());
    let real = project.canonicalize().unwrap_or_else(|_| project.clone());
    arrange(written::cases(&real, &mut problems), &mut problems);
    problems.0.extend(strays::find(&real));
    problems.below(&project).0
}

/// In the order of their files, and each as often as it is run.
fn arrange(mut found: Vec<Case>, problems: &mut Problems) -> Vec<Case> {
    found.sort_by(|first, second| first.file.cmp(&second.file));
    let repeated = found.into_iter().map(Case::repeated);
    let repeated = repeated.filter_map(|it| it.map_err(|it| problems.0.push(it)).ok());
    let cases: Vec<_> = repeated.flatten().collect();
    let mut files = HashMap::new();
    for case in &cases {
        if let Some(other) = files.insert(&case.id, &case.file) {
            problems.0.push(case.problem(format!("{other} has a case `{}` too", case.id)));
        }
    }
    cases
}

/// Recordings know a path within it by its name.
fn scratch_folder() -> io::Result<TempDir> {
    drover_bot::private_folder("drover-eval-")
}

fn write_file(file: &Path, text: &str) -> io::Result<()> {
    file.parent().map(fs::create_dir_all).transpose()?;
    fs::write(file, text)
}

/// A text as it is, and anything else as JSON.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn clip(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
