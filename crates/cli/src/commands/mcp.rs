//! `drover mcp`

use std::io::{IsTerminal, stderr, stdin};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueHint;
use drover_config::{McpServer, Settings};
use drover_runner::{Attendant, Login, Logins, McpError, Offer, load_settings, survey_mcp};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::browser::open_browser;
use crate::error::{CliError, Exit, delivered};
use crate::output::json_line;
use crate::reporter::Reporter;
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen, write_stdout};
use crate::view::units;

const LOGIN_LIMIT: Duration = Duration::from_secs(10 * 60);

type Report = (McpServer, Result<Offer, McpError>);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder whose settings apply [default: the current one]
    #[arg(long, global = true, alias = "workspace", value_name = "DIR")]
    #[arg(value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Connect to every server, and show its tools or what is wrong
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Log in to a server with OAuth
    Login {
        /// Its name in mcp.json
        name: String,
        /// The loopback port to be redirected to [default: any free one]
        #[arg(long)]
        port: Option<u16>,
        /// Only print the page's address
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget the login to a server
    Logout {
        /// Its name in mcp.json
        name: String,
    },
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let workspace = super::workspace_or_current(args.cwd.as_deref())?;
    let (home, config) = Reporter::new(false).load_config()?;
    let settings = load_settings(&home, &config, &workspace, false, &Attendant::default()).await?;
    let (settings, logins) = (Arc::new(settings), Logins::new(home.data_dir()));
    let said = match args.command {
        Command::List { json } => return list(&survey_mcp(&home, &config, &settings).await?, json),
        Command::Login { name, port, no_browser } => {
            let server = named(&settings, &name)?;
            let login = logins.begin(&settings, server, port.unwrap_or_default()).await?;
            login.finish(&consent(&login, no_browser).await?).await?;
            format!("Logged in to {name}.")
        }
        Command::Logout { name } => {
            if logins.forget(&settings, named(&settings, &name)?).await? {
                format!("Logged out of {name}.")
            } else {
                format!("There was no login to {name}.")
            }
        }
    };
    delivered(Screen::stdout().print([Line::of(PLAIN, said)])).map(|()| Exit::Done)
}

fn list(reports: &[Report], json: bool) -> Result<Exit, CliError> {
    delivered(if json {
        write_stdout(&json_line(&reports.iter().map(to_json).collect()))
    } else if reports.is_empty() {
        Screen::stdout().print([Line::of(PLAIN, "No MCP servers. Add them to .cursor/mcp.json.")])
    } else {
        Screen::stdout().print(reports.iter().flat_map(to_lines))
    })?;
    let is_missing = |(server, offer): &Report| server.required && offer.is_err();
    Ok(if reports.iter().any(is_missing) { Exit::Failed } else { Exit::Done })
}

fn status(offer: &Result<Offer, McpError>) -> &'static str {
    match offer {
        Ok(_) => "ready",
        Err(error) if error.needs_login() => "unauthorized",
        Err(error) if error.is_untrusted() => "untrusted",
        Err(_) => "failed",
    }
}

fn to_json((server, offer): &Report) -> Value {
    let error = offer.as_ref().err();
    json!({
        "name": server.name,
        "file": server.origin.file.to_string_lossy(),
        "required": server.required,
        "status": status(offer),
        "offers": offer.as_ref().ok(),
        "error": error.map(ToString::to_string),
        "help": error.and_then(McpError::help),
    })
}

fn to_lines((server, offer): &Report) -> Vec<Line> {
    let (style, details) = match offer {
        Ok(Offer { tools, resources, prompts }) => {
            let tools = if tools.is_empty() { "none".to_owned() } else { tools.join(", ") };
            let resources = if *resources { "\nIt has resources." } else { "" };
            let prompts = if *prompts { "\nIt has prompts." } else { "" };
            (GOOD, format!("Tools: {tools}{resources}{prompts}"))
        }
        Err(error) => {
            let style = if server.required { BAD } else { CAUTION };
            (style, format!("{error}\n{}", error.help().unwrap_or_default()))
        }
    };
    let heading = Line::of(BOLD, &server.name).and(style, format!("  {}  ", status(offer)));
    let heading = heading.and(DIM, units::folder(&server.origin.file));
    let details = details.lines().map(|line| Line::of(PLAIN, format!("  {line}")));
    [heading].into_iter().chain(details).collect()
}

pub(super) fn named<'a>(settings: &'a Settings, name: &str) -> Result<&'a McpServer, CliError> {
    if let Some(server) = settings.mcp_servers().iter().find(|it| it.name == name) {
        return Ok(server);
    }
    Err(if settings.untrusted_mcp_servers().iter().any(|it| it.name == name) {
        let message =
            format!("the MCP server `{name}` belongs to a repository that is not trusted");
        CliError::usage(message, "Read its files, then run `drover trust`.")
    } else {
        CliError::usage(format!("there is no MCP server `{name}`"), "See `drover mcp list`.")
    })
}

/// Sends a person to the page, and returns the address that their browser ended up at.
pub(super) async fn consent(login: &Login, no_browser: bool) -> Result<String, CliError> {
    let say = |text: &str| drop(Screen::stderr().print(text.lines().map(|it| Line::of(PLAIN, it))));
    say(&format!(
        "Open this page to log in:\n\n{}\n\n\
         If the browser is on another machine, paste here the address that it ends up at.",
        login.url()
    ));
    if !no_browser && stderr().is_terminal() {
        open_browser(login.url());
    }
    let (sender, mut typed) = mpsc::channel(1);
    std::thread::spawn(move || {
        stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    let pasted = async {
        while let Some(line) = typed.recv().await {
            match line.trim() {
                "" => {}
                line if login.expects(line) => return Some(line.to_owned()),
                _ => say("That is not the address of this login. Paste all of it."),
            }
        }
        None
    };
    tokio::select! {
        redirect = login.redirect() => Ok(redirect),
        Some(redirect) = pasted => Ok(redirect),
        () = tokio::time::sleep(LOGIN_LIMIT) => {
            Err(CliError::failed("the login was not finished in 10 minutes", "Try again."))
        }
    }
}

impl From<McpError> for CliError {
    fn from(error: McpError) -> Self {
        Self { exit: Exit::Failed, message: error.to_string(), help: error.help() }
    }
}
