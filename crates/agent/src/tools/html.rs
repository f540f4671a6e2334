//! Lays a web page out as text.
//!
//! Both parsing and layout take time by the square of the nesting, and neither can be cancelled.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use html2text::RcDom;

const WIDTH: usize = 200;
const MAX_DEPTH: usize = 512;
/// The depth is known only afterwards.
const TIME_TO_PARSE: Duration = Duration::from_secs(5);

pub(super) fn as_text(html: &str) -> Option<String> {
    let config = html2text::config::plain();
    let page = Hurried { rest: html.as_bytes(), until: Instant::now() + TIME_TO_PARSE };
    let dom = config.parse_html(page).ok().filter(is_shallow)?;
    config.render_to_string(config.dom_to_render_tree(&dom).ok()?, WIDTH).ok()
}

fn is_shallow(dom: &RcDom) -> bool {
    let mut level = vec![dom.document.clone()];
    for _ in 0..=MAX_DEPTH {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    level.is_empty()
}

/// The parser works through each piece before it reads the next.
struct Hurried<'a> {
    rest: &'a [u8],
    until: Instant,
}

impl Read for Hurried<'_> {
    fn read(&mut self, piece: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.until {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.rest.read(piece)
    }
}
