//! `drover bench`

mod cloud;
mod input;
mod limits;
mod outputs;
mod resuming;
mod secrecy;

use std::path::PathBuf;
use std::process::Command;

use drover_protocol::Api;
use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::{Value, json};

use crate::support::{Fixture, Launch};

/// A reply of 1000 tokens costs ten cents, whatever it was asked.
const PRICE: &str = "[models.\"lab/coder\"]\nprice = { input = 0.0, output = 100.0 }";
const SOLVE: &str = "echo 42 > answer";
const CHECK: &str = "grep -x 42 answer";

/// The model runs its prompt as a command, unless it is named `idle`.
fn obey(request: &Received) -> Step {
    let has_acted = !request.tool_results().is_empty() || request.body["model"] == "idle";
    let step = if has_acted { Step::text("done") } else { Step::shell(&request.user_texts()[0]) };
    step.with_usage(100, 1000)
}

fn with_model(respond: impl Fn(&Received) -> Step + Send + Sync + 'static) -> Fixture {
    let fixture = Fixture::with_model(ScriptedModel::respond_with(respond), Api::Chat);
    fixture.add_config(PRICE);
    fixture
}

/// A task that the model solves, with `fields` laid over it.
fn task(id: &str, fields: Value) -> Value {
    let mut task = json!({"id": id, "repo": "../repo", "prompt": SOLVE, "check": CHECK});
    task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    task
}

fn column(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[name].clone()).collect()
}

fn statuses(results: &Value) -> Value {
    column(&results["trials"], "status")
}

trait Benching {
    fn suite(&self, path: &str) -> PathBuf;
    fn set_tasks(&self, tasks: &[Value]);
    fn bench(&self, args: &[&str]) -> Command;
    fn results(&self, args: &[&str], exit: i32) -> Value;
    fn output(&self, path: &str) -> String;
    fn commit(&self, files: &[(&str, &str)]) -> String;
}

impl Benching for Fixture {
    /// In the tasks' folder, which is beside the repository.
    fn suite(&self, path: &str) -> PathBuf {
        self.root.join("suite").join(path)
    }

    fn set_tasks(&self, tasks: &[Value]) {
        let lines: String = tasks.iter().map(|task| format!("{task}\n")).collect();
        self.write(self.suite("tasks.jsonl"), lines);
    }

    fn bench(&self, args: &[&str]) -> Command {
        let mut command = self.command(&["bench", "../suite/tasks.jsonl"]);
        command.args(args);
        command
    }

    #[track_caller]
    fn results(&self, args: &[&str], exit: i32) -> Value {
        self.bench(args).arg("--json").finish().exits(exit).json()
    }

    #[track_caller]
    fn output(&self, path: &str) -> String {
        self.read(self.suite("tasks-results").join(path))
    }

    fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git(&["add", "."]);
        self.git(&["commit", "--quiet", "--message=More"]);
        self.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }
}
