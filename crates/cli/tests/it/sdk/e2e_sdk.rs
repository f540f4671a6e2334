//! The TypeScript package: its own tests, and the examples as someone who installed it runs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Fixture, Launch, Server, assert_contains};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// Testing and packing both build the package, in one folder.
static BUILDING: Mutex<()> = Mutex::new(());

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// With no deadline, as the package's tests have their own.
#[track_caller]
fn npm_in_package(args: &[&str]) -> String {
    let _building = BUILDING.lock();
    let mut npm = Command::new("npm");
    npm.args(args).current_dir(in_checkout("packages/sdk")).env("DROVER_BIN", DROVER);
    let output = npm.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "npm {args:?} failed:\n{stdout}\n{stderr}");
    stdout
}

/// A project outside the checkout, with the examples and the package from its tarball.
fn install_examples(fixture: &Fixture) -> PathBuf {
    let project = fixture.root.join("project");
    fs::create_dir(&project).unwrap();
    let packed = npm_in_package(&["pack", "--pack-destination", project.to_str().unwrap()]);
    let tarball = format!("./{}", packed.lines().last().unwrap());
    fs::write(project.join("package.json"), r#"{"type": "module"}"#).unwrap();
    let mut npm = fixture.program("npm");
    npm.args(["install", "--offline", "--no-audit", "--no-update-notifier", &tarball]);
    npm.current_dir(&project).finish().exits(0);
    for example in ["prompt.ts", "transcript.ts", "models.ts", "cloud.ts"] {
        fs::copy(in_checkout("examples").join(example), project.join(example)).unwrap();
    }
    project
}

fn example(fixture: &Fixture, args: &[&str]) -> Command {
    let mut tsx = fixture.program("tsx");
    tsx.args(args).current_dir(install_examples(fixture)).env("DROVER_BIN", DROVER);
    tsx
}

#[test]
#[ignore = "needs Node and the package's development dependencies"]
fn the_packages_own_tests_pass() {
    assert_contains(&npm_in_package(&["test"]), "100 agents at once share one bridge");
}

#[test]
#[ignore = "needs Node and the package's development dependencies"]
fn the_wire_types_are_those_of_the_binary() {
    npm_in_package(&["run", "wire", "--", "--check"]);
}

#[test]
#[ignore = "needs Node and the package's development dependencies"]
fn the_examples_compile_against_the_packed_types() {
    let fixture = Fixture::new([]);
    let project = install_examples(&fixture);
    let modules = in_checkout("packages/sdk/node_modules");
    let options = json!({"strict": true, "noEmit": true, "module": "nodenext", "target": "es2022",
        "types": ["node"], "typeRoots": [modules.join("@types")]});
    fs::write(project.join("tsconfig.json"), json!({"compilerOptions": options}).to_string())
        .unwrap();
    let mut tsc = fixture.program(modules.join(".bin/tsc").to_str().unwrap());
    tsc.current_dir(project).finish().exits(0);
}

#[test]
#[ignore = "needs Node and tsx"]
fn one_prompt_on_a_local_tree() {
    let write = Step::call("write", json!({"path": "NOTES.md", "content": "Noted\n"}));
    let fixture = Fixture::new([write, Step::text("I wrote the notes.")]);
    let args = ["prompt.ts", fixture.repo.to_str().unwrap(), "Take notes"];
    // As the package finds it by default.
    let folder = Path::new(DROVER).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let ran = example(&fixture, &args).env_remove("DROVER_BIN").env("PATH", path).finish().exits(0);
    assert_contains(&ran.stdout, "I wrote the notes.\nlab/coder, 220 tokens");
    assert_eq!(fixture.read("NOTES.md"), "Noted\n");
}

#[test]
#[ignore = "needs Node and tsx"]
fn a_streamed_transcript() {
    let fixture =
        Fixture::new([Step::shell("cat README.md").with_text("Reading."), Step::text("Fine.")]);
    let args = ["transcript.ts", fixture.repo.to_str().unwrap(), "Look", "../repo/out.json"];
    let shown = example(&fixture, &args).finish().exits(0).stdout;
    let call = r#"[run_terminal_cmd {"command":"cat README.md"}: completed]"#;
    assert_contains(&shown, &format!("Reading.\n{call}\nFine.\nfinished"));
    let transcript: Value = serde_json::from_str(&fixture.read("out.json")).unwrap();
    let steps = &transcript["turns"][0]["turn"]["steps"];
    assert_contains(steps[1]["message"]["result"]["value"]["stdout"].as_str().unwrap(), "# Sample");
    assert_eq!(steps[2], json!({"type": "assistantMessage", "message": {"text": "Fine."}}));
}

#[test]
#[ignore = "needs Node and tsx"]
fn a_loop_over_models() {
    let model = ScriptedModel::respond_with(|request| match request.tool_results().len() {
        0 if request.body["model"] == "coder" => Step::shell("echo 42 > sum.txt"),
        0 => Step::shell("echo 41 > sum.txt"),
        _ => Step::text("done"),
    });
    let fixture = Fixture::with_model(model, Api::Chat);
    fixture.add_config("[models.\"lab/guesser\"]\nedit_tool = \"apply_patch\"");
    let report = example(&fixture, &["models.ts"]).finish().exits(0).stdout;
    assert_contains(&report, "lab/coder: pass, 220 tokens");
    assert_contains(&report, "lab/guesser: fail, 220 tokens");
    let requests = fixture.model.requests();
    assert_eq!(requests[0].body["tools"], requests[2].body["tools"]);
}

#[test]
#[ignore = "needs Node and tsx"]
fn parallel_cloud_tasks_report_their_branches() {
    const TASKS: [&str; 3] = ["apples", "pears", "plums"];
    let all_asked = std::sync::Barrier::new(TASKS.len());
    let model = ScriptedModel::respond_with(move |request| {
        if !request.tool_results().is_empty() {
            return Step::text("done");
        }
        all_asked.wait();
        let said = request.user_texts().concat();
        Step::shell(format!(
            "echo {} > fruit",
            TASKS.iter().find(|it| said.contains(**it)).unwrap()
        ))
    });
    let server = Server::start(Fixture::with_model(model, Api::Chat));
    let remote = server.remote("shop");
    let mut cloud = example(&server, &[&["cloud.ts", &remote.url][..], &TASKS].concat());
    cloud
        .env("DROVER_URL", &server.url)
        .env("DROVER_API_KEY", ADMIN_KEY)
        .env("DROVER_BIN", "/nowhere");
    let report = cloud.finish().exits(0).stdout;
    assert_eq!(report.lines().count(), TASKS.len());
    for (task, branch) in report.lines().map(|line| line.split_once(": ").unwrap()) {
        assert_eq!(server.git_in(&remote, &["show", &format!("{branch}:fruit")]).trim(), task);
    }
    assert_eq!(server.sources(), ["sdk"]);
}
