//! Cases that are written in TOML, and need no Node.

mod expectation;
mod matcher;
mod rows;
mod steps;

use std::path::Path;
use std::{fs, io};

use drover_bot::{Problem, Problems};
use drover_config::{check_toml_depth, parse_duration, read_text_file};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use self::expectation::Expectation;
use self::steps::Action;
pub(crate) use self::steps::{Step, take};
use super::case::{Body, Case, id_of};
use super::fixture::{Delivery, Fixture, Issue, PullRequest, Repo, Slack, Tree};

const SUFFIX: &str = ".eval.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    description: Option<String>,
    tags: Vec<String>,
    timeout: Option<String>,
    iterations: Option<u32>,
    judge: Option<String>,
    metadata: Map<String, Value>,
    skip: Option<String>,
    real_writes: bool,
    repo: Option<Repo>,
    pull_request: Option<PullRequest>,
    slack: Option<Slack>,
    issue: Option<Issue>,
    workspace_files: Option<Tree>,
    send: Option<String>,
    delivery: Option<Delivery>,
    expect: Vec<Expectation>,
    turns: Vec<WrittenTurn>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenTurn {
    send: Option<String>,
    delivery: Option<Delivery>,
    approve: Option<bool>,
    expect: Vec<Expectation>,
}

struct File<'a> {
    project: &'a Path,
    /// Relative to the project.
    name: &'a str,
    text: &'a str,
    /// The entry of `cases` that is being read.
    entry: Option<usize>,
}

/// Every case of every `evals/**/*.eval.toml`.
pub(crate) fn cases(project: &Path, problems: &mut Problems) -> Vec<Case> {
    let unreadable = |name: &str, cause: io::Error| Problem {
        file: Some(name.into()),
        ..Problem::new("", format!("cannot be read: {cause}"))
    };
    let names = files(project).map_err(|it| problems.0.push(unreadable("evals", it)));
    let names = names.unwrap_or_default();
    let read = |name: &String| {
        let text = read_text_file(&project.join(name)).map_err(|it| unreadable(name, it))?;
        File { project, name, text: &text.unwrap_or_default(), entry: None }.cases()
    };
    let read = names.iter().filter(|name| name.ends_with(SUFFIX)).map(read);
    read.filter_map(|cases| cases.map_err(|it| problems.0.push(it)).ok()).flatten().collect()
}

/// All that are below `evals`, in order, relative to the project.
pub(super) fn files(project: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    find(project, "evals", &mut names)?;
    names.sort();
    Ok(names)
}

fn find(project: &Path, folder: &str, names: &mut Vec<String>) -> io::Result<()> {
    let entries = match fs::read_dir(project.join(folder)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.file_type()?.is_dir() {
            _ if name.starts_with('.') || name == "node_modules" => {}
            true => find(project, &format!("{folder}/{name}"), names)?,
            false => names.push(format!("{folder}/{name}")),
        }
    }
    Ok(())
}

impl File<'_> {
    fn cases(mut self) -> Result<Vec<Case>, Problem> {
        check_toml_depth(self.text).map_err(|error| Problem {
            line: Some(self.line_at(error.offset)),
            ..self.problem("", error.to_string())
        })?;
        let mut shared: Map<String, Value> =
            toml::from_str(self.text).map_err(|error| Problem {
                line: error.span().map(|span| self.line_at(span.start)),
                ..self.problem("", format!("not valid TOML: {}", error.message()))
            })?;
        let id = id_of(self.name);
        let entries = match shared.shift_remove("cases") {
            None => return self.expand(id, shared),
            Some(Value::Array(entries)) if !entries.is_empty() => entries,
            Some(_) => return Err(self.problem("cases", "write each under [[cases]]")),
        };
        let mut cases = Vec::new();
        for (index, entry) in entries.into_iter().enumerate() {
            self.entry = Some(index);
            let mut own = entry.as_object().cloned().unwrap_or_default();
            let Some(Value::String(name)) = own.shift_remove("id") else {
                return Err(self.problem("id", "each of [[cases]] needs one, as text"));
            };
            if let (Some(Value::Array(tags)), Some(Value::Array(more))) =
                (own.get_mut("tags"), shared.get("tags"))
            {
                tags.extend(more.iter().cloned());
            }
            let table = shared.clone().into_iter().chain(own).collect();
            cases.extend(self.expand(&format!("{id}/{name}"), table)?);
        }
        Ok(cases)
    }

    /// A case for each row, if it has a dataset.
    fn expand(&self, id: &str, mut table: Map<String, Value>) -> Result<Vec<Case>, Problem> {
        let Some(dataset) = table.shift_remove("dataset") else {
            return Ok(vec![self.case(id.to_owned(), table.into())?]);
        };
        let rows = rows::fill(self.project, &dataset, &table.into());
        let rows = rows.map_err(|cause| self.problem("dataset", cause))?.into_iter();
        rows.map(|(name, table)| self.case(format!("{id}/{name}"), table)).collect()
    }

    fn case(&self, id: String, table: Value) -> Result<Case, Problem> {
        let mut it: Written = serde_path_to_error::deserialize(table)
            .map_err(|error| self.problem(&error.path().to_string(), error.inner()))?;
        let timeout = it.timeout.as_deref().map(|text| {
            let limit = parse_duration(text).filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| self.problem("timeout", "write a time such as \"90s\" or \"5m\""))
        });
        let timeout = timeout.transpose()?;
        let steps = self.steps(&mut it)?;
        if steps.iter().any(|step| matches!(&step.action, Action::Deliver(it) if it.is_made_up())) {
            it.slack.get_or_insert_default();
        }
        Ok(Case {
            id,
            file: self.name.to_owned(),
            description: it.description,
            tags: it.tags,
            metadata: it.metadata,
            iteration: 1,
            iterations: it.iterations.unwrap_or(1),
            real_writes: it.real_writes,
            timeout,
            judge: it.judge,
            fixture: Fixture {
                repo: it.repo,
                pull_request: it.pull_request,
                slack: it.slack,
                issue: it.issue,
                commits: None,
            },
            reporters: Vec::new(),
            body: it.skip.map_or_else(|| Body::Steps(steps.into()), Body::Skipped),
        })
    }

    fn steps(&self, it: &mut Written) -> Result<Vec<Step>, Problem> {
        let expect = std::mem::take(&mut it.expect);
        let (send, delivery) = (it.send.take(), it.delivery.take());
        let mut first = WrittenTurn { send, delivery, approve: None, expect };
        let says_nothing = first.send.is_none() && first.delivery.is_none();
        let has_first = !says_nothing || !first.expect.is_empty() || it.turns.is_empty();
        if says_nothing && it.pull_request.is_some() {
            first.delivery = Some(Delivery::of("github.pr_opened"));
        }
        let later = it.turns.drain(..).enumerate().map(|(at, it)| (format!("turns[{at}]."), it));
        let mut steps = Vec::new();
        for (path, turn) in has_first.then(|| (String::new(), first)).into_iter().chain(later) {
            let action = match (turn.send, turn.delivery, turn.approve) {
                (Some(text), None, None) => Action::Send(text, it.workspace_files.take()),
                (None, Some(delivery), None) => Action::Deliver(delivery),
                (None, None, Some(approved)) => Action::Respond { approved },
                _ => {
                    let message = "a turn has one of `send`, `delivery` and `approve`";
                    return Err(self.problem(path.trim_end_matches('.'), message));
                }
            };
            let line = |index| self.line_of(&format!("{path}expect[{index}]"));
            let expected = turn.expect.into_iter().enumerate().map(|(at, it)| (it, line(at)));
            steps.push(Step { action, expected: expected.collect() });
        }
        match it.workspace_files {
            Some(_) => Err(self.problem("workspace_files", "they come with a `send`; use [repo]")),
            None => Ok(steps),
        }
    }

    fn problem(&self, field: &str, message: impl std::fmt::Display) -> Problem {
        let (file, line) = (Some(self.name.into()), self.line_of(field));
        Problem { file, line, ..Problem::new(field.trim_start_matches('.'), message) }
    }

    /// Of a field such as `turns[1].send`, or else of the nearest table that would hold it.
    fn line_of(&self, field: &str) -> Option<usize> {
        check_toml_depth(self.text).ok()?;
        let root = DeValue::Table(DeTable::parse(self.text).ok()?.into_inner());
        let keys = || field.split(['.', '[', ']']).filter(|key| !key.is_empty());
        let entry = self.entry.and_then(|index| root.get("cases")?.get_ref().get(index));
        let is_shared = |entry: &DeValue<'_>| {
            keys().next().is_some_and(|key| entry.get(key).is_none() && root.get(key).is_some())
        };
        let mut nearest = entry.filter(|entry| !is_shared(entry.get_ref()));
        for key in keys() {
            let value = nearest.map_or(&root, |it| it.get_ref());
            let by_index = || value.get(key.parse::<usize>().ok()?);
            let Some(inner) = value.get(key).or_else(by_index) else { break };
            nearest = Some(inner);
        }
        nearest.map(|it| self.line_at(it.span().start))
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}
