//! Who a credential belongs to, and what it reaches.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use serde_json::{Value, json};

use super::GitHub;
use super::state::State;

/// Made for these tests, and known to no real service.
pub(crate) const APP_KEY: &str = include_str!("app_key.base64");
pub(super) const PERSONAL: &str = "the-token-of-";

pub(super) struct AppToken {
    pub text: String,
    pub expires_at: Timestamp,
    /// Without their owner. Empty for all.
    repositories: Vec<Value>,
}

pub(super) enum Caller {
    Person(String),
    /// With a JWT, which opens only the App's own routes.
    App,
    /// With the names that its token is limited to.
    Installation(Vec<Value>),
}

impl Caller {
    pub(super) fn of(state: &State, authorization: &str) -> Option<Self> {
        let token = match authorization.split_once(' ')? {
            ("Basic", pair) => {
                let pair = String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?;
                pair.split_once(':')?.1.to_owned()
            }
            (_, token) => token.to_owned(),
        };
        if token == GitHub::TOKEN {
            return Some(Self::Person(GitHub::TOKEN_USER.into()));
        }
        if let Some(login) = token.strip_prefix(PERSONAL) {
            return Some(Self::Person(login.to_owned()));
        }
        let Some(issued) = state.tokens.iter().find(|issued| issued.text == token) else {
            return check_jwt(&token).map(|()| Self::App);
        };
        let is_alive = Timestamp::now() < issued.expires_at;
        is_alive.then(|| Self::Installation(issued.repositories.clone()))
    }

    pub(super) fn login(&self) -> &str {
        match self {
            Self::Person(login) => login,
            Self::App | Self::Installation(_) => GitHub::APP_USER,
        }
    }

    pub(super) fn reaches(&self, state: &State, repo: &str) -> bool {
        let name = repo.split_once('/').map_or("", |(_, name)| name);
        let is_granted = match self {
            Self::Person(login) => state.permission(login) != "none",
            Self::App => false,
            Self::Installation(names) => names.is_empty() || names.contains(&json!(name)),
        };
        is_granted && state.projects.contains_key(repo)
    }
}

pub(super) fn issue_token(state: &mut State, request: &Value) -> Value {
    let text = format!("an-installation-token-{}-under-test", state.next_id());
    let expires_at = Timestamp::now() + state.token_life.unwrap_or(Duration::from_hours(1));
    let repositories = request["repositories"].as_array().cloned().unwrap_or_default();
    let reply = json!({"token": text, "expires_at": expires_at});
    state.tokens.push(AppToken { text, expires_at, repositories });
    reply
}

fn check_jwt(token: &str) -> Option<()> {
    let (signed, signature) = token.rsplit_once('.')?;
    let key =
        RsaKeyPair::from_der(&BASE64_STANDARD.decode(APP_KEY.replace('\n', "")).ok()?).ok()?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public());
    key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let now = Timestamp::now().as_second();
    let is_current =
        claims["iat"].as_i64()? <= now && (now..=now + 600).contains(&claims["exp"].as_i64()?);
    let is_ours = claims["iss"].to_string().trim_matches('"') == GitHub::APP_ID.to_string();
    (is_current && is_ours).then_some(())
}
