//! OAuth logins to HTTP servers.

mod folder;
mod handover;
mod login;
mod store;

use std::path::Path;
use std::sync::Arc;

use drover_config::{McpAuth, McpServer, McpTransport, Settings};
use reqwest::Url;
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{AuthError, AuthorizationManager};

use self::folder::Folder;
pub use self::login::Login;
pub use self::store::LoginStore;
use self::store::Slot;
use super::endpoint::{Endpoints, parse_url};
use super::error::{McpError, Problem};

/// A login belongs to a URL, so another server of the same name cannot borrow it.
#[derive(Clone)]
pub struct Logins(Arc<dyn LoginStore>);

impl Logins {
    /// Those in Drover's data folder.
    pub fn new(data_dir: &Path) -> Self {
        Self::kept_in(Folder(data_dir.join("mcp-logins")))
    }

    pub fn kept_in(store: impl LoginStore + 'static) -> Self {
        Self(Arc::new(store))
    }

    /// Whether there was a login to forget.
    pub async fn forget(&self, settings: &Settings, server: &McpServer) -> Result<bool, McpError> {
        let forgetting = async {
            let McpTransport::Http { url, .. } = settings.resolve_mcp(server)? else {
                return Ok(false);
            };
            let slot = Slot::new(self, &parse_url(&url)?);
            Ok(slot.remove().await.map_err(|error| slot.error(error))?)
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
        let slot = Slot::new(self, url);
        let Some(stored) = slot.read().await? else { return Ok(()) };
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
        manager.set_credential_store(slot.for_refreshing(registration));

        // Of runs that start together with a stale token, only the first refreshes it.
        let _turn = slot.lock_for_starting().await.map_err(|error| slot.error(error))?;
        match manager.get_access_token().await {
            Ok(_) | Err(AuthError::AuthorizationRequired) => Ok(()),
            Err(error) => Err(error.into()),
        }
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
