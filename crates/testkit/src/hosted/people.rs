//! The accounts, and whose a credential is.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Hosted;

pub(super) const PERSONAL: &str = "the-token-of-";
/// `reader` may only read, `stranger` is no member, and `robot` is a program.
pub(super) const PEOPLE: [&str; 7] =
    [Hosted::TOKEN_USER, "alice", "bob", "carol", "reader", "stranger", "robot"];

pub(super) fn id(login: &str) -> usize {
    PEOPLE.iter().position(|it| *it == login).expect("one of the stand-in's people") + 1
}

/// Whether the account may write, if it is a member.
pub(super) fn may_write(login: &str) -> Option<bool> {
    (login != "stranger").then_some(login != "reader")
}

/// The account, and the name that came with a password.
pub(super) fn caller(authorization: &str) -> Option<(&'static str, Option<String>)> {
    let (name, token) = match authorization.split_once(' ')? {
        ("Bearer", token) => (None, token.to_owned()),
        ("Basic", pair) => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?;
            let (name, token) = pair.split_once(':')?;
            (Some(name.to_owned()), token.to_owned())
        }
        _ => return None,
    };
    if token == Hosted::TOKEN {
        return Some((Hosted::TOKEN_USER, name));
    }
    Some((PEOPLE.into_iter().find(|it| token.strip_prefix(PERSONAL) == Some(it))?, name))
}
