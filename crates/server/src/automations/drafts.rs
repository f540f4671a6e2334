//! Has the model draft an automation. It is an ordinary agent of the caller's, with no tools.

use axum::extract::State;
use drover_bot::{Bot, Problem, Problems, RegistryError, drafting};
use drover_protocol::{AgentId, BotScope, Limits, Outcome, Part, RunOptions};
use drover_store::{NewCloudAgent, NewRun, RunRecord, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::registry;
use super::wire::{Written, next_run};
use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::Json;
use crate::routes::Routes;
use crate::wire::check_length;
use crate::wire::objects::Time;

/// The first draft, and the chances to mend it.
const TRIES: usize = 3;
const LIMITS: Limits =
    Limits { timeout_ms: Some(300_000), max_cost_usd: None, max_tokens: Some(300_000) };

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(draft_automation))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DraftRequest {
    /// What the automation is to do, and when.
    pub description: String,
    /// What else the model should know, such as the caller's time zone and repository.
    #[serde(default)]
    pub context: String,
    /// The one that drafts.
    pub model: Option<String>,
    #[serde(default)]
    #[schema(value_type = String, pattern = "^(private|team_visible|team_owned)$")]
    pub scope: BotScope,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AutomationDraft {
    /// A body for `POST /v1/automations`, which has passed its checks.
    pub automation: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_run_at: Option<Time>,
    pub warnings: Vec<String>,
    /// The agent that drafted it.
    #[schema(value_type = String)]
    pub agent_id: AgentId,
}

/// Have the model draft an automation from a description. Nothing is saved
#[utoipa::path(post, path = "/v1/automation-drafts", tag = "automations",
    request_body = DraftRequest, responses((status = 200, body = AutomationDraft)))]
pub(crate) async fn draft_automation(
    State(app): State<App>,
    caller: Caller,
    Json(request): Json<DraftRequest>,
) -> Result<Json<AutomationDraft>, ApiError> {
    check_length("description", request.description.trim(), 1..=20_000)?;
    check_length("context", &request.context, 0..=50_000)?;
    drover_bot::may_create(&caller, request.scope)?;
    let options = RunOptions {
        model: request.model,
        limits: LIMITS,
        source: caller.source,
        tools: Some(Vec::new()),
        system_prompt: Some(drafting::guide()),
        ..RunOptions::default()
    };
    let saying = |text| NewRun {
        prompt: vec![Part::text(text)],
        options: options.clone(),
        ..NewRun::default()
    };
    let agent_id = AgentId::generate();
    let agent = NewCloudAgent {
        id: agent_id.clone(),
        name: "Draft an automation".to_owned(),
        owner: caller.user.id,
        bot: None,
        spec: Default::default(),
        confidential: Default::default(),
    };
    let first = saying(drafting::request(&request.description, &request.context));
    let mut run = app.engine.create(agent, first).await?;
    app.audit(&caller, "automation.draft", agent_id.as_str()).await;
    let mut tries = 1;
    let bot = loop {
        match judge(&app, &caller, request.scope, &answer(&app, &run).await?).await? {
            Ok(bot) => break bot,
            Err(problems) if tries == TRIES => return Err(problems.into()),
            Err(problems) => {
                run = app.engine.follow_up(&agent_id, saying(drafting::refusal(&problems))).await?;
                tries += 1;
            }
        }
    };
    let mut automation = Map::new();
    automation.insert("name".into(), bot.name.as_str().into());
    automation.insert("instructions".into(), bot.instructions.as_str().into());
    automation.extend(bot.fields());
    let (next_run_at, warnings) = (next_run(&bot), bot.warnings(app.engine.connectors()));
    Ok(Json(AutomationDraft { automation, next_run_at, warnings, agent_id }))
}

async fn answer(app: &App, run: &RunRecord) -> Result<String, ApiError> {
    match app.outcome(&run.id).await? {
        Outcome::Finished { answer } => Ok(answer),
        Outcome::Error(failure) => {
            let message = format!("the model gave no draft: {}", failure.message);
            Err(ApiError::new(Code::UpstreamError, message).with_help(failure.help))
        }
        Outcome::Cancelled => Err(ApiError::new(Code::Conflict, "the drafting was cancelled")),
    }
}

/// The inner error is what the model could mend.
async fn judge(
    app: &App,
    caller: &Caller,
    scope: BotScope,
    answer: &str,
) -> Result<Result<Bot, Problems>, ApiError> {
    let object = drafting::object_in(answer);
    if let Some(question) = object.as_ref().ok().and_then(|it| it.get("question")?.as_str()) {
        let message = format!("the description leaves something open: {question}");
        return Err(ApiError::invalid(message).with_help("Add that, and ask again.".to_owned()));
    }
    let bot = match object.and_then(|object| Written(object).read()) {
        Ok(submission) => submission.bot,
        Err(problems) => return Ok(Err(problems)),
    };
    match registry(app).check_new(caller, &bot, scope).await {
        Ok(()) => Ok(Ok(bot)),
        Err(RegistryError::Refused(problems)) => Ok(Err(problems)),
        Err(RegistryError::Store(taken @ StoreError::BotExists { .. })) => {
            Ok(Err(Problem::new("name", &taken).with_help(taken.help()).into()))
        }
        Err(error) => Err(error.into()),
    }
}
