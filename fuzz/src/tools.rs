//! The formats in which a model changes files.

#[path = "../../crates/agent/src/tools/patch/hunks.rs"]
mod hunks;
#[path = "../../crates/agent/src/tools/patch/parse.rs"]
mod parse;
#[path = "../../crates/agent/src/tools/replace.rs"]
mod replace;

use self::parse::{Hunk, Line, Operation};
use self::replace::{ReplaceError, replace};
use crate::parts;

/// The limits that `replace` takes from its own crate. No input is large enough to meet them.
mod change {
    pub(super) const MAX_FILE_BYTES: u64 = 1 << 32;
    pub(super) const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);
}

pub(crate) fn patch(input: &[u8]) {
    let [patch, file] = parts(input);
    for operation in parse::parse(&patch).unwrap_or_default() {
        if let Operation::Update { hunks, .. } = operation {
            update(&file, &hunks);
        }
    }
}

fn update(file: &str, hunks: &[Hunk]) {
    let Ok(after) = hunks::apply(file.as_bytes(), hunks) else { return };
    let after = String::from_utf8(after).expect("text stays text");
    let (mut added, mut removed) = (0, 0);
    for line in hunks.iter().flat_map(|hunk| &hunk.lines) {
        match line {
            Line::Keep(_) => {}
            Line::Remove(_) => removed += 1,
            Line::Add(text) => {
                assert!(after.contains(text), "{text:?} is not in {after:?}");
                added += 1;
            }
        }
    }
    let breaks = |text: &str| text.matches('\n').count();
    assert_eq!(breaks(&after), (breaks(file) + added).saturating_sub(removed), "{after:?}");
    assert!(added + removed > 0 || after == file, "context alone made it {after:?}");
}

pub(crate) fn edit(input: &[u8]) {
    let [file, old, new] = parts(input);
    for all in [false, true] {
        let edit = |file: &str| {
            let after = replace(file.as_bytes(), &old, &new, all)?;
            Ok::<_, ReplaceError>(String::from_utf8(after).expect("text stays text"))
        };
        let result = edit(&file);
        if input.contains(&b'\r') {
            continue;
        }
        match &result {
            Ok(after) => assert_eq!(*after, file.replace(&old, &new)),
            Err(ReplaceError::NotFound) => assert!(!file.contains(&old)),
            Err(ReplaceError::Ambiguous(_)) => assert!(!all && file.find(&old) != file.rfind(&old)),
            Err(_) => {}
        }
        if file.contains('\n') {
            let crlf = |text: &str| text.replace('\n', "\r\n");
            assert_eq!(edit(&crlf(&file)), result.map(|after| crlf(&after)));
        }
    }
}
