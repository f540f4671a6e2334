//! `drover doctor`

mod cloud;
mod cluster;

use std::path::PathBuf;

use clap::ValueHint;
use drover_config::{Home, Layer, NetworkMode, TrustState};
use drover_protocol::{RunMode, SandboxLevel};
use drover_runner::{Checkup, Readiness};

use crate::error::{CliError, Exit, delivered};
use crate::output::print_json;
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, Screen};
use crate::view::{Entry, Layout, units};

const LABEL_WIDTH: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 a run could start, even with warnings; 1 it could not.")]
pub(super) struct Args {
    /// The folder to check [default: the current one]
    #[arg(long, alias = "workspace", value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// List what would differ on the server at DROVER_URL, and check the services of a [cluster]
    #[arg(long)]
    cloud: bool,
    /// Compare with this one of the server's environments
    #[arg(long, value_name = "NAME", requires = "cloud")]
    environment: Option<String>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let workspace = super::workspace_or_current(args.cwd.as_deref())?;
    if args.cloud {
        return cloud::execute(&workspace, args.environment.as_deref(), args.json).await;
    }
    let checkup = Checkup::of(&Home::from_env()?, &workspace).await;
    let is_ready = checkup.problems.is_empty();
    if args.json {
        let object = serde_json::to_value(&checkup);
        let mut object = object.map_err(|error| CliError::io("write JSON", &error.into()))?;
        object["ok"] = is_ready.into();
        print_json(&object)?;
    } else {
        let mut screen = Screen::stdout();
        let width = screen.wrap_width();
        let blocks = [facts(&checkup, width), files(&checkup, width), findings(&checkup, &screen)];
        let blocks = blocks.into_iter().filter(|block| !block.is_empty());
        let lines = blocks.flat_map(|block| block.into_iter().chain([Line::default()]));
        delivered(screen.print(lines.chain([verdict(&checkup)])))?;
    }
    Ok(if is_ready { Exit::Done } else { Exit::Failed })
}

fn facts(checkup: &Checkup, width: usize) -> Vec<Line> {
    let sandbox = checkup.sandbox.map(|level| match (level, checkup.run_sandbox) {
        (SandboxLevel::Off, _) => (CAUTION, "none on this machine"),
        (_, Some(SandboxLevel::Off)) => (CAUTION, "available, but the settings turn it off"),
        (SandboxLevel::Reduced, _) => (CAUTION, "reduced; a warning says what is lost"),
        (SandboxLevel::Full, _) => (GOOD, "full"),
    });
    let run_mode = checkup.run_mode.map(|mode| match mode {
        RunMode::Allowlist => (PLAIN, "allowlist: what is not listed needs a person's approval"),
        RunMode::AutoReview => (PLAIN, "auto-review: a model reviews what is not listed"),
        RunMode::Everything => (CAUTION, "everything: no sandbox and no questions"),
    });
    let network = checkup.network_mode.map(|mode| match mode {
        _ if checkup.run_sandbox == Some(SandboxLevel::Off) => {
            (CAUTION, "open to commands, as there is no sandbox")
        }
        NetworkMode::Allowlist => (PLAIN, "allowlist: only listed hosts"),
        NetworkMode::Defaults => {
            (PLAIN, "defaults: listed hosts, and this machine's package sources")
        }
        NetworkMode::Everything => (CAUTION, "everything: any public host that is not denied"),
    });
    let trust = match checkup.trust {
        Some(TrustState::Trusted) => Some((GOOD, "trusted")),
        Some(TrustState::Changed) => {
            Some((CAUTION, "changed since it was trusted; see drover trust"))
        }
        Some(TrustState::Unknown) => Some((CAUTION, "not trusted; see drover trust")),
        None => (checkup.network_mode.is_some() && checkup.needs_trust.is_empty())
            .then_some((PLAIN, "nothing here needs it")),
    };
    let [browser, computer] = [&checkup.browser, &checkup.computer].map(|it| it.as_ref().map(tool));
    let folder = units::folder(&checkup.workspace);
    let facts = [
        ("Folder", Some((PLAIN, folder.as_str()))),
        ("Sandbox", sandbox),
        ("Model", checkup.model.as_deref().map(|name| (PLAIN, name))),
        ("Run mode", run_mode),
        ("Network", network),
        ("Trust", trust),
        ("Browser", browser.as_deref().map(|text| (PLAIN, text))),
        ("Computer", computer.as_deref().map(|text| (PLAIN, text))),
    ];
    let rows = facts.into_iter().flat_map(|(label, fact)| {
        let (style, text) = fact.unwrap_or((BAD, "unknown; see the errors"));
        Line::of(BOLD, format!("{label:LABEL_WIDTH$}")).and(style, text).wrap(width, LABEL_WIDTH)
    });
    rows.collect()
}

fn tool(readiness: &Readiness) -> String {
    match (&readiness.lack, &readiness.help) {
        (Some(lack), Some(help)) => format!("off, as it {lack}. {help}"),
        _ => "ready".to_owned(),
    }
}

fn files(checkup: &Checkup, width: usize) -> Vec<Line> {
    let rows = checkup.files.iter().flat_map(|read| {
        let layer = match read.layer {
            Layer::Team => "team",
            Layer::Repository => "repository",
            Layer::User => "user",
        };
        let name = match read.file.strip_prefix(&checkup.workspace) {
            Ok(relative) => relative.display().to_string(),
            Err(_) => units::folder(&read.file),
        };
        let line = Line::of(PLAIN, format!("  {name}"));
        line.and(DIM, format!(" ({layer}): {}", read.summary)).wrap(width, 4)
    });
    let title = (!checkup.files.is_empty()).then(|| Line::of(BOLD, "Files"));
    title.into_iter().chain(rows).collect()
}

fn findings(checkup: &Checkup, screen: &Screen) -> Vec<Line> {
    let notes = checkup.notes.iter().map(|it| Entry::Note(it.message.clone()));
    let warnings = checkup.warnings.iter().map(|it| {
        Entry::Warning(
            [&it.message].into_iter().chain(&it.help).cloned().collect::<Vec<_>>().join("\n"),
        )
    });
    let problems = checkup.problems.iter();
    let problems =
        problems.map(|it| Entry::Error { message: it.message.clone(), help: it.help.clone() });
    let mut layout = Layout::default();
    notes.chain(warnings).chain(problems).flat_map(|entry| layout.lines(&entry, screen)).collect()
}

fn verdict(checkup: &Checkup) -> Line {
    match (checkup.problems.len(), checkup.warnings.len()) {
        (0, 0) => Line::of(GOOD, "Ready."),
        (0, count) => {
            Line::of(CAUTION, format!("Ready, with {}.", units::counted(count, "warning")))
        }
        _ => Line::of(BAD, "A run could not start."),
    }
}
