//! `drover eval`

mod add;
mod display;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use clap::{Parser, ValueHint, value_parser};
use drover_evals::cases::{Artifacts, EvalError, Options, Replies, Suite};

use self::display::Display;
use super::amounts::milliseconds;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::signals::Signals;

const EXAMPLES: &str = "The cases are in evals/**/*.eval.toml and evals/**/*.eval.ts. The bot's writes are captured, not made.

Examples:
  drover eval review --tag smoke
  drover eval --record                       # commit evals/recordings
  drover eval --replay --junit results.xml   # in CI, with no key

Exit status: 0 all passed; 1 some failed or were skipped; 2 no eval matches, or the folder is wrong;
130 interrupted.";

#[derive(Parser)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<add::Command>,
    /// Only the cases with these ids, and those below them
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only the cases with one of these tags; may be repeated
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// The bot's project
    #[arg(long, default_value = ".", value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// Show the cases, and run nothing
    #[arg(long)]
    list: bool,
    /// Save the models' replies in evals/recordings
    #[arg(long, conflicts_with = "replay")]
    record: bool,
    /// Use the saved replies, and no model
    #[arg(long)]
    replay: bool,
    /// Also fail a case that misses an "at least" threshold
    #[arg(long)]
    strict: bool,
    /// Let a skipped case pass
    #[arg(long)]
    allow_skipped: bool,
    /// For a case with no limit of its own [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = milliseconds, help_heading = "Limits")]
    timeout: Option<u64>,
    #[arg(long, hide = true, conflicts_with = "timeout", value_parser = value_parser!(u64).range(1..))]
    timeout_ms: Option<u64>,
    /// How many cases run at once [default: 4]
    #[arg(short = 'j', long, value_name = "COUNT", help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u8).range(1..=200))]
    max_concurrency: Option<u8>,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    junit: Option<PathBuf>,
    /// The folder for the results and transcripts [default: .drover/evals in the project]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Output")]
    artifacts: Option<PathBuf>,
    /// Write no such folder
    #[arg(long, conflicts_with = "artifacts", help_heading = "Output")]
    no_artifacts: bool,
    /// Leave out the reporters that the eval files name
    #[arg(long, help_heading = "Output")]
    skip_report: bool,
    /// Show every check and the whole transcript of each case
    #[arg(short, long, help_heading = "Output")]
    verbose: bool,
    /// Print the results as a JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Nothing is streamed in any case.
    #[arg(long, hide = true)]
    no_stream: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    if let Some(command) = args.command {
        return add::execute(command).await;
    }
    let mut reporter = Reporter::new(args.json);
    let (_, config) = reporter.load_config()?;
    let replies = match (args.record, args.replay || args.list) {
        (_, true) => Replies::Replayed,
        (true, _) => Replies::Recorded,
        _ => Replies::Live,
    };
    let signals = Signals::listen()?;
    let opening = signals.leaving().run_until_cancelled(Suite::open(&args.dir, config, replies));
    let Some(suite) = opening.await.transpose()? else { return Ok(Exit::Interrupted) };
    suite.warnings.iter().for_each(|warning| reporter.warn(warning.to_string()));
    let cases = suite.select(&args.ids, &args.tags)?;
    let mut display = Display { reporter, json: args.json, verbose: args.verbose };
    if args.list {
        return display.list(&cases).map(|()| Exit::Done);
    }

    crate::serving::widen_limits();
    let options = Options {
        timeout: args.timeout.or(args.timeout_ms).map(Duration::from_millis),
        max_concurrency: args.max_concurrency.map(usize::from),
        strict: args.strict,
        allow_skipped: args.allow_skipped,
        junit: args.junit,
        artifacts: match args.artifacts {
            Some(dir) => Artifacts::In(dir),
            None if args.no_artifacts => Artifacts::Nowhere,
            None => Artifacts::Usual,
        },
        skip_reporters: args.skip_report,
    };
    let display = Mutex::new(display);
    let display = || display.lock().unwrap_or_else(PoisonError::into_inner);
    let results = suite.run(&cases, &options, &|it| display().case(it), signals.leaving()).await?;
    display().conclude(&results)?;
    Ok(match results.summary.ok {
        true => Exit::Done,
        false if results.summary.unfinished > 0 => Exit::Interrupted,
        false => Exit::Failed,
    })
}

/// Runs all of a project's evals, and fails unless they pass.
pub(crate) async fn require(dir: &Path, replay: bool) -> Result<(), CliError> {
    let args = Args { dir: dir.to_owned(), replay, ..Args::parse_from(["eval"]) };
    match execute(args).await? {
        Exit::Done => Ok(()),
        exit => Err(CliError { exit, message: "the evals did not pass".to_owned(), help: None }),
    }
}

impl From<EvalError> for CliError {
    fn from(error: EvalError) -> Self {
        let exit = match error {
            EvalError::Host(_) | EvalError::Unwritable { .. } => Exit::Failed,
            _ => Exit::Usage,
        };
        Self { exit, message: error.to_string(), help: error.help() }
    }
}
