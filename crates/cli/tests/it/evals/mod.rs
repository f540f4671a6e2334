//! `drover eval`

mod e2e_bots;
mod fixtures;
mod recordings;
mod stopping;
mod written;

use drover_protocol::Api;
use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::{Value, json};

use crate::support::{Finished, Fixture, Launch};

const REVIEWER: &str = r#"
repos = ["acme/shop"]
extra_tools = ["review_pr"]
require = ["review_pr"]
triggers = [{ on = "github.pr_opened" }]
"#;

/// Each line of a message that is like `tool {"its": "input"}` is a call to make. Afterwards the
/// model repeats the last result. As a judge, it approves of work that says "good".
fn obey(request: &Received) -> Step {
    let said = request.user_texts().pop().unwrap();
    if request.system().starts_with("You grade") {
        let work = said.split("The work:").last().unwrap().split("The criterion:").next().unwrap();
        return Step::text(if work.contains("good") {
            "It is.\nVERDICT: yes"
        } else {
            "Poor.\nVERDICT: no"
        });
    }
    let call = |line: &str| {
        let (name, input) = line.trim().split_once(' ')?;
        Some((name.to_owned(), serde_json::from_str::<Value>(input).ok().filter(Value::is_object)?))
    };
    let made = request.history().iter().rev().take_while(|it| it["role"] != "user");
    let made = made.filter(|it| it["role"] == "tool").count();
    let mut calls: Vec<_> = said.lines().filter_map(call).collect();
    // A prompt may hold a pull request's description twice.
    calls.truncate(
        calls.iter().skip(1).position(|it| *it == calls[0]).map_or(usize::MAX, |it| it + 1),
    );
    match calls.into_iter().nth(made) {
        Some((name, input)) => Step::call(name, input),
        None if made > 0 => Step::text(request.tool_results().pop().unwrap()),
        None => Step::text(said),
    }
}

fn project(settings: &str, files: &[(&str, &str)]) -> Fixture {
    let fixture = Fixture::with_model(ScriptedModel::respond_with(obey), Api::Chat);
    fixture.write("bot/instructions.md", "Be brief.\n");
    fixture.write("bot/agent.toml", settings);
    files.iter().for_each(|(path, text)| fixture.write(path, text));
    fixture
}

#[track_caller]
fn eval(fixture: &Fixture, args: &[&str], exit: i32) -> Finished {
    fixture.command(&["eval"]).args(args).finish().exits(exit)
}

/// By id.
#[track_caller]
fn results(fixture: &Fixture, args: &[&str], exit: i32) -> Value {
    let all = eval(fixture, &[args, &["--json"]].concat(), exit).json();
    let all = all["results"].as_array().unwrap().iter();
    Value::Object(all.map(|it| (it["id"].as_str().unwrap().to_owned(), it.clone())).collect())
}

/// The names of the checks that scored nothing.
fn misses(result: &Value) -> Value {
    let checks = result["checks"].as_array().unwrap().iter();
    json!(checks.filter(|it| it["score"] == 0.0).map(|it| &it["name"]).collect::<Vec<_>>())
}
