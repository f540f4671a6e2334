//! Decides what to build for an agent, and which other agents may share it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_config::NetworkPolicy;

use super::inputs;
use crate::cloud::image::Image;
use crate::cloud::source::{Source, Start};
use crate::cloud::{Order, Result, blocking, digest};

/// Changes when builds that older versions made can no longer be used.
const FORMAT: &str = "1";
const LFS: &str = ".lfsconfig";

/// A shell command, and the folder of the workspace in which it runs.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub folder: PathBuf,
    pub command: String,
}

pub(crate) struct Recipe {
    /// Recipes with the same key share a build.
    pub(super) key: String,
    pub(super) sources: Vec<Source>,
    pub(super) install: Vec<Step>,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) network: NetworkPolicy,
    pub(super) image: Option<Image>,
}

impl Recipe {
    /// What is shared is built from the default branch, because any file can have a say in what
    /// `install` does. Only a start whose inputs differ, or that must stand `alone`, gets its own.
    pub(crate) async fn new(
        order: &Order<'_>,
        starts: &[Start],
        install: &[Step],
        network: &NetworkPolicy,
        image: Option<&Image>,
        alone: bool,
    ) -> Result<Self> {
        let mut parts = vec![FORMAT.to_owned(), order.environment.name.clone()];
        let (mut sources, mut variables) = (Vec::new(), order.build_variables.clone());
        for Start { source, trunk, scope, is_from_fork, .. } in starts {
            let (own, trunk) = (source.commit.clone(), trunk.clone().filter(|_| !alone));
            let (folder, install) = (source.folder.clone(), install.to_vec());
            let compare = move || {
                let steps = install.iter().filter(|step| folder.starts_with(&step.folder));
                let commands: Vec<_> = steps.map(|step| step.command.as_str()).collect();
                let fingerprint = inputs::fingerprint(&own, &folder, &commands)?;
                let is_alike = match &trunk {
                    Some(trunk) if trunk.id != own.id => {
                        inputs::have_one_definition(&own, trunk)
                            && inputs::fingerprint(trunk, &folder, &commands)? == fingerprint
                            && trunk.file_id(LFS.as_ref()) == own.file_id(LFS.as_ref())
                    }
                    _ => true,
                };
                Ok((fingerprint, trunk.filter(|_| is_alike)))
            };
            let (fingerprint, shared) = blocking(compare).await?;
            if shared.is_none() && *is_from_fork {
                // Its `install` runs a stranger's code.
                variables.clear();
            }
            let url = source.mirror.as_ref().map(|mirror| mirror.address.to_string());
            let scope = if shared.is_some() { "" } else { scope };
            let folder = source.folder.to_string_lossy().into_owned();
            parts.extend([url.unwrap_or_default(), folder, fingerprint, scope.to_owned()]);
            sources.push(match shared {
                Some(commit) => Source { base: Some(commit.id.clone()), commit, ..source.clone() },
                None => source.clone(),
            });
        }
        if !install.is_empty() {
            parts.push(format!("{install:?} {variables:?}"));
            parts.extend(order.environment.toolchains.iter().map(|folder| version_of(folder)));
        }
        parts.extend(image.map(|image| image.id.clone()));
        let (key, network, image) = (digest(parts), network.clone(), image.cloned());
        Ok(Self { key, sources, install: install.into(), variables, network, image })
    }

    /// Whether it is built from files other than those with which the agent starts.
    pub(crate) fn stands_in_for(&self, starts: &[Start]) -> bool {
        let mut pairs = self.sources.iter().zip(starts);
        pairs.any(|(built, start)| built.commit.id != start.source.commit.id)
    }
}

/// Changes when the toolchain is replaced, or programs are put into it.
fn version_of(toolchain: &Path) -> String {
    let changed = |path: &Path| fs::metadata(path).map(|it| (it.mtime(), it.mtime_nsec())).ok();
    format!(
        "{toolchain:?} {:?} {:?}",
        toolchain.canonicalize().ok(),
        changed(&toolchain.join("bin"))
    )
}
