//! Bot folders on a server and under `drover dev`, and the API of their sessions.

mod deploys;
mod dev;
mod e2e_bots;
mod sessions;

use serde_json::{Value, json};

use crate::support::{Client, Finished, Fixture, Launch, Server, wait_until};

const API: &str = "/bots/helper/v1";

/// Writes a bot that needs no Node, and has a file beyond its instructions.
fn write_project(fixture: &Fixture, instructions: &str) {
    fixture.write("helper/bot/instructions.md", instructions);
    fixture.write("helper/bot/skills/tides.md", "---\ndescription: About tides\n---\nThey turn.\n");
}

#[track_caller]
fn deploy(server: &Server, args: &[&str]) -> Finished {
    server.cli(&["deploy", "--dir", "helper"]).args(args).finish()
}

/// A server on which `drover dev` runs in place of `drover serve`.
#[track_caller]
fn develop(fixture: Fixture, variables: &[(&str, &str)]) -> Server {
    let mut server = Server::stopped(fixture, "");
    let mut command = server.command(&["dev", "--listen", "0", "--dir"]);
    command.arg(server.repo.join("helper")).envs(variables.iter().copied());
    server.launch(command);
    server
}

struct Chat {
    client: Client,
    id: String,
    token: Value,
}

impl Chat {
    #[track_caller]
    fn open(client: &Client, body: Value) -> Self {
        let opened = client.post(&format!("{API}/session"), body).is(200);
        let id = opened["sessionId"].as_str().unwrap().to_owned();
        Self { client: client.clone(), id, token: opened["continuationToken"].clone() }
    }

    fn path(&self, below: &str) -> String {
        format!("{API}/session/{}{below}", self.id)
    }

    #[track_caller]
    fn say(&mut self, text: &str) {
        let body = json!({"continuationToken": self.token, "message": text});
        self.token = self.client.post(&self.path(""), body).is(200)["continuationToken"].take();
    }

    /// Its events, once that many turns have ended.
    #[track_caller]
    fn after(&self, turns: usize) -> Vec<Value> {
        let mut events = Vec::new();
        wait_until(&format!("{turns} turns have ended"), || {
            std::thread::sleep(std::time::Duration::from_millis(40));
            let text = self.client.get(&self.path("/events")).text;
            events = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            of_type(&events, "turn.completed").len() + of_type(&events, "turn.failed").len()
                >= turns
        });
        events
    }
}

/// The data of each.
fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["type"] == kind).map(|event| &event["data"]).collect()
}
