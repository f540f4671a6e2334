//! `drover init`

use serde_json::json;

use crate::support::{Fixture, Launch, Server, assert_contains};

#[test]
fn it_fills_in_a_template_and_overwrites_nothing() {
    let fixture = Fixture::new([]);
    let init = |args: &[&str]| fixture.command(&["init"]).args(args).finish();
    init(&["--dry-run"]).exits(0).says("bot/instructions.md");
    init(&["--repo", "acme/web"]).exits(2).says("no use for --repo");
    init(&["-t", "slack-triage", "--repo", "acme/\"web"]).exits(2).says("like acme/shop");
    assert_eq!(fixture.git(&["status", "--porcelain"]), "");

    let args =
        ["-t", "slack-triage", "--repo", "acme/web", "--repo", "acme/api", "--channel", "oops"];
    init(&args).exits(0).says("README.md is kept");
    assert_eq!(fixture.read("README.md"), "# Sample\n");
    let settings = fixture.read("bot/agent.toml");
    assert_contains(&settings, r#"repos = ["acme/web", "acme/api"]"#);
    assert_eq!(settings.matches(r##"channels = ["#oops"]"##).count(), 3);
    assert_contains(&fixture.read(".github/workflows/evals.yml"), "drover eval");
    fixture.command(&["validate"]).finish().exits(0);

    init(&[]).exits(2).says("bot exists already");
    assert_eq!(fixture.read("bot/agent.toml"), settings);
}

#[test]
fn an_automation_becomes_a_project_that_deploys_under_its_name() {
    let server = Server::start(Fixture::new([]));
    let bot =
        json!({"name": "alerts", "instructions": "Be brief.", "triggers": [{"on": "webhook"}]});
    server.admin().post("/v1/automations", bot).is(201);
    server.cli(&["init", "copy", "--from", "absent"]).finish().exits(2);
    assert!(!server.repo.join("copy").exists());

    server.cli(&["init", "copy", "--from", "automation:alerts"]).finish().exits(0);
    assert_eq!(server.read("copy/bot/instructions.md").trim(), "Be brief.");
    // Its one case is a blank, which must not pass for a test.
    server.cli(&["eval", "--dir", "copy"]).finish().exits(1);
    server.write("copy/bot/instructions.md", "Be thorough.\n");
    server.cli(&["deploy", "--dir", "copy"]).finish().exits(0);
    let saved = server.admin().get("/v1/automations/alerts").is(200);
    assert_eq!((&saved["revision"], &saved["triggers"][0]["on"]), (&json!(2), &json!("webhook")));
}
