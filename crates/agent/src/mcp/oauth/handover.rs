//! Logins that were made on a user's machine, and that a server keeps for their runs.

use std::{fs, io};

use reqwest::Url;
use rmcp::transport::CredentialStore;
use serde_json::Value;

use super::Logins;
use super::store::{LoginFile, Stored};

impl Logins {
    /// Keeps what [`super::Login::granted`] gave. `None` if it is anything else.
    pub async fn take_in(&self, granted: Value) -> io::Result<Option<Url>> {
        let Ok(stored) = serde_json::from_value::<Stored>(granted) else { return Ok(None) };
        let Ok(url) = Url::parse(&stored.url) else { return Ok(None) };
        let file = self.file(&url);
        let _turn = file.lock_for_writing().await.map_err(io::Error::other)?;
        file.store(stored.registration).save(stored.credentials).await.map_err(io::Error::other)?;
        Ok(Some(url))
    }

    /// The servers to which there is a login that can be read.
    pub fn urls(&self) -> Vec<Url> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path());
        let files = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
        let stored = files.filter_map(|path| LoginFile::at(self, path).read().ok()?);
        let mut urls: Vec<Url> = stored.filter_map(|stored| stored.url.parse().ok()).collect();
        urls.sort();
        urls
    }

    /// Whether there was a login to forget.
    pub async fn forget_url(&self, url: &Url) -> io::Result<bool> {
        let file = self.file(url);
        let _turn = file.lock_for_writing().await.map_err(io::Error::other)?;
        file.remove().map_err(io::Error::other)
    }

    pub fn forget_all(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
