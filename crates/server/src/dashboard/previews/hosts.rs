//! Which host a preview has, and which hosts are previews'.

use axum::http::HeaderMap;
use axum::http::header::HOST;
use ring::hmac;
use url::Url;

use crate::app::{App, CloudAgent};
use crate::auth::Caller;

const TAG_BYTES: usize = 12;

/// An origin with a `*` for the first label of its host.
pub(crate) struct Sites(String);

/// One port of one agent.
pub(super) struct Site {
    /// What stands for the `*`.
    pub name: String,
    pub origin: String,
}

impl Sites {
    /// `None` if this caller's browser could reach none. Browsers take `*.localhost` for loopback.
    pub(crate) fn within_reach(app: &App, caller: &Caller) -> Option<Self> {
        if let Some(pattern) = &app.config().server().preview_url {
            return Some(Self(pattern.clone()));
        }
        let own = Url::parse(&caller.base_url).ok().filter(|url| url.scheme() == "http")?;
        let port = own.port().map(|port| format!(":{port}")).unwrap_or_default();
        matches!(own.host_str()?, "localhost" | "127.0.0.1" | "[::1]")
            .then(|| Self(format!("http://*.localhost{port}")))
    }

    /// An agent's id would not do as a name: clients choose it, and two may differ only in case.
    pub(super) fn of(&self, app: &App, agent: &CloudAgent, port: u16) -> Site {
        let message = format!("preview\0{}\0{}\0{port}", agent.cloud.owner.0, agent.record.id);
        let tag = hmac::sign(&app.signing_key, message.as_bytes());
        let name = format!("{port}-{}", hex::encode(&tag.as_ref()[..TAG_BYTES]));
        Site { origin: self.0.replacen('*', &name, 1), name }
    }
}

impl Site {
    /// All that `preview_url` covers counts, so that its proxy cannot lead to the API.
    pub(super) fn asked_for(headers: &HeaderMap, app: &App) -> Option<Self> {
        let authority = String::from_utf8_lossy(headers.get(HOST)?.as_bytes()).to_ascii_lowercase();
        let (host, settings) = (host_of(&authority), app.config().server());
        let Some(pattern) = &settings.preview_url else {
            let name = host.strip_suffix(".localhost").filter(|name| is_name(name))?;
            return Some(Self { name: name.to_owned(), origin: format!("http://{authority}") });
        };
        let name = host.strip_suffix(host_of(pattern.split_once('*')?.1))?;
        let dashboard = settings.public_url.as_deref().and_then(|url| url.split_once("://"));
        dashboard
            .is_none_or(|(_, rest)| host_of(rest) != host)
            .then(|| Self { name: name.to_owned(), origin: pattern.replacen('*', name, 1) })
    }

    pub(super) fn is_secure(&self) -> bool {
        self.origin.starts_with("https:")
    }
}

fn host_of(authority: &str) -> &str {
    authority.split([':', '/']).next().unwrap_or_default().trim_end_matches('.')
}

fn is_name(name: &str) -> bool {
    name.split_once('-')
        .is_some_and(|(port, tag)| port.parse::<u16>().is_ok() && tag.len() == 2 * TAG_BYTES)
}
