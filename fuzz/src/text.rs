//! Small readers of text, and patterns for paths and hosts.

use std::path::{Path, PathBuf};

use drover_config::{FrontMatter, HostPattern, PathGlob, decode_text, parse_duration};
use drover_protocol::untrusted;

use crate::parts;

pub(crate) fn text(input: &[u8]) {
    let Some(text) = decode_text(input) else { return };
    assert!(!text.contains('\r'));

    if let Some(matter) = FrontMatter::parse(&text) {
        assert!(text.trim_end().ends_with(&matter.body));
        for (key, line) in matter.keys() {
            assert!(text.split('\n').nth(line - 1).is_some_and(|line| line.contains(':')));
            assert!(matter.text(key).is_none_or(|value| !value.trim().is_empty()));
        }
    }

    if let Some(duration) = parse_duration(&text) {
        let written = format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos());
        assert_eq!(parse_duration(&written), Some(duration));
    }

    let fenced = untrusted("a test", &text).to_ascii_lowercase();
    let (tag, _) = fenced[1..].split_once(' ').expect("an opening tag");
    assert_eq!(fenced.matches(&format!("</{tag}")).count(), 1, "the text closes its fence");
}

pub(crate) fn pattern(input: &[u8]) {
    let [pattern, subject] = parts(input);
    if let Ok(glob) = PathGlob::try_from((PathBuf::from("/repo"), pattern.clone())) {
        let path = Path::new("/repo").join(&subject);
        let matches = glob.matches(&path);
        assert!(!matches || glob.matches(&path.join("below")));
        // This is how a sandbox's helper gets it.
        let sent = PathGlob::try_from(<(PathBuf, String)>::from(glob.clone()));
        let sent = sent.expect("what was read once can be read again");
        assert_eq!((sent.base(), sent.glob()), (glob.base(), glob.glob()));
    }
    if let Ok(hosts) = pattern.parse::<HostPattern>() {
        let matches = hosts.matches(&subject, 443);
        assert_eq!(hosts.matches(&subject.to_ascii_uppercase(), 443), matches);
    }
}
