//! A bare repository of the host's, in which commits are checked and redacted before they leave.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::cloud::redact::Redactor;
use crate::cloud::remote::{Repo, lfs};
use crate::cloud::{CloudError, Result, blocking, digest};
use crate::error::At;
use crate::files::Folder;
use crate::git::{self, Git};

pub(crate) const MAX_PACK_BYTES: u64 = 2 << 30;
/// Each is held in memory while it is searched. Forges refuse smaller ones than this.
const MAX_OBJECT_BYTES: usize = 256 << 20;
const ID_BYTES: usize = 20;

pub(crate) struct Outbox {
    pub repo: Repo,
    /// The LFS objects that its commits need, and that are now in `repo`.
    pub lfs: Vec<String>,
    /// What takes the place of each object that led to a secret, and of each name that had one.
    pub redacted: BTreeMap<String, String>,
    _folder: TempDir,
}

/// How an outbox treats the objects that are new.
pub(crate) struct Review {
    pub redactor: Redactor,
    /// Git folders that may have their LFS objects.
    pub lfs_stores: Arc<Vec<Folder>>,
}

impl Outbox {
    pub(crate) fn new(temp: &Path, lenders: &[&Repo]) -> Result<Self> {
        fs::create_dir_all(temp).at(temp)?;
        let folder = tempfile::tempdir_in(temp).at(temp)?;
        let repo = Repo::at(folder.path().to_owned());
        repo.create()?;
        repo.borrow(lenders)?;
        Ok(Self { repo, lfs: Vec::new(), redacted: BTreeMap::new(), _folder: folder })
    }

    /// Takes in the commits that lead from `known`, which `lenders` have, to `tips`.
    pub(crate) async fn fill(
        temp: &Path,
        lenders: &[&Repo],
        git: &Git,
        tips: &[&str],
        known: &[&str],
    ) -> Result<Self> {
        let outbox = Self::new(temp, lenders)?;
        take_commits(&outbox.repo, git, tips, known).await.map(|()| outbox)
    }

    /// Returns what takes the place of `tip`. `old` are options and commits for `git rev-list`,
    /// whose objects have left before. The same commits and secrets always give the same result.
    pub(crate) async fn review(&mut self, tip: &str, old: &[&str], how: &Review) -> Result<String> {
        let range = [&[tip, "--not"], old].concat();
        let list =
            |options: &[&str]| self.repo.git(&[&["rev-list"], options, &range].concat()).run();
        let objects = list(&["--objects", "--no-object-names"]).await?;
        let commits = git::line(&list(&["--reverse", "--topo-order"]).await?);
        let mut others = self.review_blobs(&objects, how).await?;
        for id in commits.lines() {
            let Some(commit) = others.remove(id).filter(|_| !self.redacted.contains_key(id)) else {
                continue;
            };
            // The tree and the parents come first, and are all that holds an id.
            let lines: Vec<_> = commit.split_inclusive(|byte| *byte == b'\n').collect();
            let is_link =
                |line: &&&[u8]| line.starts_with(b"tree ") || line.starts_with(b"parent ");
            let (links, rest) = lines.split_at(lines.iter().take_while(is_link).count());
            let mut rewritten = Vec::new();
            for link in links.iter().map(|line| git::line(line)) {
                let (kind, target) = link.split_once(' ').unwrap_or_default();
                if kind == "tree" {
                    self.review_tree(target, &mut others, &how.redactor).await?;
                }
                rewritten.extend(format!("{kind} {}\n", self.outgoing(target)).bytes());
            }
            let rest = rest.concat();
            rewritten.extend(how.redactor.bytes(&rest).unwrap_or(rest));
            if rewritten != commit {
                self.replace(id, "commit", &rewritten).await?;
            }
        }
        Ok(self.outgoing(tip).to_owned())
    }

    /// Returns the trees and commits among `objects`.
    async fn review_blobs(
        &mut self,
        objects: &[u8],
        how: &Review,
    ) -> Result<HashMap<String, Vec<u8>>> {
        let (mut reading, asking) = self.repo.git(&["cat-file", "--batch"]).start_with(objects)?;
        let (stdout, here) = (reading.child.stdout.take(), self.repo.path().to_owned());
        let mut stdout = BufReader::new(stdout.ok_or(io::ErrorKind::BrokenPipe).at(&here)?);
        let review = async move {
            let (mut others, mut header) = (HashMap::new(), String::new());
            while stdout.read_line(&mut header).await.at(&here)? > 0 {
                let line = std::mem::take(&mut header);
                let [id, kind, size] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                    return Err(CloudError::Invalid(format!("the object {}", line.trim())));
                };
                let size = size.parse().ok().filter(|size| *size <= MAX_OBJECT_BYTES);
                let size: usize = size.ok_or_else(|| {
                    let limit = MAX_OBJECT_BYTES >> 20;
                    CloudError::Invalid(format!("a commit has a file of over {limit} MiB"))
                })?;
                let mut contents = vec![0; size + 1];
                stdout.read_exact(&mut contents).await.at(&here)?;
                contents.pop();
                if kind != "blob" {
                    others.insert(id.to_owned(), contents);
                } else if let Some(clean) = self.review_blob(&contents, how).await? {
                    self.replace(id, kind, &clean).await?;
                }
            }
            Ok(others)
        };
        let (others, ()) = tokio::join!(review, asking);
        let others = others?;
        reading.finish().await.map(|_| others)
    }

    async fn review_blob(&mut self, blob: &[u8], how: &Review) -> Result<Option<Vec<u8>>> {
        let place = lfs::pointed_to(blob).map(lfs::place);
        let object =
            place.and_then(|it| how.lfs_stores.iter().find_map(|store| store.file(&it).ok()));
        let Some(object) = object else { return Ok(how.redactor.bytes(blob)) };
        let (to, redactor) = (self.repo.path().to_owned(), how.redactor.clone());
        let (oid, size) = blocking(move || Ok(store_lfs(object, &to, &redactor).at(&to)?)).await?;
        let pointer =
            (lfs::pointed_to(blob) != Some(&oid)).then(|| lfs::pointer(&oid, size).into());
        self.lfs.push(oid);
        Ok(pointer.or_else(|| how.redactor.bytes(blob)))
    }

    /// Each is taken out of `trees`, and so is looked at once.
    async fn review_tree(
        &mut self,
        id: &str,
        trees: &mut HashMap<String, Vec<u8>>,
        redactor: &Redactor,
    ) -> Result<()> {
        let mut pending = vec![(id.to_owned(), None)];
        while let Some((id, opened)) = pending.pop() {
            let Some(entries): Option<Vec<Entry>> = opened else {
                let Some(entries) = trees.remove(&id).map(|tree| entries(&tree)) else { continue };
                let inner = entries.iter().filter(|entry| entry.kind() == "tree");
                let inner: Vec<_> = inner.map(|entry| (entry.id.clone(), None)).collect();
                pending.push((id, Some(entries)));
                pending.extend(inner);
                continue;
            };
            let (mut listing, mut is_changed) = (Vec::new(), false);
            for entry in &entries {
                let name = self.review_name(&entry.name, redactor);
                let target = self.outgoing(&entry.id);
                is_changed |= target != entry.id || name.is_some();
                listing.extend(format!("{} {} {target}\t", entry.mode, entry.kind()).bytes());
                listing.extend(name.as_ref().unwrap_or(&entry.name).iter().chain(&[0]));
            }
            if is_changed {
                let new = self.repo.git(&["mktree", "-z"]).feed(&listing[..]).await?;
                self.redacted.insert(id, git::line(&new));
            }
        }
        Ok(())
    }

    /// A file keeps the name under which it was pushed, even once the secret has been withdrawn.
    fn review_name(&mut self, name: &[u8], redactor: &Redactor) -> Option<Vec<u8>> {
        let clean = redactor.bytes(name);
        if clean.is_none() && self.redacted.is_empty() {
            return None;
        }
        let key = digest([name]);
        if let Some(clean) = clean {
            self.redacted.entry(key.clone()).or_insert(String::from_utf8_lossy(&clean).into());
        }
        self.redacted.get(&key).map(|name| name.clone().into())
    }

    async fn replace(&mut self, id: &str, kind: &str, contents: &[u8]) -> Result<()> {
        let new =
            self.repo.git(&["hash-object", "-w", "-t", kind, "--stdin"]).feed(contents).await?;
        self.redacted.insert(id.to_owned(), git::line(&new));
        Ok(())
    }

    fn outgoing<'a>(&'a self, id: &'a str) -> &'a str {
        self.redacted.get(id).map_or(id, String::as_str)
    }
}

/// Gives `repo` the commits of a workspace that lead from `known` to `tips`.
pub(crate) async fn take_commits(
    repo: &Repo,
    git: &Git,
    tips: &[&str],
    known: &[&str],
) -> Result<()> {
    let (sending, receiving) = tokio::io::duplex(1 << 16);
    let revisions = revisions(tips, known);
    let args = ["pack-objects", "--quiet", "--revs", "--stdout"];
    let (sent, admitted) = tokio::join!(
        git.stream(&args, revisions.as_bytes(), sending),
        repo.admit(receiving, MAX_PACK_BYTES)
    );
    // A pack that ends early says less than the git that could not make it.
    match (sent, admitted) {
        (Err(error @ crate::WorkspaceError::Git { .. }), _) => Err(error.into()),
        (sent, admitted) => admitted.and(sent.map_err(Into::into)),
    }
}

/// What `git pack-objects --revs` reads.
pub(crate) fn revisions(tips: &[&str], known: &[&str]) -> String {
    let known = known.iter().map(|id| format!("^{id}\n"));
    tips.iter().map(|id| format!("{id}\n")).chain(known).collect()
}

struct Entry {
    mode: String,
    name: Vec<u8>,
    id: String,
}

impl Entry {
    fn kind(&self) -> &'static str {
        match self.mode.trim_start_matches('0') {
            "40000" => "tree",
            "160000" => "commit",
            _ => "blob",
        }
    }
}

/// Of a tree that git has found sound.
fn entries(mut tree: &[u8]) -> Vec<Entry> {
    let next = || {
        let end = tree.iter().position(|byte| *byte == 0)?;
        let mut label = tree[..end].splitn(2, |byte| *byte == b' ');
        let (mode, name) = (git::line(label.next()?), label.next()?.to_vec());
        let (id, rest) = tree[end + 1..].split_at_checked(ID_BYTES)?;
        tree = rest;
        Some(Entry { mode, name, id: id.iter().map(|byte| format!("{byte:02x}")).collect() })
    };
    std::iter::from_fn(next).collect()
}

/// Files `object` under the name that its contents give it. Returns that, and its size.
pub(crate) fn store_lfs(
    object: impl Read,
    git_folder: &Path,
    redactor: &Redactor,
) -> io::Result<(String, u64)> {
    let mut draft = tempfile::NamedTempFile::new_in(git_folder)?;
    redactor.copy(object.take(MAX_PACK_BYTES + 1), &mut draft)?;
    draft.flush()?;
    let mut hash = Sha256::new();
    let size = io::copy(&mut draft.reopen()?, &mut hash)?;
    if size > MAX_PACK_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let oid = format!("{:x}", hash.finalize());
    let place = git_folder.join(lfs::place(&oid));
    fs::create_dir_all(place.parent().unwrap_or(git_folder))?;
    draft.persist(place)?;
    Ok((oid, size))
}
