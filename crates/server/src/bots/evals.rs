//! `/bots/{name}/v1/dev/evals`: the evals of the folder that `drover dev` serves, as it is now.

use std::path::Path;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use drover_automation::Mode;
use drover_evals::cases::{Case, CaseResult, EvalError, Options, Replies, Suite};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Refusal, Reply, Visitor};
use crate::app::App;
use crate::error::{ApiError, Code};
use crate::extract::Json;
use crate::routes::Routes;

const RUNS_KEPT: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}/v1/dev/evals", get(list_cases).post(start))
        .route("/bots/{name}/v1/dev/evals/runs", get(list_runs).post(start))
        .route("/bots/{name}/v1/dev/evals/runs/{id}", get(show))
        .route("/bots/{name}/v1/dev/evals/runs/{id}/cancel", post(cancel))
}

/// The oldest first. They last as long as the process.
#[derive(Default)]
pub(crate) struct Runs(watch::Sender<Vec<Run>>);

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    pub run_id: String,
    pub status: Status,
    pub started_at: Timestamp,
    total: usize,
    summary: Value,
    pub error: Option<String>,
    #[serde(skip)]
    pub is_replay: bool,
    #[serde(skip)]
    pub cases: Vec<Case>,
    /// In the order in which they ended.
    #[serde(skip)]
    pub results: Vec<Arc<CaseResult>>,
    #[serde(skip)]
    is_verbose: bool,
    #[serde(skip)]
    cancel: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Status {
    Running,
    Passed,
    Failed,
    Cancelled,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Start {
    pub filter_ids: Vec<String>,
    pub tags: Vec<String>,
    pub timeout_ms: Option<std::num::NonZeroU64>,
    /// Whether the results keep their turns.
    pub verbose: bool,
    pub replay: bool,
}

impl Runs {
    /// The newest first.
    pub(crate) fn all(&self) -> Vec<Run> {
        self.0.borrow().iter().rev().cloned().collect()
    }

    pub(crate) fn get(&self, id: &str) -> Result<Run, Refusal> {
        let run = self.0.borrow().iter().find(|run| run.run_id == id).cloned();
        run.ok_or_else(|| Refusal::new(Code::NotFound, "run_not_found", "there is no such run"))
    }

    /// It differs after each change, since only the newest run can change.
    pub(crate) fn version(&self) -> String {
        let of = |it: &Run| format!("{}-{}-{:?}", it.run_id, it.results.len(), it.status);
        self.0.borrow().last().map(of).unwrap_or_default()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Vec<Run>> {
        self.0.subscribe()
    }

    /// False while another is running.
    fn begin(&self, run: Run) -> bool {
        self.0.send_if_modified(|all| {
            let is_free = all.iter().all(|run| run.status != Status::Running);
            if is_free {
                all.drain(..(all.len() + 1).saturating_sub(RUNS_KEPT));
                all.push(run);
            }
            is_free
        })
    }

    fn change_newest(&self, change: impl FnOnce(&mut Run)) {
        self.0.send_modify(|all| {
            if let Some(run) = all.last_mut() {
                change(run);
            }
        });
    }
}

async fn open(app: &App, visitor: &Visitor, replies: Replies) -> Result<Suite, Refusal> {
    let folder = visitor.bot.folder.as_ref().filter(|_| app.automations.mode() == Mode::Dev);
    let absent = || Refusal::new(Code::NotFound, "not_found", "only `drover dev` runs evals");
    Ok(Suite::open(Path::new(folder.ok_or_else(absent)?), app.config().clone(), replies).await?)
}

pub(crate) async fn cases(app: &App, visitor: &Visitor) -> Result<Vec<Case>, Refusal> {
    match open(app, visitor, Replies::Replayed).await?.select(&[], &[]) {
        Err(EvalError::NoEvals(_)) => Ok(Vec::new()),
        cases => Ok(cases?),
    }
}

async fn list_cases(State(app): State<App>, visitor: Visitor) -> Reply {
    Ok(Json(json!({ "ok": true, "evals": cases(&app, &visitor).await? })))
}

pub(crate) async fn start(
    State(app): State<App>,
    visitor: Visitor,
    Json(asked): Json<Start>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let replies = if asked.replay { Replies::Replayed } else { Replies::Live };
    let suite = open(&app, &visitor, replies).await?;
    let cases = suite.select(&asked.filter_ids, &asked.tags)?;
    let cancel = app.draining.child_token();
    let run = Run {
        run_id: uuid::Uuid::now_v7().to_string(),
        status: Status::Running,
        started_at: Timestamp::now(),
        total: cases.len(),
        summary: Value::Null,
        error: None,
        is_replay: asked.replay,
        cases: cases.clone(),
        results: Vec::new(),
        is_verbose: asked.verbose,
        cancel: cancel.clone(),
    };
    let reply = described(&run);
    if !app.eval_runs.begin(run) {
        return Err(Refusal::new(Code::Conflict, "eval_running", "evals are running already"));
    }
    tokio::spawn(async move {
        let timeout = asked.timeout_ms.map(|it| std::time::Duration::from_millis(it.get()));
        let watch = |result: &CaseResult| {
            let turns = if asked.verbose { result.turns.clone() } else { Vec::new() };
            let result = Arc::new(CaseResult { turns, ..result.clone() });
            app.eval_runs.change_newest(|run| run.results.push(result));
        };
        let options = Options { timeout, ..Options::default() };
        let ended = suite.run(&cases, &options, &watch, &cancel).await;
        app.eval_runs.change_newest(|run| {
            run.status = match &ended {
                Ok(results) if results.summary.ok => Status::Passed,
                Ok(results) if results.summary.unfinished > 0 => Status::Cancelled,
                _ => Status::Failed,
            };
            (run.summary, run.error) = match ended {
                Ok(results) => (json!(results.summary), results.errors.into_iter().next()),
                Err(error) => (Value::Null, Some(error.to_string())),
            };
        });
    });
    Ok((StatusCode::ACCEPTED, Json(reply)))
}

async fn list_runs(State(app): State<App>, _: Visitor) -> Reply {
    Ok(Json(json!({ "ok": true, "runs": app.eval_runs.all() })))
}

async fn show(State(app): State<App>, visitor: Visitor) -> Reply {
    Ok(Json(described(&app.eval_runs.get(&visitor.id)?)))
}

pub(crate) async fn cancel(State(app): State<App>, visitor: Visitor) -> Reply {
    let run = app.eval_runs.get(&visitor.id)?;
    run.cancel.cancel();
    Ok(Json(described(&run)))
}

fn described(run: &Run) -> Value {
    let results = run.results.iter().map(|result| {
        let mut result = json!(**result);
        if let Some(fields) = result.as_object_mut().filter(|_| !run.is_verbose) {
            fields.shift_remove("turns");
        }
        result
    });
    let mut fields = json!(run);
    (fields["ok"], fields["results"]) = (true.into(), results.collect());
    fields
}

impl From<EvalError> for Refusal {
    fn from(error: EvalError) -> Self {
        let name = match error {
            EvalError::NoEvals(_) | EvalError::NoMatch { .. } => "no_matching_eval",
            _ => "invalid_evals",
        };
        Self { name: Some(name), error: ApiError::invalid(&error).with_help(error.help()) }
    }
}
