//! The usage page and its export.

use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Visitor;
use crate::support::{Fixture, Server, Started, assert_contains};

#[test]
fn charts_and_the_export_hold_what_the_viewer_may_see() {
    let model = ScriptedModel::respond_with(|request| match request.user_texts().concat() {
        text if text.contains("Break") => Step::error(400, json!({"error": "no"})),
        _ => Step::text("done").with_usage(1000, 500),
    });
    let price = "[models.\"lab/coder\"]\nprice = { input = 125.0, output = 250.0 }";
    let server = Server::with(Fixture::with_model(model, Api::Chat), price);
    let (admin, ada) = (server.admin(), server.member("ada"));
    let (as_admin, as_ada) = (Visitor::admin(&server), Visitor::user(&server, "ada"));
    assert_contains(&as_ada.page("/usage"), "Nothing was used");

    let bot = json!({"name": "007", "instructions": "Go.", "budget": {"day_usd": 1},
        "triggers": [{"on": "webhook"}]});
    admin.post("/v1/automations", bot).is(201);
    let run = admin.post("/v1/automations/007/runs", json!({})).is(202)["bots"][0].take();
    admin.finish(&Started::of(&json!({"run": {"agentId": run["agentId"], "id": run["runId"]}})));
    ada.finish(&ada.prompt("Go"));
    ada.wait(&ada.prompt("Break"));

    let html = as_admin.page("/usage?by=user");
    for wanted in
        ["Cost by day: $0.50 in all", "ada: $0.25", "Failed: 1", "66%", "25% of the budget"]
    {
        assert_contains(&html, wanted);
    }
    assert_contains(&as_admin.page("/usage?bot=007"), "Budget: $1.00 a day");
    let html = as_ada.page("/usage");
    assert_contains(&html, "Cost by day: $0.25 in all");
    assert!(!html.contains(">007<"));
    as_ada.get("/usage?user=admin").html(403);
    as_ada.get("/usage/export?bot=007").html(404);
    as_ada.get("/usage?since=soon").refuses(400, "since");
    as_ada.get("/usage?since=0001-01-01").refuses(400, "since");

    let file = as_admin.get("/usage/export?bot=007&since=0001-01-01");
    assert_contains(file.header("content-disposition"), "attachment");
    let lines: Vec<_> = file.text.split_terminator("\r\n").collect();
    assert!(lines.len() == 2 && lines[0].starts_with("\u{feff}day,user,bot,"), "{lines:?}");
    let cells = r#","admin","'007","automation","lab/coder",1,1,0,1000,0,0,500,0,0.250000,0"#;
    assert_eq!(&lines[1][10..], cells);
}
