//! Who gets in with a key, for how long, and what keeps other sites out.

use drover_testkit::Step;
use serde_json::json;

use super::Visitor;
use super::visitor::{between, key_of};
use crate::support::{ADMIN_KEY, Fixture, Server, assert_contains, wait_until};

const KEYS: &str = "/settings/keys";

fn is_signed_in(visitor: &Visitor) -> bool {
    visitor.get(KEYS).status == 200
}

#[test]
fn a_key_signs_in_and_leads_back_to_the_page_that_was_asked_for() {
    let server = Server::start(Fixture::new([]));
    assert_contains(&server.printed(), &format!("The dashboard is at {}\n", server.url));
    let visitor = Visitor::anonymous(&server);
    let asked = visitor.get("/settings/audit?user=admin").location();
    assert_eq!(asked, "/sign-in?next=%2Fsettings%2Faudit%3Fuser%3Dadmin");
    assert_contains(&visitor.page(&asked), r#"value="/settings/audit?user=admin""#);

    let refused = visitor.send("/sign-in", &[("key", "drover_wrong"), ("next", "/usage")]);
    let refused = refused.refuses(403, "key");
    assert!(refused.contains(r#"value="/usage""#) && !refused.contains("drover_wrong"));

    let pasted = format!(" {ADMIN_KEY}\n");
    let entered = visitor.send("/sign-in", &[("key", &pasted), ("next", "/settings/audit")]);
    let cookie = entered.header("set-cookie").to_owned();
    assert!(cookie.ends_with("; Path=/; Max-Age=604800; HttpOnly; SameSite=Lax"), "{cookie}");
    assert_contains(&visitor.page(&entered.location()), "user.sign_in");

    let token = between(&cookie, "drover_sign_in=", ";");
    visitor.get("/v1/me").fails(401, "unauthorized");
    server.client(token).get("/v1/me").is(401);
    assert!(!server.database_holds(token));
}

#[test]
fn no_next_page_is_on_another_site() {
    let server = Server::start(Fixture::new([]));
    for next in ["//a.test", "https://a.test", "/\\a.test", "/\t/a.test", "/a\r\nx: y", "/é"] {
        let visitor = Visitor::anonymous(&server);
        assert_eq!(visitor.send("/sign-in", &[("key", ADMIN_KEY), ("next", next)]).location(), "/");
        assert_eq!(visitor.post("/theme", &[("theme", "dark"), ("next", next)]).location(), "/");
    }
    assert_eq!(Visitor::admin(&server).get("/sign-in?next=//a.test").location(), "/");
}

#[test]
fn under_https_the_cookie_is_secure_and_the_hosts_own() {
    let server = Server::with(Fixture::new([]), "public_url = \"https://drover.invalid\"");
    let visitor = Visitor::anonymous(&server).with("origin", "https://drover.invalid");
    let cookie = visitor.send("/sign-in", &[("key", ADMIN_KEY)]).header("set-cookie").to_owned();
    assert!(cookie.starts_with("__Host-drover_sign_in=") && cookie.ends_with("; Secure"));
    assert!(is_signed_in(&visitor));

    let unprefixed =
        server.anonymous().without_redirects().with("cookie", between(&cookie, "-", ";"));
    unprefixed.get(KEYS).is(303);
    let plain = Visitor::anonymous(&server).with("origin", "http://drover.invalid");
    plain.send("/sign-in", &[("key", ADMIN_KEY)]).html(403);
}

#[test]
fn a_sign_in_outlasts_a_restart_and_ends_with_its_key_or_its_user() {
    let mut server = Server::start(Fixture::new([]));
    server.member("ada");
    let cookie = Visitor::anonymous(&server).send("/sign-in", &[("key", &key_of(&server, "ada"))]);
    let cookie = cookie.header("set-cookie").split_once(';').unwrap().0.to_owned();
    server.restart();
    let restored = server.anonymous().without_redirects().with("cookie", &cookie);
    restored.get(KEYS).is(200);

    let second = Visitor::user(&server, "ada");
    let keys = server.admin().get("/v1/keys?user=ada").is(200);
    server
        .admin()
        .delete(&format!("/v1/keys/{}", keys["items"][1]["id"].as_str().unwrap()))
        .is(200);
    restored.get(KEYS).is(303);
    assert!(is_signed_in(&second));

    server.admin().delete("/v1/users/ada").is(200);
    assert!(!is_signed_in(&second));
    second.with("accept", "text/event-stream").get(KEYS).fails(401, "unauthorized");
}

#[test]
fn a_sign_in_expires_on_the_server() {
    let server = Server::with(Fixture::new([]), "sign_in_lifetime = \"1s\"");
    let visitor = Visitor::admin(&server);
    wait_until("the sign-in has expired", || !is_signed_in(&visitor));
}

#[test]
fn signing_out_ends_the_token_and_its_streams() {
    let server = Server::start(Fixture::new([Step::hang()]));
    let started = server.admin().prompt("Wait");
    let (visitor, other) = (Visitor::admin(&server), Visitor::admin(&server));
    let copy = visitor.client();
    let stream = copy.with("accept", "text/event-stream");
    let stream = stream.stream(&format!("/agents/{}/live?after=0", started.agent), None);

    assert_eq!(visitor.post("/sign-out", &[]).location(), "/sign-in");
    stream.wait_for_end();
    copy.get(KEYS).is(303);
    assert!(is_signed_in(&other));
}

#[test]
fn a_form_needs_its_own_token_and_its_own_origin() {
    let server = Server::start(Fixture::new([]));
    let (visitor, other) = (Visitor::admin(&server), Visitor::admin(&server));
    let user = ("name", "eve");
    visitor.send("/settings/users", &[user]).html(403);
    visitor.send("/settings/users", &[user, ("csrf", &other.token())]).html(403);
    for (name, value) in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("sec-fetch-site", "cross-site"),
    ] {
        visitor.with(name, value).post("/settings/users", &[user]).html(403);
        let stranger = Visitor::anonymous(&server).with(name, value);
        stranger.send("/sign-in", &[("key", ADMIN_KEY)]).html(403);
    }
    assert!(!server.admin().get("/v1/users").text.contains("eve"));
    visitor.with("origin", &server.url).post("/settings/users", &[user]).is(303);
}

#[test]
fn a_cookie_that_another_port_adds_neither_signs_in_nor_speaks() {
    let server = Server::start(Fixture::new([]));
    let planted = Visitor::anonymous(&server).send("/sign-in", &[("key", ADMIN_KEY)]);
    let planted = planted.header("set-cookie").split_once(';').unwrap().0;
    let visitor = Visitor::admin(&server);
    assert!(!is_signed_in(&visitor.with("cookie", planted)));
    let notice = visitor.with("cookie", "drover_notice=UGxhbnRlZA.AAAA");
    assert!(!notice.page(KEYS).contains("Planted"));
}

#[test]
fn pages_have_a_strict_policy_and_errors_are_pages() {
    let server = Server::start(Fixture::new([]));
    let visitor = Visitor::admin(&server);
    let reply = visitor.get(KEYS);
    let policy = reply.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_contains(policy, "frame-ancestors 'none'");
    assert_contains(
        &reply.text,
        &format!("nonce=\"{}\"", between(policy, "script-src 'nonce-", "'")),
    );
    assert_ne!(policy, visitor.get(KEYS).header("content-security-policy"));
    assert_eq!(reply.header("cache-control"), "no-store");

    let style = between(&reply.text, r#"<link rel="stylesheet" href=""#, "\"");
    assert_eq!(server.anonymous().get(style).header("content-type"), "text/css; charset=utf-8");
    for name in ["missing.css", "..%2Fbuild.rs", "..%2Fassets%2Fbase.css", "tsconfig.json"] {
        server.anonymous().get(&style.replace("base.css", name)).is(404);
    }

    assert_contains(&visitor.get("/settings/users/nobody").html(404), "There is no such user.");
    visitor.get("/sign-out").html(405);
    visitor.get("/nowhere").fails(404, "not_found");
    Visitor::anonymous(&server).with("accept", "text/html").get("/nowhere").html(404);
}

#[test]
fn a_sub_token_stays_a_sub_token() {
    let server = Server::start(Fixture::new([]));
    server.member("ada");
    let asked = json!({"forUserEmail": "ada@example.com"});
    let made = server.new_key("team").0.post("/v1/sub-tokens", asked).is(200);
    let visitor = Visitor::with_key(&server, made["accessToken"].as_str().unwrap());
    visitor.post(KEYS, &[("name", "lasting")]).html(403);
}

#[test]
fn dev_lets_this_machine_in_and_no_other_name_for_it() {
    let fixture = Fixture::new([]);
    fixture.write("helper/bot/instructions.md", "You help.");
    let mut server = Server::stopped(fixture, "");
    let mut command = server.command(&["dev", "--listen", "0", "--dir"]);
    command.arg(server.repo.join("helper"));
    server.launch(command);

    let visitor = Visitor::anonymous(&server);
    assert!(!visitor.page(KEYS).contains("Sign out"));
    visitor.send("/theme", &[("theme", "dark")]).html(403);
    visitor.post("/theme", &[("theme", "dark")]).is(303);
    assert_contains(&visitor.page(KEYS), r#"data-theme="dark""#);
    assert!(!is_signed_in(&visitor.with("host", "rebound.test:3000")));
    assert!(!is_signed_in(&visitor.with("x-forwarded-for", "192.0.2.1")));
    assert!(!is_signed_in(&visitor.with("sec-fetch-site", "same-site")));
    visitor.get("/v1/keys").is(401);
}
