//! On a server the environment opens hosts. A repository can only close them.

use super::{HostPattern, NetworkFile, NetworkMode, NetworkPolicy, NetworkTable};
use crate::Origin;
use crate::cloud::EgressMode;
use crate::layers::Rank;
use crate::merge::Merge;
use crate::verdict::{Entry, Side};

const CLOSED: &str = "the server's environment does not allow it";
const PRIVATE: &str = "a repository may not open addresses, only public names";

impl NetworkPolicy {
    /// Whether all of `hosts` can be reached already.
    pub(crate) fn offers(&self, hosts: &HostPattern) -> bool {
        self.lists_all(hosts) || (self.mode == NetworkMode::Everything && !hosts.is_address())
    }

    fn lists_all(&self, hosts: &HostPattern) -> bool {
        !self.lists.allowed(|wider| wider.includes(hosts)).is_empty()
    }

    pub(crate) fn merge_on_server(
        files: &[NetworkFile],
        table: &NetworkTable,
        merge: &mut Merge,
    ) -> Self {
        let team: Vec<_> = files.iter().filter(|file| file.rank.is_team()).cloned().collect();
        let offered = Self::merge(&team, table, &mut Merge::default());
        let confined: Vec<_> = files.iter().map(|file| file.within(&offered, merge)).collect();
        Self { locked: true, on_server: true, ..Self::merge(&confined, table, merge) }
    }
}

impl NetworkFile {
    pub(crate) fn of_environment(
        mode: Option<Entry<EgressMode>>,
        allow: Option<(Origin, Vec<Entry<HostPattern>>)>,
    ) -> Self {
        let side = |Entry { pattern, origin }| match pattern {
            EgressMode::Everything => Some(Entry { pattern: Side::Allow, origin }),
            EgressMode::InheritedAndAllowlist => None,
            _ => Some(Entry { pattern: Side::Deny, origin }),
        };
        let strict = mode.as_ref().filter(|mode| mode.pattern == EgressMode::AllowlistOnly);
        let strict = strict.map(|mode| mode.origin.clone());
        Self {
            rank: Rank::Repository,
            default: mode.and_then(side),
            allow,
            deny: Vec::new(),
            strict,
        }
    }

    /// A repository's list still counts where it keeps a part of what it closes.
    fn within(&self, offered: &NetworkPolicy, merge: &mut Merge) -> Self {
        let mut file = self.clone();
        if file.rank != Rank::Repository {
            return file;
        }
        let is_open = offered.mode == NetworkMode::Everything;
        if let Some(opener) = file.default.take_if(|entry| entry.pattern == Side::Allow)
            && !is_open
        {
            merge.refuse(&opener.origin, "network access to every public host", CLOSED);
        }
        let Some((_, list)) = &mut file.allow else { return file };
        list.retain(|Entry { pattern, origin }| {
            if offered.lists_all(pattern) {
                return false;
            }
            let why = match pattern.is_address() {
                true => PRIVATE,
                false if is_open => return true,
                false => CLOSED,
            };
            merge.refuse(origin, &format!("network access to {}", origin.text), why);
            false
        });
        file
    }
}
