//! `drover serve` as its clients and its operator see it.

mod access;
mod agents;
mod artifacts;
mod e2e_images;
mod e2e_openapi;
mod e2e_private;
mod e2e_stalls;
mod e2e_vm;
mod isolation;
mod operation;
mod refusals;
mod requests;
mod streams;
mod v0;
mod workspaces;

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{Fixture, Frame, Server};

/// The smallest file that passes for an image.
const GIF: &str = "GIF89a";
const GIF_BASE64: &str = "R0lGODlh";

fn serve(steps: impl IntoIterator<Item = Step>) -> Server {
    Server::start(Fixture::new(steps))
}

/// A body with a prompt, and `fields`.
fn asking(fields: Value) -> Value {
    let mut body = json!({"prompt": {"text": "Do it"}});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

/// One field of each of a list's items.
fn column(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// The text of the frames with this name, joined.
fn text(frames: &[Frame], event: &str) -> String {
    let frames = frames.iter().filter(|frame| frame.event == event);
    frames.map(|frame| frame.data["text"].as_str().unwrap()).collect()
}

fn names(frames: &[Frame]) -> Vec<&str> {
    frames.iter().map(|frame| frame.event.as_str()).collect()
}

impl Server {
    fn audited(&self) -> Vec<Value> {
        column(&self.admin().get("/v1/audit?limit=100").is(200)["items"], "action")
    }
}
