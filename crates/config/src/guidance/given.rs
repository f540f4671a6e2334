//! Skills that come with a bot, and not from the files of the run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Guidance, Skill};
use crate::Layer;

#[derive(Clone, Debug, Default)]
pub struct GivenSkill {
    pub name: String,
    pub description: String,
    pub markdown: String,
    /// Where commands find its files.
    pub folder: PathBuf,
    /// Text by path, relative to the folder.
    pub files: BTreeMap<PathBuf, String>,
}

impl Guidance {
    /// They replace the repository's of the same names, but not the team's.
    pub(crate) fn add_skills(&mut self, added: Vec<GivenSkill>) {
        let all = &mut self.found.skills;
        for given in added {
            all.retain(|other| other.name != given.name || other.layer == Layer::Team);
            if all.iter().any(|other| other.name == given.name) {
                continue;
            }
            all.push(Skill {
                name: given.name.clone(),
                description: given.description.clone(),
                model_invocable: true,
                file: given.folder.join("SKILL.md"),
                layer: Layer::Repository,
                paths: Vec::new(),
                place: self.place.clone(),
                given: Some(Arc::new(given)),
            });
        }
    }
}
