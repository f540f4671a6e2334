//! The one path from "the model asked for a tool" to "the tool ran": hooks, rules, approval.

mod approval;
mod classifier;
mod command_line;
mod rules;
mod wrappers;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use drover_protocol::{CallStatus, EventBody, Part, ToolResult};
use futures_util::future::join_all;
use serde_json::Value;

use crate::clip::clip;
use crate::consult::millis_since;
use crate::conversation::OpenCall;
use crate::hooks::{self, Objection};
use crate::toolbox::Toolbox;
use crate::{Action, Agent, CallContext, Halt, Tool, ToolError, guidance, subagents};

const MAX_PARALLEL_CALLS: usize = 8;
/// A backstop for tools that do not bound their own output.
const MAX_RESULT_BYTES: usize = 64 * 1024;
pub(crate) const CANCEL_GRACE: Duration = Duration::from_secs(2);

/// A call with valid arguments, as hooks and rules see it.
pub(crate) struct Proposal<'a> {
    pub(crate) call: &'a OpenCall,
    pub(crate) tool: &'a dyn Tool,
    pub(crate) arguments: Value,
    pub(crate) actions: Vec<Action>,
    /// What the tool wants stored with its result.
    attached: Mutex<Vec<EventBody>>,
}

impl Proposal<'_> {
    pub(crate) fn rewrite(&mut self, arguments: Value) -> Result<(), ToolError> {
        self.actions = self.tool.actions(&arguments)?;
        self.arguments = arguments;
        Ok(())
    }

    fn delegates(&self) -> bool {
        matches!(self.actions[..], [Action::Delegate { .. }])
    }

    /// Whether there is a record of how far the call got: a subagent's log, or the tool's own.
    fn can_resume(&self) -> bool {
        self.delegates() || self.tool.is_resumable()
    }
}

/// Gives every open call a result, in order. Neighbours that only read run at once.
pub(crate) async fn settle_calls(agent: &Agent) -> Result<(), Halt> {
    let calls = agent.journal.conversation().open_calls();
    let toolbox = agent.toolbox();
    let reads = |call: &OpenCall| {
        let tool = toolbox.get(&call.tool);
        tool.is_some_and(|tool| match tool.actions(&call.arguments).as_deref() {
            Ok([Action::Delegate { subagent, .. }]) => subagents::only_reads(agent, subagent),
            _ => tool.is_read_only(),
        })
    };
    let neighbours = calls.chunk_by(|first, second| reads(first) && reads(second));
    let batches: Vec<_> = neighbours.flat_map(|it| it.chunks(MAX_PARALLEL_CALLS)).collect();
    for batch in batches {
        let settled = join_all(batch.iter().map(|call| settle(agent, &toolbox, call))).await;
        settled.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

async fn settle(agent: &Agent, toolbox: &Toolbox, call: &OpenCall) -> Result<(), Halt> {
    if agent.cancel.is_cancelled() {
        return Err(Halt::Cancelled);
    }
    agent.wait_for_control().await?;
    let began = Instant::now();
    let mut events = Vec::new();
    let mut result = match propose(agent, toolbox, call) {
        // An earlier attempt began it, and nobody knows how far it got.
        Ok(proposal) if call.started_at.is_some() && !proposal.can_resume() => call.interrupted(),
        Err(_) if call.started_at.is_some() => call.interrupted(),
        Ok(mut proposal) => {
            let mut result = pass(agent, &mut proposal).await?;
            events.append(&mut crate::lock(&proposal.attached));
            events.extend(guidance::attach(agent, &proposal.actions, &mut result));
            result
        }
        Err(error) => into_result(Err(error))?,
    };

    agent.harness.sandboxes.egress().forget_answers();
    for notice in agent.harness.notices.take().into_iter().map(Part::text) {
        if !result.content.contains(&notice) {
            result.content.push(notice);
        }
    }
    if result.is_error() && result.status != CallStatus::Interrupted {
        let warning = agent.journal.conversation().repetition().warning(call);
        result.content.extend(warning.map(Part::text));
    }
    let (call_id, duration_ms) = (call.id.clone(), millis_since(began));
    events.push(EventBody::CallFinished { call_id, result, duration_ms });
    Ok(agent.journal.record(events).await?)
}

/// Whether an earlier attempt took the call past the hooks. Nothing is asked about twice, and
/// what was asked about is exactly what runs.
fn is_past_hooks(agent: &Agent, call: &OpenCall) -> bool {
    let is_posted = call.question.is_some() && approval::inbox(agent).is_some();
    call.started_at.is_some() || call.decision.is_some() || is_posted
}

fn propose<'a>(
    agent: &Agent,
    toolbox: &'a Toolbox,
    call: &'a OpenCall,
) -> Result<Proposal<'a>, ToolError> {
    let Some(tool) = toolbox.get(&call.tool) else {
        let names: Vec<_> = toolbox.offered.iter().map(|spec| spec.name.as_str()).collect();
        let (name, names) = (&call.tool, names.join(", "));
        return Err(ToolError::Failed(format!("There is no tool `{name}`. Use one of: {names}.")));
    };
    let rewritten = call.rewritten.as_ref().filter(|_| is_past_hooks(agent, call));
    let arguments = rewritten.unwrap_or(&call.arguments);
    let actions = tool.actions(arguments)?;
    Ok(Proposal { call, tool, actions, arguments: arguments.clone(), attached: Mutex::default() })
}

async fn pass(agent: &Agent, proposal: &mut Proposal<'_>) -> Result<ToolResult, Halt> {
    let refusal = admit(agent, proposal).await;
    let began = Instant::now();
    let mut result = match refusal {
        Ok(None) => run(agent, proposal).await?,
        Ok(Some(reason)) => ToolResult::new(CallStatus::Denied, reason),
        Err(error) => into_result(Err(error))?,
    };
    hooks::after_call(agent, proposal, &mut result, began).await?;
    for part in &mut result.content {
        if let Part::Text { text } = part
            && text.len() > MAX_RESULT_BYTES
        {
            *text = clip(text, MAX_RESULT_BYTES).into_owned();
        }
    }
    Ok(result)
}

/// Why the call may not run, in words for the model.
async fn admit(agent: &Agent, proposal: &mut Proposal<'_>) -> Result<Option<String>, ToolError> {
    if is_past_hooks(agent, proposal.call) {
        let refusal = approval::resume(agent, proposal.call).await?;
        return Ok(refusal.or(rules::forbid(agent, &proposal.actions).await?));
    }
    let hook_asks = match hooks::before_call(agent, proposal).await? {
        Some(Objection::Deny(reason)) => return Ok(Some(reason)),
        Some(Objection::Ask(reason)) => Some(reason),
        None if proposal.tool.needs_approval(&proposal.arguments).await? => {
            Some(format!("This call of `{}` needs a person's approval.", proposal.call.tool))
        }
        None => agent.harness.person.must_approve(&proposal.call.tool),
    };
    if let Some(reason) = rules::forbid(agent, &proposal.actions).await? {
        return Ok(Some(reason));
    }
    // Only now, as these hooks are handed the file.
    if let Some(reason) = hooks::before_read(agent, proposal).await? {
        return Ok(Some(reason));
    }
    Ok(approval::seek(agent, proposal, hook_asks).await?)
}

async fn run(agent: &Agent, proposal: &Proposal<'_>) -> Result<ToolResult, Halt> {
    let Proposal { call, tool, arguments, attached, .. } = proposal;
    // A person may have taken it while hooks or the classifier were at work.
    agent.wait_for_control().await?;
    if agent.cancel.is_cancelled() {
        return Err(Halt::Cancelled);
    }
    if call.started_at.is_none() {
        agent.journal.record(vec![EventBody::CallStarted { call_id: call.id.clone() }]).await?;
    }
    let serial = agent.journal.conversation().started_at(&call.id).unwrap_or_default();
    let context = CallContext { agent, call, serial, attached };
    let overdue = async {
        agent.cancel.cancelled().await;
        tokio::time::sleep(CANCEL_GRACE).await;
    };
    tokio::select! {
        outcome = tool.call(arguments, &context) => into_result(outcome),
        // A subagent stops itself, and must be left to close its own calls.
        () = overdue, if !proposal.delegates() => Err(Halt::Cancelled),
    }
}

fn into_result(outcome: Result<ToolResult, ToolError>) -> Result<ToolResult, Halt> {
    match outcome {
        Ok(result) => Ok(result),
        Err(ToolError::Failed(text)) => Ok(ToolResult::failed(text)),
        Err(ToolError::Halt(halt)) => Err(halt),
    }
}
