//! The signatures of webhooks.

use drover_config::Secret;
use ring::hmac;

/// Whether `signature` is the HMAC-SHA256 of the joined `parts`, in hex. It takes constant time.
pub(crate) fn is_valid(secret: &Secret, parts: &[&[u8]], signature: &str) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
    hex::decode(signature).is_ok_and(|tag| hmac::verify(&key, &parts.concat(), &tag).is_ok())
}

/// The HMAC-SHA256 of `body`, in hex.
pub(crate) fn sign(secret: &Secret, body: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()), body))
}
