//! Reads a workspace's settings, and settles whether its repository is trusted.

use std::path::Path;

use drover_config::{Config, Home, Inline, Layers, Settings, TrustState, TrustStore};

use crate::{Attendant, RunError};

/// What to do with a repository that the user has not trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// If nobody agrees, what needs trust is skipped with a warning.
    #[default]
    Ask,
    /// Trust its files as they are, from now on.
    Remember,
    /// Trust them for this run.
    Once,
    /// Run its hooks, and skip the rest with a warning.
    HooksOnce,
    /// Refuse to run if it has hooks, since they may be guards.
    HooksOrFail,
}

impl Trust {
    pub fn from_flag(grant: bool) -> Self {
        if grant { Self::Remember } else { Self::Ask }
    }
}

/// With `grant`, the repository is trusted from now on. Otherwise a person may be asked.
pub async fn load_settings(
    home: &Home,
    config: &Config,
    workspace: &Path,
    grant: bool,
    attendant: &Attendant,
) -> Result<Settings, RunError> {
    let (inline, trust) = (Inline::default(), Trust::from_flag(grant));
    load_with(home, config, workspace, &inline, trust, attendant).await
}

pub(crate) async fn load_with(
    home: &Home,
    config: &Config,
    workspace: &Path,
    inline: &Inline,
    trust: Trust,
    attendant: &Attendant,
) -> Result<Settings, RunError> {
    let repository = crate::worktree::repository(home, config, workspace)?;
    let settings = Settings::load_with(&Layers::new(config, repository), config, inline)?;
    let Some(request) = settings.trust_request() else { return Ok(settings) };
    let store = TrustStore::new(home);
    let state = store.state(request)?;
    if state == TrustState::Trusted {
        return Ok(settings.into_trusted());
    }
    match (trust, &attendant.approver) {
        (Trust::Once, _) => {}
        (Trust::Remember, _) => store.grant(request)?,
        (Trust::HooksOnce, _) => return Ok(settings.with_untrusted_hooks()),
        (Trust::HooksOrFail, _) if settings.has_untrusted_hooks() => {
            return Err(RunError::UntrustedHooks(request.repository.clone()));
        }
        (Trust::HooksOrFail, _) | (Trust::Ask, None) => return Ok(settings),
        (Trust::Ask, Some(approver)) => {
            let asking = approver.trust(request, state == TrustState::Changed);
            if attendant.cancel.run_until_cancelled(asking).await != Some(true) {
                return Ok(settings);
            }
            store.grant(request)?;
        }
    }
    Ok(settings.into_trusted())
}
