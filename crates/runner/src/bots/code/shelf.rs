//! The files of a bot's that its run's commands can read, apart from the workspace.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use drover_bot::manifest::{SkillManifest, ToolManifest};
use drover_bot::{Bot, write_files};
use drover_config::{GivenSkill, decode_text};
use drover_sandbox::Spec;
use tempfile::TempDir;

/// Where commands find them.
const FOLDER: &str = "/agent";

/// They last as long as this does.
#[derive(Default)]
pub(crate) struct Shelf {
    folder: Option<TempDir>,
    node_modules: Option<PathBuf>,
}

pub(super) fn script_path(tool: &ToolManifest) -> String {
    format!("{FOLDER}/tools/{}", tool.origin.name)
}

/// Where a connection's command finds the bot's project.
pub(super) fn project_path() -> PathBuf {
    Path::new(FOLDER).join("project")
}

fn skill_files<'a>(bot: &'a Bot, skill: &'a SkillManifest) -> BTreeMap<&'a str, &'a [u8]> {
    let given = skill.files.iter().map(|(path, text)| (path.as_str(), text.as_bytes()));
    let beside = skill.folder.iter().flat_map(|folder| bot.files.below(folder));
    [("SKILL.md", skill.markdown.as_bytes())].into_iter().chain(given).chain(beside).collect()
}

pub(crate) fn skills(bot: &Bot) -> Vec<GivenSkill> {
    let text = |(path, bytes): (&str, &[u8])| Some((path.into(), decode_text(bytes)?));
    let give = |skill: &SkillManifest| GivenSkill {
        name: skill.origin.name.clone(),
        description: skill.description.clone(),
        markdown: skill.markdown.clone(),
        folder: Path::new(FOLDER).join("skills").join(&skill.origin.name),
        files: skill_files(bot, skill).into_iter().filter_map(text).collect(),
    };
    bot.manifest.skills.iter().map(give).collect()
}

impl Shelf {
    /// It blocks.
    pub(super) fn fill(bot: &Bot, node_modules: Option<PathBuf>) -> io::Result<Self> {
        let manifest = &bot.manifest;
        let scripts =
            manifest.tools.iter().filter_map(|it| Some((&it.origin.name, it.script.as_ref()?)));
        let has_commands = manifest.connections.iter().any(|it| it.server.get("command").is_some());
        if manifest.skills.is_empty() && scripts.clone().next().is_none() && !has_commands {
            return Ok(Self::default());
        }
        let folder = drover_bot::private_folder("drover-shelf-")?;
        for skill in &manifest.skills {
            let at = folder.path().join("skills").join(&skill.origin.name);
            write_files(&at, skill_files(bot, skill))?;
        }
        for (name, script) in scripts {
            let script = script.trim_start();
            let start = if script.starts_with("#!") { "" } else { "#!/usr/bin/env bash\n" };
            let script = format!("{start}{script}\n");
            write_files(&folder.path().join("tools"), [(name.as_str(), script.as_bytes())])?;
        }
        std::fs::create_dir_all(folder.path().join("skills"))?;
        std::fs::create_dir_all(folder.path().join("tools"))?;
        if has_commands {
            write_files(&folder.path().join("project"), bot.files.iter())?;
        }
        Ok(Self { folder: Some(folder), node_modules: node_modules.filter(|_| has_commands) })
    }

    pub(crate) fn show_to_agent(&self, spec: Spec) -> Spec {
        ["skills", "tools"].into_iter().fold(spec, |spec, name| self.show(spec, name))
    }

    /// The agent is not shown the project: its evals hold the answers.
    pub(crate) fn show_to_servers(&self, spec: Spec) -> Spec {
        let at = Path::new(FOLDER).join("node_modules");
        self.node_modules.iter().fold(self.show(spec, "project"), |spec, it| spec.show(it, &at))
    }

    fn show(&self, spec: Spec, name: &str) -> Spec {
        match self.folder.as_ref().map(|it| it.path().join(name)).filter(|it| it.is_dir()) {
            Some(folder) => spec.show(folder, Path::new(FOLDER).join(name)),
            None => spec,
        }
    }
}
