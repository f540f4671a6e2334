//! The line by which Drover knows its own comments again.

#[path = "../../crates/connectors/src/common/address.rs"]
#[expect(dead_code, reason = "only its encoding is needed")]
mod address;
#[path = "../../crates/connectors/src/common/text.rs"]
pub(crate) mod text;

use self::text::{tagged, tagged_without_html, untagged};
use crate::parts;

pub(crate) fn tag(input: &[u8]) {
    let [text, fingerprint] = parts(input);
    for write in [tagged, tagged_without_html] {
        let body = write(&text, "own", Some(&fingerprint));
        let read = untagged(&body);
        assert_eq!((read.tag, read.fingerprint.as_ref()), (Some("own"), Some(&fingerprint)));
        assert_eq!(untagged(read.text).tag, None, "the text has a tag of its own");
    }
}
