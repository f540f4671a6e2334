//! The Markdown and TOML files of a bot's folder.

use std::collections::BTreeSet;

use drover_config::{FrontMatter, check_toml_depth, decode_text};
use serde::Deserialize;

use super::Findings;
use super::layout::{Layout, Page};
use crate::Files;
use crate::manifest::{
    Manifest, ModuleKind, Origin, ScheduleManifest, SkillManifest, SubagentManifest,
};
use crate::places::line_at;

pub(super) struct Pages<'a> {
    pub(super) files: &'a Files,
    pub(super) layout: &'a Layout,
    pub(super) findings: &'a mut Findings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SubagentSettings {
    description: String,
    model: Option<String>,
}

impl Pages<'_> {
    pub(super) fn text(&mut self, origin: &Origin) -> Option<String> {
        let text = decode_text(self.files.get(&origin.file)?);
        if text.is_none() {
            self.findings.refuse(origin, "cannot be read: it is not UTF-8 text", None);
        }
        text
    }

    pub(super) fn add_to(&mut self, manifest: &mut Manifest) {
        for (page, origin) in &self.layout.pages {
            match page {
                Page::Skill => manifest.skills.extend(self.skill(origin, None)),
                Page::SkillFolder => {
                    manifest
                        .skills
                        .extend(self.skill(origin, origin.file.strip_suffix("SKILL.md")));
                }
                Page::Schedule => manifest.schedules.extend(self.schedule(origin)),
                Page::SubagentSettings => manifest.subagents.extend(self.subagent(origin)),
                Page::Settings | Page::Instructions | Page::SubagentInstructions => {}
            }
        }
        for origin in self.layout.pages(Page::SubagentInstructions) {
            self.instruct_subagent(origin, &mut manifest.subagents);
        }
        self.name_bare_skill_folders();
    }

    /// Warns of the keys that are not among `known`.
    fn page(&mut self, origin: &Origin, known: &[&str]) -> Option<FrontMatter> {
        let Some(page) = FrontMatter::parse(&self.text(origin)?) else {
            let help = "End it with a line `---`.".to_owned();
            self.findings.refuse(origin, "its front matter is never closed", help);
            return None;
        };
        for (key, line) in page.keys().filter(|(key, _)| !known.contains(key)) {
            let help = format!("The keys are {}.", known.join(", "));
            let message = format!("`{key}` has no effect");
            self.findings.warn(&Origin { line, ..origin.clone() }, message, help);
        }
        Some(page)
    }

    fn skill(&mut self, origin: &Origin, folder: Option<&str>) -> Option<SkillManifest> {
        let page = self.page(origin, &["description", "name", "license", "metadata"])?;
        let opening = page.body.lines().next().filter(|_| folder.is_none());
        let opening = opening.map(|line| line.trim_start_matches(['#', ' ']).to_owned());
        let Some(description) = page.text("description").or(opening) else {
            let help = "Say when to use it, as `description:` in its front matter.".to_owned();
            self.findings.refuse(origin, "this skill has no description", help);
            return None;
        };
        Some(SkillManifest {
            origin: origin.clone(),
            description,
            markdown: page.body,
            folder: folder.map(str::to_owned),
            ..SkillManifest::default()
        })
    }

    fn name_bare_skill_folders(&mut self) {
        let skills = format!("{}skills/", self.files.own_folder());
        let below = self.files.below(&skills).into_iter();
        let folders: BTreeSet<_> =
            below.filter_map(|(it, _)| Some(it.split_once('/')?.0)).collect();
        for name in folders.into_iter().filter(|name| !name.starts_with(['.', '_'])) {
            if !self.layout.pages(Page::SkillFolder).any(|origin| origin.name == name) {
                let origin = Origin { file: format!("{skills}{name}"), ..Origin::default() };
                self.findings.warn(&origin, "this is not read", "Give it a SKILL.md.".to_owned());
            }
        }
    }

    fn schedule(&mut self, origin: &Origin) -> Option<ScheduleManifest> {
        let page = self.page(origin, &["cron", "timezone", "description"])?;
        let (Some(cron), false) = (page.text("cron"), page.body.is_empty()) else {
            let help = "Write `cron: \"0 9 * * 1-5\"` in its front matter, and the prompt below.";
            self.findings.refuse(origin, "a schedule needs a `cron` and a prompt", help.to_owned());
            return None;
        };
        let line = page.keys().find(|(key, _)| *key == "cron").map_or(1, |(_, line)| line);
        let (origin, timezone) = (Origin { line, ..origin.clone() }, page.text("timezone"));
        Some(ScheduleManifest { origin, cron, timezone, markdown: Some(page.body) })
    }

    fn subagent(&mut self, origin: &Origin) -> Option<SubagentManifest> {
        let text = self.text(origin)?;
        if let Err(error) = check_toml_depth(&text) {
            let origin = Origin { line: line_at(&text, error.offset), ..origin.clone() };
            self.findings.refuse(&origin, error, "Flatten it.".to_owned());
            return None;
        }
        let SubagentSettings { description, model } = toml::from_str(&text)
            .inspect_err(|error| {
                let line = error.span().map_or(1, |span| line_at(&text, span.start));
                let help =
                    "It is TOML, with `description = \"...\"` and perhaps a `model`.".to_owned();
                self.findings.refuse(&Origin { line, ..origin.clone() }, error.message(), help);
            })
            .ok()?;
        Some(SubagentManifest { origin: origin.clone(), description, instructions: None, model })
    }

    fn instruct_subagent(&mut self, origin: &Origin, all: &mut Vec<SubagentManifest>) {
        let Some(page) = self.page(origin, &["description", "model", "name"]) else { return };
        let is_folders = |it: &&mut SubagentManifest| {
            let folder = format!("subagents/{}/", origin.name);
            it.origin.file.contains(&folder) && origin.file.contains(&folder)
        };
        let mut modules = self.layout.modules.iter();
        if let Some(subagent) = all.iter_mut().find(is_folders) {
            let parts = subagent.instructions.take().into_iter().chain([page.body]);
            subagent.instructions = Some(parts.collect::<Vec<_>>().join("\n\n"));
        // One whose code did not load has been reported.
        } else if !modules.any(|it| it.kind == ModuleKind::Subagent && it.name == origin.name)
            || all.iter().any(|it| it.origin.name == origin.name)
        {
            all.push(SubagentManifest {
                origin: origin.clone(),
                description: page.text("description").unwrap_or_default(),
                model: page.text("model"),
                instructions: Some(page.body),
            });
        }
    }
}
