//! A GitHub App's credentials: its signed claim, and a token for each repository.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use drover_config::{GitHubApp, Secret};
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use super::wire::Id;
use crate::ServiceError;
use crate::common::api::Api;
use crate::common::http::Intent;

/// A token is handed out only with this long to live, which is enough for a large fetch or push.
const MARGIN: SignedDuration = SignedDuration::from_mins(15);
pub(super) const ALLOWANCE: &str = "/app";

pub(super) struct App {
    settings: GitHubApp,
    /// By repository. Each has its own lock, so that requests at one time share one new token.
    tokens: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Token>>>>>,
}

#[derive(Deserialize)]
struct Token {
    token: String,
    expires_at: Timestamp,
}

impl App {
    pub(super) fn new(settings: GitHubApp) -> Self {
        Self { settings, tokens: Mutex::default() }
    }

    /// Opens that repository alone. `None` if the App is not installed there.
    pub(super) async fn token(
        &self,
        api: &Api,
        repo: &str,
        refused: Option<&Secret>,
    ) -> Result<Option<Secret>, ServiceError> {
        let slot = {
            let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(tokens.entry(repo.to_ascii_lowercase()).or_default())
        };
        let mut slot = slot.lock().await;
        let is_good = |held: &Token| {
            held.expires_at.duration_since(Timestamp::now()) > MARGIN
                && refused.is_none_or(|refused| refused.expose() != held.token)
        };
        if !slot.as_ref().is_some_and(is_good) {
            *slot = self.new_token(api, repo).await?;
        }
        Ok(slot.as_ref().map(|held| Secret::new(&held.token)))
    }

    pub(super) async fn jwt(&self) -> Result<Secret, ServiceError> {
        let (key, now) = (self.key().await?, Timestamp::now().as_second());
        // Ten minutes are the most. A minute at each end allows for clocks that differ.
        let claims = json!({"iat": now - 60, "exp": now + 540, "iss": self.settings.id});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| ServiceError::unavailable("cannot sign with the App's key"))?;
        Ok(Secret::new(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))))
    }

    async fn new_token(&self, api: &Api, repo: &str) -> Result<Option<Token>, ServiceError> {
        let jwt = self.jwt().await?;
        let request = api.get(&format!("/repos/{repo}/installation"));
        let reply = api.exchange(&request, &jwt, ALLOWANCE).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let Id { id } = api.accepted(&request, reply)?.json()?;
        let only = json!({"repositories": [repo.split_once('/').map_or(repo, |(_, name)| name)]});
        let request =
            api.post(&format!("/app/installations/{id}/access_tokens"), only, Intent::Read);
        let reply = api.exchange(&request, &jwt, ALLOWANCE).await?;
        api.accepted(&request, reply)?.json().map(Some)
    }

    /// Read each time, so that a new key needs no restart.
    async fn key(&self) -> Result<RsaKeyPair, ServiceError> {
        let file = &self.settings.private_key_file;
        let unusable = |cause: &dyn std::fmt::Display| {
            ServiceError::rejected(format!("cannot use the App's key {}: {cause}", file.display()))
                .with_help("Set `private_key_file` to the .pem file that the App's page generates.")
        };
        let pem = tokio::fs::read(file).await.map_err(|error| unusable(&error))?;
        let key = match PrivateKeyDer::from_pem_slice(&pem) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        key.ok_or_else(|| unusable(&"it holds no RSA key in PEM form"))
    }
}
