//! What a person is asked to approve: all of it, with nothing that could pass for anything else.

use std::fmt::Write;

use drover_protocol::Subject;
use drover_store::ApprovalRecord;

use crate::dashboard::html::{Html, escaped};

pub(super) struct Asked {
    pub record: ApprovalRecord,
    pub title: &'static str,
    pub exact: Html,
    pub lines: usize,
    pub is_ascii: bool,
}

impl Asked {
    pub(super) fn of(record: ApprovalRecord) -> Self {
        let (title, text) = match &record.question.subject {
            Subject::Command { command, outside_sandbox: true } => {
                ("Run this command outside the sandbox?", command.clone())
            }
            Subject::Command { command, .. } => ("Run this command?", command.clone()),
            Subject::Call { tool, arguments } => {
                ("Call this tool?", format!("{tool} {arguments:#}"))
            }
            Subject::Connection { host, port } => {
                ("Connect to this host?", format!("{host}:{port}"))
            }
        };
        let (lines, is_ascii) = (text.lines().count(), text.is_ascii());
        Self { record, title, exact: verbatim(&text), lines, is_ascii }
    }
}

/// A letter that is not ASCII is marked, and any other such character is spelt out. The style
/// keeps them in the order in which they are stored.
fn verbatim(text: &str) -> Html {
    let mut html = String::new();
    for character in text.chars() {
        let is_blank = matches!(character, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}');
        let _ = match character {
            ' '..='~' | '\n' => write!(html, "{}", escaped(character.encode_utf8(&mut [0; 4]))),
            _ if character.is_alphanumeric() && !is_blank => {
                write!(html, "<mark>{character}</mark>")
            }
            _ => write!(html, "<mark>{}</mark>", character.escape_default()),
        };
    }
    Html::trusted(html)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_seen_is_spelt_out() {
        assert_eq!(
            super::verbatim("<a\r\u{202e}é\u{3164}").to_string(),
            r"&#60;a<mark>\r</mark><mark>\u{202e}</mark><mark>é</mark><mark>\u{3164}</mark>"
        );
    }
}
