//! Signing in through OpenID Connect.

use drover_testkit::IdentityProvider;
use serde_json::{Value, json};

use super::Visitor;
use super::visitor::between;
use crate::support::{Client, Fixture, Reply, Server, assert_contains};

const RULES: &str = "admins = [\"Root@example.com\", \"@admins.example.com\"]\n\
                     members = [\"@example.com\", \"guest@admins.example.com\"]";

pub(super) fn serve(provider: &IdentityProvider, rules: &str) -> Server {
    let (issuer, client) = (provider.issuer(), IdentityProvider::CLIENT_ID);
    let table = format!(
        "[server.oidc]\nissuer = \"{issuer}/\"\nclient_id = \"{client}\"\nname = \"Acme\"\n\
         client_secret_env = \"SSO_SECRET\"\n{rules}"
    );
    let mut server = Server::stopped(Fixture::new([]), &table);
    server.env.push(("SSO_SECRET".into(), IdentityProvider::CLIENT_SECRET.into()));
    server.restart();
    server
}

/// Goes to the provider, and gives the path to which that sends the browser back.
#[track_caller]
fn begin(server: &Server, visitor: &Visitor) -> String {
    let there = visitor.get("/sign-in/oidc?next=/settings/keys").location();
    let back = Client::new(&there).without_redirects().get("");
    back.header("location").strip_prefix(&server.url).unwrap().to_owned()
}

#[track_caller]
fn attempt(server: &Server) -> (Visitor, Reply) {
    let visitor = Visitor::anonymous(server);
    let reply = visitor.get(&begin(server, &visitor));
    (visitor, reply)
}

#[track_caller]
fn enter(server: &Server) -> Visitor {
    let (visitor, reply) = attempt(server);
    visitor.page(&reply.location());
    visitor
}

#[track_caller]
fn is_refused(server: &Server, status: u16, reason: &str) {
    let (visitor, reply) = attempt(server);
    assert_contains(between(&reply.html(status), "role=\"alert\"", "</div>"), reason);
    visitor.get("/settings/keys").is(303);
}

fn roles(server: &Server) -> Vec<String> {
    let users = server.admin().get("/v1/users").is(200)["items"].take();
    let role = |user: &Value| format!("{} {}", user["name"], user["role"]).replace('"', "");
    users.as_array().unwrap().iter().map(role).collect()
}

#[test]
fn the_lists_say_who_joins_and_as_what() {
    let provider = IdentityProvider::start("");
    let server = serve(&provider, RULES);
    assert_contains(&Visitor::anonymous(&server).page("/sign-in"), "Continue with Acme");
    for email in [
        "ROOT@example.com",
        "root@example.com",
        "admin@example.com",
        "kim@admins.example.com",
        "guest@admins.example.com",
    ] {
        provider.become_person(email);
        enter(&server);
    }
    for email in ["eve@notexample.com", "eve@a.example.com", "eve@example.com.test"] {
        provider.become_person(email);
        is_refused(&server, 403, "may not use this server");
    }
    // The Kelvin sign, whose lower case is k.
    provider.become_person("\u{212a}im@admins.example.com");
    is_refused(&server, 403, "no usable email address");
    let expected = [
        "admin admin",
        "admin-2 member",
        "guest member",
        "kim admin",
        "root admin",
        "team service",
    ];
    assert_eq!(roles(&server), expected);
}

#[test]
fn a_user_keeps_their_role_and_a_removed_one_stays_out() {
    let provider = IdentityProvider::start("ada@example.com");
    let server = serve(&provider, "admins = [\"@example.com\"]");
    server.member("ada");
    let visitor = enter(&server);
    visitor.get("/settings/users").html(403);

    server.admin().delete("/v1/users/ada").is(200);
    visitor.get("/settings/keys").is(303);
    is_refused(&server, 403, "may not use this server");
    server.member("ada");
    enter(&server);

    let robot = json!({"name": "robot", "email": "robot@example.com", "role": "service"});
    server.admin().post("/v1/users", robot).is(201);
    provider.become_person("robot@example.com");
    is_refused(&server, 403, "may not use this server");
}

#[test]
fn every_claim_and_the_signature_are_checked() {
    let provider = IdentityProvider::start("ada@example.com");
    let server = serve(&provider, RULES);
    for (claims, status, reason) in [
        (json!({"iss": "https://other.test"}), 502, "another issuer"),
        (json!({"aud": "other"}), 502, "another client"),
        (json!({"aud": ["drover", "other"]}), 502, "another client"),
        (json!({"azp": "other"}), 502, "another client"),
        (json!({"exp": 1_000_000_000}), 502, "has expired"),
        (json!({"exp": null}), 502, "malformed"),
        (json!({"nbf": 99_000_000_000_u64}), 502, "not valid yet"),
        (json!({"nonce": "other"}), 502, "another sign-in"),
        (json!({"nonce": null}), 502, "another sign-in"),
        (json!({"email_verified": false}), 403, "has not been verified"),
        (json!({"email_verified": "false"}), 403, "has not been verified"),
        (json!({"email": null, "sub": "other"}), 502, "somebody else"),
    ] {
        provider.change_claims(claims);
        is_refused(&server, status, reason);
    }
    for claims in [json!({"email": null}), json!({"aud": ["a", "drover"], "azp": "drover"})] {
        provider.change_claims(claims);
        enter(&server);
    }
    provider.sign_with("ES256");
    enter(&server);
    provider.spoil_signatures();
    for algorithm in ["ES256", "RS256", "HS256", "none"] {
        provider.sign_with(algorithm);
        is_refused(&server, 502, "no valid signature");
    }
}

#[test]
fn an_address_that_nobody_has_verified_needs_the_operators_trust() {
    let provider = IdentityProvider::start("ada@example.com");
    provider.say_nothing_of_verifying();
    is_refused(&serve(&provider, RULES), 403, "trust_emails");
    enter(&serve(&provider, &format!("{RULES}\ntrust_emails = true")));
}

#[test]
fn the_way_back_works_once_and_only_in_the_browser_that_left() {
    let provider = IdentityProvider::start("ada@example.com");
    let server = serve(&provider, RULES);
    let (visitor, other) = (Visitor::anonymous(&server), Visitor::anonymous(&server));
    let back = begin(&server, &visitor);
    other.get(&back).html(403);
    begin(&server, &other);
    other.get(&back).html(403);

    let before = visitor.client();
    assert_eq!(visitor.get(&back).location(), "/settings/keys");
    assert_contains(&before.get(&back).html(502), "invalid_grant");

    let state = begin(&server, &other).split_once("state=").unwrap().1.to_owned();
    let denied = other.get(&format!("/sign-in/oidc/callback?error=%3Cb%3Eno&state={state}"));
    assert_contains(&denied.html(403), "The provider refused: &#60;b&#62;no");
}

#[test]
fn keys_still_work_when_the_provider_does_not() {
    let broken = drover_testkit::Site::start(|_| (200, "<html>".to_owned()));
    let table = format!("[server.oidc]\nissuer = \"{}\"\nclient_id = \"a\"", broken.url(""));
    let server = Server::with(Fixture::new([]), &table);
    let page = Visitor::anonymous(&server).get("/sign-in/oidc").html(502);
    assert!(page.contains("not that of OpenID Connect") && page.contains("API key"));
    Visitor::admin(&server).page("/settings/keys");
}
