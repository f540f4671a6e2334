//! `drover validate`

use std::path::PathBuf;
use std::sync::Arc;

use drover_bot::{Bot, Examined, Hosts, Lack, Problem, Problems};
use drover_config::Config;
use serde_json::{Value, json};

use crate::error::{CliError, Exit};
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN};
use crate::view::units::counted;

/// They are about this machine's settings, and the bot may be meant for another's.
const OF_THE_MACHINE: [&str; 2] = ["model", "environment"];

#[derive(clap::Args)]
pub(super) struct Args {
    /// The bot's project
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Args {
    pub(super) async fn examine(&self, reporter: &mut Reporter) -> Result<Examined, CliError> {
        let (home, config) = reporter.load_config()?;
        let config = Arc::new(config);
        let hosts = Hosts::new(home.data_dir(), Arc::clone(&config));
        let examined = hosts.examine_folder(&self.dir).await;
        hosts.stop().await;
        let mut found = match examined {
            Ok(found) => found,
            Err(problems) => return Ok(Examined { problems, ..Examined::default() }),
        };
        let checked = check(&found.bot, &config, !found.problems.0.is_empty()).in_folder(&self.dir);
        for problem in checked.0 {
            let lacks_price = problem.lack.as_deref() == Some(&Lack::Price);
            match OF_THE_MACHINE.contains(&problem.field.as_str()) || lacks_price {
                true => found.warnings.push(problem),
                false => found.problems.0.push(problem),
            }
        }
        found.warnings.extend(drover_evals::cases::examine(&self.dir));
        Ok(found)
    }
}

/// Of a bot that did not load whole, what may only follow from that is left out.
fn check(bot: &Bot, config: &Config, is_partial: bool) -> Problems {
    let mut problems = bot.check(config).err().unwrap_or_default();
    let is_unloaded = |problem: &Problem| {
        let mut modules = bot.manifest.modules.iter();
        modules.any(|it| problem.lack.as_deref() == Some(&Lack::Tool(it.name.clone())))
    };
    problems.0.retain(|it| it.field != "model" || bot.spec.model.is_some());
    problems.0.retain(|it| !is_partial || it.field != "instructions" && !is_unloaded(it));
    problems
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let found = args.examine(&mut reporter).await?;
    report(&found, args.json, &mut reporter)
}

pub(super) fn report(
    found: &Examined,
    json: bool,
    reporter: &mut Reporter,
) -> Result<Exit, CliError> {
    let Examined { bot, problems: Problems(errors), warnings } = found;
    if json {
        let [of_errors, warnings] =
            [errors, warnings].map(|it| it.iter().map(to_json).collect::<Value>());
        let ok = errors.is_empty();
        let all = json!({"ok": ok, "name": bot.name, "errors": of_errors, "warnings": warnings});
        print_json(&all)?;
    } else {
        let mut lines: Vec<_> = errors.iter().flat_map(|it| show(it, true)).collect();
        lines.extend(warnings.iter().flat_map(|it| show(it, false)));
        let counts =
            format!("{}, {}.", counted(errors.len(), "error"), counted(warnings.len(), "warning"));
        lines.push(match errors.is_empty() {
            true => Line::of(GOOD, format!("{} is valid: ", bot.name)).and(PLAIN, counts),
            false => Line::of(BOLD, counts),
        });
        reporter.result(lines)?;
    }
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}

fn to_json(Problem { field, message, help, file, line, .. }: &Problem) -> Value {
    let (field, file) =
        (Some(field).filter(|it| !it.is_empty()), file.as_ref().map(|it| it.to_string_lossy()));
    json!({"file": file, "line": line, "field": field, "message": message, "help": help})
}

/// As compilers do, so that editors and CI can link to the place.
fn show(problem: &Problem, is_error: bool) -> Vec<Line> {
    let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = problem.file.as_ref().map(|file| format!("{}{line}: ", file.display()));
    let (style, word) = if is_error { (BAD, "error: ") } else { (CAUTION, "warning: ") };
    let said = Problem { file: None, help: None, ..problem.clone() }.to_string();
    let mut said = said.lines();
    let first = Line::of(BOLD, place.unwrap_or_default()).and(style, word);
    let first = first.and(PLAIN, said.next().unwrap_or_default());
    let more = said.chain(problem.help.iter().flat_map(|help| help.lines()));
    [first].into_iter().chain(more.map(|text| Line::of(DIM, format!("  {text}")))).collect()
}
