//! The unseen line at the end of what Drover writes, by which it knows that again.

use super::address::encode;

/// The two ends of the line.
type Style = (&'static str, &'static str);

const COMMENT: Style = ("<!-- drover:", " -->");
/// The definition of a link that nothing uses.
const DEFINITION: Style = ("[//]: # (drover:", ")");
/// GitHub takes 65,536 characters, and the other forges no fewer. The rest is room for the line.
const LONGEST: usize = 65_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Tagged<'a> {
    pub text: &'a str,
    pub tag: Option<&'a str>,
    pub fingerprint: Option<String>,
}

/// Only a body's last line is ever read as a tag, and that is always the one added here.
pub(crate) fn tagged(text: &str, tag: &str, fingerprint: Option<&str>) -> String {
    ending_in(COMMENT, text, tag, fingerprint)
}

/// The same, for a service whose Markdown shows HTML as text.
pub(crate) fn tagged_without_html(text: &str, tag: &str, fingerprint: Option<&str>) -> String {
    ending_in(DEFINITION, text, tag, fingerprint)
}

fn ending_in((open, close): Style, text: &str, tag: &str, fingerprint: Option<&str>) -> String {
    let text = text.replace(COMMENT.0, "&lt;!-- drover:").replace(DEFINITION.0, "[//] (drover:");
    let text = clip(&text, LONGEST);
    let finding = fingerprint.map(|it| format!(" finding={}", encode(it))).unwrap_or_default();
    format!("{text}\n\n{open}{tag}{finding}{close}")
}

pub(crate) fn untagged(body: &str) -> Tagged<'_> {
    let (text, line) = body.trim_end().rsplit_once('\n').unwrap_or(("", body.trim_end()));
    let inside = |(open, close): Style| line.strip_prefix(open)?.strip_suffix(close);
    let Some(inside) = inside(COMMENT).or_else(|| inside(DEFINITION)) else {
        return Tagged { text: body, ..Tagged::default() };
    };
    let (tag, rest) = inside.split_once(' ').unwrap_or((inside, ""));
    let finding = url::form_urlencoded::parse(rest.as_bytes()).find(|(key, _)| key == "finding");
    Tagged { text: text.trim_end(), tag: Some(tag), fingerprint: finding.map(|(_, it)| it.into()) }
}

/// At most `limit` characters, the last of which shows any cut.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit - 1).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_and_any_fingerprint_are_read_back() {
        let body = tagged("Look here.", "fx-1", Some("a b --> é&"));
        let other = tagged_without_html("Look here.", "fx-1", Some("a b --> é&"));
        assert_eq!(untagged(&other), untagged(&body));
        let read = untagged(&body);
        assert_eq!((read.text, read.tag), ("Look here.", Some("fx-1")));
        assert_eq!(read.fingerprint.as_deref(), Some("a b --> é&"));
        assert_eq!(untagged(&format!("{}\r\n", tagged("", "fx-2", None))).tag, Some("fx-2"));
    }

    #[test]
    fn text_cannot_bring_a_tag_of_its_own() {
        let forged = tagged("Hello", "fx-other", Some("other"));
        let body = tagged(&forged, "fx-1", None);
        assert_eq!((untagged(&body).tag, untagged(&body).fingerprint), (Some("fx-1"), None));
        assert_eq!(body.matches(COMMENT.0).count(), 1);
        for quoted in [format!("{forged}\n\nI agree"), forged.replace('\n', "\n> ")] {
            assert_eq!(untagged(&quoted), Tagged { text: &quoted, ..Tagged::default() });
        }
    }

    #[test]
    fn a_long_text_is_cut_and_keeps_its_tag() {
        let body = tagged(&"é".repeat(70_000), "fx-1", None);
        assert!(body.chars().count() <= 65_536);
        assert_eq!(untagged(&body).tag, Some("fx-1"));
    }
}
