//! Which hosts the sandbox may reach: every `sandbox.json`, with `[network]` of `config.toml`.

mod declared;
mod pattern;
mod server;
mod table;

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::json::Object;
use crate::layers::Rank;
use crate::merge::{Merge, list_origin};
use crate::verdict::{Entry, Lists, Side};
use crate::{ConfigError, Layer, Origin, Secret, Verdict, Warning, WarningKind};
pub use pattern::HostPattern;
pub(crate) use table::NetworkTable;
pub use table::Registry;

/// What becomes of a host that no list names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    /// It is refused.
    Allowlist,
    /// It is refused unless it is one of the machine's package sources.
    #[default]
    Defaults,
    Everything,
}

#[derive(Clone, Debug)]
pub struct NetworkPolicy {
    pub mode: NetworkMode,
    /// The upstream proxy's address, which may hold a password.
    pub proxy: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub registries: Vec<Registry>,
    pub(crate) lists: Lists<HostPattern>,
    locked: bool,
    on_server: bool,
}

/// The network's part of one `sandbox.json`.
#[derive(Clone, Debug)]
pub(crate) struct NetworkFile {
    rank: Rank,
    default: Option<Entry<Side>>,
    allow: Option<(Origin, Vec<Entry<HostPattern>>)>,
    deny: Vec<Entry<HostPattern>>,
    strict: Option<Origin>,
}

impl NetworkPolicy {
    /// What the lists say of a name or an address.
    pub fn host(&self, host: &str, port: u16) -> Verdict {
        self.lists.judge(|pattern, _| pattern.matches(host, port))
    }

    /// What the lists' addresses and ranges say of an address that a name resolved to.
    pub fn address(&self, address: IpAddr, port: u16) -> Verdict {
        self.lists.judge(|pattern, _| pattern.matches_address(address, port))
    }

    /// Whether an entry without a wildcard allows it.
    pub fn names_exactly(&self, host: &str, port: u16) -> bool {
        let counts = |pattern: &HostPattern, side| side == Side::Deny || !pattern.has_wildcard();
        match self.lists.judge(|p, side| counts(p, side) && p.matches(host, port)) {
            // That opens a private address, which on a server is the operator's choice alone.
            Verdict::Allowed(by) => !(self.on_server && by.layer == Layer::Repository),
            _ => false,
        }
    }

    /// Whether this is a server's policy. What the host dials for such a run must keep off private
    /// addresses, unless [`Self::address`] or [`Self::names_exactly`] allows them.
    pub fn is_servers(&self) -> bool {
        self.on_server
    }

    /// Whether the lists are final, so that nobody should be asked to add to them.
    pub fn is_locked(&self) -> bool {
        self.locked
    }

    pub fn allowed(&self) -> Vec<Origin> {
        self.lists.allowed(|_| true)
    }

    pub fn denied(&self) -> Vec<Origin> {
        self.lists.deny.iter().map(|entry| entry.origin.clone()).collect()
    }

    /// `files` come strongest first.
    pub(crate) fn merge(files: &[NetworkFile], table: &NetworkTable, merge: &mut Merge) -> Self {
        let team = files.iter().filter(|file| file.rank.is_team());
        let lock = team.filter_map(|file| Some((file.rank, &file.allow.as_ref()?.0))).next();
        let lists = files.iter().filter_map(|file| Some((file.rank, &file.allow.as_ref()?.1)));
        let mut allow = Vec::new();
        for (rank, list) in lists.chain([(Rank::User, &table.allow)]) {
            match (lock.filter(|(by, _)| *by > rank), list.first()) {
                (Some((_, by)), Some(first)) => merge.overridden(&list_origin(first), by),
                _ => allow.extend_from_slice(merge.admitted(list, "network access to")),
            }
        }
        for Entry { origin, .. } in allow.iter().filter(|e| e.pattern.covers_shared_storage()) {
            let message = format!(
                "`{}` covers storage that anyone can rent, so data could be sent to a stranger; \
                 name the hosts that you need",
                origin.text
            );
            merge.warnings.push(Warning::at(origin, WarningKind::NotEnforced, message));
        }
        for Entry { pattern, origin } in
            table.registries.iter().filter(|e| e.pattern.token.is_none())
        {
            let message = format!("{} is not set, so no token is sent", pattern.token_env);
            merge.warnings.push(Warning::at(origin, WarningKind::NotEnforced, message));
        }
        let strict = files.iter().find_map(|file| file.strict.as_ref());
        let mode = merge_mode(files, table, lock, merge);
        let deny = files.iter().flat_map(|file| &file.deny).chain(&table.deny).cloned().collect();
        merge.needs_sandbox.extend(table.deny.first().map(list_origin));
        merge.needs_sandbox.extend(files.iter().filter_map(|f| f.deny.first()).map(list_origin));
        Self {
            mode: if strict.is_some() { NetworkMode::Allowlist } else { mode },
            proxy: table.proxy.clone(),
            ca_file: table.ca_file.clone(),
            registries: table.registries.iter().map(|entry| entry.pattern.clone()).collect(),
            lists: Lists::new(allow, deny),
            locked: lock.is_some() || strict.is_some(),
            on_server: false,
        }
    }
}

/// The network is open only if something opens it and nothing closes it.
fn merge_mode(
    files: &[NetworkFile],
    table: &NetworkTable,
    team_list: Option<(Rank, &Origin)>,
    merge: &mut Merge,
) -> NetworkMode {
    let defaults = |side| {
        let defaults = files.iter().filter_map(|file| Some((file.rank, file.default.as_ref()?)));
        defaults
            .filter(move |(_, entry)| entry.pattern == side)
            .map(|(r, entry)| (r, &entry.origin))
    };
    let written = |mode| table.mode.as_ref().filter(|e| e.pattern == mode).map(|e| &e.origin);
    let strict = files.iter().filter_map(|file| file.strict.as_ref());
    let closers = defaults(Side::Deny).map(|(_, origin)| origin).chain(strict);
    let closers: Vec<_> = closers.chain(written(NetworkMode::Allowlist)).collect();
    let mut mode =
        written(NetworkMode::Allowlist).map_or(NetworkMode::Defaults, |_| NetworkMode::Allowlist);
    let everything = written(NetworkMode::Everything).map(|origin| (Rank::User, origin));
    for (rank, opener) in defaults(Side::Allow).chain(everything) {
        let team_list = team_list.filter(|(by, _)| *by > rank).map(|(_, origin)| origin);
        if let Some(by) = closers.first().copied().or(team_list) {
            merge.overridden(opener, by);
        } else if merge.admits(opener, || "network access to every public host".to_owned()) {
            mode = NetworkMode::Everything;
        }
    }
    merge.needs_sandbox.extend(closers.into_iter().chain(team_list.map(|(_, by)| by)).cloned());
    mode
}

impl NetworkFile {
    pub(crate) fn read(root: &mut Object<'_>) -> Result<Self, ConfigError> {
        let rank = root.node.place().rank;
        let mut file = Self { rank, default: None, allow: None, deny: Vec::new(), strict: None };
        file.strict = root.switch("networkPolicyStrict")?;
        root.unsupported("network", "put hosts in `networkPolicy.allow` and `networkPolicy.deny`");
        let Some(mut policy) = root.object("networkPolicy")? else { return Ok(file) };
        file.default = policy.choice("default", &[("allow", Side::Allow), ("deny", Side::Deny)])?;
        if let Some(list) = policy.take("allow") {
            let origin = list.origin("");
            file.allow =
                Some((origin, list.entries(Side::Allow, |_, text| text.parse().map(Some))?));
        }
        if let Some(list) = policy.take("deny") {
            file.deny = list.entries(Side::Deny, |_, text| text.parse().map(Some))?;
        }
        policy.finish();
        Ok(file)
    }

    pub(crate) fn summary(&self) -> String {
        let allowed = self.allow.as_ref().map_or(0, |(_, list)| list.len());
        let rest = match &self.default {
            _ if self.strict.is_some() => ", strictly",
            Some(Entry { pattern: Side::Allow, .. }) => ", the rest allowed",
            Some(Entry { pattern: Side::Deny, .. }) => ", the rest denied",
            None => "",
        };
        format!("hosts: {allowed} allowed, {} denied{rest}", self.deny.len())
    }
}
