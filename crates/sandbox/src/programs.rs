//! Which programs a sandbox has, as far as its plan tells. The helper is not asked.

use std::path::{Path, PathBuf};

use drover_config::SANDBOX_HOME;

use crate::plan::{Kind, Plan, Root};

/// The host's folders that a sandbox has on its `PATH`, other than those that a server's agent fills.
pub(crate) struct Programs(Vec<PathBuf>);

impl Programs {
    pub(crate) fn of(plan: &Plan) -> Self {
        let on_host = |folder: PathBuf| match plan.view.holder(&folder) {
            None => (plan.view.root == Root::Host).then_some(folder),
            Some(mount) => match &mount.kind {
                Kind::Moved { .. } if is_agents(plan, &mount.at) => None,
                Kind::Moved { from, .. } => Some(from.join(folder.strip_prefix(&mount.at).ok()?)),
                Kind::Hidden | Kind::Link { .. } => None,
                _ => Some(folder),
            },
        };
        Self(plan.env.search_path().filter_map(on_host).collect())
    }

    /// A link counts, as its target means something only inside.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|folder| folder.join(name).symlink_metadata().is_ok())
    }
}

fn is_agents(plan: &Plan, folder: &Path) -> bool {
    [&plan.workspace, &plan.temp, Path::new(SANDBOX_HOME)].contains(&folder)
}
