//! The commands that work with a server, from a machine of the user's own.

mod attending;
mod doctor;
mod moving;
mod running;

use std::process::Command;

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{Finished, Fixture, Launch, Remote, Server};

/// `drover ARGS` with a home apart from the server's, and the same model.
fn command(server: &Server, args: &[&str]) -> Command {
    let home = server.root.join("laptop");
    if !home.exists() {
        server.write(home.join("config.toml"), server.config_without_cluster());
    }
    let mut command = server.cli(args);
    command.env("DROVER_HOME", home);
    command
}

#[track_caller]
fn drover(server: &Server, args: &[&str]) -> Finished {
    command(server, args).finish()
}

/// The result of `drover run --cloud ARGS`, which must end well.
#[track_caller]
fn run(server: &Server, args: &[&str]) -> Value {
    command(server, &["run", "--cloud", "--output-format=json"]).args(args).finish().exits(0).json()
}

#[track_caller]
fn detach(server: &Server, prompt: &str) -> String {
    drover(server, &["run", "--cloud", "--detach", prompt]).exits(0).stdout.trim().to_owned()
}

fn id_of(result: &Value) -> &str {
    result["session_id"].as_str().unwrap()
}

/// Commits what is there, and makes a remote that the checkout follows.
fn publish(fixture: &Fixture) -> Remote {
    let remote = fixture.remote("shop");
    fixture.git(&["remote", "add", "origin", &remote.url]);
    fixture.git(&["fetch", "--quiet", "origin"]);
    fixture.git(&["branch", "--quiet", "--set-upstream-to=origin/main"]);
    remote
}

/// A server whose repository has a hook that asks before each command.
fn asking_server(steps: impl IntoIterator<Item = Step>) -> Server {
    let server = Server::start(Fixture::new(steps));
    let hook = json!({"command": r#"echo '{"permission": "ask", "user_message": "Sure?"}'"#});
    let hooks = json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}});
    server.set_repository_file("hooks.json", hooks);
    publish(&server);
    server
}

fn last_user_texts(fixture: &Fixture) -> Vec<String> {
    fixture.model.requests().pop().unwrap().user_texts()
}

fn last_results(fixture: &Fixture) -> String {
    fixture.model.requests().pop().unwrap().tool_results().join("\n")
}
