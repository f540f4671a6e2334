//! `drover bench`

mod display;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ValueHint, value_parser};
use drover_evals::bench::{Arena, Bench, BenchError, Defaults, Local, Status, Tasks, Terms};
use drover_protocol::Limits;
use drover_runner::Runner;

use self::display::Display;
use super::amounts::{dollars, milliseconds};
use crate::client::Client;
use crate::cloud::ServerArena;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;
use crate::signals::Signals;

const FRAME: Duration = Duration::from_millis(200);

const EXAMPLES: &str = r#"Each line of TASKS is one task; SWE-bench's field names are read too:
  {"id": "sum", "repo": "../shop", "ref": "main", "prompt": "Fix the sum.", "check": "make test"}

Examples:
  drover bench tasks.jsonl --model lab/coder --model lab/other --trials 3 --max-cost 20
  drover bench tasks.jsonl --cloud --jobs 16

The same command resumes a bench, and retries what the infrastructure failed.

Exit status: 0 every trial has its result, passed or not; 1 some have none; 2 wrong usage or tasks;
130 interrupted."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A JSON Lines file of tasks
    #[arg(value_hint = ValueHint::FilePath)]
    tasks: PathBuf,
    /// A model to score; may be repeated [default: the configured one]
    #[arg(short, long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    model: Vec<String>,
    /// How often each model tries each task
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    trials: u32,
    /// How many trials run at once
    #[arg(short, long, alias = "parallel", value_name = "COUNT", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    jobs: u16,
    /// Prepares a checkout, for tasks with no `setup` of their own
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    setup: Option<String>,
    /// Succeeds if the work is good, for tasks with no `check` of their own
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    check: Option<String>,
    /// Give each model the tools that config.toml names for it, not the same ones
    #[arg(long)]
    tuned: bool,

    /// Stop the bench at this cost, all trials together; the models need prices
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    max_cost: Option<f64>,
    /// Stop a trial's agent at this cost
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    #[arg(allow_negative_numbers = true)]
    max_trial_cost: Option<f64>,
    /// Stop a trial's agent after this long
    #[arg(long, value_name = "TIME", value_parser = milliseconds, default_value = "30m")]
    #[arg(help_heading = "Limits")]
    timeout: u64,
    /// Fail a check that takes longer
    #[arg(long, value_name = "TIME", value_parser = milliseconds, default_value = "30m")]
    #[arg(help_heading = "Limits")]
    check_timeout: u64,

    /// The folder for the results [default: beside TASKS, named like tasks-results]
    #[arg(short, long, alias = "output", value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(help_heading = "Output")]
    out: Option<PathBuf>,
    /// Print the results as a JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,

    /// Have the agents work on the server at DROVER_URL; checks still run here
    #[arg(long, help_heading = "Server")]
    cloud: bool,
    /// One of the server's environments
    #[arg(long, value_name = "NAME", requires = "cloud", help_heading = "Server")]
    environment: Option<String>,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(args.json);
    let defaults = Defaults { setup: args.setup.as_deref(), check: args.check.as_deref() };
    let tasks = Tasks::read(&args.tasks, defaults)?;
    tasks.warnings.iter().for_each(|warning| reporter.warn(warning));
    let (home, config) = reporter.load_config()?;
    let runner = Runner::open(home, config).await?;
    let exit = bench(&args, &tasks, &runner, &RefCell::new(Display::new(reporter))).await;
    runner.close().await;
    exit
}

async fn bench(
    args: &Args,
    tasks: &Tasks,
    runner: &Runner,
    display: &RefCell<Display>,
) -> Result<Exit, CliError> {
    let client = args.cloud.then(|| Client::tagged("bench")).transpose()?;
    let (environment, tell) = (args.environment.as_deref(), &|it| display.borrow_mut().tell(&it));
    let server = client.map(|client| ServerArena { client, runner, environment, tell });
    let models = vet_models(args, runner, server.as_ref()).await?;
    let local = Local(runner);
    let out = args.out.clone().unwrap_or_else(|| tasks.default_output());
    let bench = Bench {
        runner,
        arena: server.as_ref().map_or(&local as &dyn Arena, |server| server),
        tasks,
        models: &models,
        trials: args.trials,
        jobs: args.jobs.into(),
        terms: Terms {
            timeout_ms: args.timeout,
            max_trial_cost: args.max_trial_cost,
            tuned: args.tuned,
            cloud: args.cloud,
            environment: args.environment.clone(),
        },
        check_timeout: Duration::from_millis(args.check_timeout),
        max_cost: args.max_cost,
        github_url: &runner.config().github().git_url,
        out: &out,
        watch: &|progress| display.borrow_mut().hear(progress),
    };

    let signals = Signals::listen()?;
    let cancel = signals.leaving();
    let (mut running, mut frames) = (Box::pin(bench.run(cancel)), tokio::time::interval(FRAME));
    let results = loop {
        tokio::select! {
            results = &mut running => break results,
            _ = frames.tick() => display.borrow_mut().draw(cancel.is_cancelled()),
        }
    };
    display.borrow_mut().clear();
    let results = results?;
    display.borrow_mut().conclude(&results, &out, args.json)?;
    Ok(match results.count(Status::Error) + results.count(Status::Unfinished) {
        0 => Exit::Done,
        _ if cancel.is_cancelled() => Exit::Interrupted,
        _ => Exit::Failed,
    })
}

async fn vet_models(
    args: &Args,
    runner: &Runner,
    server: Option<&ServerArena<'_>>,
) -> Result<Vec<String>, CliError> {
    let limits =
        Limits { max_cost_usd: args.max_cost.or(args.max_trial_cost), ..Limits::default() };
    let named = args.model.iter().map(|name| Some(name.trim()));
    let mut models = Vec::new();
    for name in named.chain(args.model.is_empty().then_some(None)) {
        let model = match server {
            Some(server) => server.vet_model(name).await?,
            None => runner.vet_model(name, limits, &[]).map_err(|error| match error {
                // The usual advice names an option that only `drover run` has.
                error @ drover_runner::RunError::Unpriced(_) => CliError::usage(
                    error,
                    "Give it a `price` under [models] in config.toml, or set no limit on cost.",
                ),
                error => error.into(),
            })?,
        };
        if models.contains(&model) {
            let help = "Use --trials to have a model try each task several times.";
            return Err(CliError::usage(format!("{model} is named twice"), help));
        }
        models.push(model);
    }
    Ok(models)
}

impl From<BenchError> for CliError {
    fn from(error: BenchError) -> Self {
        if let BenchError::Run(error) = error {
            return error.into();
        }
        let exit = if error.is_usage() { Exit::Usage } else { Exit::Failed };
        Self { exit, message: error.to_string(), help: error.help() }
    }
}
