//! Reads a file of tasks, one JSON object a line.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};

use super::BenchError;

/// The rest of SWE-bench's fields. No agent is shown them.
#[rustfmt::skip]
const UNUSED: &[&str] = &[
    "patch", "hints_text", "created_at", "version", "environment_setup_commit", "difficulty",
    "image", "image_assets", "eval_script", "eval_type", "log_parser", "split",
];

pub struct Tasks {
    /// With symlinks resolved.
    pub(super) file: PathBuf,
    /// Relative paths start here.
    pub(super) folder: PathBuf,
    pub(super) all: Vec<Task>,
    pub warnings: Vec<String>,
}

/// Commands for the tasks that have none of their own.
#[derive(Clone, Copy, Default)]
pub struct Defaults<'a> {
    pub setup: Option<&'a str>,
    pub check: Option<&'a str>,
}

pub(super) struct Task {
    pub line: usize,
    pub id: String,
    pub source: Source,
    pub revision: String,
    pub prompt: String,
    pub setup: Option<String>,
    /// Only one of SWE-bench's tasks can lack it.
    pub check: Option<String>,
    pub test_patch: Option<String>,
    pub check_files: Option<PathBuf>,
    pub hide: Vec<String>,
    pub protect: Option<Vec<String>>,
    /// SWE-bench's names of the tests that must pass.
    pub tests: Vec<String>,
}

pub(super) enum Source {
    Folder(PathBuf),
    Url(String),
    /// `owner/name`.
    GitHub(String),
}

impl Tasks {
    pub fn read(path: &Path, defaults: Defaults<'_>) -> Result<Self, BenchError> {
        let unreadable = |cause| BenchError::Unreadable { file: path.to_owned(), cause };
        let file = path.canonicalize().map_err(unreadable)?;
        let bytes = fs::read(&file).map_err(unreadable)?;
        let folder = file.parent().unwrap_or(&file).to_owned();
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // SWE-bench is handed around in this form too, and each of its lines would be a fault.
        if serde_json::from_slice::<Vec<Map<String, Value>>>(bytes).is_ok() {
            let cause = "it begins a JSON array; `jq -c '.[]'` makes lines of that".to_owned();
            return Err(BenchError::BadLines { file: path.to_owned(), lines: vec![(1, cause)] });
        }

        let (mut all, mut lines) = (Vec::<Task>::new(), Vec::new());
        let (mut first_lines, mut unknown) = (HashMap::new(), BTreeSet::new());
        for (line, text) in (1..).zip(bytes.split(|byte| *byte == b'\n')) {
            if text.trim_ascii().is_empty() {
                continue;
            }
            let task = Fields::parse(text).and_then(|mut fields| {
                let task = fields.task(line, &folder, defaults)?;
                unknown.extend(fields.unknown());
                match *first_lines.entry(task.id.clone()).or_insert(line) {
                    first if first == line => Ok(task),
                    first => Err(format!("line {first} has the id {:?} too", task.id)),
                }
            });
            match task {
                Ok(task) => all.push(task),
                Err(cause) => lines.push((line, cause)),
            }
        }
        if !lines.is_empty() {
            return Err(BenchError::BadLines { file: path.to_owned(), lines });
        } else if all.is_empty() {
            return Err(BenchError::NoTasks(path.to_owned()));
        }

        let mut warnings = Vec::new();
        if !unknown.is_empty() {
            warnings
                .push(format!("these fields are not read: {}", Vec::from_iter(unknown).join(", ")));
        }
        if let unchecked @ 1.. = all.iter().filter(|task| task.check.is_none()).count() {
            warnings.push(format!(
                "with no --check, {unchecked} of the tasks get no score here; SWE-bench's harness \
                 can grade their predictions"
            ));
        }
        Ok(Self { file, folder, all, warnings })
    }

    /// Beside the file, so that the same command resumes from any folder.
    pub fn default_output(&self) -> PathBuf {
        let mut name = self.file.file_stem().unwrap_or_default().to_owned();
        name.push("-results");
        self.folder.join(name)
    }
}

/// What is left to read of a line.
struct Fields(Map<String, Value>);

impl Fields {
    fn parse(line: &[u8]) -> Result<Self, String> {
        let line = std::str::from_utf8(line).map_err(|_| "it is not UTF-8")?;
        match serde_json::from_str(line) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err("it is not a JSON object".to_owned()),
            Err(error) => {
                let said = error.to_string();
                let cause = said.rsplit_once(" at line ").map_or(&*said, |(cause, _)| cause);
                Err(format!("it is not JSON: {cause} at column {}", error.column()))
            }
        }
    }

    fn task(&mut self, line: usize, folder: &Path, defaults: Defaults<'_>) -> Result<Task, String> {
        let is_swe_bench = self.0.contains_key("instance_id");
        if let Some(id) = self.0.get_mut("id").filter(|id| id.is_number()) {
            *id = id.to_string().into();
        }
        let id = self.text(&["id", "instance_id"])?.unwrap_or_else(|| format!("task-{line}"));
        let repo = self.text(&["repo", "repository"])?.ok_or("it has no `repo`")?;
        let revision = self.text(&["ref", "base_commit"])?.unwrap_or_else(|| "HEAD".to_owned());
        let prompt = self.text(&["prompt", "problem_statement"])?;
        let prompt = prompt.ok_or("it has no `prompt` or `problem_statement`")?;
        let check = self.text(&["check"])?.or(defaults.check.map(str::to_owned));
        if check.is_none() && !is_swe_bench {
            return Err("it has no `check`, and there is no --check".to_owned());
        }
        let mut tests = self.list("FAIL_TO_PASS")?.unwrap_or_default();
        tests.extend(self.list("PASS_TO_PASS")?.unwrap_or_default());
        let check_files = self.text(&["check_files"])?;
        Ok(Task {
            line,
            id: id.trim().to_owned(),
            source: source(repo.trim(), folder, is_swe_bench)?,
            revision: revision.trim().to_owned(),
            prompt,
            setup: self.text(&["setup"])?.or(defaults.setup.map(str::to_owned)),
            check,
            // Git takes a patch without its last line break for corrupt.
            test_patch: self.text(&["test_patch"])?.map(|patch| patch + "\n"),
            check_files: check_files.map(|path| existing_folder(&folder.join(path))).transpose()?,
            hide: self.patterns("hide")?.unwrap_or_default(),
            protect: self.patterns("protect")?,
            tests,
        })
    }

    /// The first of `names` that holds something.
    fn text(&mut self, names: &[&str]) -> Result<Option<String>, String> {
        let mut found = None;
        for name in names {
            match self.0.remove(*name) {
                Some(Value::String(text)) if text.trim().is_empty() => {}
                // All but the prompt may end up in a command, which cannot hold one.
                Some(Value::String(text)) if text.contains('\0') && names[0] != "prompt" => {
                    return Err(format!("`{name}` holds a NUL character"));
                }
                Some(Value::String(text)) => drop(found.get_or_insert(text)),
                None | Some(Value::Null) => {}
                Some(_) => return Err(format!("`{name}` must be a string")),
            }
        }
        Ok(found)
    }

    /// SWE-bench writes its lists as JSON inside a string.
    fn list(&mut self, name: &str) -> Result<Option<Vec<String>>, String> {
        let list = match self.0.remove(name).unwrap_or_default() {
            Value::String(text) if text.trim().is_empty() => Ok(None),
            Value::String(text) => serde_json::from_str(&text),
            value => serde_json::from_value(value),
        };
        list.map_err(|_| format!("`{name}` must be a list of strings"))
    }

    fn patterns(&mut self, name: &str) -> Result<Option<Vec<String>>, String> {
        let patterns = self.list(name)?;
        let is_inside =
            |part: Component<'_>| matches!(part, Component::Normal(_) | Component::CurDir);
        let is_bad = |it: &&String| it.is_empty() || !Path::new(it).components().all(is_inside);
        match patterns.iter().flatten().find(is_bad) {
            Some(bad) => Err(format!("{bad:?} in `{name}` is not a path inside the repository")),
            None => Ok(patterns),
        }
    }

    fn unknown(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter(|name| !UNUSED.contains(&name.as_str())).map(|it| format!("`{it}`"))
    }
}

/// Only SWE-bench's `owner/name` leads to GitHub, so that a mistyped folder is not sent there.
fn source(repo: &str, folder: &Path, is_swe_bench: bool) -> Result<Source, String> {
    let path = folder.join(repo.strip_prefix("file://").unwrap_or(repo));
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let is_slug = repo.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
    let has_host = repo.split('/').next().is_some_and(|start| start.contains(':'));
    match path.exists() {
        false if has_host && !repo.starts_with("file://") => Ok(Source::Url(repo.to_owned())),
        false if is_slug && is_swe_bench => Ok(Source::GitHub(repo.to_owned())),
        _ => match existing_folder(&path)? {
            top if top.join(".git").exists() || top.join("HEAD").exists() => {
                Ok(Source::Folder(top))
            }
            other => Err(format!("{} is not the top of a git repository", other.display())),
        },
    }
}

fn existing_folder(path: &Path) -> Result<PathBuf, String> {
    let real = path.canonicalize().ok().filter(|real| real.is_dir());
    real.ok_or_else(|| format!("there is no folder {}", path.display()))
}
