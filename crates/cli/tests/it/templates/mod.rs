//! `drover init` and its templates, and the commands that replay what really happened.

mod e2e_bots;
mod forges;
mod history;
mod init;
mod replay;
mod trackers;

use std::process::Command;

use drover_testkit::{Received, Step};
use serde_json::{Value, json};

use crate::automations::Team;

const CART: &str = "src/cart.rs";

/// The calls that the model has made since it was last spoken to.
fn calls_made(request: &Received) -> usize {
    let turn = request.history().iter().rev().take_while(|it| it["role"] != "user");
    turn.filter(|it| it["role"] == "tool").count()
}

fn review(findings: &[(&str, u64, &str)]) -> Step {
    let comment =
        |(path, line, body): &(_, _, _)| json!({"path": path, "line": line, "body": body});
    let comments: Value = findings.iter().map(comment).collect();
    Step::call("review_pr", json!({"body": "Read it.", "comments": comments}))
}

/// Opens pull request 1, whose line 2 of [`CART`] is wrong.
fn open_fix(team: &Team) -> drover_testkit::github::Hook {
    let cart = "pub fn total(prices: &[u32]) -> u32 {\n    prices.iter().product()\n}\n";
    let _ = team.repo.push("fix", "alice", &[(CART, cart)]);
    team.repo.open_pr("fix", "alice", "Fix the total")
}

/// `drover ARGS` on a machine that has the server's settings.
fn drover(team: &Team, args: &[&str]) -> Command {
    let mut command = team.cli(args);
    command.envs(team.env.iter().cloned());
    command
}
