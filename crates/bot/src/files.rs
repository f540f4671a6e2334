//! The files of a bot's project, held in memory and never changed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::{Problem, Problems};

pub(crate) const MAX_FILES: usize = 5000;
pub(crate) const MAX_BYTES: usize = 32 << 20;
const MAX_PATH_BYTES: usize = 1024;

/// By path, relative to the project. As JSON, each is its content in base64.
#[derive(Clone, Default)]
pub struct Files {
    contents: Arc<BTreeMap<String, Vec<u8>>>,
    digest: String,
}

impl Files {
    pub fn new(contents: BTreeMap<String, Vec<u8>>) -> Result<Self, Problems> {
        if contents.len() > MAX_FILES || contents.values().map(Vec::len).sum::<usize>() > MAX_BYTES
        {
            return Err(too_large().into());
        }
        let mut problems = Problems::default();
        let mut digest = Sha256::new();
        for (path, bytes) in &contents {
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            if !is_inside(path) || folders.any(|folder| contents.contains_key(folder)) {
                let help = "Write it relative to the project, as in bot/tools/lookup.ts.";
                problems.add("", format!("{path:?} is not a path for a file"), help);
            }
            digest.update(format!("{path}\0{}\0", bytes.len()));
            digest.update(bytes);
        }
        let digest = format!("{:x}", digest.finalize());
        let digest = if contents.is_empty() { String::new() } else { digest };
        problems.or(Self { contents: Arc::new(contents), digest })
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(Vec::as_slice)
    }

    /// In the order of their paths.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.contents.iter().map(|(path, bytes)| (path.as_str(), bytes.as_slice()))
    }

    /// Those whose paths begin with `prefix`, each by the rest of its path.
    pub fn below<'a>(&'a self, prefix: &str) -> Vec<(&'a str, &'a [u8])> {
        self.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(prefix)?, bytes))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.contents.is_empty()
    }

    /// The same for the same paths and contents.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// `bot/`, `agent/`, or nothing for a project that is its bot's folder.
    pub fn own_folder(&self) -> &'static str {
        let exists = |folder: &&str| self.contents.keys().any(|path| path.starts_with(folder));
        ["bot/", "agent/"].into_iter().find(exists).unwrap_or_default()
    }
}

/// Whether a relative path stays below the folder to which it is joined.
pub(crate) fn is_inside(path: &str) -> bool {
    path.len() <= MAX_PATH_BYTES
        && !path.contains('\0')
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

pub(crate) fn too_large() -> Problem {
    let message = format!("the project has over {MAX_FILES} files or {} MiB", MAX_BYTES >> 20);
    Problem::new("", message)
        .with_help("List what the bot can do without in .droverignore.".to_owned())
}

impl PartialEq for Files {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Files {}

impl fmt::Debug for Files {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.contents.keys()).finish()
    }
}

impl Serialize for Files {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(path, it)| (path, BASE64_STANDARD.encode(it))))
    }
}

impl<'de> Deserialize<'de> for Files {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decode = |(path, text): (String, String)| match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Ok((path, bytes)),
            Err(_) => Err(D::Error::custom(format!("the file {path:?} is not in base64"))),
        };
        let encoded = BTreeMap::<String, String>::deserialize(deserializer)?;
        Self::new(encoded.into_iter().map(decode).collect::<Result<_, _>>()?)
            .map_err(D::Error::custom)
    }
}
