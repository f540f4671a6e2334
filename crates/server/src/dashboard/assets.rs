//! Styles, scripts and the icon. One hash covers them all, so modules can import each other.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use ring::digest::{Context, SHA256};

use super::Reply;
use crate::error::{ApiError, Code};
use crate::extract::Path;

include!(concat!(env!("OUT_DIR"), "/assets.rs"));

const KINDS: [(&str, &str); 3] = [
    ("css", "text/css; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("svg", "image/svg+xml"),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hash = Context::new(&SHA256);
    for (name, text) in FILES {
        hash.update(name.as_bytes());
        hash.update(text.as_bytes());
    }
    hex::encode(&hash.finish().as_ref()[..6])
});

/// The address of the folder that holds them.
pub(crate) fn folder() -> String {
    format!("/assets/{}", *VERSION)
}

pub(super) async fn serve(Path((version, name)): Path<(String, String)>) -> Reply {
    let missing = || ApiError::new(Code::NotFound, "there is no such file");
    let (stem, extension) = name.split_once('.').ok_or_else(missing)?;
    let kind = KINDS.iter().find(|(known, _)| *known == extension);
    let is_plain = stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let (_, kind) = kind.filter(|_| is_plain).ok_or_else(missing)?;
    let edited = match CHECKOUT {
        Some(folder) => tokio::fs::read_to_string(format!("{folder}/{name}")).await.ok(),
        None => None,
    };
    // A page from before an upgrade gets today's file, which must not be kept under its address.
    let is_lasting = edited.is_none() && version == *VERSION;
    let caching = if is_lasting { "public, max-age=31536000, immutable" } else { "no-cache" };
    let embedded = FILES.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).into());
    let text: Cow<str> = edited.map(Cow::Owned).or(embedded).ok_or_else(missing)?;
    Ok(([(CONTENT_TYPE, *kind), (CACHE_CONTROL, caching)], text).into_response())
}
