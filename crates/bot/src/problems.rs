//! What is wrong with a definition, field by field.

use std::fmt;
use std::path::PathBuf;

use drover_config::most_similar;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `triggers[0].schedule`. Empty where it is about a whole file.
    pub field: String,
    pub message: String,
    pub help: Option<String>,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub lack: Option<Box<Lack>>,
}

/// What would put a problem right, and may only be missing here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Price,
    Tool(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl Problem {
    pub fn new(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            field: field.into(),
            message: message.to_string(),
            help: None,
            file: None,
            line: None,
            lack: None,
        }
    }

    #[must_use]
    pub fn with_help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }
}

impl Problems {
    pub(crate) fn add_lack(&mut self, lack: Lack, field: String, message: String, help: String) {
        self.0.push(Problem {
            lack: Some(lack.into()),
            ..Problem::new(field, message).with_help(help)
        });
    }

    pub fn add(&mut self, field: impl Into<String>, message: impl fmt::Display, help: &str) {
        self.0.push(Problem::new(field, message).with_help(help.to_owned()));
    }

    /// Takes in the problems of the table at `parent`.
    pub(crate) fn add_below(&mut self, parent: &str, problems: Self) {
        let below =
            |problem: Problem| Problem { field: format!("{parent}.{}", problem.field), ..problem };
        self.0.extend(problems.0.into_iter().map(below));
    }

    /// `value`, if there is none.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
            write!(formatter, "{}{line}: ", file.display())?;
        }
        if !self.field.is_empty() {
            write!(formatter, "`{}`: ", self.field)?;
        }
        write!(formatter, "{}", self.message)?;
        self.help.iter().try_for_each(|help| write!(formatter, ". {help}"))
    }
}

/// A line for each.
impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

/// The likeliest of `known` for what was written, or else all of them.
pub(crate) fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match most_similar(written, known.iter().copied()) {
        Some(similar) => format!("Did you mean `{similar}`?"),
        None if known.is_empty() => "Remove it.".to_owned(),
        None => format!("Use one of {}.", known.join(", ")),
    }
}
