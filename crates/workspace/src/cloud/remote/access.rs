//! How the host's git reaches a remote, and as whom.

use std::sync::Arc;

use drover_config::{Config, GitCredential};
use futures_util::future::BoxFuture;

use super::{Address, Call};
use crate::cloud::Result;

/// Gives a token that is good now for the repository at a URL, or says why it cannot.
pub type Tokens = dyn Fn(String) -> BoxFuture<'static, Result<Option<GitCredential>>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Access {
    pub config: Arc<Config>,
    /// For the remotes that have no token in the config.
    pub tokens: Option<Arc<Tokens>>,
}

impl Access {
    /// The token is got anew for each call, since a run can outlive one.
    pub(crate) async fn grant(&self, mut call: Call, address: &Address) -> Result<Call> {
        if address.folder().is_some() {
            return Ok(call);
        }
        if let Some(proxy) = self.config.host_network().proxy {
            call = call.set("http.proxy", proxy.expose());
        }
        let credential = match (self.config.git_credential(address.as_str()), &self.tokens) {
            (None, Some(tokens)) => tokens(address.to_string()).await?,
            (configured, _) => configured,
        };
        Ok(match credential {
            Some(credential) => call.signed_in(address, &credential),
            None => call,
        })
    }
}
