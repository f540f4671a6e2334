//! OAuth logins to HTTP servers, kept in Drover's data folder.

mod handover;
mod login;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{McpAuth, McpServer, McpTransport, Settings};
use reqwest::Url;
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{AuthError, AuthorizationManager};

pub use self::login::Login;
pub use self::store::Cipher;
use self::store::LoginFile;
use super::endpoint::{Endpoints, parse_url};
use super::error::{McpError, Problem};

/// A login belongs to a URL, so another server of the same name cannot borrow it.
#[derive(Clone)]
pub struct Logins {
    folder: PathBuf,
    cipher: Option<Arc<dyn Cipher>>,
}

impl Logins {
    pub fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("mcp-logins"), cipher: None }
    }

    #[must_use]
    pub fn encrypted(self, cipher: Arc<dyn Cipher>) -> Self {
        Self { cipher: Some(cipher), ..self }
    }

    /// Whether there was a login to forget.
    pub async fn forget(&self, settings: &Settings, server: &McpServer) -> Result<bool, McpError> {
        let forgetting = async {
            let McpTransport::Http { url, .. } = settings.resolve_mcp(server)? else {
                return Ok(false);
            };
            let file = self.file(&parse_url(&url)?);
            let _turn = file.lock_for_writing().await?;
            Ok(file.remove()?)
        };
        forgetting.await.map_err(|problem| McpError::new(server, problem))
    }

    /// Has `manager` use and refresh the login to `url`, if there is one.
    pub(super) async fn restore(
        &self,
        url: &Url,
        auth: Option<&McpAuth>,
        manager: &mut AuthorizationManager,
    ) -> Result<(), Problem> {
        let file = self.file(url);
        let Some(stored) = file.read()? else { return Ok(()) };
        let registration = stored.registration;
        // The library sends a refresh token only to the issuer that it came from.
        let found =
            manager.resolve_metadata_from_challenge(registration.challenge.as_deref()).await?;
        manager.set_metadata(found.metadata);

        let client_id = stored.credentials.client_id;
        let written = auth.filter(|auth| auth.client_id == client_id);
        let written =
            written.and_then(|auth| Some(auth.client_secret.as_ref()?.expose().to_owned()));
        let mut client = OAuthClientConfig::new(client_id, &registration.redirect_uri);
        client.client_secret = written.or(registration.client_secret.clone());
        manager.configure_client(client)?;
        manager.set_credential_store(file.store(registration));

        // Of runs that start together with a stale token, only the first refreshes it.
        let _turn = file.lock_for_starting().await?;
        match manager.get_access_token().await {
            Ok(_) | Err(AuthError::AuthorizationRequired) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn file(&self, url: &Url) -> LoginFile {
        LoginFile::new(self, url)
    }
}

pub(super) async fn manager(
    url: &Url,
    endpoints: &Endpoints,
) -> Result<AuthorizationManager, Problem> {
    let client = Arc::new(endpoints.clone());
    Ok(AuthorizationManager::new_with_oauth_http_client(url.clone(), client).await?)
}

impl From<AuthError> for Problem {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::CredentialStoreError(cause) => Self::Store(cause),
            other => Self::Login(Self::causes(&other)),
        }
    }
}
