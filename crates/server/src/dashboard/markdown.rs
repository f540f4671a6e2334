//! Anybody's Markdown as HTML. Every tag is written here, so none can come from the text.

use pulldown_cmark::{Alignment, Event, LinkType, Options, Parser, Tag};

use super::html::{Html, escaped};
use super::show;

/// Browsers lay out deeper trees slowly, or not at all.
const MAX_DEPTH: usize = 32;

/// Raw HTML is shown as text, and an image as a link to it.
pub(crate) fn markdown(text: &str) -> Html {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer::default();
    Parser::new_ext(text, options).for_each(|event| writer.write(event));
    Html::trusted(writer.html)
}

#[derive(Default)]
struct Writer {
    html: String,
    /// What ends each element that is open.
    endings: Vec<&'static str>,
    alignments: Vec<Alignment>,
    column: usize,
}

impl Writer {
    fn write(&mut self, event: Event<'_>) {
        let markup = match event {
            Event::Start(tag) => {
                let is_shallow = self.endings.len() < MAX_DEPTH;
                let (start, end) = if is_shallow { self.element(tag) } else { (" ".into(), "") };
                self.endings.push(end);
                start
            }
            Event::End(_) => self.endings.pop().unwrap_or_default().into(),
            Event::Code(code) => format!("<code>{}</code>", escaped(&code)),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => escaped(&text).to_string(),
            Event::SoftBreak | Event::HardBreak => "<br>\n".into(),
            Event::Rule => "<hr>".into(),
            Event::TaskListMarker(is_done) => if is_done { "☑ " } else { "☐ " }.into(),
        };
        self.html += &markup;
    }

    fn element(&mut self, tag: Tag<'_>) -> (String, &'static str) {
        let (start, end) = match tag {
            Tag::Paragraph => ("<p>", "</p>"),
            // The page has the levels above.
            Tag::Heading { level, .. } if (level as usize) < 3 => ("<h3>", "</h3>"),
            Tag::Heading { .. } => ("<h4>", "</h4>"),
            Tag::BlockQuote(_) => ("<blockquote>", "</blockquote>"),
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                (r#"<pre class="code" tabindex="0"><code>"#, "</code></pre>")
            }
            Tag::List(Some(first)) => return (format!(r#"<ol start="{first}">"#), "</ol>"),
            Tag::List(None) => ("<ul>", "</ul>"),
            Tag::Item => ("<li>", "</li>"),
            Tag::Emphasis => ("<em>", "</em>"),
            Tag::Strong => ("<strong>", "</strong>"),
            Tag::Strikethrough => ("<del>", "</del>"),
            Tag::Table(alignments) => {
                self.alignments = alignments;
                (r#"<table tabindex="0">"#, "</table>")
            }
            Tag::TableHead => {
                self.column = 0;
                ("<thead><tr>", "</tr></thead>")
            }
            Tag::TableRow => {
                self.column = 0;
                ("<tr>", "</tr>")
            }
            Tag::TableCell => return self.cell(),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                return self.link(Some(&format!("mailto:{dest_url}")), "");
            }
            Tag::Link { dest_url, .. } => return self.link(show::link(&dest_url), ""),
            Tag::Image { dest_url, .. } => return self.link(show::link(&dest_url), "Image: "),
            _ => ("", ""),
        };
        (start.to_owned(), end)
    }

    fn cell(&mut self) -> (String, &'static str) {
        let is_right = self.alignments.get(self.column) == Some(&Alignment::Right);
        let class = if is_right { r#" class="number""# } else { "" };
        self.column += 1;
        match self.endings.last() {
            Some(row) if row.ends_with("</thead>") => (format!("<th{class}>"), "</th>"),
            _ => (format!("<td{class}>"), "</td>"),
        }
    }

    fn link(&self, address: Option<&str>, label: &str) -> (String, &'static str) {
        match address.filter(|_| !self.endings.contains(&"</a>")) {
            Some(address) => {
                let address = escaped(address);
                (format!(r#"<a href="{address}" rel="noreferrer nofollow">{label}"#), "</a>")
            }
            None => (label.to_owned(), ""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(text: &str) -> String {
        markdown(text).to_string()
    }

    #[test]
    fn ordinary_markdown_is_rendered() {
        assert_eq!(html("# A\n**b** `c`"), "<h3>A</h3><p><strong>b</strong> <code>c</code></p>");
        assert!(html("a|b\n-|-:\n1|2").contains(r#"<tr><td>1</td><td class="number">2</td></tr>"#));
    }

    #[test]
    fn nothing_runs_and_nothing_loads() {
        for text in [
            "<script>a()</script>",
            "a <img src=x onerror=a()>",
            "[a](javascript:a())",
            "[a](java&#9;script:a())",
            "[a](data:text/html,a)",
            "[a](//a.test) [b](/sign-out)",
            "<javascript:a()>",
            "```\"><script>\n</code></pre><script>\n```",
        ] {
            let html = html(text);
            assert!(!["<script", "<img", "<a "].iter().any(|tag| html.contains(tag)), "{html}");
        }
        let link = r#"<a href="https://a.test/&#34;x" rel="noreferrer nofollow">Image: b</a>"#;
        assert_eq!(html("![b](https://a.test/\"x)"), format!("<p>{link}</p>"));
    }

    #[test]
    fn depth_is_bounded_and_the_text_is_kept() {
        let html = html(&format!("{} deep", ">".repeat(5000)));
        assert_eq!(html.matches("<blockquote>").count(), MAX_DEPTH);
        assert!(html.contains("deep"));
    }
}
