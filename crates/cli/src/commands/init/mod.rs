//! `drover init`

mod templates;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::ValueHint;
use drover_bot::{package_sources, write_files};
use serde_json::json;

use self::templates::{EXAMPLE_REPO, Template, common};
use super::automation::{fetch, read_bot, url};
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const WORKFLOW: &str = ".github/workflows/evals.yml";
/// Where an editor finds the types of `@drover/sdk`.
const TYPES: &str = ".drover/sdk";

const EXAMPLES: &str = "It overwrites none of your files.

Examples:
  drover init reviewer --template pr-reviewer --repo acme/shop
  drover init triage --from triage    # an automation on the server in DROVER_URL";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The project's folder, after which the bot is named
    #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// What to start from
    #[arg(short, long, value_enum, default_value_t)]
    template: Template,
    /// Start from one of a server's automations
    #[arg(long, value_name = "NAME", conflicts_with_all = ["template", "repos", "channel"])]
    from: Option<String>,
    /// A repository for the bot to work on; may be repeated
    #[arg(long = "repo", value_name = "OWNER/NAME", value_parser = repository)]
    repos: Vec<String>,
    /// The bot's Slack channel: a name, or an id
    #[arg(long, value_parser = channel)]
    channel: Option<String>,
    /// Only write the types of @drover/sdk for your editor, to .drover/sdk
    #[arg(long, conflicts_with_all = ["template", "from", "repos", "channel", "dry_run"])]
    types: bool,
    /// Name the files, and write none
    #[arg(long)]
    dry_run: bool,
}

/// The files to write, by their paths in the project.
type Project = BTreeMap<String, Vec<u8>>;

pub(super) async fn execute(args: Args) -> Result<Exit, CliError> {
    let (dir, mut reporter) = (&args.dir, Reporter::new(false));
    let unwritable = |error| CliError::io(&format!("write in {}", dir.display()), &error);
    if args.types {
        write_types(dir).map_err(unwritable)?;
        reporter.note(format!("Wrote {}.", dir.join(TYPES).display()));
        return Ok(Exit::Done);
    }
    let mut project = match &args.from {
        Some(name) => of_automation(name.strip_prefix("automation:").unwrap_or(name)).await?,
        None => of_template(&args)?,
    };
    let has_typescript = project.keys().any(|path| path.ends_with(".ts"));
    let mut extras = vec![(".gitignore", "gitignore"), (WORKFLOW, "evals.yml")];
    extras.extend(has_typescript.then_some(("tsconfig.json", "tsconfig.editor.json")));
    for (path, source) in extras {
        project.entry(path.to_owned()).or_insert_with(|| common(source).into());
    }

    // A link that leads nowhere is there too.
    let is_there = |path: &str| dir.join(path).symlink_metadata().is_ok();
    if let Some(taken) = ["bot", "agent", "instructions.md"].into_iter().find(|it| is_there(it)) {
        let message = format!("{} exists already", dir.join(taken).display());
        return Err(CliError::usage(message, "Name another folder. Nothing was written."));
    }
    let (kept, new): (Vec<_>, Vec<_>) = project.iter().partition(|(path, _)| is_there(path));
    if !args.dry_run {
        let files = new.iter().map(|(path, bytes)| (path.as_str(), bytes.as_slice()));
        write_files(dir, files).map_err(unwritable)?;
        if has_typescript {
            write_types(dir).map_err(unwritable)?;
        }
    }

    let list: String = new.iter().map(|(path, _)| format!("\n  {path}")).collect();
    let verb = if args.dry_run { "Would write" } else { "Wrote" };
    reporter.note(format!("{verb} in {}:{list}", dir.display()));
    for (path, _) in kept {
        reporter.warn(match path.as_str() {
            ".gitignore" => {
                format!("{path} is kept. See that it has .env, .drover/evals and {TYPES}.")
            }
            _ => format!("{path} is kept as it was."),
        });
    }
    advise(&args, &project, &mut reporter);
    Ok(Exit::Done)
}

fn of_template(Args { template, repos, channel, .. }: &Args) -> Result<Project, CliError> {
    let mut texts: BTreeMap<_, _> =
        template.files().iter().map(|(path, text)| (*path, text.to_string())).collect();
    texts.entry("README.md").or_default().push_str(common("usage.md"));
    let choices = [
        ("--repo", Some(EXAMPLE_REPO), repos.as_slice()),
        ("--channel", template.example_channel(), channel.as_slice()),
    ];
    for (flag, example, given) in choices.into_iter().filter(|(.., given)| !given.is_empty()) {
        let example = example.map(|it| format!("\"{it}\""));
        let Some(example) = example.filter(|it| texts.values().any(|text| text.contains(it)))
        else {
            let help = "Leave it out, or choose another --template.";
            return Err(CliError::usage(format!("this template has no use for {flag}"), help));
        };
        let given = format!("\"{}\"", given.join("\", \""));
        texts.values_mut().for_each(|text| *text = text.replace(&example, &given));
    }
    Ok(texts.into_iter().map(|(path, text)| (path.to_owned(), text.into())).collect())
}

async fn of_automation(name: &str) -> Result<Project, CliError> {
    let client = Client::from_env()?;
    let automation = fetch(&client, name, None).await?;
    let mut bot = read_bot(&automation)?;
    if automation["deployed"] == true {
        bot.files =
            client.read(client.get(url(&client, &[name, "files"])).await?["files"].take())?;
    }
    let mut project: Project =
        bot.files.iter().map(|(path, bytes)| (path.to_owned(), bytes.to_vec())).collect();
    if project.is_empty() {
        project.extend(bot.texts().map(|(name, text)| (format!("bot/{name}"), text.into())));
    }
    if !project.keys().any(|path| path.starts_with("evals/")) {
        project.insert("evals/first.eval.toml".into(), common("first.eval.toml").into());
    }
    // With its name, a deploy makes a new revision of it, whatever the folder is called.
    let package = json!({ "name": bot.name, "private": true, "type": "module" });
    project.entry("package.json".into()).or_insert_with(|| format!("{package:#}\n").into());
    Ok(project)
}

fn write_types(dir: &Path) -> io::Result<()> {
    let sources = package_sources().iter().map(|(path, text)| (path.as_str(), text.as_bytes()));
    write_files(&dir.join(TYPES), sources)
}

fn advise(args: &Args, project: &Project, reporter: &mut Reporter) {
    let examples = [
        Some(EXAMPLE_REPO).filter(|_| args.repos.is_empty()),
        args.template.example_channel().filter(|_| args.channel.is_none()),
    ];
    for example in examples.into_iter().flatten().filter(|_| args.from.is_none()) {
        let quoted = format!("\"{example}\"");
        let holder = project.iter().find(|(_, it)| String::from_utf8_lossy(it).contains(&quoted));
        if let Some((path, _)) = holder {
            reporter.note(format!("Before you deploy, replace {quoted} in {path}."));
        }
    }
    let whole = fs::canonicalize(&args.dir).unwrap_or_default();
    let root = whole.ancestors().find(|folder| folder.join(".git").exists());
    if let Some(root) = root.filter(|root| *root != whole) {
        reporter.note(format!(
            "GitHub reads workflows only at a repository's root. Move {WORKFLOW} to {}, and set \
             its PROJECT.",
            root.display()
        ));
    }
    reporter.note("Next, in that folder: drover dev, drover eval, drover deploy");
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it))
}

fn repository(text: &str) -> Result<String, &'static str> {
    let is_name = text.contains('/') && text.split('/').all(is_plain);
    is_name.then(|| text.to_owned()).ok_or("write it like acme/shop")
}

/// A shell takes `#` for the start of a comment, so a name may come without it.
fn channel(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix('#').unwrap_or(text) {
        name if !is_plain(name) => Err("write it like bugs or C0123ABCD"),
        id if id.starts_with(|it: char| it.is_ascii_uppercase()) => Ok(id.to_owned()),
        name => Ok(format!("#{name}")),
    }
}
