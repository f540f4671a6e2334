//! Journeys through the dashboard in Chromium. Each test sets the scene for a script beside it.

mod agents;
mod automations;
mod playground;
mod shell;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{ADMIN_KEY, Server};

/// Runs `NAME.mjs`, which gets `given`.
#[track_caller]
pub(super) fn browse(server: &Server, name: &str, given: Value) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/dashboard/e2e_dashboard");
    let mut node = Command::new("node");
    node.arg(folder.join(format!("{name}.mjs"))).env("GIVEN", given.to_string());
    let output = node.env("DROVER_URL", &server.url).env("DROVER_API_KEY", ADMIN_KEY).output();
    let output = output.expect("node is not on PATH");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    print!("{printed}");
}
