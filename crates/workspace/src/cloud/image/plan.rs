//! Works out all that goes into an image, and so which agents may share it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{
    Dockerfile, ImageBuild, ImageUse, MachineSettings, NetworkPolicy, Tree, TreeEntry,
};

use super::builder::Builder;
use super::root::Root;
use super::{Wanted, Wish, dockerfile};
use crate::cloud::environment::normalize;
use crate::cloud::remote::{Blob, Commit};
use crate::cloud::source::Start;
use crate::cloud::{CloudError, Order, Result, blocking, digest};
use crate::error::At;
use crate::git;

/// Changes when images that older versions unpacked can no longer be used.
const FORMAT: &str = "1";
const MAX_LINKS: usize = 8;
const IGNORE_FILES: [&str; 2] = [".dockerignore", ".containerignore"];
/// Files are read from git in batches of about this size.
const BATCH_BYTES: u64 = 32 << 20;
const MAX_CONTEXT_BYTES: u64 = 2 << 30;

pub(super) struct Plan {
    /// Plans with the same key share an image.
    pub key: String,
    /// The keys under which the latest image that worked is found: the branch's own, then the
    /// default branch's.
    pub lineages: Vec<String>,
    pub origin: Origin,
    /// Those of the host's images that it names, and may.
    pub local: Vec<String>,
    pub secrets: BTreeMap<String, String>,
    pub network: NetworkPolicy,
}

pub(super) enum Origin {
    Name(String),
    Dockerfile(String, Context),
}

/// The files of the context that the Dockerfile can read. The builder gets no others.
#[derive(Clone)]
pub(super) struct Context {
    commit: Arc<Commit>,
    files: Vec<Blob>,
}

impl Plan {
    /// Like every setting, the Dockerfile is read from the policy's commit, and so never a fork's.
    pub(super) async fn new(
        order: &Order<'_>,
        start: &Start,
        wish: &Wish,
        network: &NetworkPolicy,
    ) -> Result<Self> {
        let (environment, settings) = (&order.environment.name, &order.environment.images);
        check_use(order.environment, matches!(wish.wanted, Wanted::Build(_)))?;
        let origin = match &wish.wanted {
            Wanted::Name(name) if drover_config::is_image_name(name) => Origin::Name(name.clone()),
            Wanted::Name(name) => {
                return Err(CloudError::Invalid(format!("{name:?} is not the name of an image")));
            }
            Wanted::Build(build) => {
                let (commit, build, folder) =
                    (start.policy.clone(), build.clone(), wish.folder.clone());
                blocking(move || read(commit, &build, &folder)).await?
            }
        };

        let (text, files) = match &origin {
            Origin::Name(name) => (name, &[][..]),
            Origin::Dockerfile(text, context) => (text, &context.files[..]),
        };
        let untagged = |name: &str| name.trim_end_matches(":latest").to_owned();
        let mut local = settings.local.clone();
        local.retain(|name| dockerfile::mentions(text, |word| untagged(word) == untagged(name)));
        let mut secrets = order.build_variables.clone();
        secrets.retain(|name, _| {
            let is_named = |word: &str| word.rsplit('/').next() == Some(name);
            text.contains("type=secret") && dockerfile::mentions(text, is_named)
        });

        let url = start.source.mirror.as_ref().map(|mirror| mirror.address.to_string());
        let owner = digest([FORMAT, environment, url.as_ref().unwrap_or(&start.scope)]);
        let mut parts = vec![owner.clone(), text.clone()];
        parts.push(format!("{secrets:?} {:?}", settings.builder));
        parts.extend(files.iter().map(|it| format!("{:?} {:o} {}", it.path, it.mode, it.id)));
        for name in &local {
            parts.push(Builder::id_of(settings, name).await?);
        }
        let is_trunk = start.trunk.as_ref().is_some_and(|trunk| trunk.id == start.policy.id);
        let own = (!is_trunk).then(|| digest([&owner, &start.scope]));
        let lineages = own.into_iter().chain([owner]).collect();
        Ok(Self { key: digest(parts), lineages, origin, local, secrets, network: network.clone() })
    }
}

pub(super) fn check_use(environment: &MachineSettings, builds: bool) -> Result<()> {
    match environment.images.allow {
        ImageUse::Build => Ok(()),
        ImageUse::Pull if !builds => Ok(()),
        _ => Err(CloudError::ImageRefused {
            key: if builds { "build" } else { "image" },
            environment: environment.name.clone(),
        }),
    }
}

/// `build`'s paths start at the workspace, in which the repository is at `folder`. It blocks.
fn read(commit: Arc<Commit>, build: &ImageBuild, folder: &Path) -> Result<Origin> {
    let invalid = |what: &str, path: &Path| {
        let path = path.display();
        CloudError::Invalid(format!("`build` in environment.json names {path}, which is {what}"))
    };
    let inside = |path: &Path| {
        let found = path.strip_prefix(folder).ok().and_then(|path| follow(&commit, path));
        found.ok_or_else(|| invalid("not in the repository", path))
    };
    let text = match &build.dockerfile {
        Dockerfile::Contents(text) => text.clone(),
        Dockerfile::Path(path) => match inside(path)? {
            (file, TreeEntry::File { .. }) => commit.text(&file)?,
            _ => return Err(invalid("not a file", path)),
        },
    };
    let (top, TreeEntry::Folder) = inside(&build.context)? else {
        return Err(invalid("not a folder", &build.context));
    };
    let sources = dockerfile::sources(&text);
    let mut files = if sources.is_empty() { Vec::new() } else { commit.files_below(&top) };
    // A builder reads these itself, and would follow a link.
    let is_ignore_file = |file: &Blob| IGNORE_FILES.iter().any(|name| file.path == Path::new(name));
    files.retain(|file| !(is_ignore_file(file) && file.is_link()));
    let is_read = |file: &Blob| {
        let path = file.path.to_string_lossy();
        let is_source = |source: &String| {
            path.starts_with(source) || file.is_link() && source.starts_with(&*path)
        };
        is_ignore_file(file) || sources.iter().any(is_source)
    };
    // A link may lead to any other file.
    if !files.iter().any(|file| file.is_link() && is_read(file)) {
        files.retain(is_read);
    }
    if files.iter().map(|file| file.size).sum::<u64>() > MAX_CONTEXT_BYTES {
        return Err(invalid(&format!("over {} GiB", MAX_CONTEXT_BYTES >> 30), &build.context));
    }
    Ok(Origin::Dockerfile(text, Context { commit, files }))
}

/// `None` if nothing is there, or a link leads out of the repository.
fn follow(commit: &Commit, path: &Path) -> Option<(PathBuf, TreeEntry)> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match commit.entry(&path).ok()?? {
            TreeEntry::Link(target) if target.is_absolute() => return None,
            TreeEntry::Link(target) => path = normalize(&path.parent()?.join(target))?,
            entry => return Some((path, entry)),
        }
    }
    None
}

impl Context {
    pub(super) async fn write(&self, folder: &Path) -> Result<()> {
        let mut root = Root::new(folder).at(folder)?;
        let mut rest = &self.files[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |file: &&Blob| {
                bytes += file.size;
                bytes <= BATCH_BYTES
            };
            let (batch, after) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            let ids: String = batch.iter().flat_map(|file| [&file.id, "\n"]).collect();
            let all = self.commit.repo.git(&["cat-file", "--batch="]).feed(ids.as_bytes()).await?;
            let batch = batch.to_vec();
            root = blocking(move || write_batch(&mut root, &batch, &all).map(|()| root)).await?;
            rest = after;
        }
        Ok(())
    }
}

/// Git puts a line end before each file, and another after it.
fn write_batch(root: &mut Root, files: &[Blob], mut all: &[u8]) -> Result<()> {
    for file in files {
        let end = file.size as usize + 1;
        let contents = all.get(1..end).ok_or(io::ErrorKind::UnexpectedEof).at(&file.path)?;
        match file.is_link() {
            true => root.link(&file.path, &git::path(contents)).at(&file.path)?,
            false => drop(root.file(&file.path, file.mode, contents).at(&file.path)?),
        }
        all = all.get(end + 1..).unwrap_or_default();
    }
    Ok(())
}
