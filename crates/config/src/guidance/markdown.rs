//! Turns one Markdown file into a rule, a skill, a subagent or a command.

use std::io;
use std::path::{Path, PathBuf};

use super::front_matter::{Field, FrontMatter};
use super::{Rule, RuleKind, Skill, SlashCommand, Subagent};
use crate::error::Fault;
use crate::place::Place;
use crate::source::{Source, decode_lossily};
use crate::{ConfigError, Ignore, PathGlob, Warning, WarningKind};

const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Reader {
    pub ignore: Ignore,
    pub denied: Vec<PathGlob>,
}

pub(super) struct Page<'a> {
    pub front: FrontMatter,
    pub warnings: Vec<Warning>,
    file: PathBuf,
    place: &'a Place,
}

impl Reader {
    pub(super) fn is_hidden(&self, file: &Path) -> Result<bool, ConfigError> {
        Ok(self.ignore.hides(file, false)?.is_some()
            || self.denied.iter().any(|glob| glob.matches(file)))
    }

    /// These files go to the model, so a link among them must not lead to a hidden one.
    pub(super) fn text(&self, place: &Place, file: &Path) -> Result<Option<String>, ConfigError> {
        let unreadable =
            |cause| ConfigError::UnreadableProjectFile { file: file.to_owned(), cause };
        let (real, entry) = place.resolve(file).map_err(unreadable)?;
        if entry.is_none() {
            return Ok(None);
        }
        if real != file && self.is_hidden(&real)? {
            return Err(unreadable(io::Error::other("it is a link to a hidden file")));
        }
        let bytes = place.read_resolved(&real, entry).map_err(unreadable)?;
        let text = bytes.map(|bytes| decode_lossily(&bytes));
        if text.as_ref().is_some_and(|text| text.contains('\0')) {
            return Err(unreadable(io::Error::other("it is not text")));
        }
        Ok(text)
    }

    pub(super) fn page<'a>(
        &self,
        place: &'a Place,
        file: &Path,
        has_front_matter: bool,
    ) -> Result<Option<Page<'a>>, ConfigError> {
        let Some(text) = self.text(place, file)? else { return Ok(None) };
        let front = if has_front_matter {
            FrontMatter::parse(&text)
        } else {
            Some(FrontMatter::none(&text))
        };
        let front = front.ok_or_else(|| {
            let fault = Fault::new("its front matter never ends", "Close it with a line `---`.");
            Source::new(file.to_owned(), String::new()).error(0, fault)
        })?;
        let mut page = Page { front, warnings: Vec::new(), file: file.to_owned(), place };
        if text.contains('\u{fffd}') {
            let message = "some characters could not be read; save it as UTF-8";
            page.warnings.push(Warning::about(file, WarningKind::Note, message));
        }
        Ok(Some(page))
    }
}

impl Page<'_> {
    /// `always` is for files such as `AGENTS.md`, which need no front matter.
    pub(super) fn rule(&mut self, always: bool) -> Rule {
        let (globs, description) = (self.globs("globs"), self.description());
        let kind = if always || self.flag("alwaysApply", false) {
            RuleKind::Always
        } else if !globs.is_empty() {
            RuleKind::Globs
        } else if description.is_some() {
            RuleKind::Described
        } else {
            RuleKind::Manual
        };
        let (file, layer) = (self.file.clone(), self.place.rank.layer());
        let body = self.front.body.clone();
        Rule { name: self.stem(), kind, description, body, file, layer, globs }
    }

    pub(super) fn skill(&mut self) -> Skill {
        let folder = self.file.parent().and_then(Path::file_name).unwrap_or_default();
        let name = self.name().unwrap_or_else(|| folder.to_string_lossy().into_owned());
        let description = self.description().unwrap_or_else(|| {
            let message = "has no `description`, so the model sees only its first line";
            self.warnings.push(Warning::about(&self.file, WarningKind::Note, message));
            let first = self.front.body.lines().next().unwrap_or_default();
            shorten(first.trim_start_matches(['#', ' ']))
        });
        Skill {
            name,
            description,
            model_invocable: !self.flag("disable-model-invocation", true),
            paths: self.globs(if self.front.get("paths").is_some() { "paths" } else { "globs" }),
            file: self.file.clone(),
            layer: self.place.rank.layer(),
            place: self.place.clone(),
            given: None,
        }
    }

    pub(super) fn subagent(&mut self) -> Subagent {
        for key in ["tools", "disallowedTools", "permissionMode"] {
            self.warn(
                key,
                "has no effect: a subagent has its parent's tools, unless `readonly: true`",
            );
        }
        let written = self.front.get("model").map(Field::word).unwrap_or_default();
        let (model, model_params) = Subagent::read_model(&written);
        Subagent {
            name: self.name().unwrap_or_else(|| self.stem()),
            description: self.description(),
            model,
            model_params,
            readonly: self.flag("readonly", true),
            background: self.flag("is_background", false),
            prompt: self.front.body.clone(),
            file: self.file.clone(),
            layer: self.place.rank.layer(),
        }
    }

    pub(super) fn command(&self) -> SlashCommand {
        SlashCommand {
            name: self.stem(),
            description: self.description(),
            body: self.front.body.clone(),
            file: self.file.clone(),
            layer: self.place.rank.layer(),
        }
    }

    fn stem(&self) -> String {
        self.file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn name(&self) -> Option<String> {
        self.front.get("name").map(|name| shorten(&name.word()))
    }

    fn description(&self) -> Option<String> {
        self.front.text("description").map(|text| shorten(&text))
    }

    /// False if it is absent, and `if_unclear` if it is neither true nor false.
    fn flag(&mut self, key: &str, if_unclear: bool) -> bool {
        self.front.get(key).map_or(Some(false), Field::flag).unwrap_or_else(|| {
            self.warn(key, &format!("must be true or false; it is taken as {if_unclear}"));
            if_unclear
        })
    }

    fn globs(&mut self, key: &str) -> Vec<PathGlob> {
        let mut globs = Vec::new();
        for text in self.front.get(key).map(Field::list).unwrap_or_default() {
            let glob = PathGlob::new(&self.place.project, &text);
            match glob
                .and_then(|glob| if text.starts_with('!') { Err("is negated") } else { Ok(glob) })
            {
                Ok(glob) => globs.push(glob),
                Err(cause) => self.warn(key, &format!("`{text:.100}` is skipped: it {cause}")),
            }
        }
        globs
    }

    /// Does nothing if the key is absent.
    fn warn(&mut self, key: &str, message: &str) {
        if let Some(field) = self.front.get(key) {
            let warning = Warning::about(&self.file, WarningKind::NotEnforced, message);
            self.warnings.push(Warning {
                line: Some(field.line),
                key: Some(key.into()),
                ..warning
            });
        }
    }
}

impl Subagent {
    /// Reads `inherit`, `model` or `model[id=value]`.
    pub(crate) fn read_model(written: &str) -> (Option<String>, Vec<(String, String)>) {
        let (model, params) = written.split_once('[').unwrap_or((written, ""));
        let params =
            params.trim_end_matches(']').split(',').filter_map(|pair| pair.split_once('='));
        let inherits = model.trim().is_empty() || model.trim().eq_ignore_ascii_case("inherit");
        let params = params.map(|(id, value)| (id.trim().into(), value.trim().into()));
        ((!inherits).then(|| model.trim().to_owned()), params.collect())
    }
}

fn shorten(text: &str) -> String {
    text.chars().take(MAX_DESCRIPTION_CHARS).collect()
}
