//! Turns Markdown into the Atlassian Document Format. Text is only ever put in text nodes, so none
//! of it can mention anybody or call a macro.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd, TextMergeStream};
use serde_json::{Value, json};

use crate::common::text::clip;
use crate::trackers::markdown::OPTIONS;

/// Jira takes 32,767 characters of a document's JSON.
const LONGEST: usize = 32_000;
/// Lists that are nested deeper are flattened.
const DEEPEST: usize = 12;

struct Node {
    kind: &'static str,
    attributes: Option<Value>,
    content: Vec<Value>,
    /// Markdown has no such paragraph, but text cannot stand anywhere else.
    is_implied: bool,
}

#[derive(Default)]
struct Builder {
    /// The document, and what is open in it.
    nodes: Vec<Node>,
    /// Whether each open block of Markdown has a node.
    blocks: Vec<bool>,
    /// Null for a link that is not made.
    marks: Vec<Value>,
    is_in_head: bool,
}

pub(super) fn document(markdown: &str) -> Value {
    let mut limit = LONGEST;
    loop {
        let mut builder = Builder::default();
        builder.push("doc", None);
        let markdown = clip(markdown, limit);
        TextMergeStream::new(Parser::new_ext(&markdown, OPTIONS)).for_each(|it| builder.take(it));
        builder.close_implied();
        let content = builder.nodes.pop().map(|document| document.content).unwrap_or_default();
        let document = json!({ "version": 1, "type": "doc", "content": content });
        if document.to_string().chars().count() <= LONGEST {
            return document;
        }
        limit = markdown.chars().count() * 3 / 4;
    }
}

impl Builder {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(
                TagEnd::Emphasis
                | TagEnd::Strong
                | TagEnd::Strikethrough
                | TagEnd::Link
                | TagEnd::Image,
            ) => drop(self.marks.pop()),
            Event::End(_) => {
                self.close_implied();
                if self.blocks.pop() == Some(true) {
                    self.close();
                }
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.text(&text, false)
            }
            Event::Code(code) => self.text(&code, true),
            Event::SoftBreak | Event::HardBreak => self.inline(json!({ "type": "hardBreak" })),
            Event::Rule if self.parent() == "doc" => self.add(json!({ "type": "rule" })),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let mark = match &tag {
            Tag::Emphasis => json!({ "type": "em" }),
            Tag::Strong => json!({ "type": "strong" }),
            Tag::Strikethrough => json!({ "type": "strike" }),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let is_web = ["https://", "http://"].iter().any(|it| dest_url.starts_with(it));
                is_web.then(|| json!({ "type": "link", "attrs": { "href": &**dest_url } })).into()
            }
            _ => return self.open(&tag),
        };
        self.marks.push(mark);
    }

    fn open(&mut self, tag: &Tag<'_>) {
        self.close_implied();
        let parent = self.parent();
        let node = match tag {
            Tag::Heading { level, .. } if parent == "doc" => {
                Some(("heading", Some(json!({ "level": *level as u8 }))))
            }
            Tag::Paragraph | Tag::Heading { .. } => Some(("paragraph", None)),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) if !info.is_empty() => {
                Some(("codeBlock", Some(json!({ "language": info.split(' ').next() }))))
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => Some(("codeBlock", None)),
            Tag::BlockQuote(_) if parent == "doc" => Some(("blockquote", None)),
            Tag::List(_) if self.nodes.len() > DEEPEST => None,
            Tag::List(Some(first)) => Some(("orderedList", Some(json!({ "order": first })))),
            Tag::List(None) => Some(("bulletList", None)),
            Tag::Item if parent.ends_with("List") => Some(("listItem", None)),
            Tag::Table(_) if parent == "doc" => Some(("table", None)),
            Tag::TableHead | Tag::TableRow if parent == "table" => {
                self.is_in_head = *tag == Tag::TableHead;
                Some(("tableRow", None))
            }
            Tag::TableCell if parent == "tableRow" => {
                Some((if self.is_in_head { "tableHeader" } else { "tableCell" }, None))
            }
            _ => None,
        };
        self.blocks.push(node.is_some());
        if let Some((kind, attributes)) = node {
            self.push(kind, attributes);
        }
    }

    fn text(&mut self, text: &str, is_code: bool) {
        if text.is_empty() {
            return;
        }
        // Each kind of mark once, and none but a link beside code.
        let mut marks = Vec::from_iter(is_code.then(|| json!({ "type": "code" })));
        for mark in self.marks.iter().filter(|it| it["type"] == "link" || !is_code && !it.is_null())
        {
            if marks.iter().all(|it| it["type"] != mark["type"]) {
                marks.push(mark.clone());
            }
        }
        let mut node = json!({ "type": "text", "text": text });
        if !marks.is_empty() {
            node["marks"] = marks.into();
        }
        self.inline(node);
    }

    fn inline(&mut self, node: Value) {
        if !["paragraph", "heading", "codeBlock"].contains(&self.parent()) {
            let (kind, content) = ("paragraph", Vec::new());
            self.nodes.push(Node { kind, attributes: None, content, is_implied: true });
        }
        self.add(node);
    }

    fn parent(&self) -> &'static str {
        self.nodes.last().map_or("", |node| node.kind)
    }

    fn push(&mut self, kind: &'static str, attributes: Option<Value>) {
        self.nodes.push(Node { kind, attributes, content: Vec::new(), is_implied: false });
    }

    fn add(&mut self, child: Value) {
        if let Some(parent) = self.nodes.last_mut() {
            parent.content.push(child);
        }
    }

    fn close_implied(&mut self) {
        if self.nodes.last().is_some_and(|node| node.is_implied) {
            self.close();
        }
    }

    fn close(&mut self) {
        let Some(Node { kind, attributes, mut content, .. }) = self.nodes.pop() else { return };
        let holds_blocks = ["listItem", "blockquote", "tableHeader", "tableCell"].contains(&kind);
        let starts_well = |it: &Value| it["type"] == "paragraph" || it["type"] == "codeBlock";
        if holds_blocks && !content.first().is_some_and(starts_well) {
            content.insert(0, json!({ "type": "paragraph", "content": [] }));
        }
        let mut node = json!({ "type": kind, "content": content });
        if let Some(attributes) = attributes {
            node["attrs"] = attributes;
        }
        self.add(node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wiki_markup_mentions_and_html_stay_text() {
        let text = "[~accountid:1] @ann {code} !x.png! <b>";
        let paragraph = &document(text)["content"][0]["content"];
        let nodes = paragraph.as_array().unwrap();
        assert!(nodes.iter().all(|it| it["type"] == "text" && it["marks"].is_null()));
        assert_eq!(nodes.iter().map(|it| it["text"].as_str().unwrap()).collect::<String>(), text);
    }

    #[test]
    fn code_takes_no_mark_but_a_link_to_the_web() {
        let nodes = &document("**[`a`](https://h)** [b](javascript:x)")["content"][0]["content"];
        let link = json!({ "type": "link", "attrs": { "href": "https://h" } });
        assert_eq!(nodes[0]["marks"], json!([{ "type": "code" }, link]));
        assert_eq!(nodes[2], json!({ "type": "text", "text": "b" }));
    }

    #[test]
    fn any_length_and_depth_fits() {
        for markdown in
            ["- ".repeat(20_000) + "x", "> ".repeat(20_000) + "x", "*é* ".repeat(15_000)]
        {
            let written = document(&markdown).to_string();
            assert!(written.chars().count() <= LONGEST);
            assert!(serde_json::from_str::<Value>(&written).is_ok());
        }
    }
}
