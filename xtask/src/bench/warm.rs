//! How soon an agent starts in a large repository whose environment is already built.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Target::AtMost;
use super::server::Server;
use super::{Figure, millis};
use crate::succeed;

const FILES: usize = 50_000;
const CLONES: usize = 3;
const RUNS: usize = 11;

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let source = scratch.join("source");
    make_repository(&source)?;
    let url = format!("file://{}", source.display());
    let clones = (0..CLONES).map(|number| {
        let began = Instant::now();
        succeed(git(scratch).args(["clone", "--quiet", &url, &format!("clone-{number}")]))?;
        Ok([millis(began.elapsed())])
    });
    let clones = clones.collect::<Result<Vec<_>>>()?;
    let mut figures = Figure::all([("git clone of 50,000 files", "ms", None)], &clones);

    let model = ScriptedModel::respond_with(|request| match request.tool_results().len() {
        0 => Step::shell("cat installed 499/99"),
        _ => Step::text("done"),
    });
    let settings = format!("file_repos = [{scratch:?}]\n[environments.default]\ndisk = \"fast\"");
    let server = Server::start(binary, &scratch.join("home"), &model, &settings)?;
    let start = || -> Result<[f64; 1]> {
        let (earlier, began) = (model.requests().len(), Instant::now());
        let run = server.create(&json!({"prompt": {"text": "go"}, "repos": [{"url": url}]}))?;
        if earlier > 0 {
            model.wait_for_requests(earlier + 1);
        }
        server.wait_until_finished(&run)?;
        let requests = model.requests();
        let seen = requests.last().context("no request arrived")?.tool_results();
        ensure!(seen == ["yes\nfile 49999"], "the workspace is not whole: {seen:?}");
        Ok([millis(requests[earlier].at - began)])
    };
    // The first builds the environment.
    start()?;
    succeed(&mut Command::new("sync"))?;
    let starts = (0..RUNS).map(|_| start()).collect::<Result<Vec<_>>>()?;
    let target = Some(AtMost(figures[0].median() / 100.0));
    figures.extend(Figure::all([("Create to first request, warm", "ms", target)], &starts));
    Ok(figures)
}

fn make_repository(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join(".cursor"))?;
    fs::write(folder.join(".cursor/environment.json"), r#"{"install": "echo yes > installed"}"#)?;
    fs::write(folder.join(".gitignore"), "installed\n")?;
    for number in 0..FILES {
        let parent = folder.join((number / 100).to_string());
        fs::create_dir_all(&parent)?;
        fs::write(parent.join((number % 100).to_string()), format!("file {number}\n"))?;
    }
    commit_all(folder)
}

pub(super) fn commit_all(folder: &Path) -> Result<()> {
    succeed(git(folder).args(["init", "--quiet"]))?;
    succeed(git(folder).args(["add", "."]))?;
    succeed(git(folder).args(["commit", "--quiet", "--message=Files"]))?;
    succeed(git(folder).args(["repack", "-adq"]))
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    let settings = ["user.name=Bench", "user.email=bench@example.com", "gc.auto=0"];
    git.current_dir(folder).args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    git
}
