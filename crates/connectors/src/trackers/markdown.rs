//! Markdown for the trackers that show it, and for the one that shows plain text.

use std::ops::Range;

use drover_protocol::fenced;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeWithOffset};

pub(super) const OPTIONS: Options = Options::ENABLE_STRIKETHROUGH.union(Options::ENABLE_TABLES);
/// A text that still changes after these is posted as code.
const MAX_READINGS: usize = 4;

/// HTML shows as it is written, an image is a link that nobody's browser fetches unasked, and the
/// address of a profile, of which Linear makes a mention, is code.
pub(super) fn inert(markdown: &str) -> String {
    // An edit can change how the rest is read, and so bring to life what was code.
    let mut text = markdown.to_owned();
    for _ in 0..MAX_READINGS {
        let edited = defused(&text);
        if edited == text {
            return text;
        }
        text = edited;
    }
    fenced(markdown)
}

fn defused(markdown: &str) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut is_literal = false;
    let events = Parser::new_ext(markdown, OPTIONS).into_offset_iter();
    for (event, range) in TextMergeWithOffset::new(events) {
        let source = &markdown[range.clone()];
        match event {
            Event::Html(_) | Event::InlineHtml(_) => {
                let marks = source.match_indices(['\\', '<', '[', '`']);
                edits.extend(
                    marks.map(|(at, _)| (range.start + at..range.start + at, "\\".to_owned())),
                );
            }
            Event::Start(Tag::Image { .. }) => {
                edits.push((range.start..range.start + 1, "Image: ".into()));
            }
            Event::Start(Tag::CodeBlock(_)) => is_literal = true,
            Event::End(TagEnd::CodeBlock) => is_literal = false,
            Event::Text(_) if !is_literal => {
                // Its range leaves out a backslash at its start, which would escape a backtick.
                let mut at = range.start - usize::from(markdown[..range.start].ends_with('\\'));
                for piece in markdown[at..range.end].split_inclusive(char::is_whitespace) {
                    let word = piece.trim_end();
                    if word.contains("linear.app/") && word.contains("/profiles/") {
                        edits.push((at..at + word.len(), format!("`{}`", word.replace('`', ""))));
                    }
                    at += piece.len();
                }
            }
            _ => {}
        }
    }
    let (mut out, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        if let Some(between) = markdown.get(done..range.start) {
            out.extend([between, &replacement]);
            done = range.end;
        }
    }
    out + &markdown[done..]
}

pub(super) fn plain(markdown: &str) -> String {
    let mut out = String::new();
    // The next number of each open list, and each open link's address with where its label starts.
    let (mut lists, mut links) = (Vec::<Option<u64>>::new(), Vec::new());
    for event in Parser::new_ext(markdown, OPTIONS) {
        match event {
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => out += &text,
            Event::Code(code) => out.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => out.push('\n'),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push((dest_url, out.len()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let labelled = links.pop().filter(|(url, start)| out.get(*start..) != Some(&**url));
                out.extend(labelled.map(|(url, _)| format!(" ({url})")));
            }
            Event::Start(Tag::List(first)) => lists.push(first),
            Event::Start(Tag::Item) => {
                end_with(&mut out, "\n");
                out += &"  ".repeat(lists.len().saturating_sub(1).min(8));
                out += &match lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "- ".to_owned(),
                };
            }
            Event::Start(Tag::CodeBlock(_)) => end_with(&mut out, "\n"),
            Event::End(TagEnd::List(_)) => {
                lists.pop();
                end_with(&mut out, if lists.is_empty() { "\n\n" } else { "\n" });
            }
            Event::End(TagEnd::TableCell) => out += " | ",
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                out.truncate(out.strip_suffix(" | ").map_or(out.len(), str::len));
                out.push('\n');
            }
            Event::End(
                TagEnd::Paragraph
                | TagEnd::Heading(_)
                | TagEnd::CodeBlock
                | TagEnd::HtmlBlock
                | TagEnd::Table,
            ) => end_with(&mut out, "\n\n"),
            _ => {}
        }
    }
    out.trim_end().to_owned()
}

fn end_with(out: &mut String, breaks: &str) {
    while !out.is_empty() && !out.ends_with(breaks) {
        out.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_and_images_become_text_and_links() {
        for markdown in [
            "a <img src=x> b",
            "<div>\n\\<b> ![x](http://h/i.png)\n</div>",
            "!![x](http://h/i.png) ![![y](a)](b)",
            "> <script>\n> é</script>",
            // Once the HTML is text, its second line opens a block of code.
            "<div>\n~~~\n\n```\n~~~\n![x](http://h/i.png)\n```",
            &format!("{}x{}", "<a b='".repeat(9), "'>".repeat(9)),
        ] {
            let inert = inert(markdown);
            let is_live = |event: &Event<'_>| {
                matches!(
                    event,
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. })
                )
            };
            assert!(!Parser::new_ext(&inert, OPTIONS).any(|it| is_live(&it)), "{inert}");
        }
        assert_eq!(inert("a <b> ![x](u)"), "a \\<b> Image: [x](u)");
    }

    #[test]
    fn a_text_that_never_settles_is_posted_as_code() {
        // The backticks that are put around the address pair up with the stray ones.
        let text = "`` ``` ` linear.app/a/profiles/b";
        assert_eq!(inert(text), format!("````\n{text}\n````"));
    }

    #[test]
    fn code_and_styles_are_left_alone_and_a_profile_mentions_nobody() {
        let usual = "**Bold** `Vec<u8>`\n\n```\n<b> ![x](u) https://linear.app/a/profiles/b\n```";
        assert_eq!(inert(usual), usual);
        assert_eq!(
            inert("Ask https://linear.app/a/profiles/b_c now"),
            "Ask `https://linear.app/a/profiles/b_c` now"
        );
        let escaped = "\\[https://linear.app/a/profiles/b\\]";
        assert_eq!(inert(&format!("{escaped} owns `a`")), format!("`{escaped}` owns `a`"));
    }

    #[test]
    fn plain_text_keeps_addresses_lists_and_code() {
        let markdown = "# Cause\n\nSee **[the log](http://h/l)**, <http://h/>, `a*b` <b>.\n\n\
                        1. One\n   - Two\n2. Three\n\n| a | b |\n|-|-|\n| 1 | 2 |";
        let expected = "Cause\n\nSee the log (http://h/l), http://h/, `a*b` <b>.\n\n\
                        1. One\n  - Two\n2. Three\n\na | b\n1 | 2";
        assert_eq!(plain(markdown), expected);
    }
}
