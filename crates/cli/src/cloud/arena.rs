//! A server as the place where a bench's agents work. It is sent their checkouts and nothing of
//! the checks, which run here.

use std::path::Path;

use async_trait::async_trait;
use drover_evals::bench::{Arena, Turn};
use drover_protocol::{AgentId, Event, EventBody, Part, RunId, Update};
use drover_runner::{Runner, worktrees};
use drover_workspace::Checkout;
use reqwest::Method;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::departure::upload;
use super::stream::Stream;
use super::{GO_ON, Preview, Tell, Wish, run_body};
use crate::client::Client;
use crate::error::CliError;

pub(crate) struct ServerArena<'a> {
    pub client: Client,
    pub runner: &'a Runner,
    pub environment: Option<&'a str>,
    pub tell: Tell<'a>,
}

impl ServerArena<'_> {
    /// The full name of a model, if agents can work on the server with it.
    pub(crate) async fn vet_model(&self, model: Option<&str>) -> Result<String, CliError> {
        let preview = self.preview(model).await?;
        if preview.has_own_repositories {
            let message = "the environment has repositories of its own, so it cannot take a task's";
            return Err(CliError::usage(message, "Choose another with --environment."));
        }
        preview.model().map(str::to_owned)
    }

    async fn preview(&self, model: Option<&str>) -> Result<Preview, CliError> {
        self.client.preview(Wish { model, environment: self.environment, repository: None }).await
    }

    async fn submit(&self, turn: Turn<'_>) -> Result<(), CliError> {
        let (client, Turn { agent, tree, prompt, options, .. }) = (&self.client, turn);
        let mut body = run_body(&[Part::text(prompt.unwrap_or(GO_ON))], &options);
        body["tuned"] = options.tuned.into();
        let mut path = vec!["v1", "agents"];
        if prompt.is_some() {
            let (home, config) = (self.runner.home(), self.runner.config());
            let transfer =
                drover_runner::pack(home, config, &Checkout::find(tree).await?, None).await?;
            let preview = self.preview(options.model.as_deref()).await?;
            body["transfer"] = upload(client, transfer.bytes, &preview).await?.into();
            body["env"] = json!(self.environment.map(|name| json!({"name": name})));
            body["agentId"] = json!(agent);
        } else {
            path.extend([agent.as_str(), "runs"]);
        }
        client.submit_once(client.url(&path, &[]), &body).await?;
        Ok(())
    }

    async fn read(&self, id: &AgentId, cancel: &CancellationToken) -> Result<Vec<Event>, CliError> {
        let mut agent = match self.client.agent(id).await {
            Err(refusal) if refusal.code == "agent_not_found" => return Ok(Vec::new()),
            agent => agent?,
        };
        if agent["status"] == "ACTIVE" {
            let run = self.client.read(agent["latestRunId"].take())?;
            match cancel.run_until_cancelled(self.wait_for(id, &run)).await {
                Some(ended) => ended?,
                None => {
                    self.client.cancel(id, &run).await?;
                    self.wait_for(id, &run).await?;
                }
            }
        }
        self.client.events(id).await
    }

    /// Nobody is there to ask, so each question gets a no.
    async fn wait_for(&self, agent: &AgentId, run: &RunId) -> Result<(), CliError> {
        let mut stream = Stream::new(&self.client, agent, run, self.tell);
        loop {
            let Update::Event(event) = stream.next().await? else { continue };
            match &event.body {
                EventBody::RunEnded { .. } if event.parent_call.is_none() => return Ok(()),
                // It may have been answered, or have expired, by now.
                EventBody::ApprovalRequested { question } => {
                    drop(self.client.answer(&question.id, false).await)
                }
                _ => {}
            }
        }
    }

    async fn pull(&self, agent: &AgentId, tree: &Path) -> Result<(), CliError> {
        let client = &self.client;
        let url = client.url(&["v1", "agents", agent.as_str(), "changes"], &[]);
        let changes = client.bytes(client.send(client.request(Method::GET, url)).await?).await?;
        let worktrees = worktrees(self.runner.home(), self.runner.config());
        let checkout = Checkout::find(tree).await?;
        drover_workspace::pull(worktrees.confinement(), &checkout, agent, &changes).await?;
        Ok(())
    }
}

#[async_trait(?Send)]
impl Arena for ServerArena<'_> {
    fn new_agent(&self) -> AgentId {
        AgentId::generate_for_cloud()
    }

    /// It is not cut short, or the run would be lost.
    async fn start(&self, turn: Turn<'_>, _: &CancellationToken) -> Result<(), String> {
        self.submit(turn).await.map_err(|error| error.message)
    }

    async fn log(&self, agent: &AgentId, cancel: &CancellationToken) -> Result<Vec<Event>, String> {
        self.read(agent, cancel).await.map_err(|error| error.message)
    }

    async fn collect(&self, agent: &AgentId, tree: &Path) -> Result<(), String> {
        self.pull(agent, tree).await.map_err(|error| error.message)
    }
}
