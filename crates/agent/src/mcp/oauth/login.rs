//! The authorization code flow, with PKCE and a redirect to loopback.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{McpServer, McpTransport, Settings};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use rmcp::transport::{
    AuthorizationRequest, AuthorizationSession, CredentialStore, InMemoryCredentialStore,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::store::{Registration, Slot};
use super::{Logins, manager};
use crate::mcp::client::Inbox;
use crate::mcp::connection::Connection;
use crate::mcp::endpoint::{Endpoints, require_tls};
use crate::mcp::error::{McpError, Problem};
use crate::mcp::http::Remote;
use crate::mcp::redaction::Redaction;

const REACH_LIMIT: Duration = Duration::from_secs(60);
const BROWSER_LIMIT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 * 1024;
const CLOSE_THIS: &str = "Drover has the answer. You can close this page.";

/// A login that waits for a person to agree in a browser.
pub struct Login {
    server: McpServer,
    session: AuthorizationSession,
    listener: TcpListener,
    /// What ties a redirect to this login.
    state: Option<String>,
    /// An earlier login stays on disk until this one has succeeded.
    granted: InMemoryCredentialStore,
    registration: Registration,
    slot: Slot,
}

impl Logins {
    /// Finds the authorization server and registers with it. Port 0 is any free one.
    pub async fn begin(
        &self,
        settings: &Settings,
        server: &McpServer,
        port: u16,
    ) -> Result<Login, McpError> {
        let transport =
            settings.resolve_mcp(server).map_err(|it| McpError::new(server, it.into()))?;
        let preparing = timeout(REACH_LIMIT, self.prepare(settings, server, &transport, port));
        let prepared = Box::pin(preparing).await.unwrap_or(Err(Problem::Silent(REACH_LIMIT)));
        prepared
            .map_err(|problem| McpError::new(server, Redaction::of(&transport).problem(problem)))
    }

    async fn prepare(
        &self,
        settings: &Settings,
        server: &McpServer,
        transport: &McpTransport,
        port: u16,
    ) -> Result<Login, Problem> {
        let McpTransport::Http { url, headers, auth, sse } = transport else {
            return Err(Problem::Ended("is a local program, which has no login".to_owned()));
        };
        if headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
            let why = "has an `Authorization` header, which would be sent in place of a login";
            return Err(Problem::Ended(why.to_owned()));
        }
        let endpoints = Endpoints::of(settings, server);
        let remote = Remote::new(url, headers, None, &endpoints, None).await?;
        let url = remote.url.clone();
        require_tls(&url).map_err(Problem::Login)?;
        let inbox = Arc::new(Inbox::new(settings.repository().workspace()));
        let challenge = match Connection::to_remote(remote, *sse, &inbox).await {
            Err(Problem::Unauthorized { challenge, .. }) => challenge,
            Err(problem) => return Err(problem),
            // It may still want a login for some of its tools.
            Ok(connection) => {
                connection.close().await;
                None
            }
        };

        let unheard = |error| Problem::Login(format!("cannot listen on port {port}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(unheard)?;
        let redirect_uri = format!("http://{}/callback", listener.local_addr().map_err(unheard)?);
        let granted = InMemoryCredentialStore::new();
        let mut manager = manager(&url, &endpoints).await?;
        manager.set_credential_store(granted.clone());
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?;
        manager.set_metadata(found.metadata);

        let mut registration = Registration { challenge, redirect_uri, client_secret: None };
        let mut request = AuthorizationRequest::new(&registration.redirect_uri);
        request.scopes = match auth {
            Some(auth) if !auth.scopes.is_empty() => auth.scopes.clone(),
            _ => manager.select_initial_scopes(&[]).await,
        };
        if let Some(auth) = auth {
            request.client_id = Some(auth.client_id.clone());
            request.client_secret = auth.client_secret.as_ref().map(|it| it.expose().to_owned());
        } else {
            let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
            let client = manager.register_client("Drover", &request.redirect_uri, &scopes).await?;
            registration.client_secret.clone_from(&client.client_secret);
            (request.client_id, request.client_secret) =
                (Some(client.client_id), client.client_secret);
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, it)| it)?;
        let page = Url::parse(&session.auth_url).map_err(|it| Problem::Login(it.to_string()))?;
        require_tls(&page).map_err(Problem::Login)?;
        let (state, slot) = (parameter(&page, "state"), Slot::new(self, &url));
        Ok(Login { server: server.clone(), session, listener, state, granted, registration, slot })
    }
}

impl Login {
    /// The page to open: https, or http on loopback.
    pub fn url(&self) -> &str {
        &self.session.auth_url
    }

    /// Waits for the browser to come back, and returns the address that it was sent to.
    pub async fn redirect(&self) -> String {
        // Browsers open connections that they never use.
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => visits.push(timeout(BROWSER_LIMIT, self.greet(stream))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(visit) = visits.next() => {
                    if let Ok(Some(redirect)) = visit {
                        return redirect;
                    }
                }
            }
        }
    }

    /// Whether `redirect` is the answer to this login, be it yes or no.
    pub fn expects(&self, redirect: &str) -> bool {
        Url::parse(redirect).is_ok_and(|url| parameter(&url, "state") == self.state)
    }

    /// Trades the redirect's code for tokens, and stores them.
    pub async fn finish(&self, redirect: &str) -> Result<(), McpError> {
        let finishing = async {
            let said = |name| parameter(&Url::parse(redirect).ok()?, name);
            if let Some(error) = said("error") {
                let why = said("error_description").unwrap_or_default();
                return Err(Problem::Login(format!("{error} {why}").trim_end().to_owned()));
            }
            self.session.handle_callback_url(redirect).await?;
            let nothing = || Problem::Login("no token was issued".to_owned());
            let credentials = self.granted.load().await?.ok_or_else(nothing)?;
            let stored = self.slot.replace(self.registration.clone(), credentials).await;
            Ok(stored.map_err(|error| self.slot.error(error))?)
        };
        finishing.await.map_err(|problem| McpError::new(&self.server, problem))
    }

    /// What [`Self::finish`] stored, for another machine's [`Logins::take_in`].
    pub async fn granted(&self) -> Option<serde_json::Value> {
        serde_json::to_value(self.slot.read().await.ok()??).ok()
    }

    async fn greet(&self, mut stream: TcpStream) -> Option<String> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let target = request.strip_prefix("GET /callback")?.split(' ').next();
        let redirect = format!("{}{}", self.session.redirect_uri, target?);
        let is_ours = self.expects(&redirect);
        let (status, body) = if is_ours {
            ("200 OK", CLOSE_THIS)
        } else {
            ("400 Bad Request", "This is not the login that Drover is waiting for.")
        };
        let head = format!(
            "content-type: text/plain\r\nconnection: close\r\ncontent-length: {}",
            body.len()
        );
        let _ =
            stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes()).await;
        is_ours.then_some(redirect)
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
