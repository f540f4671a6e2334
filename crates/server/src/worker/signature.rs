//! How a worker knows that a request comes from a front, and is fresh.

use std::time::Duration;

use jiff::Timestamp;
use ring::hmac;

use crate::error::{ApiError, Code};

pub(super) const HEADER: &str = "drover-signature";
/// Also how far the clocks of a front and a worker may differ.
const LIFETIME: Duration = Duration::from_secs(30);

/// `body` names the agent, and all that is asked of its workspace.
pub(super) fn of(key: &hmac::Key, path: &str, body: &[u8], now: Timestamp) -> String {
    let second = now.as_second();
    format!("{second}.{}", hex::encode(hmac::sign(key, &message(second, path, body))))
}

pub(super) fn check(
    key: &hmac::Key,
    path: &str,
    body: &[u8],
    given: &str,
    now: Timestamp,
) -> Result<(), ApiError> {
    let verified = || {
        let (second, tag) = given.split_once('.')?;
        let second = second.parse().ok()?;
        hmac::verify(key, &message(second, path, body), &hex::decode(tag).ok()?).ok()?;
        (now.as_second().abs_diff(second) <= LIFETIME.as_secs()).then_some(())
    };
    verified().ok_or_else(|| {
        let help = "Fronts and workers need the same secret key, and clocks within 30 seconds.";
        ApiError::new(Code::InvalidSignature, "a worker takes requests only from its fronts")
            .with_help(help.to_owned())
    })
}

fn message(second: i64, path: &str, body: &[u8]) -> Vec<u8> {
    [format!("worker\0{second}\0{path}\0").as_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_for_one_request_and_half_a_minute() {
        let key = |secret: &str| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let at = |second| Timestamp::constant(second, 0);
        let given = of(&key("ours"), "/a", b"one", at(1000));
        let holds = |secret, path, body: &str, given: &str, second| {
            check(&key(secret), path, body.as_bytes(), given, at(second)).is_ok()
        };
        let over_time = [969, 970, 1030, 1031].map(|now| holds("ours", "/a", "one", &given, now));
        assert_eq!(over_time, [false, true, true, false]);
        assert!(!holds("theirs", "/a", "one", &given, 1000));
        assert!(!holds("ours", "/b", "one", &given, 1000));
        assert!(!holds("ours", "/a", "two", &given, 1000));
        for forged in ["", ".", "1000.", "x.y", &given.replacen("1000", "1001", 1)] {
            assert!(!holds("ours", "/a", "one", forged, 1000), "{forged}");
        }
    }
}
