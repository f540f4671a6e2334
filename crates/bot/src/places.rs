//! Gives problems their files and lines.

use std::path::Path;

use drover_config::{check_toml_depth, decode_text};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::folder::{INSTRUCTIONS, SETTINGS};
use crate::project::is_script;
use crate::{Files, Problem, Problems, project_folder};

impl Problem {
    /// An empty file and line 0 stand for none.
    pub(crate) fn at(self, file: &str, line: usize) -> Self {
        let file = (!file.is_empty()).then(|| file.into());
        Self { file, line: (line > 0).then_some(line), ..self }
    }
}

impl Problems {
    /// For those about the fields of the bot in `dir`.
    #[must_use]
    pub fn in_folder(self, dir: &Path) -> Self {
        let (placed, rest) = self.0.into_iter().partition(|problem| problem.file.is_some());
        let rest = Self(rest).in_files(&Files::read(dir).unwrap_or_default());
        Self([placed, rest.below(&project_folder(dir)).0].concat())
    }

    /// For files that are relative to `project`. One with no file is about the whole of it.
    #[must_use]
    pub fn below(mut self, project: &Path) -> Self {
        for problem in &mut self.0 {
            problem.file = Some(match problem.file.take() {
                Some(file) if project == Path::new(".") => file,
                Some(file) => project.join(file),
                None => project.to_owned(),
            });
        }
        self
    }

    pub(crate) fn in_files(mut self, files: &Files) -> Self {
        let own = files.own_folder();
        let find = |is_it: fn(&str) -> bool| files.below(own).into_iter().find(|(it, _)| is_it(it));
        let (settings, bytes) = find(|name| name == SETTINGS)
            .or_else(|| find(|name| name.starts_with("agent.") && is_script(name)))
            .unwrap_or((SETTINGS, &[]));
        let instructions = find(|name| name.starts_with("instructions"));
        let instructions = instructions.map_or(INSTRUCTIONS, |(name, _)| name);
        let text = decode_text(bytes).unwrap_or_default();
        for problem in self.0.iter_mut().filter(|problem| problem.file.is_none()) {
            let offset = match (settings, problem.field.as_str()) {
                (SETTINGS, field) => offset_in_toml(&text, field),
                (_, "name" | "instructions") => None,
                (_, field) => offset_in_script(&text, field),
            };
            problem.line = problem.line.or(offset.map(|offset| line_at(&text, offset)));
            problem.file = match problem.field.as_str() {
                "name" if offset.is_none() => None,
                "instructions" if offset.is_none() => Some(format!("{own}{instructions}").into()),
                _ => Some(format!("{own}{settings}").into()),
            };
        }
        self
    }
}

/// Code may compute its settings, so this is the likeliest place: the key, or else the call.
fn offset_in_script(text: &str, field: &str) -> Option<usize> {
    let key = field.split(['.', '[']).next().unwrap_or(field).replace('_', "");
    let call = text.rfind("defineAgent(").unwrap_or_default();
    Some(call + text[call..].to_ascii_lowercase().find(&format!("{key}:")).unwrap_or_default())
}

fn offset_in_toml(text: &str, wanted: &str) -> Option<usize> {
    check_toml_depth(text).ok()?;
    let mut places = Vec::new();
    note_table("", DeTable::parse(text).ok()?.get_ref(), &mut places);
    let holds = |field: &str| {
        let rest = wanted.strip_prefix(field);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let nearest = places.iter().filter(|(field, _)| holds(field));
    nearest.max_by_key(|(field, _)| field.len()).map(|(_, offset)| *offset)
}

fn note_table(path: &str, table: &DeTable<'_>, places: &mut Vec<(String, usize)>) {
    for (key, value) in table {
        let dot = if path.is_empty() { "" } else { "." };
        note(format!("{path}{dot}{}", key.get_ref()), key.span().start, value, places);
    }
}

fn note(path: String, at: usize, value: &Spanned<DeValue<'_>>, places: &mut Vec<(String, usize)>) {
    match value.get_ref() {
        DeValue::Table(table) => note_table(&path, table, places),
        DeValue::Array(list) => {
            for (index, entry) in list.iter().enumerate() {
                note(format!("{path}[{index}]"), entry.span().start, entry, places);
            }
        }
        _ => {}
    }
    places.push((path, at));
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
