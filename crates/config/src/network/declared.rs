//! The policy for a bot's own code, which reaches only the hosts that it declares.

use super::{HostPattern, NetworkMode, NetworkPolicy};
use crate::verdict::{Entry, Lists};
use crate::{Layer, Origin};

impl NetworkPolicy {
    /// Allows `hosts` alone, and denies what this one denies. An address, and any host where this
    /// one is an allowlist, must be listed here too: those that are not come back beside it.
    pub fn only<'a>(&self, hosts: &'a [String]) -> (Self, Vec<&'a str>) {
        let (mut allow, mut refused) = (Vec::new(), Vec::new());
        for host in hosts {
            let entry = host.parse::<HostPattern>().ok().and_then(|pattern| {
                let listed = self.lists.allowed(|wider| wider.includes(&pattern)).pop();
                let is_free = self.mode != NetworkMode::Allowlist && !pattern.is_address();
                let origin = listed.or_else(|| is_free.then(|| declared(host)))?;
                Some(Entry { pattern, origin })
            });
            match entry {
                Some(entry) => allow.push(entry),
                None => refused.push(host.as_str()),
            }
        }
        let policy = Self {
            mode: NetworkMode::Allowlist,
            registries: Vec::new(),
            lists: Lists::new(allow, self.lists.deny.clone()),
            locked: true,
            on_server: true,
            ..self.clone()
        };
        (policy, refused)
    }
}

fn declared(host: &str) -> Origin {
    Origin {
        layer: Layer::Repository,
        file: "the bot".into(),
        line: 0,
        key: "hosting.egressDomains".to_owned(),
        text: host.to_owned(),
    }
}
