//! What a bot's Markdown becomes in a tracker.

#[path = "../../crates/connectors/src/trackers/jira/adf.rs"]
mod adf;
#[path = "../../crates/connectors/src/trackers/markdown.rs"]
mod markdown;

use pulldown_cmark::{Event, Parser, Tag};

pub(crate) fn tracker(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let inert = markdown::inert(&text);
    for event in Parser::new_ext(&inert, markdown::OPTIONS) {
        let is_html = matches!(event, Event::Html(_) | Event::InlineHtml(_));
        let is_image = matches!(event, Event::Start(Tag::Image { .. }));
        assert!(!is_html && !is_image, "{event:?} is live in {inert:?}");
    }
    let document = adf::document(&text);
    assert!(document["type"] == "doc" && document.to_string().chars().count() <= 32_767);
    markdown::plain(&text);
}
