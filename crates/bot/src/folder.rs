//! A bot as files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::read_text_file;
use drover_protocol::BotSpec;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::fields::{from_toml, read_spec};
use crate::{Bot, Problem, Problems};

pub(crate) const INSTRUCTIONS: &str = "instructions.md";
pub(crate) const SETTINGS: &str = "agent.toml";
/// What a project calls its bot's folder, now and formerly.
const OWN_FOLDERS: [&str; 2] = ["bot", "agent"];
/// A bot that ran without these would not be the one that its author wrote.
const UNSUPPORTED: [&str; 12] = [
    "agent.ts",
    "instructions.ts",
    "tools",
    "skills",
    "subagents",
    "mcp-connections",
    "host-connections",
    "channels",
    "hooks",
    "schedules",
    "reminders",
    "extensions",
];

impl Bot {
    /// Reads a project's `bot` folder, or `dir` itself if it has none.
    pub fn load(dir: &Path) -> Result<Self, Problems> {
        let folder = own_folder(dir);
        let name = name_of(&folder)?;
        let mut problems = Problems::default();
        let instructions = match read(&folder.join(INSTRUCTIONS)) {
            Ok(Some(text)) => Ok(text),
            Ok(None) => {
                let problem = Problem::new("", format!("there is no bot/{INSTRUCTIONS} here"));
                let problem =
                    problem.with_help("Write what the bot is to do in that file.".to_owned());
                Err(Problem { file: Some(dir.to_owned()), ..problem }.into())
            }
            Err(problem) => Err(problem),
        };
        let spec = read(&folder.join(SETTINGS))
            .and_then(|text| parse(&text.unwrap_or_default()).map_err(|it| it.in_folder(dir)));
        for file in UNSUPPORTED.iter().map(|name| folder.join(name)).filter(|it| it.exists()) {
            let help = format!("Remove it: only {INSTRUCTIONS} and {SETTINGS} are read.");
            let problem = Problem::new("", "this is not supported").with_help(help);
            problems.0.push(Problem { file: Some(file), ..problem });
        }
        match (instructions, spec) {
            (Ok(instructions), Ok(spec)) => problems.or(Self { name, instructions, spec }),
            (instructions, spec) => {
                let all = [instructions.err(), spec.err(), Some(problems)].into_iter().flatten();
                Err(Problems(all.flat_map(|problems| problems.0).collect()))
            }
        }
    }

    /// Each by its path within the bot's folder.
    pub fn files(&self) -> [(&'static str, String); 2] {
        [(INSTRUCTIONS, self.instructions.clone()), (SETTINGS, self.settings_text())]
    }

    /// Writes `dir/bot`, and a package.json if the folder alone would give it another name.
    pub fn export(&self, dir: &Path) -> io::Result<PathBuf> {
        let folder = dir.join(OWN_FOLDERS[0]);
        fs::create_dir_all(dir)?;
        fs::create_dir(&folder)?;
        for (name, text) in self.files() {
            fs::write(folder.join(name), text)?;
        }
        let package = dir.join("package.json");
        if name_of(&folder).as_ref() != Ok(&self.name) && !package.exists() {
            let text = serde_json::json!({ "name": self.name, "private": true });
            fs::write(package, format!("{text:#}\n"))?;
        }
        Ok(folder)
    }
}

impl Problems {
    /// Gives each its file and line in the folder that [`Bot::load`] read.
    #[must_use]
    pub fn in_folder(mut self, dir: &Path) -> Self {
        let folder = own_folder(dir);
        let text = read_text_file(&folder.join(SETTINGS)).ok().flatten().unwrap_or_default();
        let mut places = Vec::new();
        if let Ok(table) = DeTable::parse(&text) {
            note_table("", table.get_ref(), &mut places);
        }
        for problem in self.0.iter_mut().filter(|problem| problem.file.is_none()) {
            let holds = |field: &str| {
                let rest = problem.field.strip_prefix(field);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            let nearest = places.iter().filter(|(field, _)| holds(field));
            let nearest = nearest.max_by_key(|(field, _)| field.len());
            let line = nearest.map(|(_, offset)| line_at(&text, *offset));
            problem.line = problem.line.or(line);
            problem.file = Some(match problem.field.as_str() {
                "name" if line.is_none() => dir.to_owned(),
                "instructions" if line.is_none() => folder.join(INSTRUCTIONS),
                _ => folder.join(SETTINGS),
            });
        }
        self
    }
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

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

fn parse(text: &str) -> Result<BotSpec, Problems> {
    let table = text.parse::<toml::Table>().map_err(|error| {
        let help = "A setting looks like `name = \"text\"`, with straight quotes, and appears \
                    once in its table.";
        let problem = Problem::new("", format!("not valid TOML: {}", error.message()));
        let line = error.span().map(|span| line_at(text, span.start));
        Problem { line, ..problem.with_help(help.to_owned()) }
    })?;
    read_spec(from_toml(table))
}

fn read(file: &Path) -> Result<Option<String>, Problems> {
    read_text_file(file).map_err(|error| unreadable(file, error))
}

fn unreadable(file: &Path, cause: impl std::fmt::Display) -> Problems {
    let problem = Problem::new("", format!("cannot be read: {cause}"));
    Problem { file: Some(file.to_owned()), ..problem }.into()
}

fn own_folder(dir: &Path) -> PathBuf {
    let mut below = OWN_FOLDERS.iter().map(|name| dir.join(name));
    below.find(|folder| folder.is_dir()).unwrap_or_else(|| dir.to_owned())
}

/// Its package's without the scope, else its project folder's, with hyphens for odd characters.
fn name_of(folder: &Path) -> Result<String, Problems> {
    // Links are not followed if it can be helped: `current` may lead to another release each day.
    let whole = match std::path::absolute(folder) {
        Ok(whole) if whole.is_dir() && !whole.iter().any(|part| part == "..") => Ok(whole),
        _ => folder.canonicalize(),
    };
    let whole = whole.map_err(|error| unreadable(folder, error))?;
    let is_own = OWN_FOLDERS.iter().any(|name| whole.ends_with(name));
    let project = whole.parent().filter(|_| is_own).unwrap_or(&whole);
    let file = project.join("package.json");
    let package = read(&file)?.map(|text| serde_json::from_str::<Value>(&text));
    let package = package.transpose().map_err(|error| unreadable(&file, error))?;
    let written = match package.as_ref().and_then(|package| package["name"].as_str()) {
        Some(name) => name.rsplit('/').next().unwrap_or(name).into(),
        None => project.file_name().unwrap_or_default().to_string_lossy(),
    };
    let words = written.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    Ok(words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-"))
}
