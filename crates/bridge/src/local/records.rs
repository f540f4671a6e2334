//! What the store knows of local agents. A server that shares it keeps its own agents to itself.

use drover_protocol::{AgentId, EventBody, MessageOrigin, Outcome, RunId, Spend, Usage, text_of};
use drover_runner::is_working;
use drover_store::{AgentRecord, Cursor, RunRecord, RunStatus, StoreError};
use serde_json::json;

use super::Local;
use crate::BridgeError;
use crate::error::with_help;
use crate::options::given;
use crate::scribe::text;
use crate::wire::{
    AgentInfoStatus, AgentMessage, AgentUsage, CallOptions, Int64, ListAgentsResponse,
    ListModelsResponse, ListRunsResponse, LocalAgentInfo, ModelSelection, RunLifecycleStatus,
    RunResult, RunUsage, SdkAgentInfo, SdkModel, TokenUsage, UsageCost,
};

const DEFAULT_PAGE: u32 = 20;
const MAX_PAGE: u32 = 100;

impl Local {
    pub(crate) async fn exists(&self, id: &AgentId) -> Result<bool, BridgeError> {
        match self.runner.store().agent(id).await {
            Err(StoreError::NoSuchAgent(_)) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub(crate) async fn record(&self, id: &AgentId) -> Result<AgentRecord, BridgeError> {
        let agent = Some(self.runner.store().agent(id).await?).filter(|it| it.cloud.is_none());
        Ok(agent.ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?)
    }

    pub(crate) async fn run_record(&self, id: &RunId) -> Result<RunRecord, BridgeError> {
        match self.runner.store().run(id).await {
            Ok(run) if !run.agent_id.is_cloud() => Ok(run),
            Ok(_) | Err(StoreError::NoSuchRun(_)) => {
                let error = BridgeError::from(StoreError::NoSuchRun(id.clone()));
                Err(error.with_help("For a cloud run, give its `agentId` too."))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn agent(&self, id: &AgentId) -> Result<SdkAgentInfo, BridgeError> {
        let agent = self.record(id).await?;
        Ok(self.describe_agent(agent, self.runner.store().is_archived(id).await?))
    }

    pub(crate) async fn agents(
        &self,
        asked: &CallOptions,
    ) -> Result<ListAgentsResponse, BridgeError> {
        let (folder, (before, limit)) = (self.workspace.join(&asked.cwd), page(asked)?);
        let folder = folder.canonicalize().unwrap_or(folder);
        let (store, archived_too) = (self.runner.store(), asked.include_archived != Some(false));
        let mut agents =
            store.local_agents(&folder, archived_too, before.as_ref(), limit + 1).await?;
        let after = |(it, _): &(AgentRecord, bool)| Cursor::after(it.created_at, it.id.as_str());
        let next_cursor = cut(&mut agents, limit, after);
        let items =
            agents.into_iter().map(|(agent, archived)| self.describe_agent(agent, archived));
        Ok(ListAgentsResponse { items: items.collect(), next_cursor })
    }

    pub(crate) async fn runs(
        &self,
        agent: &AgentId,
        asked: &CallOptions,
    ) -> Result<ListRunsResponse, BridgeError> {
        let (before, limit) = page(asked)?;
        let mut runs = self.runner.store().runs(agent, before.as_ref(), limit + 1).await?;
        let next_cursor = cut(&mut runs, limit, |it| Cursor::after(it.created_at, it.id.as_str()));
        let mut items = Vec::new();
        for run in runs {
            items.push(self.run(&run.id).await?);
        }
        Ok(ListRunsResponse { items, next_cursor })
    }

    pub(crate) async fn run(&self, id: &RunId) -> Result<RunResult, BridgeError> {
        let mut run = self.run_record(id).await?;
        let is_left = !run.status.has_ended() && !is_working(self.runner.home(), &run.agent_id);
        if is_left {
            // It may have ended between those two looks.
            run = self.run_record(id).await?;
        }
        let first = self.runner.store().events(&run.agent_id, run.first_seq.saturating_sub(1), 1);
        let model = first.await?.pop().and_then(|event| match event.body {
            EventBody::RunStarted { model, .. } => Some(ModelSelection::of(model)),
            _ => None,
        });
        let (status, result, error) = match run.outcome {
            Some(Outcome::Finished { answer }) => (RunLifecycleStatus::Finished, answer, None),
            Some(Outcome::Cancelled) => (RunLifecycleStatus::Cancelled, String::new(), None),
            Some(Outcome::Error(failure)) => {
                let message = with_help(&failure.message, failure.help.as_deref());
                let code = text(&json!(failure.code)).to_owned();
                (RunLifecycleStatus::Error, String::new(), Some((code, message)))
            }
            None if is_left => {
                let message = "the run's process ended first. Send the agent another message.";
                let error = ("interrupted".to_owned(), message.to_owned());
                (RunLifecycleStatus::Error, String::new(), Some(error))
            }
            None => (RunLifecycleStatus::Running, String::new(), None),
        };
        let (error_code, error_message) = error.unzip();
        let took = run.updated_at.duration_since(run.created_at).as_millis();
        Ok(RunResult {
            run_id: run.id.to_string(),
            agent_id: run.agent_id.to_string(),
            status,
            result,
            model,
            duration_ms: Int64(took.try_into().unwrap_or(0)),
            git: None,
            created_at: format!("{:.3}", run.created_at),
            usage: Some(tokens(run.spend.usage)),
            cost_usd: run.spend.cost_usd,
            error_code,
            error_message,
            warnings: Vec::new(),
        })
    }

    pub(crate) async fn messages(&self, agent: &AgentId) -> Result<Vec<AgentMessage>, BridgeError> {
        let events = self.runner.store().events(agent, 0, u32::MAX).await?;
        let own = events.into_iter().filter(|event| event.parent_call.is_none());
        let messages = own.filter_map(|event| {
            let (role, text) = match event.body {
                EventBody::UserMessage {
                    content,
                    origin: MessageOrigin::Prompt | MessageOrigin::Steering,
                } => ("user", text_of(&content)),
                EventBody::ModelReplied { reply } => ("assistant", reply.text()),
                _ => return None,
            };
            given(&text)
                .map(|text| AgentMessage::of(agent, format!("{agent}:{}", event.seq), role, text))
        });
        Ok(messages.collect())
    }

    pub(crate) async fn usage(
        &self,
        agent: &AgentId,
        only: Option<&RunId>,
    ) -> Result<AgentUsage, BridgeError> {
        let mut records = self.runner.store().runs(agent, None, u32::MAX).await?;
        records.retain(|run| only.is_none_or(|id| run.id == *id));
        if let Some(id) = only.filter(|_| records.is_empty()) {
            return Err(StoreError::NoSuchRun(id.clone()).into());
        }
        let (mut total, mut runs) = (Spend::default(), Vec::new());
        for RunRecord { id, spend, .. } in records {
            total += spend;
            runs.push(RunUsage {
                run_id: id.to_string(),
                usage: tokens(spend.usage),
                cost: cost(spend),
            });
        }
        Ok(AgentUsage { usage: tokens(total.usage), cost: cost(total), runs })
    }

    pub(crate) fn models(&self) -> ListModelsResponse {
        let items = self.runner.config().models().into_iter().map(|model| SdkModel {
            id: model.name(),
            display_name: model.id,
            aliases: model.settings.aliases,
        });
        ListModelsResponse { items: items.collect() }
    }

    fn describe_agent(&self, agent: AgentRecord, archived: bool) -> SdkAgentInfo {
        SdkAgentInfo {
            agent_id: agent.id.to_string(),
            summary: agent.name.clone(),
            name: agent.name,
            last_modified: format!("{:.3}", agent.updated_at),
            status: match agent.status {
                RunStatus::Finished | RunStatus::Cancelled => AgentInfoStatus::Finished,
                RunStatus::Running if is_working(self.runner.home(), &agent.id) => {
                    AgentInfoStatus::Running
                }
                _ => AgentInfoStatus::Error,
            },
            created_at: format!("{:.3}", agent.created_at),
            archived,
            local: Some(LocalAgentInfo { cwd: agent.workspace.to_string_lossy().into_owned() }),
            cloud: None,
        }
    }
}

fn page(asked: &CallOptions) -> Result<(Option<Cursor>, u32), BridgeError> {
    let cursor = given(&asked.cursor).map(str::parse).transpose().map_err(BridgeError::invalid)?;
    Ok((cursor, if asked.limit == 0 { DEFAULT_PAGE } else { asked.limit.min(MAX_PAGE) }))
}

/// `items` holds one more than `limit` if there is another page.
fn cut<T>(items: &mut Vec<T>, limit: u32, after: impl Fn(&T) -> Cursor) -> Option<String> {
    let has_more = items.len() > limit as usize;
    items.truncate(limit as usize);
    items.last().filter(|_| has_more).map(|last| after(last).to_string())
}

fn tokens(usage: Usage) -> TokenUsage {
    TokenUsage {
        input_tokens: Int64(usage.input_tokens),
        output_tokens: Int64(usage.output_tokens),
        cache_read_tokens: Int64(usage.cache_read_tokens),
        cache_write_tokens: Int64(usage.cache_write_tokens),
        total_tokens: Int64(usage.total()),
        reasoning_tokens: Int64(usage.reasoning_tokens),
    }
}

fn cost(spend: Spend) -> Option<UsageCost> {
    let cents = spend.cost_usd? * 100.0;
    Some(UsageCost { raw_cost_cents: cents, charged_cents: cents })
}
