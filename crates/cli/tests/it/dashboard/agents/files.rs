//! Diffs, artifacts and images.

use drover_testkit::Step;
use serde_json::json;

use super::{assert_lacks, page_of};
use crate::dashboard::Visitor;
use crate::dashboard::visitor::between;
use crate::support::{Fixture, Server, assert_contains};

#[test]
fn the_diff_holds_what_commands_changed_and_no_secret() {
    let write = Step::call("write", json!({"path": "a <b>.rs", "content": "fn main() {}\n"}));
    let fixture = Fixture::new([
        write,
        Step::shell("echo $TOKEN > key; seq 900 > long"),
        Step::text("ok"),
        Step::hang(),
    ]);
    let server = Server::start(fixture);
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    admin.send("PUT", "/v1/secrets/TOKEN", r#"{"value": "a-made-up-value"}"#).is(200);
    let repos = json!([{"url": server.remote("shop").url}]);
    let started = admin.create(json!({"prompt": {"text": "Go"}, "repos": repos}));
    admin.finish(&started);
    let changes = format!("{}/changes", page_of(&started));

    let html = visitor.page(&changes);
    for wanted in
        ["3 files", "a &#60;b&#62;.rs", r#"<span class="keyword">fn</span>"#, "is long", "REDACTED"]
    {
        assert_contains(&html, wanted);
    }
    assert_lacks(&html, "a-made-up-value");
    assert_contains(&visitor.page(&format!("{changes}?file=long")), "<code>900</code>");
    assert_contains(&admin.get(&format!("{}/diff", started.path())).text, "+fn main() {}");
    assert_contains(&visitor.page(&page_of(&started)), "<code>drover/");

    admin.follow_up(&started, "More");
    let html = visitor.page(&changes);
    for wanted in ["1 file<", "a &#60;b&#62;.rs", "once the run has ended"] {
        assert_contains(&html, wanted);
    }
}

#[test]
fn nothing_that_an_agent_made_is_served_as_a_page() {
    let script = "mkdir artifacts; cd artifacts; echo '<script>' | tee a.html b.svg c.png; \
                  printf 0123456789 > d.mp4; printf 'GIF89a\\0' > ../e.gif";
    let server = Server::start(Fixture::new([
        Step::shell(script),
        Step::call("read", json!({"path": "e.gif"})),
    ]));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let started = admin.prompt("Go");
    admin.finish(&started);
    let page = page_of(&started);
    let file = |name: &str| format!("{page}/artifacts/file?path=artifacts%2F{name}");

    let html = visitor.page(&format!("{page}/artifacts?path=artifacts/a.html"));
    assert_contains(&html, "&#60;script&#62;");
    assert_contains(&html, &format!("<video src=\"{}\"", file("d.mp4")));
    let download = "application/octet-stream";
    for (name, kind) in [("a.html", download), ("b.svg", download), ("c.png", "image/png")] {
        let reply = visitor.get(&file(name));
        assert_eq!(
            [reply.header("content-type"), reply.header("x-content-type-options")],
            [kind, "nosniff"]
        );
        assert_contains(reply.header("content-security-policy"), "sandbox");
        assert_contains(reply.header("content-disposition"), "attachment");
    }
    visitor.get(&file("../e.gif")).html(400);
    for (range, status, text) in
        [("2-4", 206, "234"), ("8-", 206, "89"), ("10-", 200, "0123456789")]
    {
        let reply = visitor.with("range", &format!("bytes={range}")).get(&file("d.mp4"));
        assert_eq!((reply.status, &*reply.text), (status, text));
    }

    let image = visitor.get(between(&visitor.page(&page), "<img src=\"", "\""));
    assert_eq!((image.header("content-type"), &*image.text), ("image/gif", "GIF89a\0"));
    visitor.get(&format!("{page}/images/1/0")).html(404);
}

#[test]
fn a_build_log_has_a_tab_that_shows_its_end_as_text() {
    let server = Server::start(Fixture::new([Step::text("ok")]));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let started = admin.prompt("Go");
    admin.finish(&started);
    let (page, log) = (page_of(&started), format!("{}/build-log", page_of(&started)));
    assert_lacks(&visitor.page(&page), &log);
    assert_contains(&visitor.page(&log), "No build log");

    let file = server.drover_home.join(format!("workspaces/agents/{}/build.log", started.agent));
    server.write(file, format!("STEP 1{}\nError: <b>", "é".repeat(200_000)));
    assert_contains(&visitor.page(&page), &log);
    let html = visitor.page(&log);
    assert_contains(&html, "Error: &#60;b&#62;</pre>");
    assert_contains(&html, "This is its last");
    assert_lacks(&html, "STEP 1");
    server.member("ada");
    Visitor::user(&server, "ada").get(&log).html(404);
}
