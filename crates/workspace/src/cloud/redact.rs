//! Replaces secrets in bytes.

use std::io::{self, Read, Write};

use aho_corasick::{AhoCorasick, MatchKind};

use super::{CloudError, Result};

const REDACTED: &[u8] = b"[REDACTED]";
const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        // A file seldom has the line end that came with a pasted secret.
        let secrets = secrets.into_iter().map(|secret| secret.trim());
        let secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
        let build =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
        let finder = (!secrets.is_empty()).then(build).transpose();
        finder.map(Self).map_err(|_| CloudError::Invalid("there are too many secrets".into()))
    }

    /// `None` if there is no secret in them.
    pub(crate) fn bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let finder = self.0.as_ref().filter(|finder| finder.is_match(bytes))?;
        Some(finder.replace_all_bytes(bytes, &vec![REDACTED; finder.patterns_len()]))
    }

    pub(crate) fn text(&self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(self.bytes(bytes).as_deref().unwrap_or(bytes)).into_owned()
    }

    pub(crate) fn copy(&self, mut from: impl Read, to: &mut impl Write) -> io::Result<()> {
        let Some(finder) = &self.0 else { return io::copy(&mut from, to).map(drop) };
        let mut window = Vec::new();
        loop {
            let is_last = (&mut from).take(CHUNK_BYTES).read_to_end(&mut window)? == 0;
            // A secret that starts beyond this may go on in the next chunk.
            let settled =
                window.len().saturating_sub(if is_last { 0 } else { finder.max_pattern_len() });
            let mut done = 0;
            for found in finder.find_iter(&window).take_while(|found| found.start() < settled) {
                to.write_all(&window[done..found.start()])?;
                to.write_all(REDACTED)?;
                done = found.end();
            }
            to.write_all(&window[done..settled.max(done)])?;
            window.drain(..settled.max(done));
            if is_last {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_secret_is_replaced_wherever_a_chunk_ends() {
        let redactor = Redactor::new(&["key".to_owned(), "key-and-more".to_owned()]).unwrap();
        for before in CHUNK_BYTES - 14..CHUNK_BYTES + 2 {
            let padding = ".".repeat(before as usize);
            let mut copy = Vec::new();
            redactor.copy(format!("{padding}key-and-more key").as_bytes(), &mut copy).unwrap();
            assert_eq!(copy.strip_prefix(padding.as_bytes()).unwrap(), b"[REDACTED] [REDACTED]");
        }
    }
}
