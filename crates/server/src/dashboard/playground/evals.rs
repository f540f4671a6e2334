//! Runs the bot's evals, and shows a case's transcript beside what it expected.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use drover_evals::cases::{Case, CaseResult, Check, Severity, Verdict};

use super::{Frame, visitor};
use crate::app::App;
use crate::bots::evals::{self, Run, Start, Status};
use crate::dashboard::deliveries::Write;
use crate::dashboard::transcript::Transcript;
use crate::dashboard::{Form, Html, Posted, Reply, Viewer, form_page, page, show, wording};
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path};

/// A label and its tone.
type Badge = (&'static str, &'static str);

#[derive(Template)]
#[template(path = "playground/evals.html")]
struct List<'a> {
    viewer: &'a Viewer,
    frame: Frame,
    cases: Vec<Case>,
    /// Why the cases cannot be read.
    trouble: Option<String>,
    runs: Vec<Run>,
    form: &'a Form,
}

#[derive(Template)]
#[template(path = "playground/run.html")]
struct RunPage {
    viewer: Viewer,
    frame: Frame,
    run: Run,
}

#[derive(Template)]
#[template(path = "playground/case.html")]
struct CasePage {
    viewer: Viewer,
    frame: Frame,
    run: Run,
    result: Arc<CaseResult>,
    transcript: Option<Html>,
    writes: Vec<Write>,
}

pub(super) async fn list(State(app): State<App>, viewer: Viewer) -> Reply {
    list_page(&app, &viewer, &Form::default()).await
}

async fn list_page(app: &App, viewer: &Viewer, form: &Form) -> Reply {
    let frame = Frame::of(app, viewer).await?;
    let (mut cases, trouble) = match evals::cases(app, &visitor(app, viewer, "").await?).await {
        Ok(cases) => (cases, None),
        Err(refusal) => (Vec::new(), Some(ApiError::from(refusal).message)),
    };
    cases.retain(|case| case.iteration == 1);
    form_page(&List { viewer, frame, cases, trouble, runs: app.eval_runs.all(), form }, form)
}

pub(super) async fn start(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let asked = Start {
        filter_ids: form.all("case").into_iter().map(str::to_owned).collect(),
        replay: form.has("replay"),
        verbose: true,
        ..Start::default()
    };
    match evals::start(State(app.clone()), visitor(&app, &viewer, "").await?, Json(asked)).await {
        Ok((_, Json(run))) => viewer.redirect(&address(run["runId"].as_str().unwrap_or("")), ""),
        Err(refusal) => {
            form.refuse_with("", refusal)?;
            list_page(&app, &viewer, &form).await
        }
    }
}

pub(super) async fn cancel(
    State(app): State<App>,
    Path(id): Path<String>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    evals::cancel(State(app.clone()), visitor(&app, &viewer, &id).await?).await?;
    viewer.redirect(&address(&id), "")
}

pub(super) async fn show_run(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<String>,
) -> Reply {
    let frame = Frame::of(&app, &viewer).await?;
    page(&RunPage { viewer, frame, run: app.eval_runs.get(&id)? })
}

pub(super) async fn show_case(
    State(app): State<App>,
    viewer: Viewer,
    Path((id, index)): Path<(String, usize)>,
) -> Reply {
    let (frame, run) = (Frame::of(&app, &viewer).await?, app.eval_runs.get(&id)?);
    let result = run.cases.get(index).and_then(|case| result_of(&run, case));
    let result = result.ok_or_else(|| ApiError::new(Code::NotFound, "that case has no result"))?;
    let transcript = Transcript::of_log(result.turns.iter().flat_map(|turn| &turn.log))?;
    let writes = result.turns.iter().flat_map(|turn| &turn.writes).map(Write::of).collect();
    page(&CasePage { viewer, frame, run, result, transcript, writes })
}

fn address(run: &str) -> String {
    format!("/playground/evals/{}", show::segment(run))
}

fn result_of(run: &Run, case: &Case) -> Option<Arc<CaseResult>> {
    run.results.iter().find(|result| result.case.id == case.id).cloned()
}

fn status(run: &Run) -> Badge {
    match run.status {
        Status::Running => ("Running", "live"),
        Status::Passed => ("Passed", "ok"),
        Status::Failed => ("Failed", "bad"),
        Status::Cancelled => ("Cancelled", ""),
    }
}

fn verdict(result: &CaseResult) -> Badge {
    match result.verdict {
        Verdict::Passed => ("Passed", "ok"),
        Verdict::Scored => ("Scored", "warn"),
        Verdict::Skipped => ("Skipped", ""),
        Verdict::Failed => ("Failed", "bad"),
    }
}

fn tally(run: &Run) -> String {
    let passed = run.results.iter().filter(|result| result.verdict == Verdict::Passed);
    format!("{} of {} passed", passed.count(), run.cases.len())
}

fn took(result: &CaseResult) -> String {
    show::duration(Duration::from_millis(result.duration_ms))
}

fn outcome(check: &Check) -> Badge {
    match check.severity {
        _ if !check.is_missed() => ("Met", "ok"),
        Severity::Gate => ("Missed", "bad"),
        Severity::AtLeast => ("Too low", "warn"),
        Severity::Soft => ("Missed, soft", ""),
    }
}

impl CasePage {
    /// Those that were missed come first.
    fn checks(&self) -> Vec<&Check> {
        let mut checks = Vec::from_iter(&self.result.checks);
        checks.sort_by_key(|check| !check.is_missed());
        checks
    }

    /// Where a check is written, and the score of one that has more to say than yes or no.
    fn details(&self, check: &Check) -> String {
        let line = check.line.map(|line| format!(":{line}")).unwrap_or_default();
        let score = match check.threshold {
            Some(threshold) => format!(" · scored {:.2}, needs {threshold}", check.score),
            None if check.score.fract() != 0.0 => format!(" · scored {:.2}", check.score),
            None => String::new(),
        };
        format!("{}{line}{score}", self.result.case.file)
    }
}
