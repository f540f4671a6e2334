//! What only Forgejo sends. The payload follows its source.

use drover_config::{Config, Home};
use drover_connectors::{Connectors, Envelope, Needs, Reading};
use drover_testkit::hosted::{Hosted, Status};
use serde_json::json;

#[tokio::test]
async fn a_failed_run_is_a_failed_check_of_the_pull_request() {
    let host = Hosted::gitea("acme/shop", &[("README.md", "# Shop\n")]);
    host.push("fix", "alice", &[("cart.rs", "one\n")]);
    host.open_pr("fix", "alice", "Fix the cart");
    let commit = host.head("fix").unwrap();
    for (name, run) in [("Docs / build (push)", 17), ("CI / test (push)", 7)] {
        let url = format!("/acme/shop/actions/runs/{run}/jobs/0");
        host.report(Status { url, ..Status::ended(&commit, None, name, false, None) });
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.toml"), host.settings()).unwrap();
    let config =
        Config::load_with(&Home::at(folder.path()), Hosted::VARIABLES.into_iter().collect());
    let connectors = Connectors::new(&config.unwrap());
    let forgejo = connectors.get("gitea").unwrap();

    let run = json!({
        "id": 90, "index_in_repo": 7, "workflow_id": "ci.yml", "commit_sha": commit,
        "status": "failure", "stopped": "2026-01-01T00:00:00Z",
        "repository": {"full_name": "acme/shop", "default_branch": "main"},
    });
    let payload = json!({"action": "failure", "run": run, "prior_status": "running"});
    let envelope =
        Envelope { id: "1".into(), event: "any".into(), payload: payload.to_string().into() };
    let Reading::Activity(mut activity) = forgejo.read(&envelope) else { panic!("it is ignored") };
    forgejo.complete(&mut activity, Needs::default()).await.unwrap();
    assert_eq!(activity.kinds, ["gitea.workflow_completed", "gitea.check_completed"]);
    assert_eq!(activity.facts["name"], "CI / test (push)");
    assert_eq!(activity.pull_request.unwrap().head_commit, commit);
}
