//! What lets a browser into one preview: first as a ticket in an address, then as a cookie.
//!
//! Both hold the dashboard's sign-in, so they end with it. They are encrypted, and open only on
//! the host for which they were made.

use std::time::Duration;

use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, HeaderName};
use drover_protocol::AgentId;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::headers::cookies;
use super::hosts::Site;
use crate::app::App;
use crate::auth::Credential;
use crate::error::ApiError;

const TICKET_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Pass {
    pub credential: Credential,
    pub agent: AgentId,
    pub port: u16,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    pass: Pass,
    /// In seconds since 1970.
    made_at: i64,
}

impl Ticket {
    fn redeem(self, now: Timestamp) -> Option<Pass> {
        (now.as_second().abs_diff(self.made_at) <= TICKET_LIFETIME.as_secs()).then_some(self.pass)
    }
}

impl Pass {
    pub(super) fn into_ticket(self, app: &App, site: &Site) -> Result<String, ApiError> {
        seal(app, site, "ticket", &Ticket { pass: self, made_at: Timestamp::now().as_second() })
    }

    pub(super) fn of_ticket(app: &App, site: &Site, ticket: &str) -> Option<Self> {
        open::<Ticket>(app, site, "ticket", ticket)?.redeem(Timestamp::now())
    }

    pub(super) fn cookie(&self, app: &App, site: &Site) -> Result<(HeaderName, String), ApiError> {
        let (start, value) = (cookie_start(site), seal(app, site, "cookie", self)?);
        let secure = if site.is_secure() { "; Secure" } else { "" };
        Ok((SET_COOKIE, format!("{start}{value}; Path=/; HttpOnly; SameSite=Lax{secure}")))
    }

    /// A script can add cookies of the same name, but none that opens.
    pub(super) fn of_cookie(app: &App, site: &Site, headers: &HeaderMap) -> Option<Self> {
        let start = cookie_start(site).as_bytes();
        let mut values = cookies(headers).filter_map(|pair| pair.strip_prefix(start));
        values.find_map(|value| open(app, site, "cookie", str::from_utf8(value).ok()?))
    }
}

fn cookie_start(site: &Site) -> &'static str {
    if site.is_secure() { "__Host-drover_preview=" } else { "drover_preview=" }
}

fn seal(app: &App, site: &Site, kind: &str, value: &impl Serialize) -> Result<String, ApiError> {
    Ok(app.store().seal_text(&label(site, kind), &json!(value).to_string())?)
}

fn open<T: DeserializeOwned>(app: &App, site: &Site, kind: &str, sealed: &str) -> Option<T> {
    serde_json::from_str(&app.store().open_text(&label(site, kind), sealed).ok()?).ok()
}

fn label(site: &Site, kind: &str) -> String {
    format!("preview {kind} {}", site.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_lasts_a_minute() {
        let holds_at = |second| {
            let credential = Credential::SignIn(String::new());
            let pass = Pass { credential, agent: AgentId::generate(), port: 80 };
            Ticket { pass, made_at: 1000 }.redeem(Timestamp::constant(second, 0)).is_some()
        };
        assert_eq!([1000, 1060, 1061].map(holds_at), [true, true, false]);
    }
}
