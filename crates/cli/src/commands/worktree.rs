//! `drover worktree`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::ValueHint;
use drover_workspace::{Applied, Changes, Checkout, Name, Removed, Worktree, Worktrees};
use serde_json::{Value, json};

use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen};
use crate::view::{patch_lines, table, units};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    /// A folder of the repository [default: the current one]
    #[arg(long, global = true, alias = "workspace")]
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List this repository's worktrees, the oldest first
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print all that was changed in a worktree, committed or not
    Diff { name: String },
    /// Merge a worktree's changes into the files of the checkout that it came from
    Apply { name: String },
    /// Delete worktrees and their branches
    #[command(alias = "rm")]
    Remove {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Also where that loses work
        #[arg(short, long)]
        force: bool,
    },
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let (home, config) = reporter.load_config()?;
    let folder = super::workspace_or_current(args.cwd.as_deref())?;
    let checkout = Checkout::find(&folder).await?;
    let worktrees = drover_runner::worktrees(&home, &config);
    let mut shelf = Shelf { worktrees, checkout, reporter };
    let done = match args.command {
        Command::List { json } => shelf.list(json).await.map(|()| Exit::Done),
        Command::Diff { name } => shelf.diff(&name).await.map(|()| Exit::Done),
        Command::Apply { name } => shelf.apply(&name).await.map(|()| Exit::Done),
        Command::Remove { names, force } => shelf.remove_all(&names, force).await,
    };
    if let Some(warning) = shelf.worktrees.confinement().warning() {
        shelf.reporter.warn(warning);
    }
    done
}

/// One repository's worktrees.
struct Shelf {
    worktrees: Worktrees,
    checkout: Checkout,
    reporter: Reporter,
}

impl Shelf {
    fn get(&self, name: &str) -> Result<Worktree, CliError> {
        Ok(self.worktrees.get(&self.checkout, &name.parse::<Name>()?)?)
    }

    async fn list(&mut self, json: bool) -> Result<(), CliError> {
        let mut listed = Vec::new();
        for worktree in self.worktrees.list(&self.checkout)? {
            let changes = match self.worktrees.changes(&worktree).await {
                Err(error) if worktree.exists() => {
                    self.reporter.warn(format!("{}: {error}", worktree.name));
                    None
                }
                changes => changes.ok(),
            };
            listed.push((status(&worktree, changes.as_ref()), worktree, changes));
        }
        if json {
            let objects = listed.iter().map(|(status, worktree, changes)| {
                let mut object = to_json(worktree, changes.as_ref());
                object["status"] = json!(status);
                object
            });
            return print_json(&objects.collect());
        }
        if listed.is_empty() {
            self.reporter.note("No worktrees here. Start one with `drover run --worktree`.");
            return Ok(());
        }
        let titles = ["NAME", "STATUS", "CHANGES", "MADE", "FOLDER"].map(|it| Line::of(BOLD, it));
        let rows = listed.iter().map(|(status, worktree, changes)| {
            let is_settled = matches!(*status, "applied" | "unchanged");
            [
                Line::of(ACCENT, worktree.name.as_str()),
                Line::of(if is_settled { GOOD } else { CAUTION }, status),
                size(changes.as_ref()),
                Line::of(PLAIN, units::ago(worktree.created_at)),
                Line::of(DIM, units::folder(&worktree.path)),
            ]
        });
        let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
        delivered(Screen::stdout().print(table(&rows)))
    }

    async fn diff(&self, name: &str) -> Result<(), CliError> {
        let is_for_a_person = io::stdout().is_terminal();
        let patch = self.worktrees.patch(&self.get(name)?, !is_for_a_person).await?;
        delivered(if is_for_a_person {
            Screen::stdout().print(patch_lines(&String::from_utf8_lossy(&patch)))
        } else {
            // Byte for byte, for `git apply`.
            io::stdout().write_all(&patch).and_then(|()| io::stdout().flush())
        })
    }

    async fn apply(&mut self, name: &str) -> Result<(), CliError> {
        let mut worktree = self.get(name)?;
        let applied = self.worktrees.apply(&mut worktree).await?;
        delivered(Screen::stdout().print(applied_lines(&applied)))?;
        let Applied { written, deleted, nested } = applied;
        for path in nested {
            let path = worktree.path.join(path);
            self.reporter.warn(format!(
                "{} is a repository of its own, and its changes stay there",
                path.display()
            ));
        }
        let origin = units::folder(&worktree.origin);
        self.reporter.note(match written.len() + deleted.len() {
            0 => format!("Nothing to apply: {name} has no change that {origin} lacks."),
            count => format!(
                "Applied {} to {origin}, unstaged. `drover worktree remove {name}` clears up.",
                units::counted(count, "file")
            ),
        });
        Ok(())
    }

    /// One that must stay does not keep the others.
    async fn remove_all(&mut self, names: &[String], force: bool) -> Result<Exit, CliError> {
        let mut all = names.iter().map(|name| self.get(name)).collect::<Result<Vec<_>, _>>()?;
        // Git is asked from the current folder until the last.
        all.sort_by_key(|it| (it.path == self.checkout.root(), it.name.clone()));
        all.dedup_by_key(|it| it.name.clone());
        let mut exit = Exit::Done;
        for worktree in all {
            let (name, branch) = (&worktree.name, worktree.name.branch());
            match self.worktrees.remove(&self.checkout, &worktree, force).await {
                Ok(removed) => self.reporter.note(match removed {
                    Removed::WithBranch => format!("Removed {name}."),
                    Removed::WithCommits(last) => {
                        format!("Removed {name}. Its last commit was {last}.")
                    }
                    Removed::KeepingBranch => {
                        format!("Removed {name}. Its commits stay on the branch {branch}.")
                    }
                }),
                Err(error) => {
                    self.reporter.error(&error.into());
                    exit = Exit::Failed;
                }
            }
        }
        Ok(exit)
    }
}

fn status(worktree: &Worktree, changes: Option<&Changes>) -> &'static str {
    match changes {
        _ if !worktree.exists() => "missing",
        _ if worktree.is_in_use() => "working",
        None => "unreadable",
        Some(changes) if changes.files.is_empty() && changes.nested.is_empty() => "unchanged",
        Some(changes) if changes.applied => "applied",
        Some(_) => "changed",
    }
}

/// "2 files +10 -3".
pub(super) fn size(changes: Option<&Changes>) -> Line {
    match changes {
        None => Line::of(DIM, "unknown"),
        Some(changes) if changes.files.is_empty() => Line::of(DIM, "none"),
        Some(changes) => {
            let (added, removed) = changes.lines();
            let files = Line::of(PLAIN, units::counted(changes.files.len(), "file"));
            files.and(GOOD, format!(" +{added}")).and(BAD, format!(" -{removed}"))
        }
    }
}

pub(super) fn to_json(worktree: &Worktree, changes: Option<&Changes>) -> Value {
    let changes = changes.map(|changes| {
        let (added, removed) = changes.lines();
        let files: Vec<_> = changes.files.iter().map(|it| it.path.to_string_lossy()).collect();
        json!({ "files": files, "added": added, "removed": removed })
    });
    json!({
        "name": worktree.name,
        "branch": worktree.name.branch(),
        "path": worktree.path.to_string_lossy(),
        "origin": worktree.origin.to_string_lossy(),
        "base": worktree.base,
        "created_at": worktree.created_at,
        "changes": changes,
    })
}

pub(super) fn applied_lines(applied: &Applied) -> impl Iterator<Item = Line> {
    let line =
        |style, verb, path: &PathBuf| Line::of(style, verb).and(PLAIN, path.display().to_string());
    let written = applied.written.iter().map(move |path| line(GOOD, "wrote    ", path));
    written.chain(applied.deleted.iter().map(move |path| line(BAD, "deleted  ", path)))
}
