//! `drover demo --web`

use rustix::process::Signal;

use super::Visitor;
use super::playground::once_it_says;
use crate::support::{Fixture, Server, assert_contains};

/// The user's own config cannot be read, and must not be.
pub(super) fn start() -> Server {
    let mut server = Server::stopped(Fixture::new([]), "");
    server.set_config("not TOML");
    server.launch(server.command(&["demo", "--web"]));
    server
}

#[test]
fn the_sample_event_is_reviewed_once() {
    let server = start();
    let visitor = Visitor::anonymous(&server);
    assert_eq!(visitor.get("/").location(), "/demo");
    assert_contains(&visitor.page("/demo"), "Simplify the shares");

    let agent = visitor.post("/demo", &[]).location();
    let html = once_it_says(&visitor, &agent, "Follow up");
    // The first is what the project's test printed in the sandbox.
    for wanted in ["got 333 333 333", "Recorded, and not sent", "split.sh:9", "are scripted"] {
        assert_contains(&html, wanted);
    }
    assert_contains(&html, r#"<span class="badge ok">Finished</span>"#);

    visitor.post(&agent, &[("message", "What else?"), ("once", "1")]).is(303);
    once_it_says(&visitor, &agent, "knows only the sample pull request");
    // The bot has seen this commit, and the delivery's page says so.
    assert!(visitor.post("/demo", &[]).location().starts_with("/deliveries/"));
}

#[test]
fn ctrl_c_in_the_middle_of_the_run_leaves_nothing_behind() {
    let mut server = start();
    let visitor = Visitor::anonymous(&server);
    once_it_says(&visitor, &visitor.post("/demo", &[]).location(), "read_pr");
    server.process().signal(Signal::INT);
    server.wait().exits(0).says("replies are scripted");
    let count = |folder| std::fs::read_dir(server.root.join(folder)).unwrap().count();
    assert_eq!(["tmp", "drover"].map(count), [0, 1]);
}

#[test]
fn only_its_own_pages_on_this_machine_can_fire_the_event() {
    let server = start();
    let visitor = Visitor::anonymous(&server);
    visitor.send("/demo", &[]).html(403);
    assert!(visitor.with("host", "rebound.test").get("/demo").location().starts_with("/sign-in"));
}
