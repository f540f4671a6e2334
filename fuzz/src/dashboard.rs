//! Anybody's Markdown on a page.

#![expect(dead_code, reason = "only what the Markdown needs of its neighbours is used")]

#[path = "../../crates/server/src/dashboard/html.rs"]
mod html;
#[path = "../../crates/server/src/dashboard/markdown.rs"]
mod markdown;
#[path = "../../crates/server/src/dashboard/show.rs"]
mod show;

use self::html::Html;

const ELEMENTS: &str = "a blockquote code del em h3 h4 li ol p pre strong table td th thead tr ul";

pub(crate) fn page(input: &[u8]) {
    let page = markdown::markdown(&String::from_utf8_lossy(input)).to_string();
    let mut open = Vec::new();
    for piece in page.split('<').skip(1) {
        let (tag, _) = piece.split_once('>').expect("a tag that ends");
        match tag.split_once(' ').unwrap_or((tag, "")) {
            ("br" | "hr", "") => {}
            (name, _) if name.starts_with('/') => assert_eq!(open.pop(), name.get(1..), "{page}"),
            (name, attributes) => {
                assert!(ELEMENTS.split(' ').any(|it| it == name), "{page}");
                assert!(name != "a" || is_plain_link(attributes), "{page}");
                open.push(name);
            }
        }
    }
    assert!(open.is_empty(), "{page}");
}

fn is_plain_link(attributes: &str) -> bool {
    let ["href=", address, " rel=", _, ""] = attributes.split('"').collect::<Vec<_>>()[..] else {
        return false;
    };
    let address = address.to_ascii_lowercase();
    ["http://", "https://", "mailto:"].iter().any(|scheme| address.starts_with(scheme))
}
