//! Says what each file of a project is, by its path alone.

use std::collections::BTreeSet;

use super::Findings;
use crate::Files;
use crate::compile::compiled_path;
use crate::manifest::{Module, ModuleKind, Origin};
use crate::problems::suggest;

const SCRIPT_ENDINGS: [&str; 4] = [".ts", ".mts", ".js", ".mjs"];
/// In each of these, a script is one definition.
const FLAT: [(&str, ModuleKind); 7] = [
    ("tools", ModuleKind::Tool),
    ("mcp-connections", ModuleKind::Connection),
    ("host-connections", ModuleKind::HostConnection),
    ("channels", ModuleKind::Channel),
    ("hooks", ModuleKind::Hook),
    ("schedules", ModuleKind::Schedule),
    ("reminders", ModuleKind::Reminder),
];
const OTHER_FOLDERS: [&str; 6] =
    ["instructions", "skills", "subagents", "extensions", "sandbox", "lib"];
/// Below the bot's folder. Each workspace starts with a copy.
pub(crate) const WORKSPACE: &str = "sandbox/workspace/";

#[derive(Default)]
pub(super) struct Layout {
    pub(super) modules: Vec<Module>,
    pub(super) pages: Vec<(Page, Origin)>,
}

/// A file that is read without Node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Page {
    Settings,
    Instructions,
    Skill,
    SkillFolder,
    Schedule,
    SubagentSettings,
    SubagentInstructions,
}

enum Role {
    Module(ModuleKind, String),
    Page(Page, String),
    /// It is there for other files to use.
    Support,
    /// The folder or file that is not read, and what to do about it.
    Unread(String, String),
}

pub(crate) fn is_script(path: &str) -> bool {
    script_name(path).is_some()
}

fn script_name(file: &str) -> Option<&str> {
    SCRIPT_ENDINGS.iter().find_map(|ending| file.strip_suffix(ending))
}

/// Tests and type declarations define nothing.
fn definition_name(file: &str) -> Option<&str> {
    script_name(file).filter(|name| ![".test", ".spec", ".d"].iter().any(|it| name.ends_with(it)))
}

impl Layout {
    pub(super) fn of(files: &Files, findings: &mut Findings) -> Self {
        let (mut layout, own, mut named) = (Self::default(), files.own_folder(), BTreeSet::new());
        for (path, _) in files.iter() {
            let role = match (path.strip_prefix("evals/"), path.strip_prefix(own)) {
                (Some(rest), _) => role_in_evals(rest),
                (None, Some(rest)) => role(&rest.split('/').collect::<Vec<_>>()),
                (None, None) => Role::Support,
            };
            let file = path.to_owned();
            match role {
                Role::Module(kind, name) => {
                    layout.modules.push(Module { kind, name, compiled: compiled_path(path), file });
                }
                Role::Page(page, name) => layout.pages.push((page, Origin { name, file, line: 1 })),
                // With no folder of its own, the bot shares one with anything.
                Role::Unread(what, help) if !own.is_empty() && named.insert(what.clone()) => {
                    let origin = Origin { file: format!("{own}{what}"), ..Origin::default() };
                    findings.warn(&origin, "this is not read", help);
                }
                Role::Unread(..) | Role::Support => {}
            }
        }
        layout
    }

    pub(super) fn pages(&self, page: Page) -> impl Iterator<Item = &Origin> {
        self.pages.iter().filter(move |(other, _)| *other == page).map(|(_, origin)| origin)
    }
}

/// Whether the file or folder at this path, below the bot's own, could be a part of the bot that
/// no import leads to.
pub(super) fn may_define(path: &str, is_folder: bool) -> bool {
    let parts: Vec<_> = path.split('/').collect();
    match parts[..] {
        _ if parts.iter().any(|part| part.starts_with(['.', '_'])) => false,
        ["lib", ..] | ["subagents", _, "lib", ..] => false,
        ["skills", _, _, ..] | ["sandbox", "workspace", ..] => true,
        [name] if is_folder => {
            OTHER_FOLDERS.contains(&name) || FLAT.iter().any(|(other, _)| *other == name)
        }
        ["skills" | "subagents" | "extensions", _] if is_folder => true,
        _ => matches!(role(&parts), Role::Module(..) | Role::Page(..)),
    }
}

fn role_in_evals(path: &str) -> Role {
    match script_name(path) {
        Some("evals.config") => Role::Module(ModuleKind::EvalConfig, "evals.config".to_owned()),
        Some(name) => name.strip_suffix(".eval").map_or(Role::Support, |id| {
            Role::Module(ModuleKind::Eval, id.strip_suffix("/index").unwrap_or(id).to_owned())
        }),
        None => Role::Support,
    }
}

fn role(parts: &[&str]) -> Role {
    let file = parts.last().copied().unwrap_or_default();
    let (script, markdown) = (definition_name(file), file.strip_suffix(".md"));
    let module = |kind, name: &str| Role::Module(kind, name.to_owned());
    let page = |page, name: &str| Role::Page(page, name.to_owned());
    let unread = |depth: usize, help: &str| Role::Unread(parts[..depth].join("/"), help.to_owned());
    let is_aside = parts.iter().any(|part| part.starts_with(['.', '_']))
        || file.eq_ignore_ascii_case("readme.md")
        || is_script(file) && script.is_none();
    match (parts, script, markdown) {
        _ if is_aside => Role::Support,
        (["agent.toml"], ..) => page(Page::Settings, "agent"),
        ([_], Some(name @ "agent"), _) => module(ModuleKind::Agent, name),
        ([_], Some(name @ "artifacts"), _) => module(ModuleKind::Artifacts, name),
        ([_], Some(name @ "instructions"), _) | (["instructions", _], Some(name), _) => {
            module(ModuleKind::Instructions, name)
        }
        ([_], _, Some(name @ "instructions")) | (["instructions", _], _, Some(name)) => {
            page(Page::Instructions, name)
        }
        ([_] | ["lib", ..] | ["sandbox", "workspace", _, ..], ..) => Role::Support,
        (["skills", _], Some(name), _) => module(ModuleKind::Skill, name),
        (["skills", _], _, Some(name)) => page(Page::Skill, name),
        (["skills", name, "SKILL.md"], ..) => page(Page::SkillFolder, name),
        (["skills", _, _, ..], ..) => Role::Support,
        (["schedules", _], _, Some(name)) => page(Page::Schedule, name),
        (["subagents", _], _, Some(name)) => page(Page::SubagentInstructions, name),
        (["subagents", name, "agent.toml"], ..) => page(Page::SubagentSettings, name),
        (["subagents", name, _], Some("agent"), _) => module(ModuleKind::Subagent, name),
        (["subagents", name, _], Some("instructions"), _) => {
            module(ModuleKind::SubagentInstructions, name)
        }
        (
            ["subagents", name, "instructions.md"] | ["subagents", name, "instructions", _],
            _,
            Some(_),
        ) => page(Page::SubagentInstructions, name),
        (["subagents", _, "lib", ..], ..) => Role::Support,
        (["subagents", _, _, ..], ..) => {
            unread(3, "A subagent has its parent's tools, skills and connections. Move it there.")
        }
        (["subagents", _], ..) => unread(2, "A subagent is NAME.md, or NAME/agent.ts."),
        (["extensions", _], Some(name), _) => module(ModuleKind::Extension, name),
        (["extensions", name, _], Some("extension"), _) => module(ModuleKind::Extension, name),
        (["extensions", ..], ..) => Role::Support,
        (["sandbox", ..], ..) => {
            unread(2, "Only sandbox/workspace is. Prepare the rest in an environment.")
        }
        (["instructions" | "skills", ..], ..) => unread(2, "Write it as NAME.md or NAME.ts."),
        ([folder, ..], ..) => match (FLAT.iter().find(|(name, _)| name == folder), script) {
            (Some((_, kind)), Some(name)) if parts.len() == 2 => module(*kind, name),
            (Some(_), _) => {
                unread(2, "Each definition here is NAME.ts. Other files belong in lib/.")
            }
            (None, _) => {
                let known = FLAT.iter().map(|(name, _)| *name).chain(OTHER_FOLDERS);
                unread(1, &suggest(folder, known))
            }
        },
        ([], ..) => Role::Support,
    }
}
