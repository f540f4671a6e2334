//! Turns Markdown into Slack's own markup. Every `<` that it writes opens a link, so no text can
//! mention anybody.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeWithOffset};

pub(super) const FENCE: &str = "```";

#[derive(Default)]
struct Writer {
    out: String,
    /// The next number of each open list that is numbered.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// How many line breaks go before the next text.
    owed: usize,
    is_after_bullet: bool,
    /// The open link's address, and where its label starts.
    link: Option<(String, usize)>,
    /// Slack shows markup as it is within a link's label, and cannot nest bold in a heading.
    is_plain: bool,
    link_depth: usize,
    is_code: bool,
}

pub(super) fn from_markdown(markdown: &str) -> String {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let mut events =
        TextMergeWithOffset::new(Parser::new_ext(markdown, options).into_offset_iter());
    let mut writer = Writer::default();
    while let Some((event, range)) = events.next() {
        if let Event::Start(Tag::Table(_)) = event {
            // Slack's markup has no tables, but a fixed-width font keeps their columns.
            writer.open_code();
            writer.put(&escape(&markdown[range]));
            writer.close_code();
            events.find(|(event, _)| *event == Event::End(TagEnd::Table));
        } else {
            writer.take(event);
        }
    }
    writer.out.trim_end().to_owned()
}

impl Writer {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.is_code || self.link.is_some() => self.put(&escape(&text)),
            Event::Text(text) => self.put(&linked(&text)),
            Event::Code(code) if self.link.is_some() => self.put(&escape(&code)),
            Event::Code(code) => self.put(&format!("`{}`", escape(&code))),
            Event::Html(html) | Event::InlineHtml(html) => self.put(&escape(&html)),
            Event::SoftBreak | Event::HardBreak if self.link.is_some() => self.put(" "),
            Event::SoftBreak | Event::HardBreak => self.owe(1),
            Event::Rule => {
                self.owe(2);
                self.put("———");
                self.owe(2);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.owe(2),
            Tag::Heading { .. } => {
                self.owe(2);
                self.put("*");
                self.is_plain = true;
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::CodeBlock(_) => self.open_code(),
            Tag::List(first) => {
                self.owe(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
            }
            Tag::Item => self.bullet(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.put("");
                self.link_depth += 1;
                self.link.get_or_insert((dest_url.into_string(), self.out.len()));
            }
            other => self.style(other.to_end()),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) => {
                self.put("*");
                self.is_plain = false;
            }
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::CodeBlock => self.close_code(),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.link_depth -= 1;
                if let Some((url, start)) = self.link.take_if(|_| self.link_depth == 0) {
                    let label = self.out.split_off(start);
                    self.out += &link(&url, &label);
                }
            }
            other => self.style(other),
        }
    }

    fn style(&mut self, tag: TagEnd) {
        match tag {
            _ if self.link.is_some() => {}
            TagEnd::Strong if !self.is_plain => self.put("*"),
            TagEnd::Emphasis => self.put("_"),
            TagEnd::Strikethrough => self.put("~"),
            _ => {}
        }
    }

    fn bullet(&mut self) {
        let indent = "    ".repeat(self.lists.len().saturating_sub(1));
        let bullet = match self.lists.last_mut() {
            Some(Some(number)) => format!("{}.", std::mem::replace(number, *number + 1)),
            _ => "•".to_owned(),
        };
        self.owed = self.owed.max(1);
        self.put(&format!("{indent}{bullet} "));
        self.is_after_bullet = true;
    }

    fn open_code(&mut self) {
        self.is_code = true;
        self.owed = self.owed.max(1);
        self.put(&format!("{FENCE}\n"));
    }

    fn close_code(&mut self) {
        self.put(if self.out.ends_with('\n') { "" } else { "\n" });
        self.put(FENCE);
        (self.is_code, self.owed) = (false, 1);
    }

    fn owe(&mut self, breaks: usize) {
        if !self.is_after_bullet {
            self.owed = self.owed.max(breaks);
        }
    }

    fn put(&mut self, text: &str) {
        if self.owed > 0 && !self.out.is_empty() {
            self.out.truncate(self.out.trim_end_matches('\n').len());
            self.out += &"\n".repeat(self.owed);
        }
        if self.owed > 0 && self.quotes > 0 && !self.is_code {
            self.out += "> ";
        }
        (self.owed, self.is_after_bullet) = (0, false);
        self.out += text;
    }
}

/// A zero-width space keeps backticks from closing a block of code.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(FENCE, "`\u{200b}`\u{200b}`")
}

fn is_web(url: &str) -> bool {
    ["https://", "http://", "mailto:"].iter().any(|scheme| url.starts_with(scheme))
}

/// `label` is escaped already.
fn link(url: &str, label: &str) -> String {
    let target = escape(url).replace('|', "%7C").replace(char::is_whitespace, "%20");
    match (is_web(url), label.is_empty() || label == target) {
        (true, true) => format!("<{target}>"),
        (true, false) => format!("<{target}|{label}>"),
        (false, true) => target,
        (false, false) => format!("{label} ({target})"),
    }
}

/// Slack finds no addresses in text that it is told to leave as it is.
fn linked(text: &str) -> String {
    let words = text.split_inclusive([' ', '(']).map(|word| {
        let url = word.trim_end_matches([' ', '.', ',', ';', ':', '!', '?', '(', ')', '"', '\'']);
        if is_web(url) { link(url, "") + &escape(&word[url.len()..]) } else { escape(word) }
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::from_markdown;

    #[test]
    fn markdown_becomes_slacks_markup() {
        for (markdown, expected) in [
            (
                "**bold**, *slanted*, ~~gone~~ and `a < b`",
                "*bold*, _slanted_, ~gone~ and `a &lt; b`",
            ),
            ("# A **big** title\ntext\nmore", "*A big title*\n\ntext\nmore"),
            (
                "[the `docs`](https://x.example/?a=1&b=|)",
                "<https://x.example/?a=1&amp;b=%7C|the docs>",
            ),
            ("see (https://x.example/a_b_c).", "see (<https://x.example/a_b_c>)."),
            ("[![build](https://x.example/b.png)](https://x.example)", "<https://x.example|build>"),
            ("[main](src/main.rs)", "main (src/main.rs)"),
            (
                "To do:\n- one\n  - deep\n- two\n\n3. c\n\n4. d",
                "To do:\n\n• one\n    • deep\n• two\n\n3. c\n4. d",
            ),
            ("> quoted\n> twice\n\nafter", "> quoted\n> twice\n\nafter"),
            ("run:\n```sh\na && **b**\n```\ndone", "run:\n```\na &amp;&amp; **b**\n```\n\ndone"),
            ("| a | b |\n|---|---|\n| 1 | 2 |", "```\n| a | b |\n|---|---|\n| 1 | 2 |\n```"),
            ("Vec<String> for 日本語", "Vec&lt;String&gt; for 日本語"),
        ] {
            assert_eq!(from_markdown(markdown), expected);
        }
    }

    #[test]
    fn no_spelling_of_a_mention_gets_through() {
        for mention in ["!channel", "!here|here", "@U0ALICE", "!subteam^S01", "#C01"] {
            for shape in [
                "<M>",
                "hi <M> there",
                "&lt;M&gt;",
                "\\<M\\>",
                "`<M>`",
                "```\n<M>\n```",
                "[x](M)",
                "[](<M>)",
                "![x](M)",
                "[<M>](https://x.example)",
                "[x](https://x.example/\\>\\<M)",
                "https://x.example/><M>",
                "| a |\n|---|\n| <M> |",
            ] {
                let out = from_markdown(&shape.replace('M', mention));
                assert!(out.split('<').skip(1).all(|rest| rest.starts_with("https://")), "{out}");
            }
        }
    }
}
