//! The list and its filters.

use drover_testkit::Step;
use serde_json::json;

use super::{asking_about_deploys, question};
use crate::dashboard::Visitor;
use crate::dashboard::visitor::between;
use crate::support::{Fixture, Server, assert_contains};

#[track_caller]
fn names(visitor: &Visitor, query: &str) -> Vec<String> {
    let html = visitor.page(&format!("/agents?{query}"));
    let rows = html.split(r#"<a class="cover truncate""#).skip(1);
    rows.map(|row| between(row, ">", "</a>").to_owned()).collect()
}

#[test]
fn filters_narrow_the_list_and_never_widen_what_a_member_sees() {
    let server = Server::start(Fixture::new([Step::error(400, json!({"error": "no"}))]));
    let (admin, shop) = (server.admin(), server.remote("shop"));
    let ada = server.member("ada");
    let (as_admin, as_ada) = (Visitor::admin(&server), Visitor::user(&server, "ada"));
    assert_contains(&as_ada.page("/agents"), "No agents yet");

    ada.wait(&ada.prompt("Broken <b>"));
    admin.finish(
        &admin.create(json!({"prompt": {"text": "Refunds"}, "repos": [{"url": shop.url}]})),
    );
    let old = ada.prompt("Old");
    ada.post(&format!("{}/archive", old.path()), json!({})).is(200);
    let broken = "Broken &#60;b&#62;";
    for (query, found) in [
        ("", &["Refunds", broken][..]),
        ("q=&status=&source=&bot=&owner=&repository=", &["Refunds", broken]),
        ("q=refu", &["Refunds"]),
        ("status=error", &[broken]),
        ("source=dashboard", &[]),
        ("repository=shop", &["Refunds"]),
        ("owner=ada", &[broken]),
        ("archived=true", &["Old"]),
    ] {
        assert_eq!(names(&as_admin, query), found, "{query}");
    }
    assert_eq!(names(&as_ada, ""), [broken]);
    for query in ["q=refunds", "owner=admin", "owner=nobody", "repository=shop", "bot=none"] {
        assert_contains(&as_ada.page(&format!("/agents?{query}")), "No agent matches");
    }
    assert_contains(&as_ada.get("/agents?status=tired").html(400), "must be one of");
    assert_eq!(
        admin.get("/v1/agents?q=refu&status=finished").is(200)["items"][0]["name"],
        "Refunds"
    );
}

#[test]
fn what_waits_for_approval_comes_before_all_that_is_newer() {
    let server = asking_about_deploys([Step::shell("echo deploy")]);
    let (admin, visitor) = (server.admin(), Visitor::admin(&server));
    admin.prompt("Ship");
    question(&server);
    admin.finish(&admin.prompt("Second"));
    admin.finish(&admin.prompt("Third"));
    assert_eq!(names(&visitor, ""), ["Ship", "Third", "Second"]);
    assert_eq!(names(&visitor, "limit=1"), ["Ship", "Third"]);
    let html = visitor.page("/agents?limit=1");
    let cursor = between(&html, "cursor=", "\"");
    assert_eq!(names(&visitor, &format!("limit=1&cursor={cursor}")), ["Second"]);
}
