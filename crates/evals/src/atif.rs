//! An agent's log in Harbor's Agent Trajectory Interchange Format.

use drover_protocol::{
    AgentId, Block, CallId, Event, EventBody, MessageOrigin, Purpose, Reply, Spend, ToolCall,
    text_of,
};
use serde_json::{Value, json};

/// The first to hold subagents in their parent's file.
const VERSION: &str = "ATIF-v1.7";

/// `None` if nothing was said, as a trajectory must have a step.
pub(crate) fn trajectory(agent: &AgentId, log: &[Event]) -> Option<Value> {
    thread(agent, log, None)
}

/// The conversation of the subagent that `parent` started, or else the agent's own.
fn thread(agent: &AgentId, log: &[Event], parent: Option<&CallId>) -> Option<Value> {
    let (mut steps, mut subagents) = (Vec::<Value>::new(), Vec::new());
    let (mut model, mut last_spend) = (None, None);
    for event in log.iter().filter(|event| event.parent_call.as_ref() == parent) {
        let mut step = match &event.body {
            EventBody::Instructions { text } => json!({"source": "system", "message": text}),
            EventBody::Summarised { summary, .. } => {
                json!({"source": "system", "message": summary, "extra": {"is_summary": true}})
            }
            EventBody::UserMessage { content, origin } => {
                let is_users = matches!(origin, MessageOrigin::Prompt | MessageOrigin::Steering);
                let source = if is_users { "user" } else { "system" };
                json!({"source": source, "message": text_of(content)})
            }
            EventBody::ModelReplied { reply } => {
                model.get_or_insert(&reply.model);
                reply_step(reply, last_spend.take())
            }
            EventBody::ModelUsed { purpose: Purpose::Step, spend, .. } => {
                last_spend = Some(*spend);
                continue;
            }
            EventBody::CallFinished { call_id, result, .. } => {
                let mut seen = json!({
                    "source_call_id": call_id,
                    "content": result.text(),
                    "extra": {"status": result.status},
                });
                let path =
                    parent.map_or(call_id.clone(), |it| CallId::new(format!("{it}/{call_id}")));
                if let Some(subagent) = thread(agent, log, Some(&path)) {
                    seen["subagent_trajectory_ref"] = json!([{"trajectory_id": path}]);
                    subagents.push(subagent);
                }
                observe(&mut steps, call_id, seen);
                continue;
            }
            _ => continue,
        };
        step["timestamp"] = json!(event.at);
        // The log has the prompt first, and the model its instructions.
        let is_opening = model.is_none() && matches!(event.body, EventBody::Instructions { .. });
        steps.insert(if is_opening { 0 } else { steps.len() }, step);
    }
    (1..).zip(&mut steps).for_each(|(id, step)| step["step_id"] = json!(id));
    if steps.is_empty() {
        return None;
    }
    let total = spend_under(log, parent);
    Some(present(json!({
        "schema_version": VERSION,
        "session_id": agent,
        "trajectory_id": parent.map_or(agent.as_str(), CallId::as_str),
        "agent": present(json!({
            "name": "drover",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": model,
        })),
        "final_metrics": present(json!({
            "total_prompt_tokens": total.usage.prompt_tokens(),
            "total_completion_tokens": total.usage.output_tokens,
            "total_cached_tokens": total.usage.cache_read_tokens,
            "total_cost_usd": total.cost_usd,
            "total_steps": steps.len(),
        })),
        "steps": steps,
        "subagent_trajectories": (!subagents.is_empty()).then_some(subagents),
    })))
}

fn reply_step(reply: &Reply, spend: Option<Spend>) -> Value {
    let thoughts = reply.blocks.iter().filter_map(|block| match block {
        Block::Reasoning { text, .. } if !text.is_empty() => Some(text.as_str()),
        _ => None,
    });
    let reasoning = thoughts.collect::<Vec<_>>().join("\n\n");
    let calls: Vec<_> = reply.tool_calls().map(tool_call).collect();
    let metrics = spend.map(|Spend { usage, cost_usd }| {
        present(json!({
            "prompt_tokens": usage.prompt_tokens(),
            "completion_tokens": usage.output_tokens,
            "cached_tokens": usage.cache_read_tokens,
            "cost_usd": cost_usd,
        }))
    });
    present(json!({
        "source": "agent",
        "model_name": reply.model,
        "message": reply.text(),
        "reasoning_content": (!reasoning.is_empty()).then_some(reasoning),
        "tool_calls": (!calls.is_empty()).then_some(calls),
        "metrics": metrics,
    }))
}

/// Arguments must be an object, so anything else that the model wrote goes into `extra`.
fn tool_call(ToolCall { id, name, arguments, .. }: &ToolCall) -> Value {
    let parsed = serde_json::from_str(arguments).ok().filter(Value::is_object);
    present(json!({
        "tool_call_id": id,
        "function_name": name,
        "extra": parsed.is_none().then(|| json!({"raw_arguments": arguments})),
        "arguments": parsed.unwrap_or_else(|| json!({})),
    }))
}

/// A result belongs to the step that made the call.
fn observe(steps: &mut [Value], call: &CallId, result: Value) {
    let made_it = |step: &&mut Value| {
        let mut calls = step["tool_calls"].as_array().into_iter().flatten();
        calls.any(|it| it["tool_call_id"] == call.as_str())
    };
    if let Some(step) = steps.iter_mut().rev().find(made_it) {
        match &mut step["observation"]["results"] {
            Value::Array(results) => results.push(result),
            absent => *absent = json!([result]),
        }
    }
}

/// With that of its subagents.
pub(crate) fn spend_under(log: &[Event], parent: Option<&CallId>) -> Spend {
    let is_under = |event: &&Event| {
        let path = event.parent_call.as_ref().map_or("", CallId::as_str);
        let rest = parent.map_or(Some(""), |parent| path.strip_prefix(parent.as_str()));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mut total = Spend::default();
    for event in log.iter().filter(is_under) {
        if let EventBody::ModelUsed { spend, .. } = event.body {
            total += spend;
        }
    }
    total
}

fn present(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
