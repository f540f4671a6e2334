//! The private folders of a run, all in Drover's cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::Home;
use drover_protocol::AgentId;
use sha2::{Digest, Sha256};

const KEEP_TEMP: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A file name for any text. It is short, as sockets in a temp folder have a limit on their path.
pub(crate) fn name_for(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(10).map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn all_temp(home: &Home) -> PathBuf {
    home.cache_dir().join("tmp")
}

/// It outlasts the run, because the conversation refers to output that is saved there.
pub(crate) fn temp(home: &Home, agent: &AgentId) -> PathBuf {
    all_temp(home).join(name_for(agent.as_str().as_bytes()))
}

/// One for each workspace, so that no repository can poison another's builds.
pub(crate) fn build_caches(home: &Home, workspace: &Path) -> PathBuf {
    home.cache_dir().join("build").join(name_for(workspace.as_os_str().as_encoded_bytes()))
}

/// Removes the temp folders of agents that have long been idle. What cannot be removed stays.
pub(crate) fn prune_temp(home: &Home) {
    for entry in fs::read_dir(all_temp(home)).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
        let is_old = matches!(age, Ok(Ok(age)) if age > KEEP_TEMP);
        if is_old && !crate::claim::is_held(home, &entry.file_name().to_string_lossy()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
