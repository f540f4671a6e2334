//! File operations. They run in the helper, so a symlink leads nowhere that a command cannot go.
//!
//! A path is absolute or relative to the workspace. Dropping a future cancels its operation.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::link::ask;
use crate::wire::{FileRequest, MAX_MESSAGE, Request};
use crate::{FileError, Sandbox};

/// A write may carry two files' worth: the new content, and the expected one.
const MAX_FILE: u64 = MAX_MESSAGE as u64 / 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Without their line ends.
    pub lines: Vec<String>,
    /// Whether the file goes on after them.
    pub more: bool,
    pub size: u64,
    /// `None` if the file is too large to count.
    pub total_lines: Option<u64>,
}

/// What must be at a path for a write to go ahead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expect {
    Anything,
    Absent,
    Content(#[serde(with = "serde_bytes")] Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// Zero for anything but a file.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Dir,
    Symlink,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    /// A regular expression, matched against each line.
    pub pattern: String,
    /// A folder or a file.
    pub path: String,
    /// Search only files that match this; after a `!`, only those that do not.
    pub glob: Option<String>,
    pub ignore_case: bool,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Match {
    /// Relative to the workspace if it lies inside.
    pub path: String,
    pub line: u64,
    pub text: String,
}

impl Sandbox {
    /// Reads text from `first_line`, counted from 1. A very long line is clipped, with a mark.
    pub async fn read_lines(
        &self,
        path: &str,
        first_line: u64,
        max_lines: usize,
        max_bytes: usize,
    ) -> Result<Excerpt, FileError> {
        self.file(FileRequest::ReadLines { path: path.into(), first_line, max_lines, max_bytes })
            .await
    }

    /// Reads a whole file, text or not. One over `max_bytes` is [`FileError::TooLarge`].
    pub async fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        let request = FileRequest::Read { path: path.into(), max_bytes: max_bytes.min(MAX_FILE) };
        self.file(request).await.map(ByteBuf::into_vec)
    }

    /// Replaces a file in one step, through symlinks and keeping its mode. Makes missing folders.
    pub async fn write(
        &self,
        path: &str,
        content: Vec<u8>,
        expect: Expect,
    ) -> Result<(), FileError> {
        let (path, size) = (path.to_owned(), content.len() as u64);
        if size > MAX_FILE {
            return Err(FileError::TooLarge { path, size, limit: MAX_FILE });
        }
        self.file(FileRequest::Write { path, content: content.into(), expect }).await
    }

    /// Removes a file, a symlink or an empty folder.
    pub async fn delete(&self, path: &str) -> Result<(), FileError> {
        self.file(FileRequest::Delete { path: path.into() }).await
    }

    /// Makes missing folders, and never replaces what is at `to`.
    pub async fn rename(&self, from: &str, to: &str) -> Result<(), FileError> {
        self.file(FileRequest::Rename { from: from.into(), to: to.into() }).await
    }

    /// The absolute path with symlinks followed, whether or not it exists.
    pub async fn resolve(&self, path: &str) -> Result<PathBuf, FileError> {
        self.file::<OsString>(FileRequest::Resolve { path: path.into() }).await.map(PathBuf::from)
    }

    /// A folder's entries, by name.
    pub async fn list(&self, path: &str, limit: usize) -> Result<Listing<Entry>, FileError> {
        self.file(FileRequest::List { path: path.into(), limit }).await
    }

    /// The files below `path` that match. A pattern with no `/` matches names at any depth.
    pub async fn glob(
        &self,
        pattern: &str,
        path: &str,
        limit: usize,
    ) -> Result<Listing<String>, FileError> {
        self.file(FileRequest::Glob { pattern: pattern.into(), path: path.into(), limit }).await
    }

    pub async fn grep(&self, search: Search) -> Result<Listing<Match>, FileError> {
        self.file(FileRequest::Grep(search)).await
    }

    async fn file<T: DeserializeOwned>(&self, request: FileRequest) -> Result<T, FileError> {
        ask(&self.mux().await?, Request::File(request)).await?.0
    }
}
