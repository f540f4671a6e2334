//! `/bots/{name}/v1/dev/evals`: the evals of the folder that `drover dev` serves, as it is now.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use drover_automation::Mode;
use drover_evals::cases::{CaseResult, EvalError, Options, Replies, Suite};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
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
        .layer(Extension(Runs::default()))
}

/// The oldest first. They last as long as the process.
#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<Run>>>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    run_id: String,
    status: Status,
    started_at: Timestamp,
    total: usize,
    summary: Value,
    error: Option<String>,
    #[serde(skip)]
    results: Vec<Value>,
    #[serde(skip)]
    cancel: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Status {
    Running,
    Passed,
    Failed,
    Cancelled,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Start {
    filter_ids: Vec<String>,
    tags: Vec<String>,
    timeout_ms: Option<std::num::NonZeroU64>,
    /// Whether the results keep their turns.
    verbose: bool,
    replay: bool,
}

impl Runs {
    fn lock(&self) -> MutexGuard<'_, Vec<Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, id: &str, act: impl FnOnce(&mut Run) -> T) -> Result<T, Refusal> {
        let done = self.lock().iter_mut().find(|run| run.run_id == id).map(act);
        done.ok_or_else(|| Refusal::new(Code::NotFound, "run_not_found", "there is no such run"))
    }
}

async fn open(app: &App, visitor: &Visitor, replies: Replies) -> Result<Suite, Refusal> {
    let folder = visitor.bot.folder.as_ref().filter(|_| app.automations.mode() == Mode::Dev);
    let absent = || Refusal::new(Code::NotFound, "not_found", "only `drover dev` runs evals");
    Ok(Suite::open(Path::new(folder.ok_or_else(absent)?), app.config().clone(), replies).await?)
}

async fn list_cases(State(app): State<App>, visitor: Visitor) -> Reply {
    let cases = match open(&app, &visitor, Replies::Replayed).await?.select(&[], &[]) {
        Err(EvalError::NoEvals(_)) => Vec::new(),
        cases => cases?,
    };
    Ok(Json(json!({ "ok": true, "evals": cases })))
}

async fn start(
    State(app): State<App>,
    Extension(runs): Extension<Runs>,
    visitor: Visitor,
    Json(asked): Json<Start>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let replies = if asked.replay { Replies::Replayed } else { Replies::Live };
    let suite = open(&app, &visitor, replies).await?;
    let cases = suite.select(&asked.filter_ids, &asked.tags)?;
    let (id, cancel) = (uuid::Uuid::now_v7().to_string(), app.draining.child_token());
    let run = Run {
        run_id: id.clone(),
        status: Status::Running,
        started_at: Timestamp::now(),
        total: cases.len(),
        summary: Value::Null,
        error: None,
        results: Vec::new(),
        cancel: cancel.clone(),
    };
    let reply = described(&run);
    {
        let mut all = runs.lock();
        if all.iter().any(|run| run.status == Status::Running) {
            return Err(Refusal::new(Code::Conflict, "eval_running", "evals are running already"));
        }
        let surplus = (all.len() + 1).saturating_sub(RUNS_KEPT);
        all.drain(..surplus);
        all.push(run);
    }
    tokio::spawn(async move {
        let timeout = asked.timeout_ms.map(|it| std::time::Duration::from_millis(it.get()));
        let watch = |result: &CaseResult| {
            let mut result = json!(result);
            if let Some(fields) = result.as_object_mut().filter(|_| !asked.verbose) {
                fields.shift_remove("turns");
            }
            let _ = runs.with(&id, |run| run.results.push(result));
        };
        let options = Options { timeout, ..Options::default() };
        let ended = suite.run(&cases, &options, &watch, &cancel).await;
        let _ = runs.with(&id, |run| {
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

async fn list_runs(Extension(runs): Extension<Runs>, _: Visitor) -> Reply {
    Ok(Json(json!({ "ok": true, "runs": runs.lock().iter().rev().collect::<Vec<_>>() })))
}

async fn show(Extension(runs): Extension<Runs>, visitor: Visitor) -> Reply {
    runs.with(&visitor.id, |run| Json(described(run)))
}

async fn cancel(Extension(runs): Extension<Runs>, visitor: Visitor) -> Reply {
    runs.with(&visitor.id, |run| {
        run.cancel.cancel();
        Json(described(run))
    })
}

fn described(run: &Run) -> Value {
    let mut fields = json!(run);
    (fields["ok"], fields["results"]) = (true.into(), run.results.clone().into());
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
