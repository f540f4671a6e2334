//! Who may see and do what.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_testkit::Step;
use serde_json::json;

use super::{asking, column, names, serve};
use crate::support::{ADMIN_KEY, Fixture, Server};

#[test]
fn a_key_works_as_bearer_or_basic_and_nothing_else_does() {
    let server = serve([]);
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{ADMIN_KEY}:")));
    let me = server.anonymous().with("authorization", &basic).get("/v1/me").is(200);
    assert_eq!(me, server.admin().get("/v1/me").is(200));
    assert_eq!(server.client("wrong").get("/v1/me").is(401)["code"], "api_key_not_found");

    let document = server.anonymous().get("/openapi.json").is(200);
    let mut open = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let address = path.replace(['{', '}'], "");
            if server.anonymous().send(&method.to_uppercase(), &address, "").status != 401 {
                open.push(path.as_str());
            }
        }
    }
    assert_eq!(open, ["/downloads/{id}", "/healthz", "/hooks/{service}", "/public/{name}"]);
}

#[test]
fn another_users_agent_is_not_found_on_any_route_but_an_admin_sees_it() {
    let server = serve([]);
    let [ada, bob] = ["ada", "bob"].map(|name| server.member(name));
    let (hers, his) = (ada.prompt("Hers"), bob.prompt("His"));
    ada.finish(&hers);

    let document = server.anonymous().get("/openapi.json").is(200);
    let paths = document["paths"].as_object().unwrap();
    let paths: Vec<_> = paths.iter().filter(|(path, _)| path.contains("/agents/{id}")).collect();
    assert!(paths.len() >= 19);
    for (path, operations) in paths {
        let address = path.replace("{id}", &hers.agent).replace("{runId}", &hers.run);
        for (method, operation) in operations.as_object().unwrap() {
            let body = operation.get("requestBody").map(|_| asking(json!({})).to_string());
            let address = format!("{address}?path=artifacts/a");
            let reply = bob.send(&method.to_uppercase(), &address, &body.unwrap_or_default());
            assert_eq!(reply.body["code"], "agent_not_found", "{method} {path}");
        }
    }
    for suffix in ["", "/stream"] {
        bob.get(&format!("{}/runs/{}{suffix}", his.path(), hers.run)).fails(404, "run_not_found");
    }
    assert_eq!(column(&bob.get("/v1/agents").is(200)["items"], "name"), ["His"]);
    assert_eq!(column(&bob.get("/v0/agents").is(200)["agents"], "name"), ["His"]);
    assert_eq!(column(&server.admin().get("/v1/agents").is(200)["items"], "name"), ["His", "Hers"]);
    server.admin().finish(&hers);
}

#[test]
fn a_local_runs_agent_is_not_served() {
    let server = serve([]);
    server.run(&["Local"]).exits(0);
    server.admin().get(&format!("/v1/agents/{}", server.agent_id())).fails(404, "agent_not_found");
}

#[test]
fn repositories_must_be_granted_also_an_environments_and_on_a_follow_up() {
    let fixture = Fixture::new([]);
    let [shop, vault] = ["shop", "vault"].map(|name| fixture.remote(name).url);
    let server = Server::with(fixture, &format!("[environments.bank]\nrepos = [{vault:?}]"));
    let (ada, _) = server.new_member("ada", &[&shop]);
    assert_eq!(column(&ada.get("/v1/repositories").is(200)["items"], "url").len(), 1);
    let bank = json!({"type": "cloud", "name": "bank"});
    for fields in [json!({"repos": [{"url": shop}, {"url": vault}]}), json!({"env": bank})] {
        ada.post("/v1/agents", asking(fields)).fails(400, "repository_access");
    }
    let both = asking(json!({"env": bank, "repos": [{"url": shop}]}));
    ada.post("/v1/agents", both).fails(400, "validation_error");

    let started = ada.create(asking(json!({"repos": [{"url": shop}]})));
    ada.finish(&started);
    server.admin().delete(&format!("/v1/users/ada/grants?pattern={shop}")).is(200);
    for fields in [json!({}), json!({"delivery": "steer"})] {
        ada.post(&format!("{}/runs", started.path()), asking(fields))
            .fails(400, "repository_access");
    }
    let old = format!("/v0/agents/{}/followup", started.agent);
    ada.post(&old, asking(json!({}))).fails(400, "repository_access");
}

#[test]
fn a_service_account_gets_keys_that_act_as_members() {
    let server = serve([]);
    let ada = server.member("ada");
    let (service, service_key) = server.new_key("team");
    let for_ada = json!({"forUserEmail": "ada@example.com"});
    ada.post("/v1/sub-tokens", for_ada.clone()).fails(403, "service_account_required");
    let admin_id = server.admin().get("/v1/me").is(200)["userId"].clone();
    service.post("/v1/sub-tokens", json!({"forUserId": admin_id})).fails(403, "role_forbidden");
    service.post("/v1/sub-tokens", json!({"forUserId": 999})).fails(404, "not_found");

    let token = service.post("/v1/sub-tokens", for_ada).is(200);
    let as_ada = server.client(token["accessToken"].as_str().unwrap());
    ada.finish(&as_ada.prompt("Go"));
    server.admin().delete(&format!("/v1/keys/{service_key}")).is(200);
    as_ada.get("/v1/me").fails(401, "api_key_not_found");
}

#[test]
fn revoking_a_key_ends_its_streams() {
    let server = serve([Step::hang()]);
    let (ada, key) = server.new_member("ada", &[]);
    let stream = ada.stream(&ada.prompt("Go").stream_path(), None);
    server.admin().delete(&format!("/v1/keys/{key}")).is(200);
    let frames: Vec<_> = stream.collect();
    assert_eq!(names(&frames).last(), Some(&"error"));
    assert_eq!(frames.last().unwrap().data["code"], "api_key_not_found");
}
