//! The run mode, and which commands, paths, hosts and MCP tools are allowed or denied.

mod command;
mod pattern;
mod read;
pub(crate) mod wildcard;

use std::path::{Path, PathBuf};

use drover_protocol::RunMode;

use crate::layers::Rank;
use crate::merge::Merge;
use crate::verdict::{Entry, Lists};
use crate::{ConfigError, NetworkPolicy, Origin, PathGlob, Verdict};
pub(crate) use command::CommandPattern;
pub(crate) use pattern::{Kind, Pattern};
pub(crate) use read::PermissionFile;

#[derive(Clone, Debug)]
pub struct Permissions {
    /// Prose for the Auto-review classifier, in each one's `text`.
    pub allow_instructions: Vec<Origin>,
    pub block_instructions: Vec<Origin>,
    pub(crate) lists: Lists<Pattern>,
    /// The kinds for which the team's list replaces all others.
    pub(crate) locked: Vec<Kind>,
    mode: RunMode,
    loosest_mode: Option<Entry<RunMode>>,
    workspace: PathBuf,
}

impl Permissions {
    /// The mode of a run that asks for `requested`. It may be stricter than the team's, not looser.
    pub fn run_mode(&self, requested: Option<RunMode>) -> Result<RunMode, ConfigError> {
        match (requested, &self.loosest_mode) {
            (Some(mode), Some(team)) if looseness(mode) > looseness(team.pattern) => {
                Err(ConfigError::RunModeForbidden { by: Box::new(team.origin.clone()) })
            }
            _ => Ok(requested.unwrap_or(self.mode)),
        }
    }

    /// `words` are one simple command, with quotes removed.
    pub fn command(&self, words: &[impl AsRef<str>]) -> Verdict {
        let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
        self.lists
            .judge(|entry, side| matches!(entry, Pattern::Shell(p) if p.matches(&words, side)))
    }

    /// Looks at the path's text alone: links are the caller's to resolve.
    pub fn read(&self, path: &Path) -> Verdict {
        let path = self.workspace.join(path);
        self.lists.judge(|entry, _| matches!(entry, Pattern::Read(glob) if glob.matches(&path)))
    }

    pub fn write(&self, path: &Path) -> Verdict {
        let path = self.workspace.join(path);
        self.lists.judge(|entry, _| matches!(entry, Pattern::Write(glob) if glob.matches(&path)))
    }

    pub fn fetch(&self, host: &str) -> Verdict {
        self.lists.judge(|entry, _| matches!(entry, Pattern::Fetch(p) if p.matches_for_fetch(host)))
    }

    pub fn mcp(&self, server: &str, tool: &str) -> Verdict {
        self.lists.judge(|entry, _| matches!(entry, Pattern::Mcp(p) if p.matches(server, tool)))
    }

    pub fn allowed(&self) -> Vec<Origin> {
        self.lists.allowed(|_| true)
    }

    pub fn denied(&self) -> Vec<Origin> {
        self.lists.deny.iter().map(|entry| entry.origin.clone()).collect()
    }

    pub fn denies_commands(&self) -> bool {
        self.lists.deny.iter().any(|entry| entry.pattern.kind() == Kind::Shell)
    }

    pub fn denied_reads(&self) -> Vec<&PathGlob> {
        let patterns = self.lists.deny.iter().map(|entry| &entry.pattern);
        patterns
            .filter_map(|p| if let Pattern::Read(glob) = p { Some(glob) } else { None })
            .collect()
    }

    pub fn denied_writes(&self) -> Vec<&PathGlob> {
        let patterns = self.lists.deny.iter().map(|entry| &entry.pattern);
        patterns
            .filter_map(|p| if let Pattern::Write(glob) = p { Some(glob) } else { None })
            .collect()
    }

    /// A server's network is locked, so these entries open no host there.
    pub(crate) fn warn_of_closed_fetches(&self, network: &NetworkPolicy, merge: &mut Merge) {
        let is_closed =
            |entry: &Pattern| matches!(entry, Pattern::Fetch(hosts) if !network.offers(hosts));
        for origin in self.lists.allowed(is_closed) {
            merge.refuse(&origin, &origin.text, "the server's environment does not allow it");
        }
    }

    /// `files` come strongest first.
    pub(crate) fn merge(files: &[PermissionFile], workspace: &Path, merge: &mut Merge) -> Self {
        let mut allow = Vec::new();
        let mut locks: Vec<(Kind, Rank, &Origin)> = Vec::new();
        for (rank, list) in files.iter().flat_map(|f| f.allow.iter().map(|list| (f.rank, list))) {
            let lock = |entry: &Entry<Pattern>| {
                locks.iter().find(|(kind, by, _)| *kind == entry.pattern.kind() && *by > rank)
            };
            if let Some((.., by)) = list.entries.iter().find_map(lock) {
                merge.overridden(&list.origin, by);
            }
            let kept = list.entries.iter().filter(|entry| lock(entry).is_none());
            allow.extend_from_slice(merge.admitted(&kept.cloned().collect::<Vec<_>>(), "allowing"));
            if rank.is_team() {
                locks.extend(list.kinds.iter().map(|kind| (*kind, rank, &list.origin)));
            }
        }
        let deny = files.iter().flat_map(|file| file.deny.iter().cloned()).collect();
        let blocks = files.iter().flat_map(|file| &file.block_instructions);
        let (mode, loosest_mode) = merge_modes(files, merge);
        Self {
            allow_instructions: merge_allow_instructions(files, merge),
            block_instructions: blocks.map(|entry| entry.origin.clone()).collect(),
            lists: Lists::new(allow, deny),
            locked: locks.into_iter().map(|(kind, ..)| kind).collect(),
            mode,
            loosest_mode,
            workspace: workspace.to_owned(),
        }
    }
}

fn merge_modes(files: &[PermissionFile], merge: &mut Merge) -> (RunMode, Option<Entry<RunMode>>) {
    let modes = |team| files.iter().filter(move |file| file.rank.is_team() == team);
    let team = modes(true).filter_map(|file| file.mode.as_ref());
    let team = team.min_by_key(|mode| looseness(mode.pattern));
    let user = modes(false).find_map(|file| file.mode.as_ref());
    let mut chosen = match (user, team) {
        (Some(user), Some(team)) if looseness(user.pattern) > looseness(team.pattern) => {
            merge.overridden(&user.origin, &team.origin);
            Some(team)
        }
        _ => user.or(team),
    };
    if let Some(off) = chosen.take_if(|mode| merge.on_server && mode.pattern == RunMode::Everything)
    {
        merge.refuse(&off.origin, "running without it", "a server's runs always have a sandbox");
    }
    (chosen.map(|mode| mode.pattern).unwrap_or_default(), team.cloned())
}

fn merge_allow_instructions(files: &[PermissionFile], merge: &mut Merge) -> Vec<Origin> {
    let mut instructions = Vec::new();
    let mut lock: Option<(Rank, &Origin)> = None;
    for file in files {
        let Some((origin, list)) = &file.allow_instructions else { continue };
        if let Some((_, by)) = lock.filter(|(rank, _)| *rank > file.rank) {
            merge.overridden(origin, by);
            continue;
        }
        let admitted = merge.admitted(list, "telling Auto-review to allow:");
        instructions.extend(admitted.iter().map(|entry| entry.origin.clone()));
        lock = lock.or(file.rank.is_team().then_some((file.rank, origin)));
    }
    instructions
}

fn looseness(mode: RunMode) -> u8 {
    match mode {
        RunMode::Allowlist => 0,
        RunMode::AutoReview => 1,
        RunMode::Everything => 2,
    }
}
