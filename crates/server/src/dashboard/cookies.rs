//! The dashboard's cookies. No script reads them, and under HTTPS no other host can set them.

use std::time::Duration;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::hmac;

use crate::app::App;

#[derive(Clone, Copy)]
pub(super) struct Cookie(&'static str);

pub(super) const SIGN_IN: Cookie = Cookie("drover_sign_in");
pub(super) const OIDC: Cookie = Cookie("drover_oidc");
pub(super) const NOTICE: Cookie = Cookie("drover_notice");
pub(super) const THEME: Cookie = Cookie("drover_theme");

impl Cookie {
    /// `None` if there are two: a server on another port has then added one of its own.
    pub(super) fn read<'a>(self, headers: &'a HeaderMap, app: &App) -> Option<&'a str> {
        let start = format!("{}=", self.name(app));
        let lines = headers.get_all(COOKIE).iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut values = pairs.filter_map(|pair| pair.trim_ascii().strip_prefix(start.as_bytes()));
        let only = values.next().filter(|_| values.next().is_none())?;
        str::from_utf8(only).ok()
    }

    /// `Lax`, so that a link from a pull request or a chat opens signed in.
    pub(super) fn set(self, response: &mut Response, value: &str, lasts: Duration, app: &App) {
        let (name, seconds) = (self.name(app), lasts.as_secs());
        let secure = if is_https(app) { "; Secure" } else { "" };
        let line =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        if let Ok(line) = HeaderValue::try_from(line) {
            response.headers_mut().append(SET_COOKIE, line);
        }
    }

    pub(super) fn clear(self, response: &mut Response, app: &App) {
        self.set(response, "", Duration::ZERO, app);
    }

    /// Any text, as a value that only this server can have made.
    pub(super) fn seal(self, text: &str, app: &App) -> String {
        let text = BASE64_URL_SAFE_NO_PAD.encode(text);
        format!("{text}.{}", signature(self.0, &text, app))
    }

    pub(super) fn read_sealed(self, headers: &HeaderMap, app: &App) -> Option<String> {
        let (text, signed) = self.read(headers, app)?.split_once('.')?;
        let text = Some(text).filter(|text| is_same(signed, &signature(self.0, text, app), app))?;
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }

    fn name(self, app: &App) -> String {
        format!("{}{}", if is_https(app) { "__Host-" } else { "" }, self.0)
    }
}

/// One that is made for one `purpose` is good for no other.
pub(super) fn signature(purpose: &str, text: &str, app: &App) -> String {
    let message = format!("dashboard\0{purpose}\0{text}");
    BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&app.signing_key, message.as_bytes()))
}

/// In a time that says nothing of where they differ.
pub(super) fn is_same(given: &str, expected: &str, app: &App) -> bool {
    let tag = hmac::sign(&app.signing_key, expected.as_bytes());
    hmac::verify(&app.signing_key, given.as_bytes(), tag.as_ref()).is_ok()
}

fn is_https(app: &App) -> bool {
    app.base_url.starts_with("https:")
}
