//! Runs on a server, made to look to the driver like runs here.

mod agents;
mod arena;
mod departure;
mod follow;
mod stream;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use drover_protocol::{AgentId, Part, RunId, RunOptions, text_of};
use drover_runner::{Attendant, RunReport, RunRequest, Runner, Target};
use serde_json::{Value, json};

pub(crate) use self::agents::{Preview, Wish};
pub(crate) use self::arena::ServerArena;
pub(crate) use self::departure::{Route, staying};
use self::follow::Follower;
use crate::client::Client;
use crate::error::{CliError, Exit};
use crate::signals::Signals;
use crate::view::{Entry, units};

/// What is said when a run that stopped short is to be taken up without a prompt.
pub(crate) const GO_ON: &str = "Go on with the task.";

/// Passes on what a person should hear beside the log.
pub(crate) type Tell<'a> = &'a dyn Fn(Entry);

pub(crate) struct Cloud<'a> {
    pub client: Client,
    pub runner: &'a Runner,
    pub signals: Arc<Signals>,
    /// The folder whose files a new agent starts with.
    pub workspace: PathBuf,
    pub environment: Option<String>,
    /// The local agent whose conversation the next new agent goes on with.
    pub moving: RefCell<Option<AgentId>>,
}

/// A run that the server has accepted.
pub(crate) struct Accepted {
    pub agent: AgentId,
    pub run: RunId,
}

impl Cloud<'_> {
    /// What a heading shows in place of a folder.
    pub(crate) fn address(&self) -> PathBuf {
        self.client.url(&[], &[]).as_str().trim_end_matches('/').into()
    }

    /// The id for a new agent that goes on from no conversation.
    pub(crate) fn start_afresh(&self) -> AgentId {
        self.moving.take();
        AgentId::generate_for_cloud()
    }

    /// With no prompt, it follows the agent's latest run from its start.
    pub(crate) async fn run(
        &self,
        request: RunRequest,
        attendant: Attendant,
        tell: Tell<'_>,
    ) -> Result<RunReport, CliError> {
        let is_attaching = request.prompt.is_none();
        let Accepted { agent, run } = self.start(request, &attendant, tell).await?;
        let (client, signals) = (&self.client, &*self.signals);
        Follower { client, signals, attendant, tell, agent, is_attaching }.follow(run).await
    }

    pub(crate) async fn start(
        &self,
        RunRequest { target, prompt, options, .. }: RunRequest,
        attendant: &Attendant,
        tell: Tell<'_>,
    ) -> Result<Accepted, CliError> {
        let client = &self.client;
        let (agent, reply, from) = match (target, prompt) {
            (Target::Existing(agent), None) => {
                let run = client.latest_run(&agent).await?;
                return Ok(Accepted { agent, run });
            }
            (Target::Existing(agent), Some(prompt)) => {
                let url = client.url(&["v1", "agents", agent.as_str(), "runs"], &[]);
                let reply = client.submit_once(url, &run_body(&prompt, &options)).await;
                let reply = reply.map_err(|refusal| match refusal.code.as_str() {
                    "agent_busy" => CliError { help: Some(how_to_reach(&agent)), ..refusal.error },
                    _ => refusal.error,
                })?;
                (agent, reply, None)
            }
            (Target::New { id, .. }, prompt) => {
                let prompt = prompt.unwrap_or_else(|| vec![Part::text(GO_ON)]);
                // The request that creates the agent is not cut short, or its run would be lost.
                let preparing = self.depart(&prompt, options, tell);
                let prepared = attendant.cancel.run_until_cancelled(preparing).await;
                let (mut body, from) = prepared.ok_or(drover_runner::RunError::Interrupted)??;
                body["agentId"] = json!(id);
                let reply = client.submit_once(client.url(&["v1", "agents"], &[]), &body).await?;
                self.moving.take();
                (id, reply, from)
            }
        };
        if let Err(error) = self.runner.note_away(&agent, &self.workspace, from).await {
            tell(Entry::Warning(format!("--continue will not find {agent}: {error}")));
        }
        let pauses = client.get(client.url(&["v1", "pauses"], &[])).await;
        if pauses.is_ok_and(|pauses| pauses["all"] == true) {
            let text = "the server is paused, so the run waits until an admin runs `drover resume`";
            tell(Entry::Warning(text.to_owned()));
        }
        Ok(Accepted { agent, run: client.read(reply["run"]["id"].clone())? })
    }
}

fn prompt_body(prompt: &[Part]) -> Value {
    let images = prompt.iter().filter_map(|part| match part {
        Part::Image(image) => Some(json!({"data": image.data, "mimeType": image.media_type})),
        _ => None,
    });
    json!({"text": text_of(prompt), "images": images.collect::<Vec<_>>()})
}

fn run_body(prompt: &[Part], options: &RunOptions) -> Value {
    let limits = options.limits;
    json!({
        "prompt": prompt_body(prompt),
        "model": options.model,
        "mode": options.mode,
        "runMode": options.run_mode,
        "limits": {
            "timeoutMs": limits.timeout_ms,
            "maxCostUsd": limits.max_cost_usd,
            "maxTokens": limits.max_tokens,
        },
    })
}

pub(crate) fn how_to_reach(agent: &AgentId) -> String {
    let id = units::short_id(agent);
    format!(
        "Follow it with `drover run --cloud --resume {id}`, or stop it with `drover agent cancel {id}`."
    )
}

fn left_running(exit: Exit, cause: impl std::fmt::Display, agent: &AgentId) -> CliError {
    let message = format!("{cause}; the run may still be going");
    CliError { exit, message, help: Some(how_to_reach(agent)) }
}
