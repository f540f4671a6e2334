//! One stored login, which one process at a time refreshes.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::StoredCredentials;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Logins;

/// Where logins are kept, each as a text under a name.
#[async_trait]
pub trait LoginStore: Send + Sync {
    /// Where a login is, for messages.
    fn place(&self, name: &str) -> String;

    async fn names(&self) -> io::Result<Vec<String>>;

    async fn read(&self, name: &str) -> io::Result<Option<String>>;

    /// A refresh token may work only once, so its successor must reach the disk.
    async fn write(&self, name: &str, text: String) -> io::Result<()>;

    /// Whether there was one.
    async fn remove(&self, name: &str) -> io::Result<bool>;

    /// Keeps every process from the lock of this name until the value is dropped.
    async fn lock(&self, name: &str) -> io::Result<Box<dyn Send + Sync>>;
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

/// The place of the login to one URL.
#[derive(Clone)]
pub(super) struct Slot {
    store: Arc<dyn LoginStore>,
    name: String,
    url: String,
}

impl Slot {
    pub(super) fn new(Logins(store): &Logins, url: &Url) -> Self {
        let name = format!("{:x}", Sha256::digest(url.as_str()));
        Self { store: Arc::clone(store), name, url: url.to_string() }
    }

    pub(super) fn for_refreshing(
        &self,
        registration: Registration,
    ) -> impl CredentialStore + use<> {
        Credentials { slot: self.clone(), registration }
    }

    pub(super) async fn read(&self) -> Result<Option<Stored>, AuthError> {
        let text = self.store.read(&self.name).await.map_err(|error| self.error(error))?;
        // The parser's own message may quote a token.
        let parse =
            |text: String| serde_json::from_str(&text).map_err(|_| self.error("it is damaged"));
        text.map_or(Ok(None), parse)
    }

    pub(super) async fn replace(
        &self,
        registration: Registration,
        credentials: StoredCredentials,
    ) -> io::Result<()> {
        let _turn = self.lock_for_writing().await?;
        self.write(registration, credentials).await
    }

    /// Whether there was a login.
    pub(super) async fn remove(&self) -> io::Result<bool> {
        let _turn = self.lock_for_writing().await?;
        self.store.remove(&self.name).await
    }

    pub(super) async fn lock_for_starting(&self) -> io::Result<Box<dyn Send + Sync>> {
        self.store.lock(&format!("{}.start", self.name)).await
    }

    async fn lock_for_writing(&self) -> io::Result<Box<dyn Send + Sync>> {
        self.store.lock(&format!("{}.lock", self.name)).await
    }

    async fn write(
        &self,
        registration: Registration,
        credentials: StoredCredentials,
    ) -> io::Result<()> {
        let stored = Stored { url: self.url.clone(), registration, credentials };
        self.store.write(&self.name, serde_json::to_string(&stored)?).await
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {cause}", self.store.place(&self.name)))
    }
}

struct Credentials {
    slot: Slot,
    registration: Registration,
}

#[async_trait]
impl CredentialStore for Credentials {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.slot.read().await?.map(|stored| stored.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let written = self.slot.write(self.registration.clone(), credentials).await;
        written.map_err(|error| self.slot.error(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        let removed = self.slot.store.remove(&self.slot.name).await;
        removed.map(drop).map_err(|error| self.slot.error(error))
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let turn = self.slot.lock_for_writing().await.map_err(|error| self.slot.error(error))?;
        Ok(Some(CredentialRefreshGuard::new(turn)))
    }
}
