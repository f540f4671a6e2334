//! `drover github`

use drover_config::{Config, Home};
use drover_connectors::github::setup::{self, Diagnosis, Level};
use serde_json::json;

use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::terminal::{BAD, CAUTION, GOOD, Line, Screen, write_stdout};
use crate::view::{Entry, Layout, units};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show how to connect a server to GitHub, and check the connection once it is made
    #[command(after_help = "It reads this machine's config.toml, and changes nothing.\n\
        Exit status: 0 ready, even with warnings; 1 not yet set up, or broken.")]
    Setup(SetupArgs),
    /// Send a running server the webhooks of a real pull request, or save them
    Replay(super::replay::Args),
}

#[derive(clap::Args)]
pub(super) struct SetupArgs {
    /// Repositories to check too
    #[arg(value_name = "OWNER/NAME")]
    repos: Vec<String>,
    /// The organization that is to own the App [default: your own account]
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(command: Command) -> Result<Exit, CliError> {
    match command {
        Command::Setup(args) => set_up(args).await,
        Command::Replay(args) => super::replay::execute("github", args).await,
    }
}

async fn set_up(args: SetupArgs) -> Result<Exit, CliError> {
    let home = Home::from_env()?;
    let config = Config::load(&home)?;
    let registration = setup::registration_url(&config, args.org.as_deref());
    let has_credential = config.github().app.is_some() || config.github().token_env.is_some();
    let found =
        if has_credential { setup::examine(&config, &args.repos).await } else { Vec::new() };
    let is_ready = has_credential && count(&found, Level::Problem) == 0;
    if args.json {
        let object = json!({"ok": is_ready, "registrationUrl": registration, "checks": found});
        print_json(&object)?;
    } else if has_credential {
        report(&config, &found)?;
    } else {
        delivered(write_stdout(&guide(&home, &config, &registration)))?;
    }
    Ok(if is_ready { Exit::Done } else { Exit::Failed })
}

fn guide(home: &Home, config: &Config, registration: &str) -> String {
    let (first, setting, note) = match setup::webhook_url(config) {
        Some(url) => (
            "Give it a name, and a long random webhook secret.",
            "webhook_secret_env = \"GITHUB_WEBHOOK_SECRET\"",
            format!("Set that variable to the secret. GitHub will send its events to {url}."),
        ),
        None => (
            "Give it a name.",
            "poll = \"1m\"",
            "This polls. If GitHub can reach the server, first set `public_url` under [server] and\n   \
             run this command again, to get webhooks instead."
                .to_owned(),
        ),
    };
    let (file, site) = (home.config_file(), &config.github().git_url);
    let file = file.display();
    format!(
        "Drover is not connected to {site}. To connect it as a GitHub App:

1. Open this page, which is filled in with what Drover needs. {first}

   {registration}

2. On the new App's page, generate a private key, and note the App ID.

3. Under \"Install App\", choose the repositories that Drover may work on.

4. Add this to {file}:

   [github]
   app_id = 123456
   private_key_file = \"/path/to/the-key.pem\"
   {setting}

   {note}

5. Run `drover github setup OWNER/NAME` to check it all.

To use a personal token instead, put `token_env = \"GITHUB_TOKEN\"` in place of the App's two lines.
For GitHub Enterprise, first put its address under [github] as `git_url`.
"
    )
}

fn report(config: &Config, found: &[Diagnosis]) -> Result<(), CliError> {
    let (mut screen, mut layout) = (Screen::stdout(), Layout::default());
    let ignored = config.warnings().iter().filter(|warning| warning.contains("`github."));
    let ignored: Vec<_> = ignored.cloned().map(Entry::Warning).collect();
    let verdict = match (count(found, Level::Problem), count(found, Level::Warning) + ignored.len())
    {
        (0, 0) => Line::of(GOOD, "Ready."),
        (0, count) => {
            Line::of(CAUTION, format!("Ready, with {}.", units::counted(count, "warning")))
        }
        _ => Line::of(BAD, "Not ready."),
    };
    let mut lines: Vec<_> = ignored.iter().flat_map(|entry| layout.lines(entry, &screen)).collect();
    for Diagnosis { level, message, help } in found {
        let entry = match level {
            Level::Good => {
                lines.push(Line::of(GOOD, message.as_str()));
                continue;
            }
            Level::Warning => {
                Entry::Warning(format!("{message}\n{}", help.as_deref().unwrap_or_default()))
            }
            Level::Problem => Entry::Error { message: message.clone(), help: help.clone() },
        };
        lines.extend(layout.lines(&entry, &screen));
    }
    delivered(screen.print(lines.into_iter().chain([Line::default(), verdict])))
}

fn count(found: &[Diagnosis], level: Level) -> usize {
    found.iter().filter(|diagnosis| diagnosis.level == level).count()
}
