//! Takes secrets out of whatever is stored or shown. The model reads the log, so it is spared too.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use drover_protocol::{CallId, Delta};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::lock;

const MARK: &str = "[REDACTED]";
/// Shorter pieces of a secret would match ordinary text.
const MIN_PIECE: usize = 12;
/// Keys whose values are Drover's own words or a provider's signed data.
const STRUCTURE: &[&str] = &[
    "api", "by", "code", "data", "kind", "opaque", "origin", "purpose", "run_mode", "sandbox",
    "status", "stop", "type", "verdict",
];

#[derive(Default)]
pub struct Redactor {
    /// The longest first, as one may hold another.
    needles: Vec<String>,
    /// For each stream, its last few characters, while they could be the start of a secret.
    withheld: Mutex<HashMap<(Option<CallId>, Stream), String>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Stream {
    Text,
    Reasoning,
    Output(CallId),
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut needles: Vec<_> = secrets.into_iter().flat_map(spellings).collect();
        needles.retain(|needle| !needle.is_empty());
        needles.sort_by(|first, second| second.len().cmp(&first.len()).then(first.cmp(second)));
        needles.dedup();
        Self { needles, ..Self::default() }
    }

    pub(crate) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.needles.iter().fold(text.into(), |text, needle| match text.contains(needle) {
            true => text.replace(needle, MARK).into(),
            false => text,
        })
    }

    /// Redacts every string in `value`, whatever fields it has now or gains later.
    pub fn whole<T: Serialize + DeserializeOwned>(&self, value: T) -> serde_json::Result<T> {
        if self.needles.is_empty() {
            return Ok(value);
        }
        let mut json = serde_json::to_value(&value)?;
        if self.strings(&mut json, true) { serde_json::from_value(json) } else { Ok(value) }
    }

    /// A secret can be split between two deltas.
    pub(crate) fn delta(&self, parent_call: Option<&CallId>, mut delta: Delta) -> Delta {
        if self.needles.is_empty() {
            return delta;
        }
        let (stream, text) = match &mut delta {
            Delta::Text { text } => (Stream::Text, text),
            Delta::Reasoning { text } => (Stream::Reasoning, text),
            Delta::CallOutput { call_id, text } => (Stream::Output(call_id.clone()), text),
            Delta::Retrying { reason, .. } => {
                *reason = self.text(reason).into_owned();
                self.end_reply(parent_call);
                return delta;
            }
        };
        let key = (parent_call.cloned(), stream);
        let mut withheld = lock(&self.withheld);
        *text = self.text(&(withheld.remove(&key).unwrap_or_default() + text)).into_owned();
        let longest = self.needles.first().map_or(0, String::len);
        let mut tails =
            (text.len().saturating_sub(longest)..text.len()).filter_map(|at| text.get(at..));
        if let Some(tail) = tails.find(|tail| self.needles.iter().any(|it| it.starts_with(tail))) {
            withheld.insert(key, text.split_off(text.len() - tail.len()));
        }
        delta
    }

    /// What was withheld is in the stored event, and must not join the next reply.
    pub(crate) fn end_reply(&self, parent_call: Option<&CallId>) {
        let mut withheld = lock(&self.withheld);
        withheld.retain(|(parent, _), _| parent.as_ref() != parent_call);
    }

    /// Returns whether anything changed. A call's arguments are the model's, keys and all.
    fn strings(&self, value: &mut Value, is_ours: bool) -> bool {
        match value {
            Value::String(text) => match self.text(text) {
                Cow::Borrowed(_) => false,
                Cow::Owned(redacted) => std::mem::replace(text, redacted) != *text,
            },
            Value::Array(items) => {
                items.iter_mut().fold(false, |changed, item| self.strings(item, is_ours) | changed)
            }
            Value::Object(fields) => {
                let fields = fields.iter_mut().filter(|(key, value)| {
                    !(is_ours && value.is_string() && STRUCTURE.contains(&key.as_str()))
                });
                fields.fold(false, |changed, (key, value)| {
                    self.strings(value, is_ours && key != "arguments") | changed
                })
            }
            _ => false,
        }
    }
}

/// A secret as it is, and as programs commonly print it.
fn spellings(secret: &str) -> Vec<String> {
    let in_json = Value::from(secret).to_string();
    let in_url = secret.bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    });
    // In base64 the characters at either end also depend on what stands beside it.
    let in_base64 = [0, 1, 2].map(|shift: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..shift], secret.as_bytes()].concat());
        let (from, to) = ((shift * 4).div_ceil(3), (shift + secret.len()) * 4 / 3);
        encoded.get(from..to).unwrap_or_default().to_owned()
    });
    // A key of many lines is shown a line at a time, with numbers in between.
    let lines = secret.lines().map(|line| line.trim().to_owned());
    let pieces = in_base64.into_iter().chain(lines).filter(|piece| piece.len() >= MIN_PIECE);
    let whole =
        [secret.trim().to_owned(), in_json[1..in_json.len() - 1].to_owned(), in_url.collect()];
    whole.into_iter().chain(pieces).collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use drover_protocol::{EventBody, ToolResult};
    use serde_json::json;

    use super::*;

    const SECRET: &str = "s3cr\"et/välue-0123";

    #[test]
    fn a_secret_is_found_in_its_usual_encodings() {
        let redactor = Redactor::new([SECRET]);
        let encoded =
            ["", "a", "ab"].map(|before| BASE64_STANDARD.encode(format!("{before}{SECRET}\n")));
        let others =
            [SECRET.into(), json!(SECRET).to_string(), "s3cr%22et%2Fv%C3%A4lue-0123".into()];
        for text in encoded.into_iter().chain(others) {
            let redacted = redactor.text(&text);
            assert!(redacted.contains(MARK) && redacted.len() < 20, "{text}: {redacted}");
        }
    }

    #[test]
    fn a_secret_is_found_wherever_a_stream_splits_it() {
        let whole = format!("a {SECRET} s3 b");
        for (split, _) in whole.char_indices() {
            let redactor = Redactor::new([SECRET]);
            let shown = [&whole[..split], &whole[split..]].map(|piece| {
                match redactor.delta(None, Delta::Text { text: piece.to_owned() }) {
                    Delta::Text { text } => text,
                    other => panic!("{other:?}"),
                }
            });
            assert_eq!(shown.concat(), "a [REDACTED] s3 b");
        }
    }

    #[test]
    fn an_event_keeps_its_shape_when_a_secret_is_one_of_its_words() {
        let redactor = Redactor::new(["succeeded"]);
        let finished = |text| EventBody::CallFinished {
            call_id: CallId::new("1"),
            result: ToolResult::succeeded(text),
            duration_ms: 0,
        };
        assert_eq!(redactor.whole(finished("succeeded")).unwrap(), finished(MARK));
        let requested = |text| EventBody::CallRewritten {
            call_id: CallId::new("1"),
            arguments: json!({"type": text}),
        };
        assert_eq!(redactor.whole(requested("succeeded")).unwrap(), requested(MARK));
    }
}
