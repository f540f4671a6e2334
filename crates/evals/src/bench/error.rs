//! Why a bench could not start or be recorded. What goes wrong in one trial is that trial's result.

use std::io;
use std::path::{Path, PathBuf};

use drover_runner::RunError;

const SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error("cannot read the tasks in {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{} holds no tasks", .0.display())]
    NoTasks(PathBuf),
    #[error("nothing was run, because of {}:{}", file.display(), listed(lines))]
    BadLines { file: PathBuf, lines: Vec<(usize, String)> },
    #[error("{} cannot be hidden from the agents, so it cannot hold the results", .0.display())]
    Exposed(PathBuf),
    #[error("another `drover bench` is writing to {}", .0.display())]
    Busy(PathBuf),
    #[error("the results in {} were made with other settings: {differences}", folder.display())]
    OtherTerms { folder: PathBuf, differences: String },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot learn what earlier trials have spent: {0}")]
    Unaccounted(String),
    #[error(transparent)]
    Run(#[from] RunError),
}

impl BenchError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Unreadable { .. } | Self::NoTasks(_) | Self::BadLines { .. } => {
                r#"Each line is one task, in UTF-8: {"id": "fix-sum", "repo": "../shop", "ref": "main", "prompt": "...", "check": "make test"}"#
            }
            Self::Exposed(_) => "Give --out a folder of its own.",
            Self::Busy(_) => "Wait for it, or choose another folder with --out.",
            Self::OtherTerms { .. } => {
                "Repeat them to go on, or start afresh in another folder with --out."
            }
            Self::Io { .. } => "Check that you may write there, and that the disk is not full.",
            Self::Unaccounted(_) => "Run the same command again once that is mended.",
            Self::Run(error) => return error.help(),
        };
        Some(help.to_owned())
    }

    /// Whether the tasks or the options are at fault.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Run(error) => error.is_usage(),
            Self::Busy(_) | Self::Io { .. } | Self::Unaccounted(_) => false,
            _ => true,
        }
    }
}

fn listed(lines: &[(usize, String)]) -> String {
    let more = (lines.len() > SHOWN).then(|| format!("\n  and {} more", lines.len() - SHOWN));
    let shown = lines.iter().take(SHOWN).map(|(line, cause)| format!("\n  line {line}: {cause}"));
    shown.chain(more).collect()
}

/// Adds the path to a system error.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> BenchError {
    move |cause| BenchError::Io { path: path.to_owned(), cause }
}
