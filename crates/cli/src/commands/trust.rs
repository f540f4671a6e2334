//! `drover trust`

use std::path::PathBuf;

use clap::ValueHint;
use drover_config::{Home, Repository, TrustStore};
use drover_runner::{Attendant, load_settings};

use crate::error::{CliError, Exit, delivered};
use crate::reporter::Reporter;
use crate::terminal::{Line, PLAIN, Screen};
use crate::view::{trusted_items, units};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder of the repository [default: the current one]
    #[arg(long, alias = "workspace", value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// Take back all trust in the repository
    #[arg(long)]
    revoke: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let workspace = super::workspace_or_current(args.cwd.as_deref())?;
    let mut screen = Screen::stdout();
    let say = |text: String| vec![Line::of(PLAIN, text)];
    let lines = if args.revoke {
        // This works whatever state the settings are in.
        let repository = Repository::find(&workspace)?;
        TrustStore::new(&Home::from_env()?).revoke(&repository)?;
        say(format!("{} is not trusted.", units::folder(repository.root())))
    } else {
        let (home, config) = Reporter::new(false).load_config()?;
        let settings =
            load_settings(&home, &config, &workspace, true, &Attendant::default()).await?;
        let root = units::folder(settings.repository().root());
        let width = screen.wrap_width();
        match settings.trust_request() {
            Some(request) => [
                say(format!("{root} is trusted with these, until its files change:")),
                trusted_items(request, width),
                say("`drover trust --revoke` takes that back.".to_owned()),
            ]
            .concat(),
            None => say(format!("Nothing in {root} needs trust.")),
        }
    };
    delivered(screen.print(lines)).map(|()| Exit::Done)
}
