//! Managing automations: their definitions, scopes and drafts; linked accounts; usage.

mod accounts;
mod definitions;
mod drafts;
mod folders;
mod scopes;
mod usage;

use serde_json::{Value, json};

use crate::support::{Client, Finished, Launch, Server, Started};

const ALL: &str = "/v1/automations";

fn at(below: &str) -> String {
    format!("{ALL}/{below}")
}

/// The body for a bot that its webhook wakes, with `fields` laid over it.
fn bot(name: &str, fields: Value) -> Value {
    let mut body =
        json!({"name": name, "instructions": "Say hello.\n", "triggers": [{"on": "webhook"}]});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

#[track_caller]
fn drover(server: &Server, line: &str) -> Finished {
    server.cli(&line.split(' ').collect::<Vec<_>>()).finish()
}

/// One field of each of a list's items.
#[track_caller]
fn column(client: &Client, path: &str, field: &str) -> Vec<Value> {
    let page = client.get(path).is(200);
    page["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn run_now(client: &Client, name: &str) -> Started {
    let delivery = client.post(&at(&format!("{name}/runs")), json!({})).is(202);
    let id = |key| delivery["bots"][0][key].as_str().unwrap_or_else(|| panic!("{delivery}")).into();
    Started { agent: id("agentId"), run: id("runId") }
}

/// The status with which the bot's webhook answers that key.
#[track_caller]
fn call_webhook(server: &Server, name: &str, key: &Value) -> u16 {
    server.client(key.as_str().unwrap()).post(&format!("/hooks/bots/{name}"), json!({})).status
}

/// Whether the server's database or any of its files holds `text` as it is.
fn is_on_disk(server: &Server, text: &str) -> bool {
    fn holds(path: &std::path::Path, text: &str) -> bool {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
            Err(_) if !path.is_file() => false,
            Err(_) => {
                std::fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text))
            }
        }
    }
    server.database_holds(text) || holds(&server.drover_home, text)
}
