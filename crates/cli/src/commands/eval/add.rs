//! `drover eval add`

use std::path::PathBuf;

use clap::ValueHint;
use drover_bot::{project_folder, write_files};
use drover_evals::cases::{Added, Addition, Episode, Replies, Suite};

use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const EXAMPLES: &str = "`drover automation history NAME` lists a bot's runs. Read the case before you commit it: it holds real text and code.

Example:
  drover eval add RUN --id missed-race --expect \"It reports the race in cart.js\"";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a case out of one of the bot's runs on the server in DROVER_URL
    #[command(after_help = EXAMPLES)]
    Add(Args),
}

#[derive(clap::Args)]
pub(super) struct Args {
    run: String,
    /// The case's id [default: the run's]
    #[arg(long)]
    id: Option<String>,
    /// What the bot should have done, in words for a judge; may be repeated
    #[arg(long, value_name = "TEXT")]
    expect: Vec<String>,
    /// A file or folder of the repository to bring along, beside those that changed; may be repeated
    #[arg(long, value_name = "PATH")]
    include: Vec<String>,
    /// The bot's project
    #[arg(long, default_value = ".", value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// The bot's name on the server [default: the project's]
    #[arg(long)]
    name: Option<String>,
}

pub(super) async fn execute(Command::Add(args): Command) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let ((_, config), client) = (reporter.load_config()?, Client::from_env()?);
    let id = args.id.as_deref().unwrap_or(&args.run);
    let is_plain = |part: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
    };
    if !id.split('/').all(is_plain) {
        let help = "Use letters, digits, hyphens and slashes, as in review/missed-race.";
        return Err(CliError::usage(format!("{id:?} cannot be the id of a case"), help));
    }
    let suite = Suite::open(&args.dir, config.clone(), Replies::Replayed).await?;
    let name = args.name.as_deref().unwrap_or(suite.bot());
    let url = client.url(&["v1", "automations", name, "episodes"], &[("run", Some(&args.run))]);
    let episodes: Vec<Episode> = client.read(client.get(url).await?["items"].take())?;
    let episode = episodes.first().ok_or_else(|| {
        let help = "A server keeps them for its `delivery_retention`. Write the case by hand.";
        CliError::failed("the server no longer has that run's delivery", help)
    })?;

    let wish = Addition { id, include: &args.include, criteria: &args.expect };
    let added = episode.as_case(&config, wish).await.map_err(|cause| CliError {
        exit: Exit::Failed,
        message: format!("cannot make a case of that run: {cause}"),
        help: None,
    })?;
    let (Added { files, warnings, is_unfinished }, project) = (added, project_folder(&args.dir));
    let paths: Vec<_> = files.iter().map(|(path, _)| project.join(path)).collect();
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let message = format!("{} exists already", taken.display());
        return Err(CliError::usage(message, "Give the case another --id."));
    }
    write_files(&project, files.iter().map(|(path, text)| (path.as_str(), text.as_bytes())))
        .map_err(|error| CliError::io("write the case", &error))?;
    warnings.into_iter().for_each(|warning| reporter.warn(warning));
    paths.iter().for_each(|path| reporter.note(format!("Wrote {}.", path.display())));
    let first =
        if is_unfinished { "Say in it what to expect, and remove its `skip`. " } else { "" };
    reporter.note(format!("{first}To run it: drover eval {id}"));
    Ok(Exit::Done)
}
