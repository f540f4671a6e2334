//! What is wrong with a folder's definitions, taken together.

use std::collections::BTreeMap;

use drover_config::{Config, HostPattern, Inline};
use drover_protocol::BUILTIN_TOOLS;

use super::Findings;
use crate::files::is_inside;
use crate::manifest::{Manifest, Origin};
use crate::{BOT_TOOLS, Bot, Schedule, triggers};

const MAX_NAME_BYTES: usize = 64;

pub(super) fn review(manifest: &Manifest, findings: &mut Findings) {
    let Manifest { tools, skills, subagents, connections, channels, schedules, .. } = manifest;
    check_names("tool", tools.iter().map(|it| &it.origin), findings);
    check_names("skill", skills.iter().map(|it| &it.origin), findings);
    check_names("subagent", subagents.iter().map(|it| &it.origin), findings);
    check_names("connection", connections.iter().map(|it| &it.origin), findings);
    check_names("channel", channels.iter().map(|it| &it.origin), findings);
    check_names("schedule", schedules.iter().map(|it| &it.origin), findings);
    check_names("reminder", manifest.reminders.iter(), findings);

    for origin in tools.iter().map(|tool| &tool.origin) {
        let name = origin.name.as_str();
        if BUILTIN_TOOLS.contains(&name) || BOT_TOOLS.contains(&name) || name == "load_tools" {
            let message = format!("Drover has a tool `{name}` of its own");
            findings.refuse(origin, message, "Rename the file.".to_owned());
        }
    }
    for skill in skills {
        for path in skill.files.keys().filter(|path| !is_inside(path) || *path == "SKILL.md") {
            let help = "Write it relative to the skill, as in `references/api.md`.".to_owned();
            findings.refuse(&skill.origin, format!("{path:?} is not a path for its file"), help);
        }
    }
    for subagent in subagents.iter().filter(|it| it.description.trim().is_empty()) {
        let help = "Add a `description` that says when to hand it work.".to_owned();
        findings.refuse(&subagent.origin, "this subagent has no description", help);
    }
    for connection in connections {
        let mcp_servers = [(connection.origin.name.clone(), connection.server.clone())].into();
        if let Err(error) = (Inline { mcp_servers, ..Inline::default() }).check() {
            findings.refuse(&connection.origin, &error, error.help());
        }
    }
    for schedule in schedules {
        for problem in Schedule::of(&schedule.trigger()).err().unwrap_or_default().0 {
            findings.refuse(&schedule.origin, problem.message, problem.help);
        }
    }
    for channel in channels {
        for problem in channel.triggers.iter().flat_map(|trigger| triggers::check(trigger).0) {
            findings.refuse(&channel.origin, problem.message, problem.help);
        }
    }
    for host in
        manifest.hosting.egress_domains.iter().filter(|it| it.parse::<HostPattern>().is_err())
    {
        let help = "Write it like `api.example.com` or `*.example.com`.".to_owned();
        findings.refuse(&agent_origin(manifest), format!("{host:?} is not a host"), help);
    }
}

pub(super) fn agent_origin(manifest: &Manifest) -> Origin {
    manifest.agent.as_ref().map(|agent| agent.origin.clone()).unwrap_or_default()
}

fn check_names<'a>(what: &str, all: impl Iterator<Item = &'a Origin>, findings: &mut Findings) {
    let mut seen = BTreeMap::new();
    for origin in all {
        let name = origin.name.as_str();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        // An inline connection's tools have its name and two underscores before their own.
        let is_prefixed = what == "tool" && origin.file.contains("-connections/");
        if !is_plain || name.len() > MAX_NAME_BYTES || name.contains("__") && !is_prefixed {
            let help = "Use up to 64 letters, digits, hyphens and single underscores.".to_owned();
            findings.refuse(origin, format!("{name:?} is not a name for a {what}"), help);
        } else if let Some(other) = seen.insert(name, &origin.file) {
            let message = format!("{other} is a {what} called `{name}` too");
            findings.refuse(origin, message, "Rename one.".to_owned());
        }
    }
}

/// A folder that was written for another service names that one's models, without a provider.
pub(super) fn replace_missing_models(
    bot: &mut Bot,
    manifest: &mut Manifest,
    config: &Config,
    findings: &mut Findings,
) {
    let own = manifest.agent.as_ref().map(|agent| (&agent.origin, &mut bot.spec.model));
    let subagents = manifest.subagents.iter_mut().map(|it| (&it.origin, &mut it.model));
    for (origin, model) in own.into_iter().chain(subagents) {
        let is_missing = |name: &mut String| {
            !name.contains('/') && name != "inherit" && config.model(Some(name)).is_err()
        };
        if let Some(name) = model.take_if(is_missing) {
            let message = format!("there is no model `{name}` here, so the default one is used");
            let help =
                "Write `provider/model`, or add this name to a model's `aliases` in config.toml.";
            findings.warn(origin, message, help.to_owned());
        }
    }
}
