//! `drover demo --web`: a server of its own, on which a bot reviews a sample pull request.

use std::path::Path;
use std::sync::Arc;

use drover_automation::Mode;
use drover_bot::{Template, write_files};
use drover_config::{Config, Environment, Home};
use drover_evals::cases::SamplePullRequest;
use drover_model::Model;
use drover_runner::Runner;
use drover_server::Demo;

use super::review;
use super::script::{self, Script};
use crate::browser::open_browser;
use crate::error::{CliError, Exit, delivered};
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::stage::{Site, Stage};
use crate::terminal::{self, write_stdout};

const BOT: &str = "pr-reviewer";

pub(super) async fn execute() -> Result<Exit, CliError> {
    let (mut reporter, signals) = (Reporter::new(false), Signals::listen()?);
    let (stage, _forge) = start().await?;
    let attending = async {
        delivered(write_stdout(&format!("Listening on {}\n", stage.url)))?;
        reporter.note(format!("In this demo, {}", super::SCRIPTED));
        reporter.note("Open that address and fire the event. Ctrl-C ends it, and leaves no files.");
        if terminal::is_interactive() {
            open_browser(&stage.url);
        }
        signals.leaving().cancelled().await;
        Ok(Exit::Done)
    };
    let exit = attending.await;
    stage.stop().await;
    exit
}

async fn start() -> Result<(Stage, SamplePullRequest), CliError> {
    let site = Site::open(None)?;
    let (scratch, home) = (site.scratch().to_owned(), Home::at(site.scratch().join("home")));
    // None of the user's keys or tokens, so that it can reach no model and no service.
    let path: Environment = std::env::var_os("PATH").map(|it| ("PATH", it)).into_iter().collect();
    let mut config = Config::load_with(&home, path)?.without_models();
    let project = scratch.join(BOT);
    let mut bot = write_bot(&project).map_err(|error| CliError::io("write the bot", &error))?;
    let forge = SamplePullRequest::serve(review::fixture(), &scratch, &mut bot, &mut config).await;
    let forge = forge.map_err(|error| {
        CliError::failed(error, "The demo needs git on the PATH, and a TMPDIR to write to.")
    })?;

    let model: Arc<dyn Model> = Arc::new(Script::new(review::step, true));
    let runner = Runner::open(home, config).await?.served_at(site.address);
    let runner = runner.with_models(Arc::new(move |_| Ok(Arc::clone(&model))));
    let mode = Mode::Trial { captured: true };
    let core = drover_automation::Stage::start(runner, bot, &project, mode).await?;
    let demo = Demo {
        bot: BOT.to_owned(),
        service: forge.service,
        event: forge.opened.clone(),
        path: review::CHANGED_FILE.to_owned(),
        patch: forge.diff[forge.diff.find("@@").unwrap_or_default()..].to_owned(),
    };
    Ok((Stage::serve(core, site, Some(demo)).await?, forge))
}

/// The template's bot, for the sample repository and the scripted model.
fn write_bot(project: &Path) -> std::io::Result<drover_bot::Bot> {
    let template = Template::named(BOT).ok_or(std::io::ErrorKind::NotFound)?;
    write_files(project, template.files.iter().map(|(path, text)| (*path, text.as_bytes())))?;
    let mut bot = template.bot().ok_or(std::io::ErrorKind::InvalidData)?;
    (bot.spec.repos, bot.spec.model) = (Vec::new(), Some(script::MODEL.to_owned()));
    // The script has no use for a budget in dollars, which would need a price.
    bot.spec.budget = Default::default();
    Ok(bot)
}
