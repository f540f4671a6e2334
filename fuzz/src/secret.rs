//! The redaction of two secrets from a text that arrives in pieces.

#[path = "../../crates/runner/src/redact.rs"]
#[expect(dead_code, unreachable_pub, reason = "only the redaction of text is used")]
mod redact;

use drover_protocol::Delta;

use self::redact::Redactor;
use crate::parts;

/// A server refuses to keep a shorter secret.
const SHORTEST: usize = 8;
const MARK: &str = "[REDACTED]";

/// `1` and `2` in the text stand for the secrets, and `|` parts its pieces.
pub(crate) fn secret(input: &[u8]) {
    let [first, second, text] = parts(input);
    let secrets = [first.trim(), second.trim()];
    if secrets.iter().any(|it| it.chars().count() < SHORTEST || it.contains(['[', ']'])) {
        return;
    }
    let text = text.replace('1', "\0").replace('2', secrets[1]).replace('\0', secrets[0]);
    let redactor = Redactor::new(secrets);
    let pieces = text.split('|').map(|piece| {
        match redactor.delta(None, Delta::Text { text: piece.to_owned() }) {
            Delta::Text { text } => text,
            other => unreachable!("text became {other:?}"),
        }
    });
    for shown in [pieces.collect(), redactor.text(&text.replace('|', "")).into_owned()] {
        for kept in shown.split(MARK) {
            assert!(!secrets.iter().any(|it| kept.contains(it)), "a secret is in {shown:?}");
        }
    }
}
