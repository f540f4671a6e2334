//! Starting an agent, and what can be done to it.

use drover_testkit::{Latch, Step};
use serde_json::json;

use super::{asking_about_deploys, assert_lacks, page_of, question};
use crate::dashboard::Visitor;
use crate::support::{Fixture, Server, Started, assert_contains};

#[test]
fn a_form_that_is_sent_many_times_at_once_starts_one_agent() {
    let server = Server::start(Fixture::new([]));
    let send = |visitor: Visitor, prompt| {
        visitor.post("/agents/new", &[("once", "1"), ("prompt", prompt)]).location()
    };
    let visitors = [(); 4].map(|()| Visitor::admin(&server));
    let pages = std::thread::scope(|scope| {
        let sending = visitors.map(|visitor| scope.spawn(move || send(visitor, "Go")));
        sending.map(|thread| thread.join().unwrap())
    });
    assert!(pages.iter().all(|page| *page == pages[0]), "{pages:?}");
    // Whoever goes back and writes something else means another.
    assert_ne!(send(Visitor::admin(&server), "Go on"), pages[0]);
    let listed = server.admin().get("/v1/agents?source=dashboard").is(200);
    assert_eq!(listed["items"].as_array().unwrap().len(), 2);
}

#[test]
fn a_refused_start_keeps_the_prompt_and_marks_its_cause() {
    let server = Server::start(Fixture::new([]));
    let [shop, vault] = ["shop", "vault"].map(|name| server.remote(name).url);
    server.new_member("ada", &[&shop]);
    let ada = Visitor::user(&server, "ada");
    ada.post("/agents/new", &[("prompt", " \n")]).refuses(400, "prompt");
    for (fields, marked) in [
        (&[("repository", &*vault)][..], "repository"),
        (&[("branch", "main")], "repository"),
        (&[("repository", &shop), ("branch", "a..b")], "branch"),
        (&[("repository", &shop), ("others", &vault)], "others"),
        (&[("model", "no/such")], "model"),
    ] {
        let fields = [fields, &[("prompt", "Keep </textarea> this")]].concat();
        let html = ada.post("/agents/new", &fields).refuses(400, marked);
        assert_contains(&html, "Keep &#60;/textarea&#62; this");
    }
    assert_eq!(server.admin().get("/v1/agents").is(200)["items"], json!([]));
}

#[test]
fn a_message_steers_or_follows_up_and_a_stale_page_cancels_no_later_run() {
    let latch = Latch::new();
    let steps = [Step::shell("true").held_until(&latch), Step::text("first"), Step::hang()];
    let server = Server::start(Fixture::new(steps));
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    let first = admin.prompt("Go");
    let page = page_of(&first);
    server.model.wait_for_requests(1);
    for _ in 0..2 {
        let html = visitor.submit(&page, &[("once", "1"), ("message", "Go left")]);
        assert_eq!(html.matches("Go left").count(), 1);
    }
    latch.open();
    admin.finish(&first);
    assert_eq!(server.model.requests()[1].user_texts().concat().matches("Go left").count(), 1);

    visitor.submit(&page, &[("once", "2"), ("message", "Again")]);
    let run = admin.get(&first.path()).is(200)["latestRunId"].as_str().unwrap().to_owned();
    let cancel = |run: &str| visitor.submit(&format!("{page}/cancel"), &[("run", run)]);
    assert_contains(&cancel(&first.run), "That run had already ended.");
    cancel(&run);
    assert_eq!(admin.wait(&Started { run, ..first })["status"], "CANCELLED");

    visitor.submit(&format!("{page}/archive"), &[]);
    assert_contains(&visitor.post(&page, &[("message", "Kept")]).refuses(409, "message"), "Kept");
    assert_lacks(&visitor.submit(&format!("{page}/archive"), &[("undo", "true")]), "is archived");
}

#[test]
fn a_teammate_reads_a_bots_agent_and_only_its_owner_answers() {
    let server = asking_about_deploys([Step::shell("echo deploy \u{202e}<x>")]);
    let ada = server.member("ada");
    server.member("bob");
    let [as_ada, as_bob] = ["ada", "bob"].map(|name| Visitor::user(&server, name));
    let bot = json!({"name": "shipper", "instructions": "Ship.", "scope": "team_visible",
        "triggers": [{"on": "webhook"}]});
    ada.post("/v1/automations", bot).is(201);
    let delivery = ada.post("/v1/automations/shipper/runs", json!({})).is(202);
    let started = Started::of(&json!({"run": {
        "agentId": delivery["bots"][0]["agentId"], "id": delivery["bots"][0]["runId"]}}));
    let (page, approval) = (page_of(&started), question(&server));
    let answer = format!("{page}/approvals/{approval}");

    let seen = as_bob.page(&page);
    assert_contains(&seen, "waits for an answer from ada");
    assert_lacks(&seen, r#"action="/agents/"#);
    let live = as_bob.client().stream(&format!("{page}/live?after=0"), None).next().unwrap();
    assert_lacks(&live.data.to_string(), "<form");
    assert_contains(&as_bob.page("/agents?bot=shipper"), &page);
    let fields = [("message", "Mine"), ("run", &*started.run), ("allow", "true")];
    for path in [&page, &format!("{page}/cancel"), &format!("{page}/archive"), &answer] {
        as_bob.post(path, &fields).html(404);
    }

    assert_contains(&as_ada.page(&page), r"echo deploy <mark>\u{202e}</mark>&#60;x&#62;</pre>");
    as_ada.submit(&answer, &[("allow", "false")]);
    assert_contains(&as_ada.submit(&answer, &[("allow", "true")]), "already been denied");
    ada.finish(&started);
    assert_contains(&as_bob.page(&page), "Denied by ada");

    let own = page_of(&ada.prompt("Private"));
    for part in ["", "/transcript", "/live?after=0", "/images/1/0", "/changes", "/artifacts"] {
        assert_contains(&as_bob.get(&format!("{own}{part}")).html(404), "no agent");
    }
    assert_contains(
        &as_bob.get(&format!("{own}/artifacts/file?path=artifacts/a")).html(404),
        "no agent",
    );
}
