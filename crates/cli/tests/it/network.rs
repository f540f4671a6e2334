//! The way out of the sandbox, as a run sees it. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use drover_protocol::CallStatus::{Denied, Succeeded};
use drover_protocol::EventBody;
use drover_testkit::Step;
use serde_json::json;

use crate::support::{Fixture, assert_contains};

/// Gives every request the same reply.
struct Site {
    address: String,
    visits: Arc<AtomicUsize>,
}

impl Site {
    fn start(head: &str, body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), visits: Arc::default() };
        let reply = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let visits = Arc::clone(&site.visits);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                if lines.any(|line| line.is_empty()) {
                    visits.fetch_add(1, Ordering::SeqCst);
                    let _ = stream.write_all(reply.as_bytes());
                }
            }
        });
        site
    }

    fn page() -> Self {
        Self::start("200 OK\r\ncontent-type: text/html", "<script>x()</script><p>Fish &amp; chips")
    }

    /// Git is the one HTTP client that every machine with the tests has.
    fn by_command(&self) -> Step {
        Step::shell(format!("git ls-remote http://{}/repo", self.address))
    }

    fn by_tool(&self) -> Step {
        Step::call("web_fetch", json!({"url": format!("http://{}/", self.address)}))
    }

    fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

fn allowing(sites: &[&Site]) -> serde_json::Value {
    let addresses: Vec<_> = sites.iter().map(|site| &site.address).collect();
    json!({"networkPolicy": {"allow": addresses}})
}

#[test]
fn a_refusal_names_the_host_and_the_setting_and_is_logged() {
    let site = Site::page();
    let fixture = Fixture::new([site.by_command(), site.by_tool()]);
    // It would take trust for the repository to allow it.
    fixture.set_repository_file("sandbox.json", allowing(&[&site]));
    for result in fixture.results_of(&["--force"]) {
        assert_contains(&result, &site.address);
        assert_contains(&result, "sandbox.json");
    }
    assert_eq!(site.visits(), 0);
    let refused = |body: &EventBody| matches!(body, EventBody::ConnectionRefused { .. });
    assert_eq!(fixture.log().into_iter().filter(refused).count(), 2);
}

#[test]
fn an_allowed_host_is_reached_by_commands_and_by_web_fetch() {
    let (by_command, by_tool) = (Site::page(), Site::page());
    let fixture = Fixture::new([by_command.by_command(), by_tool.by_tool()]);
    fixture.set_repository_file("sandbox.json", allowing(&[&by_command, &by_tool]));
    assert_eq!(fixture.results_of(&["--trust"])[1], "Fish & chips");
    assert!(by_command.visits() > 0);
}

#[test]
fn a_redirect_is_judged_like_the_first_address() {
    let (allowed, other) = (Site::page(), Site::page());
    let to =
        |site: &Site| Site::start(&format!("302 Found\r\nlocation: http://{}/", site.address), "");
    let (to_allowed, to_other) = (to(&allowed), to(&other));
    let fixture = Fixture::new([to_allowed.by_tool(), to_other.by_tool()]);
    fixture.set_user_file("sandbox.json", allowing(&[&allowed, &to_allowed, &to_other]));
    fixture.results_of(&[]);
    assert_eq!((fixture.statuses(), other.visits()), (vec![Succeeded, Denied], 0));
}

#[test]
fn web_fetch_obeys_a_deny_entry_and_takes_only_web_addresses() {
    let site = Site::page();
    let file = Step::call("web_fetch", json!({"url": "file:///etc/passwd"}));
    let fixture = Fixture::new([site.by_tool(), file]);
    fixture.set_user_file("sandbox.json", allowing(&[&site]));
    let deny = json!({"permissions": {"deny": ["WebFetch(127.0.0.1)"]}});
    fixture.set_repository_file("cli.json", deny);
    let results = fixture.results_of(&["--run-mode", "everything"]);
    assert_contains(&results[0], "cli.json");
    assert_contains(&results[1], "not an http or https address");
    assert_eq!(site.visits(), 0);
}

#[test]
fn a_page_that_is_nested_too_deeply_comes_as_its_source() {
    let nested =
        |depth| Site::start("200 OK\r\ncontent-type: text/html", &("<div>".repeat(depth) + "Fish"));
    let (usual, deep) = (nested(500), nested(600));
    let fixture = Fixture::new([usual.by_tool(), deep.by_tool()]);
    fixture.set_user_file("sandbox.json", allowing(&[&usual, &deep]));
    let results = fixture.results_of(&[]);
    assert_eq!(results[0], "Fish");
    assert_contains(&results[1], "<div>Fish");
}
