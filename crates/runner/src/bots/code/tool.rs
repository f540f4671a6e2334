//! One of a folder's tools, as the gate sees it.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use drover_agent::{Action, CallContext, Halt, Tool, ToolError};
use drover_bot::manifest::{Effect, ToolManifest};
use drover_bot::{
    Callbacks, Confinement, Content, Failure, Host, NoCallbacks, ToolCall, ToolOutcome,
};
use drover_protocol::{CallStatus, Detail, EventBody, Part, ToolResult, ToolSpec};
use drover_sandbox::Command;
use serde_json::{Value, json};

use super::shelf::script_path;
use super::{Code, ToolCaller};

use crate::lock;

const MAX_SCRIPT_OUTPUT_BYTES: usize = 1 << 20;
const MAX_IMAGES: usize = 16;

pub(super) struct FolderTool {
    pub(super) code: Arc<Code>,
    pub(super) manifest: ToolManifest,
}

/// Notes the hosts that were refused during a call.
struct Watched {
    callbacks: Arc<dyn Callbacks>,
    refused: Mutex<Vec<(String, u16)>>,
}

#[async_trait]
impl Callbacks for Watched {
    async fn call(&self, method: &str, params: Value) -> Result<Value, Failure> {
        self.callbacks.call(method, params).await
    }

    fn refused(&self, host: &str, port: u16) {
        lock(&self.refused).push((host.to_owned(), port));
    }
}

#[async_trait]
impl Tool for FolderTool {
    fn spec(&self) -> ToolSpec {
        let ToolManifest { origin, description, input_schema, .. } = self.manifest.clone();
        ToolSpec { name: origin.name, description, parameters: input_schema }
    }

    fn is_read_only(&self) -> bool {
        self.manifest.effect == Some(Effect::Read)
    }

    fn is_resumable(&self) -> bool {
        matches!(self.manifest.effect, Some(Effect::Read | Effect::Idempotent))
    }

    async fn needs_approval(&self, arguments: &Value) -> Result<bool, ToolError> {
        let judged = self.code.guarded().judge(&self.manifest, arguments).await;
        Ok(judged.map_err(failed)?.needs_approval)
    }

    fn actions(&self, arguments: &Value) -> Result<Vec<Action>, ToolError> {
        let invalid = || ToolError::Failed("The arguments must be a JSON object.".to_owned());
        arguments.as_object().map(|_| Vec::new()).ok_or_else(invalid)
    }

    async fn call(
        &self,
        input: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let calling = context.cancel().run_until_cancelled(self.make_call(input, context));
        calling.await.unwrap_or(Err(Halt::Cancelled.into()))
    }
}

impl FolderTool {
    async fn make_call(
        &self,
        input: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let code = &self.code;
        let (host, stub) = match &code.isolated {
            None => (&code.declared, false),
            Some(isolated) => {
                match isolated.judge(&self.manifest, input).await.map_err(failed)?.effect {
                    Some(Effect::Read) => (&code.declared, false),
                    effect => (isolated, effect.is_some()),
                }
            }
        };
        let has_script = self.manifest.script.is_some();
        // Of a script's call, the bot's process only checks the input.
        let outcome = self.ask(host, input, stub || has_script, context).await;
        Ok(match outcome {
            _ if outcome.is_error => into_result(outcome),
            _ if stub => into_result(outcome).with_detail(Detail::Stubbed),
            _ if has_script => self.run_script(input, context).await?,
            _ => into_result(outcome),
        })
    }

    async fn ask(
        &self,
        host: &Arc<Host>,
        input: &Value,
        stub: bool,
        context: &CallContext<'_>,
    ) -> ToolOutcome {
        let Code { job, duty, services, session, declared, .. } = &*self.code;
        let is_isolated = !Arc::ptr_eq(host, declared);
        let name = self.manifest.origin.name.clone();
        let caller = || ToolCaller {
            server: self.code.server.clone(),
            bot: duty.bot.clone(),
            assignment: duty.assignment.clone(),
            agent: job.run.agent_id.clone(),
            run: job.run.id.clone(),
            owner: job.cloud.owner,
            tool: name.clone(),
            call_id: context.id().clone(),
            serial: context.serial(),
            log: job.log.clone(),
            confinement: if is_isolated { Confinement::Isolated } else { Confinement::Declared },
        };
        let callbacks =
            services.as_ref().map_or(Arc::new(NoCallbacks) as _, |it| it.for_tool(caller()));
        let watched = Arc::new(Watched { callbacks, refused: Mutex::default() });
        let approved_by = context.approval().map(|decision| {
            json!({"authenticator": "drover", "principalType": "user", "principalId": decision.note})
        });
        let (call_id, session) = (context.id().to_string(), session.clone());
        let call = ToolCall { name, input: input.clone(), call_id, session, approved_by, stub };
        let outcome = host.call_tool(call, watched.clone()).await;

        // The usual process also serves other runs, whose refusals are not this one's.
        let refused = lock(&watched.refused).split_off(0);
        for (host, port) in refused.into_iter().filter(|_| is_isolated) {
            let reason = format!(
                "`{}` tried to reach {host}:{port}. While writes are captured, only a tool with \
                 `effect: \"read\"` has the network.",
                self.manifest.origin.name
            );
            context.attach(EventBody::ConnectionRefused { host, port, reason });
        }
        outcome
    }

    async fn run_script(
        &self,
        input: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let (command, input) = (Command::new(script_path(&self.manifest)), format!("{input}\n"));
        let running = context.sandbox().output(command, input.as_bytes(), MAX_SCRIPT_OUTPUT_BYTES);
        let limit = self.code.duty.bot.tool_timeout();
        let Ok(output) = tokio::time::timeout(limit, running).await else {
            let text = format!("The script was ended after {limit:?}.");
            return Ok(ToolResult::new(CallStatus::TimedOut, text));
        };
        let output = output?;
        let [printed, errors] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Ok(match output.exit.success() {
            _ if output.truncated => {
                ToolResult::failed("The script was ended: it printed over 1 MiB.")
            }
            true => ToolResult::succeeded(printed.trim_end()),
            false => {
                ToolResult::failed(format!("The script failed.\n{printed}{errors}").trim_end())
            }
        })
    }
}

fn failed(error: drover_bot::HostError) -> ToolError {
    ToolError::Failed(format!("The tool failed: {error}."))
}

/// The gate bounds each text, so they become one.
fn into_result(outcome: ToolOutcome) -> ToolResult {
    let status = if outcome.is_error { CallStatus::Failed } else { CallStatus::Succeeded };
    let mut result = ToolResult::new(status, outcome.text());
    let images = outcome.content.into_iter().filter_map(|part| match part {
        Content::Image { data, .. } => Some(image(&data)),
        Content::Text { .. } => None,
    });
    result.content.extend(images.take(MAX_IMAGES));
    result
}

fn image(data: &str) -> Part {
    let left_out = |error| Part::text(format!("[Left out: {error}.]"));
    crate::image_part(data).unwrap_or_else(left_out)
}
