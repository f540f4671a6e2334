//! Who sees which secret, from a run's start to its commit.

use drover_testkit::Step;
use serde_json::json;

use super::{replayable, work_on};
use crate::support::{Client, Fixture, Server, assert_contains};

const RUNTIME: &str = "runtime-MARKER-4f1c9a";
const BUILD: &str = "build-MARKER-77e02b";

#[track_caller]
fn set(client: &Client, name: &str, kind: &str, value: &str) {
    let secret = json!({"value": value, "kind": kind, "scope": "team"});
    client.send("PUT", &format!("/v1/secrets/{name}"), &secret.to_string()).is(200);
}

#[test]
fn a_runtime_secret_works_in_commands_and_shows_nowhere() {
    let fixture = replayable([
        Step::shell(
            "echo \"$PLAIN ${#TOKEN} $TOKEN [$ONLY_BUILD] $(cat built)\"; echo $TOKEN | base64",
        ),
        Step::shell(
            "echo \"key=$TOKEN\" > settings; git add settings; git commit -qm \"Use $TOKEN\"",
        ),
        Step::text(format!("It is {RUNTIME}.")),
    ]);
    fixture
        .set_repository_file("environment.json", json!({"install": "echo ${#ONLY_BUILD} > built"}));
    fixture.write(".gitignore", "built\n");
    let mut server = Server::start(fixture);
    let (admin, remote) = (server.admin(), server.remote("shop"));
    set(&admin, "PLAIN", "variable", "visible-value");
    set(&admin, "TOKEN", "runtime", RUNTIME);
    set(&admin, "ONLY_BUILD", "build", BUILD);
    let started = work_on(&admin, &remote);
    let streamed: Vec<_> = admin.stream(&started.stream_path(), None).collect();
    let run = admin.finish(&started);
    assert_eq!(run["result"], "It is [REDACTED].");

    let result = &server.last_request().tool_results()[0];
    assert_contains(
        result,
        &format!("visible-value {} [REDACTED] [] {}", RUNTIME.len(), BUILD.len()),
    );
    assert_eq!(result.matches("[REDACTED]").count(), 2, "{result}");
    let history = server.git_in(&remote, &["log", "--all", "--patch"]);
    assert_contains(&history, "key=[REDACTED]");
    assert_contains(&history, "Use [REDACTED]");

    admin.finish(&admin.follow_up(&started, &format!("Forget {RUNTIME}")));
    let requests: Vec<_> = server.model.requests().into_iter().map(|it| it.body).collect();
    let seen = format!("{streamed:?} {:?} {requests:?} {history}", admin.events(&started));
    let logged = server.stop().stderr;
    assert!(!seen.contains("MARKER") && !logged.contains("MARKER"), "{seen}\n{logged}");
    assert!(server.database_holds(&started.run) && !server.database_holds("MARKER"));
}

#[test]
fn a_requests_variables_reach_commands_and_are_stored_encrypted() {
    let mut server = Server::start(replayable([Step::shell("echo ${#GIVEN}")]));
    let body = json!({"prompt": {"text": "go"}, "envVars": {"GIVEN": RUNTIME}});
    let started = server.admin().create(body);
    server.admin().finish(&started);
    assert_eq!(server.last_request().tool_results(), [RUNTIME.len().to_string()]);
    server.stop();
    assert!(server.database_holds(&started.run) && !server.database_holds("MARKER"));
}

#[test]
fn a_value_stays_hidden_once_it_is_replaced_or_overruled() {
    let steps = ["echo $TOKEN > conf", "cat conf built | tee copy"].map(Step::shell);
    let fixture = Fixture::new([steps[0].clone(), Step::text("done"), steps[1].clone()]);
    fixture.set_repository_file("environment.json", json!({"install": "echo $NPM > built"}));
    fixture.write(".gitignore", "built\n");
    let server = Server::start(fixture);
    let (admin, remote) = (server.admin(), server.remote("shop"));
    set(&admin, "TOKEN", "runtime", RUNTIME);
    set(&admin, "NPM", "build", BUILD);
    admin.send("PUT", "/v1/secrets/NPM", r#"{"value": "the-users-own-value"}"#).is(200);
    let started = work_on(&admin, &remote);
    admin.finish(&started);
    set(&admin, "TOKEN", "runtime", "a-newer-secret-value");
    admin.finish(&admin.follow_up(&started, "again"));
    assert_eq!(server.last_request().tool_results()[1], "[REDACTED]\n[REDACTED]");
    assert!(!server.git_in(&remote, &["log", "--all", "--patch"]).contains("MARKER"));
}
