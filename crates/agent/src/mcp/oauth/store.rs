//! One login on disk: private, replaced whole, and refreshed by one process at a time.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::StoredCredentials;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Logins;

const LOCK_POLL: Duration = Duration::from_millis(20);

/// Encrypts the logins that a server keeps for its users. `label` ties a text to its file.
pub trait Cipher: Send + Sync {
    fn seal(&self, label: &str, text: &str) -> io::Result<String>;

    fn open(&self, label: &str, sealed: &str) -> io::Result<String>;
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    #[serde(default)]
    pub(super) url: String,
    pub(super) registration: Registration,
    pub(super) credentials: StoredCredentials,
}

/// What a refresh needs beside the tokens.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    /// The `WWW-Authenticate` header that led to the authorization server.
    pub(super) challenge: Option<String>,
    pub(super) redirect_uri: String,
    /// One that registration issued. A secret in mcp.json is not copied here.
    pub(super) client_secret: Option<String>,
}

#[derive(Clone)]
pub(super) struct LoginFile {
    folder: PathBuf,
    path: PathBuf,
    url: String,
    cipher: Option<Arc<dyn Cipher>>,
}

impl LoginFile {
    pub(super) fn new(logins: &Logins, url: &Url) -> Self {
        let path = logins.folder.join(format!("{:x}.json", Sha256::digest(url.as_str())));
        Self { url: url.to_string(), ..Self::at(logins, path) }
    }

    /// For reading a file whose server is not known yet.
    pub(super) fn at(Logins { folder, cipher }: &Logins, path: PathBuf) -> Self {
        Self { folder: folder.clone(), path, url: String::new(), cipher: cipher.clone() }
    }

    pub(super) fn store(&self, registration: Registration) -> impl CredentialStore + use<> {
        Store { file: self.clone(), registration }
    }

    pub(super) fn read(&self) -> Result<Option<Stored>, AuthError> {
        let text = fs::read_to_string(&self.path).and_then(|text| match &self.cipher {
            Some(cipher) => cipher.open(&self.label(), &text),
            None => Ok(text),
        });
        match text {
            // The parser's own message may quote a token.
            Ok(text) => serde_json::from_str(&text).map_err(|_| self.error("it is damaged")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.error(error)),
        }
    }

    pub(super) fn remove(&self) -> Result<bool, AuthError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.error(error)),
        }
    }

    pub(super) async fn lock_for_writing(&self) -> Result<File, AuthError> {
        self.lock("lock").await.map_err(|error| self.error(error))
    }

    pub(super) async fn lock_for_starting(&self) -> Result<File, AuthError> {
        self.lock("start").await.map_err(|error| self.error(error))
    }

    /// It polls, as a blocked thread could not be cancelled.
    async fn lock(&self, extension: &str) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.path.with_extension(extension);
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// A refresh token may work only once, so its successor must reach the disk.
    fn write(&self, stored: &Stored) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut text = serde_json::to_string(stored)?;
        if let Some(cipher) = &self.cipher {
            text = cipher.seal(&self.label(), &text)?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        File::open(&self.folder)?.sync_all()
    }

    fn label(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn error(&self, cause: impl Display) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {cause}", self.path.display()))
    }
}

struct Store {
    file: LoginFile,
    registration: Registration,
}

#[async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.file.read()?.map(|stored| stored.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let stored = Stored {
            url: self.file.url.clone(),
            registration: self.registration.clone(),
            credentials,
        };
        self.file.write(&stored).map_err(|error| self.file.error(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.file.remove().map(drop)
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.file.lock_for_writing().await?)))
    }
}
