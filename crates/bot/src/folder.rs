//! A bot as files on a disk.

use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_config::{check_toml_depth, read_text_file};
use drover_protocol::BotSpec;
use serde_json::Value;
use tempfile::TempDir;

use crate::fields::{from_toml, read_spec};
use crate::places::line_at;
use crate::{Bot, Problem, Problems};

pub(crate) const INSTRUCTIONS: &str = "instructions.md";
pub(crate) const SETTINGS: &str = "agent.toml";
/// What a project calls its bot's folder, now and formerly.
pub(crate) const OWN_FOLDERS: [&str; 2] = ["bot", "agent"];

impl Bot {
    /// Each by its path within the bot's folder.
    pub fn texts(&self) -> [(&'static str, String); 2] {
        [(INSTRUCTIONS, self.instructions.clone()), (SETTINGS, self.settings_text())]
    }

    /// Writes `dir/bot`, and a package.json if the folder alone would give it another name.
    pub fn export(&self, dir: &Path) -> io::Result<PathBuf> {
        let folder = dir.join(OWN_FOLDERS[0]);
        fs::create_dir_all(dir)?;
        fs::create_dir(&folder)?;
        if self.files.is_empty() {
            self.texts().iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        } else {
            let own = self.files.own_folder();
            write_files(&folder, self.files.below(own))?;
            let is_new = |path: &str| !path.starts_with(own) && !dir.join(path).exists();
            write_files(dir, self.files.iter().filter(|(path, _)| is_new(path)))?;
        }
        let package = dir.join("package.json");
        if name_of(&folder).as_ref() != Ok(&self.name) && !package.exists() {
            let text = serde_json::json!({ "name": self.name, "private": true });
            fs::write(package, format!("{text:#}\n"))?;
        }
        Ok(folder)
    }
}

/// A temporary folder that other users cannot enter.
pub fn private_folder(prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(fs::Permissions::from_mode(0o700)).tempdir()
}

/// Writes each below `folder`. One that begins with `#!` can be run.
pub fn write_files<'a>(
    folder: &Path,
    files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) -> io::Result<()> {
    for (path, bytes) in files {
        let file = folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        let mut options = fs::OpenOptions::new();
        options.write(true).create(true).truncate(true);
        options.mode(if bytes.starts_with(b"#!") { 0o777 } else { 0o666 });
        io::Write::write_all(&mut options.open(file)?, bytes)?;
    }
    Ok(())
}

pub(crate) fn parse(text: &str) -> Result<BotSpec, Problems> {
    check_toml_depth(text).map_err(|error| Problem {
        line: Some(line_at(text, error.offset)),
        ..Problem::new("", error.to_string())
    })?;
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

pub(crate) fn unreadable(file: &Path, cause: impl std::fmt::Display) -> Problems {
    let problem = Problem::new("", format!("cannot be read: {cause}"));
    Problem { file: Some(file.to_owned()), ..problem }.into()
}

pub(crate) fn own_folder(dir: &Path) -> PathBuf {
    let mut below = OWN_FOLDERS.iter().map(|name| dir.join(name));
    below.find(|folder| folder.is_dir()).unwrap_or_else(|| dir.to_owned())
}

/// Its package's without the scope, else its project folder's, with hyphens for odd characters.
pub(crate) fn name_of(folder: &Path) -> Result<String, Problems> {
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
