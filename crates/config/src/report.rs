//! What was read, and what in it has no effect.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{ConfigError, Layer, Origin};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileRead {
    pub file: PathBuf,
    pub layer: Layer,
    /// One line on what it does.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub file: PathBuf,
    pub line: Option<usize>,
    pub key: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    /// Something will not do what its author meant.
    NotEnforced,
    /// Something is skipped until the repository is trusted.
    Untrusted,
    /// Harmless, and worth showing only to someone who asks.
    Note,
}

impl Warning {
    pub(crate) fn about(file: &Path, kind: WarningKind, message: impl AsRef<str>) -> Self {
        let message = printable(message.as_ref());
        Self { kind, file: file.to_owned(), line: None, key: None, message }
    }

    pub(crate) fn at(origin: &Origin, kind: WarningKind, message: impl AsRef<str>) -> Self {
        let (line, key) = (Some(origin.line), Some(printable(&origin.key)));
        let key = key.filter(|key| !key.is_empty());
        Self { line, key, ..Self::about(&origin.file, kind, message) }
    }

    /// For a file that is left out because of `error`.
    pub(crate) fn skipped(file: &Path, error: &ConfigError) -> Self {
        let (line, cause) = match error {
            ConfigError::Invalid { line, cause, .. } => (Some(*line), cause.clone()),
            ConfigError::UnreadableProjectFile { cause, .. } => (None, cause.to_string()),
            other => (None, other.to_string()),
        };
        let message = format!("not used: {cause}. {}", error.help().unwrap_or_default());
        Self { line, ..Self::about(file, WarningKind::NotEnforced, message) }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!("`{key}`: ")).unwrap_or_default();
        let file = printable(&self.file.to_string_lossy());
        write!(formatter, "{file}{line}: {key}{}", self.message)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub files: Vec<FileRead>,
    pub warnings: Vec<Warning>,
}

impl Report {
    pub(crate) fn read(&mut self, file: &Path, layer: Layer, summary: impl AsRef<str>) {
        let summary = printable(summary.as_ref());
        self.files.push(FileRead { file: file.to_owned(), layer, summary });
    }

    pub(crate) fn shadowed(&mut self, file: &Path, by: &Path) {
        let message = format!("not used, because {} takes its place", by.display());
        self.warnings.push(Warning::about(file, WarningKind::NotEnforced, message));
    }
}

/// Escapes what would let a file's text move the cursor, or hide or reorder a message.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        let invisible = matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || invisible {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
