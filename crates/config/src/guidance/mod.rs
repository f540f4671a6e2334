//! What a repository, a user and a team tell the model: rules, skills, subagents and commands.

mod front_matter;
mod given;
mod markdown;
mod scan;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::glob::normalize;
use crate::place::Place;
use crate::report::Report;
use crate::{ConfigError, Layer, PathGlob, Warning, WarningKind};
pub use front_matter::FrontMatter;
pub use given::GivenSkill;
pub(crate) use markdown::Reader;
pub(crate) use scan::{Found, Scan};

#[derive(Clone, Debug)]
pub struct Rule {
    /// What `@name` refers to.
    pub name: String,
    pub kind: RuleKind,
    pub description: Option<String>,
    pub body: String,
    pub file: PathBuf,
    pub layer: Layer,
    globs: Vec<PathGlob>,
}

/// When a rule is shown to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {
    Always,
    /// When a matching file is touched.
    Globs,
    /// When the model picks it by its description.
    Described,
    /// When someone mentions it.
    Manual,
}

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// If not, only a person's `/name` loads it.
    pub model_invocable: bool,
    pub file: PathBuf,
    pub layer: Layer,
    paths: Vec<PathGlob>,
    place: Place,
    given: Option<Arc<GivenSkill>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subagent {
    pub name: String,
    pub description: Option<String>,
    /// `None` for the parent's.
    pub model: Option<String>,
    pub model_params: Vec<(String, String)>,
    pub readonly: bool,
    pub background: bool,
    pub prompt: String,
    pub file: PathBuf,
    pub layer: Layer,
}

/// A prompt that a person calls up as `/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlashCommand {
    pub name: String,
    pub description: Option<String>,
    pub body: String,
    pub file: PathBuf,
    pub layer: Layer,
}

/// What working on one path adds. Another path may give the same again.
#[derive(Clone, Debug, Default)]
pub struct PathGuidance {
    /// Weakest first. Nested rules of the kinds that are picked by name are among them.
    pub rules: Vec<Rule>,
    pub skills: Vec<Skill>,
    /// Each is given once only.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct Guidance {
    found: Found,
    reader: Reader,
    /// The repository's.
    place: Place,
    nested: Arc<Mutex<HashMap<PathBuf, Found>>>,
}

impl Skill {
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Whether the model is told of it from the start.
    pub fn is_listed(&self) -> bool {
        self.model_invocable && self.paths.is_empty()
    }
}

impl Guidance {
    /// Those that are known at the start, weakest first.
    pub fn rules(&self) -> &[Rule] {
        &self.found.rules
    }

    pub fn skills(&self) -> &[Skill] {
        &self.found.skills
    }

    pub fn subagents(&self) -> &[Subagent] {
        &self.found.subagents
    }

    pub fn commands(&self) -> &[SlashCommand] {
        &self.found.commands
    }

    /// Looks in the folders that lead to `path`, each once. It may be relative to the workspace.
    pub fn for_path(&self, path: &Path) -> PathGuidance {
        let repository = &self.place.repository;
        let path = normalize(&repository.workspace().join(path));
        let covers = |globs: &[PathGlob]| globs.iter().any(|glob| glob.matches(&path));
        let mut added = PathGuidance::default();
        let mut add = |found: &Found, nested: bool| {
            let rules = found.rules.iter();
            let applies = |rule: &&Rule| {
                if rule.kind == RuleKind::Globs { covers(&rule.globs) } else { nested }
            };
            added.rules.extend(rules.filter(applies).cloned());
            let skills = found.skills.iter().filter(|skill| skill.model_invocable);
            let applies =
                |skill: &&Skill| covers(&skill.paths) || (nested && skill.paths.is_empty());
            added.skills.extend(skills.filter(applies).cloned());
        };
        add(&self.found, false);
        let mut report = Report::default();
        let mut nested = self.nested.lock().unwrap_or_else(PoisonError::into_inner);
        let folders = repository.folders_to(&path).into_iter();
        let known = repository.project_folders();
        for folder in folders.filter(|folder| !known.contains(folder)) {
            if !nested.contains_key(folder) {
                let is_folder =
                    matches!(self.place.resolve(folder), Ok((_, Some(crate::TreeEntry::Folder))));
                if !is_folder || self.reader.ignore.hides(folder, true).is_ok_and(|by| by.is_some())
                {
                    break;
                }
                let mut found = Found::default();
                let place = self.place.in_repository(folder);
                Scan::new(&self.reader, &place, &mut found, &mut report).nested();
                found.settle(&mut report);
                nested.insert(folder.to_owned(), found);
            }
            nested.get(folder).into_iter().for_each(|found| add(found, true));
        }
        added.rules.sort_by_key(|rule| rule.layer == Layer::Team);
        added.warnings = report.warnings;
        added
    }

    /// Its instructions, as they are now.
    pub fn skill_body(&self, skill: &Skill) -> Result<String, ConfigError> {
        if let Some(given) = &skill.given {
            return Ok(given.markdown.clone());
        }
        let page = self.reader.page(&skill.place, &skill.file, true)?;
        page.map(|page| page.front.body).ok_or_else(|| missing(&skill.file))
    }

    /// A text file in the skill's folder.
    pub fn skill_file(&self, skill: &Skill, relative: &Path) -> Result<String, ConfigError> {
        let file = normalize(&skill.folder().join(relative));
        if let Some(given) = &skill.given {
            let text = file.strip_prefix(skill.folder()).ok().and_then(|it| given.files.get(it));
            return text.cloned().ok_or_else(|| missing(&file));
        }
        let unreadable = |cause| ConfigError::UnreadableProjectFile { file: file.clone(), cause };
        let real = |path| skill.place.resolve(path).map(|(real, _)| real).map_err(unreadable);
        let is_inside = file.starts_with(skill.folder())
            && (!skill.place.may_exist(&file) || real(&file)?.starts_with(real(skill.folder())?));
        if !is_inside {
            return Err(unreadable(io::Error::other("it is not in the skill's folder")));
        }
        if self.reader.is_hidden(&file)? {
            return Err(unreadable(io::Error::other("it is hidden from the agent")));
        }
        self.reader.text(&skill.place, &file)?.ok_or_else(|| missing(&file))
    }

    /// They replace the repository's of the same names, but not the team's.
    pub(crate) fn add_subagents(&mut self, added: Vec<Subagent>, warnings: &mut Vec<Warning>) {
        let all = &mut self.found.subagents;
        for subagent in added {
            match all.binary_search_by(|other| other.name.cmp(&subagent.name)) {
                Ok(index) if all[index].layer == Layer::Team => {
                    let message = format!("not used: the team has a subagent `{}`", subagent.name);
                    warnings.push(Warning::about(
                        &subagent.file,
                        WarningKind::NotEnforced,
                        message,
                    ));
                }
                Ok(index) => all[index] = subagent,
                Err(index) => all.insert(index, subagent),
            }
        }
    }

    pub(crate) fn new(mut found: Found, reader: Reader, place: Place, report: &mut Report) -> Self {
        found.settle(report);
        Self { found, reader, place, nested: Arc::default() }
    }
}

impl Found {
    /// Of those that share a name, keeps the last, which is the strongest.
    fn settle(&mut self, report: &mut Report) {
        keep_last(&mut self.skills, |skill| (&skill.name, &skill.file), report);
        keep_last(&mut self.subagents, |agent| (&agent.name, &agent.file), report);
        keep_last(&mut self.commands, |command| (&command.name, &command.file), report);
        // `CLAUDE.md` is often a link to `AGENTS.md`, or a copy.
        let mut bodies = HashSet::new();
        self.rules.reverse();
        self.rules.retain(|rule| rule.kind != RuleKind::Always || bodies.insert(rule.body.clone()));
        self.rules.reverse();
    }
}

fn keep_last<T>(items: &mut Vec<T>, identify: fn(&T) -> (&String, &PathBuf), report: &mut Report) {
    let last = items.iter().map(identify).map(|(name, file)| (name.clone(), file.clone()));
    let last: HashMap<_, _> = last.collect();
    items.retain(|item| {
        let (name, file) = identify(item);
        let Some(by) = last.get(name).filter(|by| *by != file) else { return true };
        let message = format!("not used, because {} is also called `{name}`", by.display());
        report.warnings.push(Warning::about(file, WarningKind::Note, message));
        report.files.retain(|read| read.file != *file);
        false
    });
    items.sort_by(|a, b| identify(a).0.cmp(identify(b).0));
}

fn missing(file: &Path) -> ConfigError {
    let cause = io::Error::new(io::ErrorKind::NotFound, "it does not exist");
    ConfigError::UnreadableProjectFile { file: file.to_owned(), cause }
}
