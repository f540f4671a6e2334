//! Works out whether a call needs approval, and who may give it.

use drover_config::{Always, SandboxKind, Verdict};
use drover_protocol::{
    ApprovalId, Decider, Decision, EventBody, Question, RunMode, SandboxLevel, Subject,
};

use super::Proposal;
use super::classifier::classify;
use super::command_line::CommandLine;
use crate::conversation::OpenCall;
use crate::{Action, Agent, Halt, Inbox};

/// What the run mode has against a call.
struct Need {
    reason: String,
    /// The entries that allow it, if that is enough.
    listed: Option<String>,
    /// Whether `force` is enough. It never opens the sandbox.
    forcible: bool,
    always: Vec<Always>,
    /// How a user can allow it in advance.
    advice: &'static str,
}

/// Why the call was refused, in words for the model.
pub(super) async fn seek(
    agent: &Agent,
    proposal: &Proposal<'_>,
    hook_asks: Option<String>,
) -> Result<Option<String>, Halt> {
    let need = proposal.actions.iter().find_map(|action| need(agent, action));
    let reasons = hook_asks.iter().chain(need.as_ref().map(|need| &need.reason));
    let reasons: Vec<_> = reasons.map(String::as_str).collect();
    if reasons.is_empty() {
        return Ok(None);
    }
    // A hook will ask again next time, whatever is remembered.
    let always = need.as_ref().filter(|_| hook_asks.is_none()).map(|need| need.always.as_slice());
    let can_remember = |entries: &&[Always]| {
        !entries.is_empty() && entries.iter().all(|it| agent.harness.settings.can_remember(it))
    };
    let always = always.filter(can_remember);
    let question = Question {
        id: ApprovalId::generate(),
        call_id: Some(proposal.call.id.clone()),
        subject: subject(agent, proposal),
        reason: reasons.join(" "),
        always: always.map(describe),
    };
    agent.journal.record(vec![EventBody::ApprovalRequested { question: question.clone() }]).await?;

    let unattended =
        decide_unattended(agent, &question, need.as_ref(), hook_asks.is_some()).await?;
    let decision = match (unattended, inbox(agent)) {
        (Some(decision), _) if decision.allowed => decision,
        (_, Some(inbox)) => inbox.post(&question).await?.ok_or(Halt::Suspended)?,
        (Some(refusal), None) if !agent.harness.person.is_there() => refusal,
        (_, None) => {
            let deciding = agent.harness.person.decide(&question, always.unwrap_or_default());
            agent.cancel.run_until_cancelled(deciding).await.ok_or(Halt::Cancelled)?
        }
    };
    conclude(agent, &question, decision, need.as_ref()).await
}

/// Takes up the question that an earlier attempt asked about `call`, if it asked one.
pub(super) async fn resume(agent: &Agent, call: &OpenCall) -> Result<Option<String>, Halt> {
    match (&call.question, &call.decision, inbox(agent)) {
        (Some(question), Some(decision), _) => {
            Ok((!decision.allowed).then(|| explain(question, decision, None)))
        }
        (Some(question), None, Some(inbox)) => {
            let decision = inbox.post(question).await?.ok_or(Halt::Suspended)?;
            conclude(agent, question, decision, None).await
        }
        _ => Ok(None),
    }
}

/// A subagent in the background cannot wait: no later attempt would take it up.
pub(super) fn inbox(agent: &Agent) -> Option<&dyn Inbox> {
    let in_background = agent.delegation.as_ref().is_some_and(|it| it.in_background);
    agent.harness.person.inbox.as_deref().filter(|_| !in_background)
}

async fn conclude(
    agent: &Agent,
    question: &Question,
    decision: Decision,
    need: Option<&Need>,
) -> Result<Option<String>, Halt> {
    let refusal = (!decision.allowed).then(|| explain(question, &decision, need));
    let decided = EventBody::ApprovalDecided { approval_id: question.id.clone(), decision };
    agent.journal.record(vec![decided]).await?;
    Ok(refusal)
}

/// The decision that needs no person, if there is one.
async fn decide_unattended(
    agent: &Agent,
    question: &Question,
    need: Option<&Need>,
    hook_asks: bool,
) -> Result<Option<Decision>, Halt> {
    let force = agent.harness.latitude.force;
    let allow = |by, note: &str| Some(Decision { allowed: true, by, note: note.to_owned() });
    Ok(match need {
        // Only a person can answer a hook: now, or in advance with `force`.
        _ if hook_asks && !force => None,
        Some(Need { listed: Some(entries), .. }) => allow(Decider::Allowlist, entries),
        None | Some(Need { forcible: true, .. }) if force => allow(Decider::Force, ""),
        _ if agent.harness.run_mode == RunMode::AutoReview => {
            Some(classify(agent, &question.subject).await?)
        }
        _ => None,
    })
}

fn need(agent: &Agent, action: &Action) -> Option<Need> {
    let unconfined = agent.sandbox.level() == SandboxLevel::Off;
    let permissions = agent.harness.settings.permissions();
    match action {
        _ if agent.harness.run_mode == RunMode::Everything => None,
        Action::Command { line, outside_sandbox } if *outside_sandbox || unconfined => {
            Some(need_for_command(agent, line, unconfined))
        }
        Action::Mcp { .. } if !agent.harness.latitude.asks_about_unlisted => None,
        Action::Mcp { server, .. }
            if agent.harness.run_mode == RunMode::Allowlist
                && agent.harness.granted.contains(server) =>
        {
            None
        }
        Action::Mcp { server, tool, .. } if !permissions.mcp(server, tool).is_allowed() => {
            Some(Need {
                reason: format!("The MCP tool {server}:{tool} is not on the allowlist."),
                listed: None,
                forcible: true,
                always: vec![Always::McpTool { server: server.clone(), tool: tool.clone() }],
                advice: "add it to `mcpAllowlist` in permissions.json, or pass --force",
            })
        }
        _ => None,
    }
}

fn need_for_command(agent: &Agent, line: &str, unconfined: bool) -> Need {
    let settings = &agent.harness.settings;
    let (mut entries, mut always) = (Vec::new(), Vec::new());
    for words in CommandLine::parse(line).plain_commands().unwrap_or_default() {
        let verdict = settings.permissions().command(&words);
        match &verdict {
            Verdict::Allowed(entry) if verdict.may_leave_sandbox() => {
                entries.push(entry.to_string())
            }
            _ => always.push(Always::Command(words)),
        }
    }
    let reason = if unconfined {
        "There is no sandbox, so the command would run with the user's full access."
    } else {
        "The command would run outside the sandbox, with the user's full access."
    };
    Need {
        reason: reason.to_owned(),
        listed: (always.is_empty() && !entries.is_empty()).then(|| entries.join(", ")),
        forcible: unconfined && settings.sandbox().kind == SandboxKind::Off,
        always,
        advice: "add each of its commands to `terminalAllowlist` in ~/.cursor/permissions.json; \
                 an entry covers no line with variables set or files redirected",
    }
}

fn subject(agent: &Agent, proposal: &Proposal<'_>) -> Subject {
    match &proposal.actions[..] {
        [Action::Command { line, outside_sandbox }] => Subject::Command {
            command: line.clone(),
            outside_sandbox: *outside_sandbox || agent.sandbox.level() == SandboxLevel::Off,
        },
        _ => Subject::Call {
            tool: proposal.call.tool.clone(),
            arguments: proposal.arguments.clone(),
        },
    }
}

fn describe(entries: &[Always]) -> String {
    let entries = entries.iter().map(|entry| match entry {
        Always::Command(words) | Always::CommandPrefix(words) => {
            let quote =
                |word: &String| match word.contains(|it: char| it.is_whitespace() || it == ';') {
                    true => format!("{word:?}"),
                    false => word.clone(),
                };
            words.iter().map(quote).collect::<Vec<_>>().join(" ")
        }
        Always::McpTool { server, tool } => format!("{server}:{tool}"),
        Always::Host { host, .. } => host.clone(),
    });
    entries.collect::<Vec<_>>().join("; ")
}

fn explain(question: &Question, decision: &Decision, need: Option<&Need>) -> String {
    match decision.by {
        Decider::Classifier => {
            format!("Denied by auto-review: {} Find another way, or tell the user.", decision.note)
        }
        Decider::Nobody => format!(
            "Denied: this needs a person's approval, and nobody is here to give it. {} Do without \
             it, or say that it is needed.{}",
            question.reason,
            need.map(|need| format!(" (The user can {}.)", need.advice)).unwrap_or_default(),
        ),
        Decider::Expiry => {
            "Denied: nobody approved it in time. Do without it, or say so.".to_owned()
        }
        _ => "Denied: the user said no. Do not try it another way.".to_owned(),
    }
}
