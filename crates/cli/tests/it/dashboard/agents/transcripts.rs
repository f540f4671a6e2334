//! A transcript's parts, and its stream.

use std::collections::BTreeMap;

use drover_testkit::{Site, Step};
use serde_json::json;

use super::{assert_lacks, page_of};
use crate::dashboard::Visitor;
use crate::dashboard::visitor::between;
use crate::support::{Fixture, Server, assert_contains};

/// Each entry's place, with its version.
fn entries(html: &str) -> Vec<(u64, u64)> {
    let number = |entry, name| between(entry, name, "\"").parse().unwrap();
    let entries = html.split(r#"<div class="entry""#).skip(1);
    entries.map(|it| (number(it, "data-seq=\""), number(it, "data-version=\""))).collect()
}

fn link(html: &str, start: &str) -> String {
    between(html, start, "\"").replace("&#38;", "&")
}

#[test]
fn a_long_transcript_shows_its_end_and_its_parts_hold_each_call_once() {
    const EARLIER: &str = r#"earlier" href=""#;
    let reading =
        |step| Step::calls((0..4).map(|it| ("ls", json!({"path": format!("at{step}-{it}.")}))));
    let steps = (0..30).flat_map(|step| [reading(step), Step::call("ls", json!({}))]);
    let steps = steps.chain([Step::shell("seq 1000 1500")]);
    let server = Server::start(Fixture::new(steps));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let started = admin.prompt("Look");
    admin.finish(&started);

    let last = visitor.page(&page_of(&started));
    assert_lacks(&last, "at0-0.");
    assert_lacks(&last, "\n1499\n");
    assert_contains(&visitor.page(&link(&last, r#"class="rest" href=""#)), "\n1499\n");
    let mut parts = vec![last];
    while let Some(part) = parts.last().filter(|part| part.contains(EARLIER)) {
        parts.push(visitor.page(&link(part, EARLIER)));
    }
    assert!(parts.len() > 2);
    let whole = parts.concat();
    assert_eq!(whole.matches("<strong>ls</strong>").count(), 150);
    assert_eq!(whole.matches(r#"class="trouble""#).count(), 120);
}

#[test]
fn a_stream_from_any_event_brings_exactly_what_has_changed_since() {
    let site = Site::start(|_| (200, String::new()));
    let steps = [
        Step::calls([("ls", json!({})), ("web_fetch", json!({"url": site.url("/")}))]),
        Step::call("task", json!({"prompt": "Count"})).with_text("Delegating."),
        Step::shell("echo inner"),
        Step::text("Counted."),
        Step::text("All done."),
    ];
    let server = Server::start(Fixture::new(steps));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let started = admin.prompt("Go");
    admin.finish(&started);
    let page = page_of(&started);
    let html = visitor.page(&page);
    assert_contains(&html, &format!("Blocked a connection to <code>{}</code>", site.host()));
    assert_lacks(&html, "echo inner");
    let inner = visitor.page(&link(&html, r#"earlier" href=""#));
    assert_contains(&inner, "echo inner");

    let all = BTreeMap::from_iter(entries(&(html + &inner)));
    let last = admin.events(&started).len() as u64;
    for known in 0..=last {
        let mut stream =
            visitor.client().stream(&format!("{page}/live?after=0"), Some(&known.to_string()));
        let frame = stream.next().unwrap();
        assert_eq!(frame.id, Some(last.to_string()));
        let sent = frame.data["entries"].as_array().unwrap().iter();
        let mut sent: Vec<_> = sent.flat_map(|it| entries(it[1].as_str().unwrap())).collect();
        sent.sort();
        let changed = all.clone().into_iter().filter(|(_, version)| *version > known);
        assert_eq!(sent, changed.collect::<Vec<_>>(), "after {known}");
    }
    visitor.get(&format!("{page}/live?after={}", last + 1)).html(400);
}

#[test]
fn a_stream_shows_a_reply_as_it_is_written_and_ends_with_its_sign_in() {
    let steps = [
        Step::shell("echo '<so far>'; sleep 600"),
        Step::text("A <long> reply ".repeat(20)).stalled(),
    ];
    let server = Server::start(Fixture::new(steps));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let shows = |text: &str| {
        let page = page_of(&admin.prompt("Go"));
        let mut stream = visitor.client().stream(&format!("{page}/live?after=0"), None);
        stream.until(|frame| frame.data["parts"].to_string().contains(text));
        stream
    };
    shows("&#60;so far&#62;");
    let stream = shows("A &#60;long&#62; reply");
    visitor.post("/sign-out", &[]).location();
    assert!(stream.take(10).count() < 10);
}
