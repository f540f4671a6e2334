//! Whether a model answers. The test is a small run, so that it is metered like any other.

use std::time::Duration;

use axum::extract::State;
use drover_protocol::{AgentId, Limits, Outcome, Part, RunOptions};
use drover_store::{NewCloudAgent, NewRun};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Admin;
use crate::error::{ApiError, Code};
use crate::extract::Json;
use crate::routes::Routes;

const LIMITS: Limits =
    Limits { timeout_ms: Some(30_000), max_cost_usd: None, max_tokens: Some(8000) };
/// With the time that the run may spend in the queue.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(test_model))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestModel {
    /// The default if it is absent.
    pub model: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModelTest {
    pub answer: String,
    /// The agent that asked.
    #[schema(value_type = String)]
    pub agent_id: AgentId,
}

/// Ask a model for one word
#[utoipa::path(post, path = "/v1/model-tests", tag = "admin", request_body = TestModel,
    responses((status = 200, body = ModelTest)))]
pub(crate) async fn test_model(
    State(app): State<App>,
    Admin(caller): Admin,
    Json(TestModel { model }): Json<TestModel>,
) -> Result<Json<ModelTest>, ApiError> {
    let options = RunOptions {
        model,
        limits: LIMITS,
        source: caller.source,
        tools: Some(Vec::new()),
        system_prompt: Some("This is a test of the connection.".to_owned()),
        ..RunOptions::default()
    };
    let agent_id = AgentId::generate();
    let agent = NewCloudAgent {
        id: agent_id.clone(),
        name: "Test a model".to_owned(),
        owner: caller.user.id,
        bot: None,
        spec: Default::default(),
        confidential: Default::default(),
    };
    let prompt = vec![Part::text("Answer with the one word: ready")];
    let run = app.engine.create(agent, NewRun { prompt, options, ..NewRun::default() }).await?;
    let Ok(outcome) = tokio::time::timeout(LONGEST_WAIT, app.outcome(&run.id)).await else {
        app.cancel_all(&[(agent_id, run.id.clone())]).await;
        let help = "Try again when fewer runs are waiting.".to_owned();
        return Err(ApiError::new(Code::Conflict, "the test did not get its turn").with_help(help));
    };
    match outcome? {
        Outcome::Finished { answer } => Ok(Json(ModelTest { answer, agent_id })),
        Outcome::Error(failure) => {
            Err(ApiError::new(Code::UpstreamError, failure.message).with_help(failure.help))
        }
        Outcome::Cancelled => Err(ApiError::new(Code::Conflict, "the test was cancelled")),
    }
}
