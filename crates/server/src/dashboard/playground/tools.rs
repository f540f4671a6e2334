//! Calls one of the bot's tools, with no model.

use askama::Template;
use axum::extract::State;
use drover_bot::manifest::{Approval, Effect, ToolManifest};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::chat::{Listed, recent};
use super::{Frame, visitor};
use crate::app::App;
use crate::bots::tools::{self, Call};
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, page, show};
use crate::error::ApiError;
use crate::extract::{Json, Path};

#[derive(Template)]
#[template(path = "playground/tools.html")]
struct List {
    viewer: Viewer,
    tools: Vec<ToolManifest>,
    frame: Frame,
}

#[derive(Template)]
#[template(path = "playground/tool.html")]
struct Tool<'a> {
    viewer: &'a Viewer,
    tool: ToolManifest,
    frame: Frame,
    sessions: Vec<Listed>,
    form: &'a Form,
    outcome: Option<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    is_error: bool,
    stubbed: bool,
    result: Value,
    duration_ms: u64,
}

pub(super) async fn list(State(app): State<App>, viewer: Viewer) -> Reply {
    let frame = Frame::of(&app, &viewer).await?;
    let tools = frame.bot.manifest.tools.iter().filter(|tool| !tool.is_hidden).cloned().collect();
    page(&List { viewer, tools, frame })
}

pub(super) async fn show(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
) -> Reply {
    let frame = Frame::of(&app, &viewer).await?;
    let tool = tools::find(&frame.bot, &name)?.clone();
    let form = &Form::default().with("input", format!("{:#}", example(&tool.input_schema)));
    let sessions = recent(&app, &viewer).await?;
    page(&Tool { viewer: &viewer, tool, frame, sessions, form, outcome: None })
}

pub(super) async fn call(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let frame = Frame::of(&app, &viewer).await?;
    let tool = tools::find(&frame.bot, &name)?.clone();
    let mut outcome = None;
    // As it was typed, so that an error's line and column are the field's.
    match form.optional("input").map(|_| serde_json::from_str(form.get("input"))).transpose() {
        Err(cause) => form.refuse("input", format!("That is not JSON: {cause}.")),
        Ok(input) => {
            let call = Call { input, session_id: form.optional("session"), ..Call::default() };
            let visitor = visitor(&app, &viewer, &name).await?;
            match tools::call(State(app.clone()), visitor, Ok(Some(Json(call)))).await {
                Ok(Json(it)) => {
                    outcome = Some(Outcome::deserialize(it).map_err(ApiError::internal)?);
                }
                Err(refusal) => {
                    let field = match refusal.name {
                        Some("invalid_tool_input") => "input",
                        Some("session_busy" | "session_not_found") => "session",
                        _ => "",
                    };
                    form.refuse_with(field, refusal)?;
                }
            }
        }
    }
    let (sessions, form) = (recent(&app, &viewer).await?, &form);
    form_page(&Tool { viewer: &viewer, tool, frame, sessions, form, outcome }, form)
}

pub(super) fn address(name: &str) -> String {
    format!("/playground/tools/{}", show::segment(name))
}

fn tags(tool: &ToolManifest) -> Vec<&'static str> {
    let effect = match tool.effect {
        Some(Effect::Read) => "Reads",
        Some(Effect::Write | Effect::Idempotent) => "Writes",
        Some(Effect::Dynamic) => "May write",
        None => "Declares no effect",
    };
    let approval = match tool.needs_approval {
        Approval::Never => None,
        Approval::Always => Some("Needs approval"),
        Approval::Dynamic => Some("May need approval"),
    };
    let place = tool.script.as_ref().map(|_| "Runs only in a workspace");
    [Some(effect), approval, place].into_iter().flatten().collect()
}

/// A value to fill in, with the fields that the schema requires.
fn example(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema.get("const")).or(schema["enum"].get(0)) {
        return given.clone();
    }
    match schema["type"].as_str() {
        Some("string") => json!(""),
        Some("number" | "integer") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        _ => {
            let required = schema["required"].as_array().into_iter().flatten();
            let field = |name: &str| (name.to_owned(), example(&schema["properties"][name]));
            required.filter_map(Value::as_str).map(field).collect::<Map<_, _>>().into()
        }
    }
}

impl Tool<'_> {
    fn schema(&self) -> String {
        format!("{:#}", self.tool.input_schema)
    }
}

impl Outcome {
    fn text(&self) -> String {
        self.result.as_str().map_or_else(|| format!("{:#}", self.result), str::to_owned)
    }
}
