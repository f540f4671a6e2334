use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::{Value, json};

use super::{ALL, bot, column, drover, run_now};
use crate::support::{Fixture, Server, assert_contains};

#[test]
fn usage_goes_to_whoever_a_run_was_for_and_outlasts_its_agent() {
    let model = ScriptedModel::respond_with(|_| Step::text("done").with_usage(1000, 500));
    let price = "[models.\"lab/coder\"]\nprice = { input = 125.0, output = 250.0 }";
    let server = Server::with(Fixture::with_model(model, Api::Chat), price);
    let (admin, ada, bob) = (server.admin(), server.member("ada"), server.member("bob"));
    ada.post(ALL, bot("mine", json!({}))).is(201);
    admin.post(ALL, bot("ours", json!({"scope": "team_owned"}))).is(201);
    ada.finish(&run_now(&ada, "mine"));
    admin.finish(&run_now(&admin, "ours"));
    admin.finish(&run_now(&admin, "ours"));
    let own = ada.prompt("Hello");
    ada.finish(&own);
    ada.delete(&own.path()).is(200);

    let sums = drover(&server, "usage --by user,bot,source --json").exits(0).json();
    let row =
        |it: &Value| json!([it["user"], it["bot"], it["source"], it["tokens"], it["costUsd"]]);
    assert_eq!(
        sums.as_array().unwrap().iter().map(row).collect::<Value>(),
        json!([
            ["ada", "", "api", 1500, 0.25],
            ["ada", "mine", "automation", 1500, 0.25],
            ["team", "ours", "automation", 3000, 0.5],
        ])
    );
    assert_contains(
        &drover(&server, "usage --by bot").exits(0).says("6.0k tokens, $1.00").stdout,
        "$0.50",
    );

    assert_eq!(column(&ada, "/v1/usage", "user"), ["ada"; 2]);
    assert!(column(&bob, "/v1/usage", "user").is_empty());
    assert!(!column(&bob, "/v1/usage?bot=ours", "user").is_empty());
    bob.get("/v1/usage?bot=mine").fails(404, "not_found");
    bob.get("/v1/usage?user=ada").fails(403, "role_forbidden");
    assert!(column(&admin, "/v1/usage?until=2001-01-01", "day").is_empty());
    assert!(!column(&admin, "/v1/usage?since=0001-01-01&until=9999-12-31", "day").is_empty());
    admin.get("/v1/usage?since=yesterday").fails(400, "validation_error");
}
