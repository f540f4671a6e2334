//! `drover tool`

use std::path::PathBuf;

use drover_automation::Mode;
use drover_config::most_similar;
use reqwest::Method;
use serde_json::{Value, json};

use crate::error::{CliError, Exit, delivered};
use crate::output::json_line;
use crate::reporter::Reporter;
use crate::stage::{Stage, StageOptions};
use crate::terminal::{harmless, write_stdout};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run one of a bot's own tools, with no model
    Call(Args),
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// The tool, by the name of its file
    name: String,
    /// Its input: a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = parse_input)]
    input: Value,
    /// Record its writes instead of making them, as an eval does
    #[arg(long)]
    dry_run: bool,
    /// The bot's project
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_input(text: &str) -> Result<Value, String> {
    let object = serde_json::from_str::<serde_json::Map<_, _>>(text);
    object
        .map(Value::from)
        .map_err(|error| format!(r#"{error}; write it like '{{"city": "Oslo"}}'"#))
}

pub(super) async fn execute(Command::Call(args): Command) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let (_, config) = reporter.load_config()?;
    let stage = Stage::start(StageOptions {
        mode: Mode::Trial { captured: args.dry_run },
        config: Some(config.without_models()),
        ..StageOptions::trial(&args.dir)
    })
    .await?;
    stage.warnings.iter().filter(|it| it.contains("secret")).for_each(|it| reporter.warn(it));
    let called = call(&stage, &args).await;
    let log = stage.runner.hosts().log(&stage.bot);
    stage.stop().await;
    log.after(0).into_iter().for_each(|line| reporter.note(line.text));

    let answer = called?;
    let text = match &answer["result"] {
        _ if args.json => json_line(&answer),
        Value::String(text) => format!("{}\n", harmless(text)),
        other => format!("{other:#}\n"),
    };
    delivered(write_stdout(&text))?;
    Ok(if answer["isError"] == true { Exit::Failed } else { Exit::Done })
}

async fn call(stage: &Stage, Args { name, input, .. }: &Args) -> Result<Value, CliError> {
    let store = stage.engine.store();
    let revision = store.bot(&stage.bot).await?.map_or(0, |record| record.revision);
    let bot = drover_bot::Bot::from(store.bot_revision(&stage.bot, revision).await?);
    if bot.manifest.tool(name).is_none() {
        let names = bot.manifest.tools.iter().map(|tool| tool.origin.name.as_str());
        let help = most_similar(name, names).map(|similar| format!("Did you mean `{similar}`?"));
        let help = help.unwrap_or_else(|| "`drover info` lists its tools.".to_owned());
        return Err(CliError::usage(format!("{} has no tool `{name}`", stage.bot), help));
    }
    let client = stage.client()?;
    let url = client.url(&["bots", &stage.bot, "v1", "tools", name], &[]);
    client.submit(Method::POST, url, &json!({ "input": input })).await
}
