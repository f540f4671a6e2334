//! The trackers with which a bot works, and the places there that it may reach.

use drover_connectors::{SERVICES, Service, ServiceKind, event_kind};
use drover_protocol::Place;

use crate::{Bot, Problems};

impl Bot {
    /// Those that its triggers or its `projects` name.
    pub fn trackers(&self) -> impl Iterator<Item = &'static Service> {
        all_trackers().filter(|service| {
            let mut heard = self.spec.triggers.iter().filter_map(|it| event_kind(&it.on));
            heard.any(|(its, _)| its.name == service.name)
                || self.projects_on(service.name).next().is_some()
        })
    }

    /// Its `projects` there, without the service's name.
    pub fn projects_on(&self, service: &str) -> impl Iterator<Item = &str> {
        let all = self.spec.projects.iter().filter_map(|entry| split(entry));
        all.filter(move |(its, _)| *its == service).map(|(_, project)| project)
    }

    pub(crate) fn check_projects(&self, problems: &mut Problems) {
        for (index, entry) in self.spec.projects.iter().enumerate() {
            if !split(entry).is_some_and(|(name, _)| all_trackers().any(|it| it.name == name)) {
                let names: Vec<_> = all_trackers().map(|service| service.name).collect();
                let help = format!(
                    "Write it like \"linear:ENG\" or \"sentry:*\". The trackers are {}.",
                    names.join(", ")
                );
                let message = format!("{entry:?} is no project of a tracker");
                problems.add(format!("projects[{index}]"), message, &help);
            }
        }
        if self.trackers().next().is_some() {
            return;
        }
        for (index, tool) in self.spec.extra_tools.iter().enumerate() {
            if all_trackers().any(|service| service.tools.contains(&tool.as_str())) {
                let help = "Add a tracker's trigger, or `projects = [\"linear:ENG\"]`. \
                            For an issue on a forge, use `comment_on_pr`.";
                let message = format!("`{tool}` needs a tracker");
                problems.add(format!("extra_tools[{index}]"), message, help);
            }
        }
    }
}

/// Whether a bot's word for a team, project or service means `place`.
pub fn is_project(written: &str, place: &Place) -> bool {
    let mut names = place.name.iter().chain([&place.id]);
    written == "*" || names.any(|name| name.to_lowercase() == written.to_lowercase())
}

fn all_trackers() -> impl Iterator<Item = &'static Service> {
    SERVICES.iter().copied().filter(|service| service.kind == ServiceKind::Tracker)
}

fn split(entry: &str) -> Option<(&str, &str)> {
    let (service, project) = entry.split_once(':')?;
    Some((service.trim(), project.trim())).filter(|(_, project)| !project.is_empty())
}
