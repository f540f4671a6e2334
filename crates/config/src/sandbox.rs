//! What `sandbox.json` says about files.

use std::path::PathBuf;

use drover_protocol::counted;
use serde::Serialize;

use crate::glob::normalize;
use crate::json::Object;
use crate::layers::Rank;
use crate::merge::Merge;
use crate::verdict::{Entry, Side};
use crate::{ConfigError, Origin, PathGlob, WarningKind};

#[derive(Clone, Debug)]
pub struct SandboxPolicy {
    pub kind: SandboxKind,
    /// Empty unless the kind is [`SandboxKind::ReadWrite`]. These paths need not exist.
    pub readwrite_paths: Vec<PathBuf>,
    pub readonly_paths: Vec<PathBuf>,
    pub read_boundary: ReadBoundary,
    /// Exempt from [`ReadBoundary::Workspace`].
    pub read_paths: Vec<PathGlob>,
    pub disable_tmp_write: bool,
    pub shared_build_cache: bool,
}

/// Strictest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxKind {
    ReadOnly,
    #[default]
    ReadWrite,
    Off,
}

/// Strictest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadBoundary {
    Workspace,
    #[default]
    System,
}

const KINDS: [(&str, SandboxKind); 3] = [
    ("workspace_readwrite", SandboxKind::ReadWrite),
    ("workspace_readonly", SandboxKind::ReadOnly),
    ("insecure_none", SandboxKind::Off),
];
const BOUNDARIES: [(&str, ReadBoundary); 2] =
    [("system", ReadBoundary::System), ("workspace", ReadBoundary::Workspace)];

#[derive(Clone, Debug)]
pub(crate) struct SandboxFile {
    rank: Rank,
    kind: Option<Entry<SandboxKind>>,
    readwrite_paths: Vec<Entry<PathBuf>>,
    readonly_paths: Vec<Entry<PathBuf>>,
    read_boundary: Option<Entry<ReadBoundary>>,
    read_paths: Option<Vec<Entry<PathGlob>>>,
    disable_tmp_write: Option<Origin>,
    shared_build_cache: Option<Entry<bool>>,
}

impl SandboxFile {
    pub(crate) fn read(root: &mut Object<'_>) -> Result<Self, ConfigError> {
        let place = root.node.place();
        let mut paths = |key| {
            let path = |text: &str| place.split_path(text).map(|(a, b)| normalize(&a.join(b)));
            let list =
                root.take(key).map(|list| list.entries(Side::Allow, |_, t| path(t).map(Some)));
            list.transpose().map(Option::unwrap_or_default)
        };
        let readwrite_paths = paths("additionalReadwritePaths")?;
        let readonly_paths = paths("additionalReadonlyPaths")?;
        let read_paths = root.take("additionalReadPaths").map(|list| {
            list.entries(Side::Allow, |_, text| {
                place
                    .split_path(text)
                    .and_then(|(start, rest)| PathGlob::new(&start, rest))
                    .map(Some)
            })
        });
        let shared_build_cache = root.take("enableSharedBuildCache").map(|node| {
            let pattern: bool = node.parse("true or false")?;
            Ok(Entry { pattern, origin: node.origin(&pattern.to_string()) })
        });
        let advice = "use `additionalReadwritePaths`, `readBoundary`, or `deny` in cli.json";
        root.unsupported("filesystem", advice);
        Ok(Self {
            rank: place.rank,
            kind: root.choice("type", &KINDS)?,
            readwrite_paths,
            readonly_paths,
            read_boundary: root.choice("readBoundary", &BOUNDARIES)?,
            read_paths: read_paths.transpose()?,
            disable_tmp_write: root.switch("disableTmpWrite")?,
            shared_build_cache: shared_build_cache.transpose()?,
        })
    }

    /// The `sandbox` object of `cli-config.json`.
    pub(crate) fn read_cli_config(mut object: Object<'_>) -> Result<Self, ConfigError> {
        if let Some(node) = object.take("mode").filter(|mode| mode.as_str() != Some("enabled")) {
            node.warn(
                WarningKind::Note,
                "ignored; the run mode decides whether there is a sandbox",
            );
        }
        if let Some(node) = object.take("networkAccess") {
            node.warn(
                WarningKind::Note,
                "has no effect; set `mode` under [network] in config.toml",
            );
        }
        let file = Self::read(&mut object)?;
        object.finish();
        Ok(file)
    }

    pub(crate) fn summary(&self) -> String {
        let extra = self.readwrite_paths.len()
            + self.readonly_paths.len()
            + self.read_paths.as_ref().map_or(0, Vec::len);
        let parts = [
            self.kind.as_ref().map(|kind| kind.origin.text.clone()),
            self.read_boundary.as_ref().map(|entry| format!("reads the {}", entry.origin.text)),
            self.disable_tmp_write.as_ref().map(|_| "no temporary files".to_owned()),
            Some(counted(extra, "extra path")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl SandboxPolicy {
    /// `files` come strongest first.
    pub(crate) fn merge(files: &[SandboxFile], merge: &mut Merge) -> Self {
        let mut kind = merge_choice(files, |file| &file.kind, merge);
        if let Some((_, off)) =
            kind.take_if(|it| merge.on_server && it.1.pattern == SandboxKind::Off)
        {
            merge.refuse(&off.origin, "turning it off", "a server's runs always have a sandbox");
        }
        let mut policy = Self {
            kind: kind.map(|(_, entry)| entry.pattern).unwrap_or_default(),
            readwrite_paths: Vec::new(),
            readonly_paths: Vec::new(),
            read_boundary: ReadBoundary::System,
            read_paths: Vec::new(),
            disable_tmp_write: files.iter().any(|file| file.disable_tmp_write.is_some()),
            shared_build_cache: merge_choice(files, |file| &file.shared_build_cache, merge)
                .is_some_and(|(_, entry)| entry.pattern),
        };
        let boundary = merge_choice(files, |file| &file.read_boundary, merge);
        let confined = boundary.filter(|(_, entry)| entry.pattern == ReadBoundary::Workspace);
        if let Some((_, entry)) = confined {
            policy.read_boundary = ReadBoundary::Workspace;
            merge.needs_sandbox.push(entry.origin.clone());
        }
        let read_only = kind.filter(|(_, entry)| entry.pattern == SandboxKind::ReadOnly);
        merge.needs_sandbox.extend(read_only.map(|(_, entry)| entry.origin.clone()));
        merge.needs_sandbox.extend(files.iter().filter_map(|file| file.disable_tmp_write.clone()));

        let forced = confined.filter(|(rank, _)| rank.is_team());
        let mut repository_replaces_user = false;
        for file in files {
            if policy.kind == SandboxKind::ReadWrite {
                policy.readwrite_paths.extend(patterns(&file.readwrite_paths, "writing to", merge));
            }
            if let Some((_, by)) = forced.filter(|(rank, _)| *rank > file.rank) {
                let read_paths = file.read_paths.iter().flatten().map(|entry| &entry.origin);
                for origin in read_paths.chain(file.readonly_paths.iter().map(|e| &e.origin)) {
                    merge.overridden(origin, &by.origin);
                }
                continue;
            }
            policy.readonly_paths.extend(patterns(&file.readonly_paths, "reading", merge));
            if let Some(list) = &file.read_paths
                && !(file.rank == Rank::User && repository_replaces_user)
            {
                let globs = patterns(list, "reading", merge);
                repository_replaces_user |=
                    file.rank == Rank::Repository && globs.len() == list.len();
                policy.read_paths.extend(globs);
            }
        }
        policy
    }
}

fn patterns<P: Clone>(list: &[Entry<P>], what: &str, merge: &mut Merge) -> Vec<P> {
    if merge.on_server {
        let describe = |entry: &Entry<P>| format!("{what} {}", entry.origin.text);
        let kept =
            list.iter().filter(|entry| merge.admits_wider(&entry.origin, || describe(entry)));
        return kept.map(|entry| entry.pattern.clone()).collect();
    }
    merge.admitted(list, what).iter().map(|entry| entry.pattern.clone()).collect()
}

/// The setting that counts, where smaller is stricter. The repository's replaces the user's, given
/// trust if it is looser. The team's can be tightened, but not loosened.
fn merge_choice<'a, T: Copy + Ord + Default>(
    files: &'a [SandboxFile],
    field: impl Fn(&'a SandboxFile) -> &'a Option<Entry<T>>,
    merge: &mut Merge,
) -> Option<(Rank, &'a Entry<T>)> {
    let mut chosen: Option<(Rank, &Entry<T>)> = None;
    for file in files.iter().rev() {
        let Some(entry) = field(file) else { continue };
        let loosens = entry.pattern > chosen.map(|(_, entry)| entry.pattern).unwrap_or_default();
        let describe =
            || format!("setting the sandbox's `{}` to {}", entry.origin.key, entry.origin.text);
        match chosen {
            Some(_) if file.rank.is_team() && loosens => continue,
            Some((_, lower)) if file.rank.is_team() && lower.pattern > entry.pattern => {
                merge.overridden(&lower.origin, &entry.origin);
            }
            _ if loosens && !merge.admits_wider(&entry.origin, describe) => continue,
            _ => {}
        }
        chosen = Some((file.rank, entry));
    }
    chosen
}
