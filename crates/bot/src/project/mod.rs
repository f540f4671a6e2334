//! Makes a [`Bot`] of a project's files.

mod describe;
mod layout;
mod omissions;
mod pages;
mod read;
mod review;
mod stamp;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::describe::{Description, Said};
use self::layout::{Layout, Page};
pub(crate) use self::layout::{WORKSPACE, is_script};
pub use self::omissions::left_out;
use self::pages::Pages;
pub use self::read::project_folder;
pub use self::stamp::stamp;
use crate::folder::{INSTRUCTIONS, name_of, own_folder, parse};
use crate::manifest::{Manifest, ModuleKind, Origin};
use crate::{Bot, Files, Hosts, Problem, Problems, read_spec};

#[derive(Clone, Debug)]
pub struct Loaded {
    pub bot: Bot,
    pub warnings: Vec<Problem>,
}

/// A bot as far as it could be read, with all that is wrong with it.
#[derive(Clone, Debug, Default)]
pub struct Examined {
    pub bot: Bot,
    pub problems: Problems,
    pub warnings: Vec<Problem>,
}

#[derive(Default)]
struct Findings {
    problems: Problems,
    warnings: Vec<Problem>,
}

impl Findings {
    fn refuse(&mut self, at: &Origin, message: impl Display, help: impl Into<Option<String>>) {
        self.problems.0.push(Problem::new("", message).with_help(help).at(&at.file, at.line));
    }

    fn warn(&mut self, at: &Origin, message: impl Display, help: impl Into<Option<String>>) {
        self.warnings.push(Problem::new("", message).with_help(help).at(&at.file, at.line));
    }
}

/// What the bot in `dir` is called.
pub fn name_of_project(dir: &Path) -> Result<String, Problems> {
    name_of(&own_folder(dir))
}

/// The packages that Node would find for the project in `dir`.
pub fn own_node_modules(dir: &Path) -> Option<PathBuf> {
    let project = project_folder(dir).canonicalize().ok()?;
    project.ancestors().map(|folder| folder.join("node_modules")).find(|it| it.is_dir())
}

impl Examined {
    pub fn accept(self) -> Result<Loaded, Problems> {
        self.problems.or(Loaded { bot: self.bot, warnings: self.warnings })
    }
}

impl Hosts {
    pub async fn load_folder(&self, dir: &Path) -> Result<Loaded, Problems> {
        self.examine_folder(dir).await?.accept()
    }

    /// Its problems name files relative to the project.
    pub async fn load(
        &self,
        name: impl Into<String>,
        files: Files,
        node_modules: Option<&Path>,
    ) -> Result<Loaded, Problems> {
        self.examine(name.into(), files, node_modules).await.accept()
    }

    /// Fails only if the files cannot be read.
    pub async fn examine_folder(&self, dir: &Path) -> Result<Examined, Problems> {
        let (name, files) = (name_of(&own_folder(dir))?, Files::read(dir)?);
        let found = self.examine(name, files, own_node_modules(dir).as_deref()).await;
        let mut found = found.below(&project_folder(dir));
        found.warnings.extend(left_out(dir));
        Ok(found)
    }

    async fn examine(&self, name: String, files: Files, node_modules: Option<&Path>) -> Examined {
        let mut findings = Findings::default();
        let layout = Layout::of(&files, &mut findings);
        let description = Description { hosts: self, name: &name, files: &files, node_modules };
        let (mut manifest, said) = description.of(&layout.modules, &mut findings).await;
        let mut bot = assemble(name, files, &layout, &mut manifest, said, &mut findings);
        review::replace_missing_models(&mut bot, &mut manifest, self.config(), &mut findings);
        bot.manifest = Arc::new(manifest);
        for host in self.hosts_out_of_reach(&bot) {
            let help = "An admin can add it to `allow` under [network] in config.toml.".to_owned();
            let message = format!("its code cannot reach {host} from this machine");
            findings.warn(&review::agent_origin(&bot.manifest), message, help);
        }
        conclude(bot, findings)
    }
}

impl Bot {
    /// Reads a project that has only instructions.md and agent.toml.
    pub fn load(dir: &Path) -> Result<Self, Problems> {
        let (name, files) = (name_of(&own_folder(dir))?, Files::read(dir)?);
        let (mut findings, mut manifest) = Default::default();
        let layout = Layout::of(&files, &mut findings);
        for file in further_files(&files, &layout) {
            let help = "Send this bot with `drover deploy`.".to_owned();
            let origin = Origin { file, ..Origin::default() };
            findings.refuse(&origin, "only instructions.md and agent.toml are sent this way", help);
        }
        let bot = assemble(name, files, &layout, &mut manifest, Said::default(), &mut findings);
        let loaded = conclude(bot, findings).below(&project_folder(dir)).accept()?;
        Ok(Self { files: Files::default(), ..loaded.bot })
    }

    /// What each of its workspaces starts with, by path.
    pub fn workspace_files(&self) -> Vec<(&str, &[u8])> {
        self.files.below(&format!("{}{WORKSPACE}", self.files.own_folder()))
    }
}

impl Examined {
    fn below(self, project: &Path) -> Self {
        let warnings = Problems(self.warnings).below(project).0;
        Self { problems: self.problems.below(project), warnings, ..self }
    }
}

/// Those that are part of the bot, beyond instructions.md and agent.toml.
fn further_files(files: &Files, layout: &Layout) -> Vec<String> {
    let own = files.own_folder();
    let is_further = |(page, origin): &&(Page, Origin)| {
        *page != Page::Settings && origin.file.strip_prefix(own) != Some(INSTRUCTIONS)
    };
    let pages = layout.pages.iter().filter(is_further).map(|(_, origin)| origin.file.clone());
    let modules = layout.modules.iter().filter(|it| !it.kind.is_eval()).map(|it| it.file.clone());
    let workspace = format!("{own}{WORKSPACE}");
    pages.chain(modules).chain((!files.below(&workspace).is_empty()).then_some(workspace)).collect()
}

fn assemble(
    name: String,
    files: Files,
    layout: &Layout,
    manifest: &mut Manifest,
    said: Said,
    findings: &mut Findings,
) -> Bot {
    manifest.modules.clone_from(&layout.modules);
    let mut pages = Pages { files: &files, layout, findings };
    pages.add_to(manifest);
    let instructions = instructions(&mut pages, &said);
    let settings = layout.pages(Page::Settings).next();
    let spec = match (settings, said.agent) {
        (Some(origin), _) => parse(&pages.text(origin).unwrap_or_default()),
        (None, agent) => read_spec(agent.unwrap_or_default().spec),
    };
    let mut spec = spec.unwrap_or_else(|problems| {
        findings.problems.0.extend(problems.in_files(&files).0);
        Default::default()
    });
    if let (Some(origin), Some(code)) =
        (settings, layout.modules.iter().find(|it| it.kind == ModuleKind::Agent))
    {
        let message = format!("{} holds the bot's settings too", code.file);
        findings.refuse(origin, message, "Keep one of the two.".to_owned());
    }
    for repo in manifest.channels.iter().flat_map(|channel| &channel.repos) {
        if !spec.repos.contains(repo) {
            spec.repos.push(repo.clone());
        }
    }
    for channel in manifest.channels.iter().filter(|it| it.kind.forge().is_some()) {
        if spec.repos.is_empty() && spec.environment.is_none() {
            let help = "Give it, or the bot, `repos: [\"owner/name\"]`.".to_owned();
            findings.warn(&channel.origin, "it hears of no repository", help);
        }
    }
    declare_secrets_of_connections(manifest);
    review::review(manifest, findings);
    if manifest.agent.as_ref().is_some_and(|agent| !agent.has_skills) {
        manifest.skills.clear();
    }
    Bot { name, instructions, spec, files, manifest: Arc::default() }
}

/// To write `${NAME}` in a connection is to declare that secret.
fn declare_secrets_of_connections(manifest: &mut Manifest) {
    let text: String = manifest.connections.iter().map(|it| it.server.to_string()).collect();
    let names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    for name in names.map(str::to_owned) {
        if !manifest.hosting.secret_names.contains(&name) {
            manifest.hosting.secret_names.push(name);
        }
    }
}

/// The parts of a folder come in the order of their names.
fn instructions(pages: &mut Pages<'_>, said: &Said) -> String {
    let layout = pages.layout;
    let mut parts: Vec<_> =
        said.instructions.iter().map(|it| (it.file.clone(), it.markdown.clone())).collect();
    for origin in layout.pages(Page::Instructions) {
        parts.push((origin.file.clone(), pages.text(origin).unwrap_or_default()));
    }
    parts.sort();
    let own = pages.files.own_folder();
    let in_folder = |file: &str| file.starts_with(&format!("{own}instructions/"));
    if let [(first, _), .., (last, _)] = &parts[..]
        && !(in_folder(first) && in_folder(last))
    {
        let origin = Origin { file: last.clone(), line: 1, ..Origin::default() };
        let help = "Keep one of instructions.md, instructions.ts and instructions/.".to_owned();
        pages.findings.refuse(&origin, format!("{first} holds instructions too"), help);
    }
    let in_agent = said.agent.as_ref().and_then(|agent| agent.instructions.clone());
    let texts: Vec<_> = parts.into_iter().map(|(_, text)| text).chain(in_agent).collect();
    // Code that did not load has been reported, and may hold them.
    let is_unknown = layout.modules.iter().any(|it| {
        it.kind == ModuleKind::Instructions || it.kind == ModuleKind::Agent && said.agent.is_none()
    });
    if texts.is_empty() && !is_unknown {
        let own = if own.is_empty() { "bot/" } else { own };
        let origin = Origin { file: format!("{own}{INSTRUCTIONS}"), ..Origin::default() };
        let help = "Write what the bot is to do in that file.".to_owned();
        pages.findings.refuse(&origin, format!("there is no {} here", origin.file), help);
    }
    match &texts[..] {
        [only] => only.clone(),
        _ => texts.iter().map(|text| text.trim()).collect::<Vec<_>>().join("\n\n"),
    }
}

/// A bot that its fields say all about keeps no files, and so can be edited through them.
fn conclude(mut bot: Bot, Findings { mut problems, warnings }: Findings) -> Examined {
    let layout = Layout::of(&bot.files, &mut Findings::default());
    if layout.modules.is_empty() && further_files(&bot.files, &layout).is_empty() {
        bot.files = Files::default();
    }
    problems.0.sort_by_key(|problem| (problem.file.clone(), problem.line));
    problems.0.dedup();
    Examined { bot, problems, warnings }
}
