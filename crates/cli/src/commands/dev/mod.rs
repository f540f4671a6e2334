//! `drover dev`

mod chat;
mod watch;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use drover_automation::Mode;
use drover_bot::{project_folder, stamp};
use tokio::sync::mpsc;

use crate::error::{CliError, Exit, delivered};
use crate::reporter::Reporter;
use crate::serving::parse_address;
use crate::signals::Signals;
use crate::stage::{Stage, StageOptions};
use crate::terminal::{self, write_stdout};

const USUAL_PORT: u16 = 3000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The bot's project [default: .]
    #[arg(long, value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
    #[arg(hide = true, conflicts_with = "dir")]
    path: Option<PathBuf>,
    /// An IP address and port, or a port on loopback [default: 3000, else a free port]
    #[arg(long, alias = "port", value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Keep sessions and stored values in this folder [default: they end with the command]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    state_root: Option<PathBuf>,
    /// Only serve, as it does without a terminal
    #[arg(long)]
    no_chat: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let dir = args.dir.or(args.path).unwrap_or_else(|| ".".into());
    let mut reporter = Reporter::new(false);
    let (home, config) = reporter.load_config()?;
    let state = args.state_root.map(|state| own_state(state, &dir, home.data_dir())).transpose()?;
    let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, USUAL_PORT));
    let listen = args.listen.or_else(|| TcpListener::bind(usual).is_ok().then_some(usual));
    let signals = Signals::listen()?;

    let seen = stamp(&dir);
    let options =
        StageOptions { dir: dir.clone(), mode: Mode::Dev, listen, state, config: Some(config) };
    let stage = Stage::start(options).await?;
    stage.warnings.iter().for_each(|warning| reporter.warn(warning));
    let mut greeting = format!("Listening on {}\n", stage.url);
    if listen.is_some_and(|address| !address.ip().is_loopback()) {
        greeting += &format!("That is not loopback, so it needs this key: {}\n", stage.key);
    }
    delivered(write_stdout(&greeting))?;
    let (name, url) = (&stage.bot, &stage.url);
    reporter.note(format!("Serving {name} at {url}/bots/{name}. It reloads when you save."));
    reporter.note(format!("The playground is at {url}/playground"));

    let (notices, mut noticed) = mpsc::unbounded_channel();
    let attending = async {
        if !args.no_chat && terminal::is_interactive() {
            return chat::hold(&stage, &signals, &mut reporter, &mut noticed).await;
        }
        while let Some(Some(entry)) = signals.leaving().run_until_cancelled(noticed.recv()).await {
            reporter.show(&entry);
        }
        Ok(())
    };
    let attended = tokio::select! {
        attended = attending => attended,
        never = watch::reload_on_save(&stage, &dir, seen, &notices) => match never {},
        never = watch::relay_log(&stage, &notices) => match never {},
    };
    stage.stop().await;
    attended.map(|()| Exit::Done)
}

/// It must be neither a real server's, nor among the files that are watched and deployed.
fn own_state(state: PathBuf, dir: &Path, real: &Path) -> Result<PathBuf, CliError> {
    let resolved = std::fs::create_dir_all(&state).and_then(|()| state.canonicalize());
    let state = resolved.map_err(|error| CliError::io("use --state-root", &error))?;
    let project = project_folder(dir).canonicalize().unwrap_or_default();
    let is_among_files = state.starts_with(&project) && !state.starts_with(project.join(".drover"));
    if is_among_files || real.canonicalize().is_ok_and(|real| real == state) {
        let help = "Use .drover/dev in the project, or a folder outside it.";
        return Err(CliError::usage("--state-root needs a folder of its own", help));
    }
    Ok(state)
}
