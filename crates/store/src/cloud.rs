//! A server's agents: creating, listing and removing them.

use std::collections::BTreeSet;

use drover_protocol::{AgentId, Branch, CloudSpec, Confidential, RunId, UserId};

use crate::columns::{now, read_json, short, to_json};
use crate::people::count_usage;
use crate::sql::{self, Row, Scope};
use crate::{NewRun, RunRecord, Store, StoreError, Writing, agent_index};

/// What only a server's agent has.
#[derive(Clone, Debug, PartialEq)]
pub struct Cloud {
    pub owner: UserId,
    pub bot: Option<String>,
    pub spec: CloudSpec,
    pub archived: bool,
    /// The latest push to each repository.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Debug)]
pub struct NewCloudAgent {
    pub id: AgentId,
    pub name: String,
    pub owner: UserId,
    pub bot: Option<String>,
    pub spec: CloudSpec,
    pub confidential: Confidential,
}

impl Store {
    /// Creates an agent with its first run queued.
    pub async fn create_cloud_agent(
        &self,
        agent: NewCloudAgent,
        run: NewRun,
    ) -> Result<RunRecord, StoreError> {
        let sealed = self.seal_unless_empty(agent.id.as_str(), &agent.confidential)?;
        let mut transaction = self.write_in(&run.scopes(&agent.id)).await?;
        crate::agents::insert(&mut transaction, &agent.id, &agent.name, "").await?;
        agent_index::make_time_unique(&mut transaction, &agent.id).await?;
        sql::query("UPDATE agents SET owner = $2, bot = $3, spec = $4, sealed = $5 WHERE id = $1")
            .bind(agent.id.as_str())
            .bind(agent.owner.0)
            .bind(agent.bot)
            .bind(to_json(&agent.spec)?)
            .bind(sealed)
            .execute(&mut *transaction)
            .await?;
        for url in agent.spec.repos.iter().filter_map(|repo| repo.pr_url.as_ref()) {
            sql::query("INSERT INTO pull_requests VALUES ($1, $2) ON CONFLICT DO NOTHING")
                .bind(short(url))
                .bind(agent.id.as_str())
                .execute(&mut *transaction)
                .await?;
        }
        let run = self.queue(&mut transaction, &agent.id, run).await?;
        transaction.commit().await?;
        Ok(run)
    }

    /// A server's agents that have done nothing since `before`, the longest idle first.
    pub async fn idle_agents(&self, before: jiff::Timestamp) -> Result<Vec<AgentId>, StoreError> {
        let ids: Vec<String> = sql::query_scalar(
            "SELECT id FROM agents WHERE owner IS NOT NULL AND updated_at < $1
               AND NOT EXISTS (SELECT 1 FROM runs WHERE agent_id = agents.id AND ended_at IS NULL)
             ORDER BY updated_at",
        )
        .bind(before.as_microsecond())
        .fetch_all(&self.pool)
        .await?;
        Ok(ids.into_iter().map(AgentId::new).collect())
    }

    pub async fn set_archived(&self, id: &AgentId, archived: bool) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::Agent(id)]).await?;
        sql::query("UPDATE agents SET archived_at = $2, updated_at = $3 WHERE id = $1")
            .bind(id.as_str())
            .bind(archived.then(|| now().as_microsecond()))
            .bind(now().as_microsecond())
            .execute(&mut *transaction)
            .await?;
        agent_index::update(&mut transaction, id).await?;
        Ok(transaction.commit().await?)
    }

    /// Removes an agent with its runs and its log. What they used still counts.
    pub async fn delete_agent(&self, id: &AgentId) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::Agent(id)]).await?;
        let unended = "SELECT id FROM runs WHERE agent_id = $1 AND ended_at IS NULL";
        let unended = sql::query_scalar::<String>(unended).bind(id.as_str());
        if let Some(run) = unended.fetch_optional(&mut *transaction).await? {
            count_usage(&mut transaction, &RunId::new(run)).await?;
        }
        for statement in [
            "DELETE FROM agent_index
             WHERE rowid = (SELECT created_at FROM agents WHERE id = $1 AND owner IS NOT NULL)",
            "DELETE FROM agents WHERE id = $1",
        ] {
            sql::query(statement).bind(id.as_str()).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The agent's, with the run's laid over it.
    pub async fn confidential(&self, run: &RunId) -> Result<Confidential, StoreError> {
        let (agent, of_agent, of_run): (String, Option<String>, Option<String>) = sql::query_as(
            "SELECT agents.id, agents.sealed, runs.sealed
             FROM runs JOIN agents ON agents.id = runs.agent_id WHERE runs.id = $1",
        )
        .bind(run.as_str())
        .fetch_optional(&self.pool)
        .await?
        .ok_or_else(|| StoreError::NoSuchRun(run.clone()))?;
        let open = |label: &str, sealed: Option<String>| -> Result<Confidential, StoreError> {
            sealed.map_or(Ok(Confidential::default()), |sealed| self.vault.open(label, &sealed))
        };
        let (mut whole, over) = (open(&agent, of_agent)?, open(run.as_str(), of_run)?);
        whole.variables.extend(over.variables);
        whole.files = over.files;
        whole.mcp_servers = over.mcp_servers.or(whole.mcp_servers);
        Ok(whole)
    }

    /// Adds to the secret values that an agent's workspace has been given, and returns them all.
    pub async fn remember_secrets(
        &self,
        agent: &AgentId,
        values: Vec<String>,
    ) -> Result<Vec<String>, StoreError> {
        let label = format!("known to {agent}");
        let query = sql::query_scalar("SELECT known_secrets FROM agents WHERE id = $1");
        let sealed: Option<String> =
            query.bind(agent.as_str()).fetch_optional(&self.pool).await?.flatten();
        let mut known: BTreeSet<String> =
            sealed.map(|sealed| self.vault.open(&label, &sealed)).transpose()?.unwrap_or_default();
        let before = known.len();
        known.extend(values);
        if known.len() > before {
            let query = sql::query("UPDATE agents SET known_secrets = $2 WHERE id = $1");
            query
                .bind(agent.as_str())
                .bind(self.vault.seal(&label, &known)?)
                .execute(&self.pool)
                .await?;
        }
        Ok(known.into_iter().collect())
    }

    pub(crate) fn seal_unless_empty(
        &self,
        label: &str,
        confidential: &Confidential,
    ) -> Result<Option<String>, StoreError> {
        let is_empty = *confidential == Confidential::default();
        (!is_empty).then(|| self.vault.seal(label, confidential)).transpose()
    }
}

pub(crate) fn read_cloud(row: &Row) -> Result<Option<Cloud>, StoreError> {
    let Some(owner) = row.try_get("owner")? else { return Ok(None) };
    Ok(Some(Cloud {
        owner: UserId(owner),
        bot: row.try_get("bot")?,
        spec: read_json(row, "spec", "an agent's settings")?,
        archived: row.try_get::<Option<i64>, _>("archived_at")?.is_some(),
        branches: read_json(row, "branches", "an agent's branches")?,
    }))
}

pub(crate) async fn note_push(
    transaction: &mut Writing,
    agent: &AgentId,
    pushed: &Branch,
) -> Result<(), StoreError> {
    change_branches(transaction, agent, |branches| {
        match branches.iter_mut().find(|branch| branch.repo_url == pushed.repo_url) {
            // It keeps its pull request.
            Some(branch) if branch.name == pushed.name => branch.commit.clone_from(&pushed.commit),
            Some(branch) => branch.clone_from(pushed),
            None => branches.push(pushed.clone()),
        }
    })
    .await
}

pub(crate) async fn note_pull_request(
    transaction: &mut Writing,
    agent: &AgentId,
    repo_url: &str,
    branch: &str,
    url: &str,
) -> Result<(), StoreError> {
    sql::query(
        "INSERT INTO pull_requests SELECT $1, id FROM agents WHERE id = $2 ON CONFLICT DO NOTHING",
    )
    .bind(short(url))
    .bind(agent.as_str())
    .execute(&mut **transaction)
    .await?;
    change_branches(transaction, agent, |branches| {
        for branch in branches.iter_mut().filter(|it| it.repo_url == repo_url && it.name == branch)
        {
            branch.pr_url = Some(url.to_owned());
        }
    })
    .await
}

/// An agent that has been deleted has none to change.
async fn change_branches(
    transaction: &mut Writing,
    agent: &AgentId,
    change: impl FnOnce(&mut Vec<Branch>),
) -> Result<(), StoreError> {
    let query = sql::query("SELECT branches FROM agents WHERE id = $1").bind(agent.as_str());
    let Some(row) = query.fetch_optional(&mut **transaction).await? else { return Ok(()) };
    let mut branches = read_json(&row, "branches", "an agent's branches")?;
    change(&mut branches);
    sql::query("UPDATE agents SET branches = $2 WHERE id = $1")
        .bind(agent.as_str())
        .bind(to_json(&branches)?)
        .execute(&mut **transaction)
        .await?;
    Ok(())
}
