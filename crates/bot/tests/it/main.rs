#![cfg(test)]

mod filters;
mod folders;
mod forges;
mod schedules;
mod ticks;

use drover_protocol::Trigger;
use serde_json::Value;

fn trigger(fields: Value) -> Trigger {
    serde_json::from_value(fields).unwrap()
}
