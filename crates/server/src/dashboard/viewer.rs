//! Who is looking at a page, and what the layout needs to know.

use std::ops::Deref;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use drover_protocol::Source;
use uuid::Uuid;

use super::Reply;
use super::cookies::{self, NOTICE, SIGN_IN, THEME};
use crate::app::App;
use crate::auth::{Caller, Credential};
use crate::bots::{LocalBrowser, LocalKey};
use crate::error::{ApiError, Code};

pub(super) const THEMES: [&str; 3] = ["system", "light", "dark"];
const NOTICE_LIFETIME: Duration = Duration::from_secs(30);
const MAX_NOTICE_CHARS: usize = 400;

/// What every page has, whether or not anybody is signed in.
#[derive(Clone)]
pub(crate) struct Look {
    pub theme: &'static str,
    /// Only scripts that carry it run. The origin alone would not do: bots serve files from it.
    pub nonce: String,
}

#[derive(Clone)]
pub(crate) struct Viewer {
    pub caller: Caller,
    pub look: Look,
    /// What a form must send back.
    pub csrf: String,
    pub path: String,
    /// The path with its query.
    pub address: String,
    /// What the form that led here has done.
    pub notice: Option<String>,
    /// Whether the server is that of `drover dev`.
    pub is_dev: bool,
    /// Whether it is that of `drover demo --web`.
    pub is_demo: bool,
    /// Whether they were let in for being on the server's machine.
    pub is_local: bool,
    app: App,
}

impl Look {
    pub(super) fn of(request: &Parts, app: &App) -> Self {
        let chosen = THEME.read(&request.headers, app);
        let theme = THEMES.into_iter().find(|theme| Some(*theme) == chosen);
        Self { theme: theme.unwrap_or(THEMES[0]), nonce: Uuid::new_v4().simple().to_string() }
    }
}

impl Deref for Viewer {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Viewer {
    pub(super) async fn of(request: &Parts, look: &Look, app: &App) -> Result<Self, ApiError> {
        let local = request.extensions.get().map(|LocalBrowser(LocalKey(key))| &**key);
        let secret =
            local.or_else(|| SIGN_IN.read(&request.headers, app)).ok_or_else(signed_out)?;
        let credential = if local.is_some() { Credential::Key } else { Credential::SignIn };
        let mut caller = Caller::of(credential(secret.to_owned()), request, app).await?;
        caller.source = Source::Dashboard;
        Ok(Self {
            caller,
            look: look.clone(),
            csrf: cookies::signature("csrf", secret, app),
            path: request.uri.path().to_owned(),
            address: request.uri.path_and_query().map_or("/", |it| it.as_str()).to_owned(),
            notice: NOTICE.read_sealed(&request.headers, app),
            is_dev: app.playground.get().is_some(),
            is_demo: app.demo.get().is_some(),
            is_local: local.is_some(),
            app: app.clone(),
        })
    }

    /// Whether the page is `section` or below it.
    pub(crate) fn is_in(&self, section: &str) -> bool {
        self.path.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub(crate) fn initial(&self) -> String {
        self.user.name.chars().take(1).collect::<String>().to_uppercase()
    }

    /// Ends a form that was accepted. The next page shows `notice` once, unless it is empty.
    pub(crate) fn redirect(&self, to: &str, notice: &str) -> Reply {
        let mut response = Redirect::to(own_address(to)).into_response();
        if !notice.is_empty() {
            let notice: String = notice.chars().take(MAX_NOTICE_CHARS).collect();
            NOTICE.set(&mut response, &NOTICE.seal(&notice, &self.app), NOTICE_LIFETIME, &self.app);
        }
        Ok(response)
    }
}

impl FromRequestParts<App> for Viewer {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, ApiError> {
        let found = request.extensions.get::<Result<Self, ApiError>>();
        found.cloned().unwrap_or_else(|| Err(signed_out()))
    }
}

/// `address` if every browser takes it for a path on this server, or else the home page.
pub(super) fn own_address(address: &str) -> &str {
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && address.starts_with('/') && !address.starts_with("//") { address } else { "/" }
}

fn signed_out() -> ApiError {
    ApiError::new(Code::Unauthorized, "you are signed out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_leads_off_the_server() {
        assert_eq!(own_address("/agents?q=a%20b#end"), "/agents?q=a%20b#end");
        for address in ["", "//a.test", "/\\a.test", "/\t/a.test", "https://a.test", " //a", "a"] {
            assert_eq!(own_address(address), "/", "{address:?}");
        }
    }
}
