//! What can be done to an agent from its page.

use axum::extract::State;
use drover_protocol::{AgentId, ApprovalId, RunId};
use serde_json::json;

use crate::app::{App, CloudAgent};
use crate::dashboard::{Form, Posted, Reply, Viewer};
use crate::error::{ApiError, Code};
use crate::extract::Path;
use crate::idempotency::Keyed;
use crate::wire::requests::CreateRun;
use crate::{launch, v1};

/// Follows up, or steers the run at work.
pub(super) async fn send(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let agent = app.agent(&viewer, &id).await?;
    if form.trimmed("message").is_empty() {
        form.refuse("message", "Write a message first.");
    } else if let Err(error) = deliver(&app, &viewer, &agent, &form).await {
        form.refuse_with("message", error)?;
    }
    if form.is_refused() {
        return super::conversation(&app, &viewer, &id, &form).await;
    }
    app.agent_changed(&id);
    back(&viewer, &id, "")
}

async fn deliver(
    app: &App,
    viewer: &Viewer,
    agent: &CloudAgent,
    form: &Form,
) -> Result<(), ApiError> {
    let body = json!({"prompt": {"text": form.get("message")}});
    let request = || Keyed::<CreateRun>::of_form(app, &viewer.path, form.get("once"), &body);
    if agent.record.status.has_ended() {
        let Keyed(run, idempotency) = request()?;
        match launch::follow_up(app, viewer, agent, run, idempotency).await {
            Err(error) if error.code == Code::AgentBusy => {}
            queued => return queued.map(drop),
        }
    }
    let Keyed(run, idempotency) = request()?;
    launch::steer(app, viewer, agent, run.into_steer()?, idempotency).await.map(drop)
}

/// The form names the run, so that a page that is behind cancels no later one.
pub(super) async fn cancel(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let run = Path((id.clone(), RunId::new(form.get("run"))));
    match v1::runs::cancel_run(State(app), viewer.caller.clone(), run).await {
        Err(error) if error.code == Code::RunNotCancellable => {
            back(&viewer, &id, "That run had already ended.")
        }
        cancelled => cancelled.and_then(|_| back(&viewer, &id, "")),
    }
}

pub(super) async fn archive(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let archived = !form.has("undo");
    v1::agents::set_archived(&app, &viewer, &id, archived).await?;
    back(&viewer, &id, if archived { "Archived." } else { "Taken out of the archive." })
}

pub(super) async fn answer(
    State(app): State<App>,
    Path((id, approval)): Path<(AgentId, ApprovalId)>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let allow = form.get("allow").parse().map_err(|_| ApiError::invalid("approve or deny"))?;
    let decided = v1::approvals::answer(&app, &viewer, approval, allow).await?;
    app.agent_changed(&id);
    let notice = match decided.decision.map(|decision| decision.allowed) {
        Some(true) if !allow => "It had already been approved.",
        Some(false) if allow => "It had already been denied, or had expired.",
        _ => "",
    };
    back(&viewer, &id, notice)
}

fn back(viewer: &Viewer, id: &AgentId, notice: &str) -> Reply {
    viewer.redirect(&format!("/agents/{id}"), notice)
}
