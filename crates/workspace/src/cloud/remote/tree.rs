//! A commit's files, read from a bare repository and remembered, so that a warm start runs no git.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsString;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use drover_config::{Tree, TreeEntry};
use tokio::sync::OnceCell;

use super::Repo;
use crate::cloud::environment::is_install_input;
use crate::cloud::{Result, blocking, lock};
use crate::git;

const REMEMBERED_COMMITS: usize = 24;
const REMEMBERED_BYTES: usize = 8 << 20;
const MAX_FILE_BYTES: u64 = 64 << 20;

type Slot = Arc<OnceCell<Arc<Commit>>>;

/// The most recently used comes last.
#[derive(Default)]
pub(crate) struct Commits(Mutex<VecDeque<(PathBuf, String, Slot)>>);

impl Commits {
    pub(crate) async fn get(&self, repo: &Repo, id: &str) -> Result<Arc<Commit>> {
        let slot = {
            let mut all = lock(&self.0);
            let found = all.iter().position(|(path, other, _)| other == id && path == repo.path());
            let entry = found.and_then(|index| all.remove(index));
            let entry = entry.unwrap_or_else(|| (repo.path().into(), id.into(), Slot::default()));
            if all.len() >= REMEMBERED_COMMITS {
                all.pop_front();
            }
            all.push_back(entry.clone());
            entry.2
        };
        let (repo, id) = (repo.clone(), id.to_owned());
        let read = || blocking(move || Commit::read(repo, id).map(Arc::new));
        slot.get_or_try_init(read).await.cloned()
    }
}

pub(crate) struct Commit {
    pub id: String,
    pub repo: Repo,
    /// These two have the ids of what is at each path.
    pub install_inputs: Vec<(PathBuf, String)>,
    pub submodules: Vec<(PathBuf, String)>,
    pub uses_lfs: bool,
    folders: HashMap<PathBuf, BTreeMap<OsString, Node>>,
    contents: Mutex<HashMap<String, Arc<[u8]>>>,
}

struct Node {
    mode: u32,
    size: u64,
    id: String,
}

/// A file or a link.
#[derive(Clone)]
pub(crate) struct Blob {
    pub path: PathBuf,
    pub mode: u32,
    pub size: u64,
    pub id: String,
}

impl Blob {
    pub(crate) fn is_link(&self) -> bool {
        self.mode == LINK
    }
}

const FOLDER: u32 = 0o040_000;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

impl Commit {
    fn read(repo: Repo, id: String) -> Result<Self> {
        let listing = repo.git(&["ls-tree", "-r", "-t", "-l", "-z", &id]).run_blocking()?;
        let (install_inputs, submodules, folders, contents) = Default::default();
        let mut commit =
            Self { id, repo, install_inputs, submodules, uses_lfs: false, folders, contents };
        let mut attributes = Vec::new();
        for (path, node) in git::fields(&listing).filter_map(parse) {
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { continue };
            match node.mode {
                FOLDER => {}
                SUBMODULE => commit.submodules.push((path.clone(), node.id.clone())),
                _ if name == ".gitattributes" => attributes.push(path.clone()),
                _ if is_install_input(&path) => {
                    commit.install_inputs.push((path.clone(), node.id.clone()));
                }
                _ => {}
            }
            commit.folders.entry(folder.into()).or_default().insert(name.into(), node);
        }
        for path in attributes {
            let text = commit.text(&path)?;
            let mut rules = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            commit.uses_lfs |= rules.any(|rule| rule.contains("filter=lfs"));
        }
        Ok(commit)
    }

    /// The id of the file or link at `path`.
    pub(crate) fn file_id(&self, path: &Path) -> Option<&str> {
        let node = self.node(path).filter(|node| !matches!(node.mode, FOLDER | SUBMODULE))?;
        Some(&node.id)
    }

    /// With their paths from `top`, in an order that stays the same.
    pub(crate) fn files_below(&self, top: &Path) -> Vec<Blob> {
        let mut files = Vec::new();
        for (folder, nodes) in &self.folders {
            let Ok(folder) = folder.strip_prefix(top) else { continue };
            let blobs = nodes.iter().filter(|(_, node)| !matches!(node.mode, FOLDER | SUBMODULE));
            files.extend(blobs.map(|(name, &Node { mode, size, ref id })| Blob {
                path: folder.join(name),
                mode,
                size,
                id: id.clone(),
            }));
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files
    }

    /// Empty if there is no such file. It may block.
    pub(crate) fn text(&self, path: &Path) -> Result<String> {
        let node = self.file_id(path).and(self.node(path));
        let Some(node) = node.filter(|node| node.size <= MAX_FILE_BYTES) else {
            return Ok(String::new());
        };
        Ok(String::from_utf8_lossy(&self.contents(node)?).into_owned())
    }

    /// The keys and values of a file in git's config format. It may block.
    pub(crate) fn settings(&self, path: &str) -> Result<BTreeMap<String, String>> {
        let Some(id) = self.file_id(Path::new(path)) else { return Ok(BTreeMap::new()) };
        let args = ["config", "--no-includes", "--list", "-z", "--blob", id];
        let listing = self.remembered(&format!("settings of {id}"), &args)?;
        let setting = |field| {
            let field = String::from_utf8_lossy(field);
            field.split_once('\n').map(|(key, value)| (key.to_owned(), value.to_owned()))
        };
        Ok(git::fields(&listing).filter_map(setting).collect())
    }

    fn node(&self, path: &Path) -> Option<&Node> {
        self.folders.get(path.parent()?)?.get(path.file_name()?)
    }

    fn contents(&self, node: &Node) -> Result<Arc<[u8]>> {
        self.remembered(&node.id, &["cat-file", "blob", &node.id])
    }

    fn remembered(&self, key: &str, args: &[&str]) -> Result<Arc<[u8]>> {
        // Held throughout, so that agents which start together run git once.
        let mut all = lock(&self.contents);
        if let Some(bytes) = all.get(key) {
            return Ok(bytes.clone());
        }
        let bytes: Arc<[u8]> = self.repo.git(args).run_blocking()?.into();
        if all.values().chain([&bytes]).map(|it| it.len()).sum::<usize>() <= REMEMBERED_BYTES {
            all.insert(key.to_owned(), bytes.clone());
        }
        Ok(bytes)
    }

    fn bounded(&self, node: &Node, limit: u64) -> io::Result<Arc<[u8]>> {
        if node.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.contents(node).map_err(io::Error::other)
    }
}

fn parse(entry: &[u8]) -> Option<(PathBuf, Node)> {
    let mut halves = entry.splitn(2, |byte| *byte == b'\t');
    let mut words = str::from_utf8(halves.next()?).ok()?.split_ascii_whitespace();
    let mode = u32::from_str_radix(words.next()?, 8).ok()?;
    let id = words.nth(1)?.to_owned();
    let size = words.next()?.parse().unwrap_or(0);
    Some((git::path(halves.next()?), Node { mode, size, id }))
}

impl Tree for Commit {
    fn entry(&self, path: &Path) -> io::Result<Option<TreeEntry>> {
        let Some(node) = self.node(path) else {
            return Ok(path.as_os_str().is_empty().then_some(TreeEntry::Folder));
        };
        Ok(Some(match node.mode {
            FOLDER => TreeEntry::Folder,
            SUBMODULE => TreeEntry::Other,
            LINK => TreeEntry::Link(git::path(&self.bounded(node, 4096)?)),
            mode => TreeEntry::File { size: node.size, executable: mode & 0o100 != 0 },
        }))
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn Read + '_>> {
        let node = self.node(file).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(Cursor::new(self.bounded(node, MAX_FILE_BYTES)?)))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.folders.get(folder).into_iter().flat_map(BTreeMap::keys).cloned().collect())
    }
}
