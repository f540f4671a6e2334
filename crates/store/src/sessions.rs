//! What a bot's agents have as sessions: their topics, their channel's state and their tokens.

use drover_protocol::{AgentId, SessionInfo};
use serde_json::Value;

use crate::agents::{read_agent, select_agents};
use crate::columns::{read_json, short, to_json};
use crate::sql::{self, Scope};
use crate::{AgentRecord, Cursor, Store, StoreError};

impl Store {
    /// As of its latest turn.
    pub async fn session_info(&self, id: &AgentId) -> Result<SessionInfo, StoreError> {
        let agent = self.agent(id).await?;
        let cloud = agent.cloud.ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?;
        Ok(SessionInfo::of(id, &cloud.spec, &self.run(&agent.latest_run_id).await?.options))
    }

    /// Up to `limit` that are older than `before`, the newest first.
    pub async fn agents_of_bot(
        &self,
        bot: &str,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<AgentRecord>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let rows = sql::query(select_agents!(
            "WHERE bot = $1 AND (created_at, id) < ($2, $3)
             ORDER BY created_at DESC, id DESC LIMIT $4",
            "agent.created_at DESC, agent.id DESC"
        ));
        let rows = rows.bind(bot).bind(at).bind(id).bind(limit);
        rows.fetch_all(&self.pool).await?.iter().map(read_agent).collect()
    }

    pub async fn agent_on_topic(
        &self,
        bot: &str,
        topic: &str,
    ) -> Result<Option<AgentId>, StoreError> {
        let query = sql::query_scalar("SELECT agent_id FROM topics WHERE bot = $1 AND topic = $2");
        let id: Option<String> =
            query.bind(bot).bind(short(topic)).fetch_optional(&self.pool).await?;
        Ok(id.map(AgentId::new))
    }

    /// `None` also if another agent has taken its topic over.
    pub async fn topic_of_agent(
        &self,
        bot: &str,
        agent: &AgentId,
    ) -> Result<Option<String>, StoreError> {
        let query = sql::query_scalar("SELECT topic FROM topics WHERE bot = $1 AND agent_id = $2");
        Ok(query.bind(bot).bind(agent.as_str()).fetch_optional(&self.pool).await?)
    }

    /// What its channel has last stored, or else gave it to begin with.
    pub async fn session_state(&self, id: &AgentId) -> Result<Option<Value>, StoreError> {
        let query =
            sql::query("SELECT state FROM sessions WHERE agent_id = $1 AND state IS NOT NULL");
        match query.bind(id.as_str()).fetch_optional(&self.pool).await? {
            Some(row) => read_json(&row, "state", "a session's state").map(Some),
            None => Ok(self.agent(id).await?.cloud.and_then(|cloud| cloud.spec.session_state)),
        }
    }

    pub async fn set_session_state(&self, id: &AgentId, state: &Value) -> Result<(), StoreError> {
        let query = sql::query(
            "INSERT INTO sessions (agent_id, state) SELECT id, $2 FROM agents WHERE id = $1
             ON CONFLICT (agent_id) DO UPDATE SET state = $2",
        );
        let mut transaction = self.write_in(&[Scope::Agent(id)]).await?;
        query.bind(id.as_str()).bind(to_json(state)?).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// How many continuation tokens the session has used up.
    pub async fn tokens_used(&self, id: &AgentId) -> Result<u32, StoreError> {
        let query = sql::query_scalar("SELECT tokens_used FROM sessions WHERE agent_id = $1");
        Ok(query.bind(id.as_str()).fetch_optional(&self.pool).await?.unwrap_or(0))
    }

    /// Uses up the token of that number. False if it has been used.
    pub async fn use_token(&self, id: &AgentId, number: u32) -> Result<bool, StoreError> {
        let query = sql::query(
            "INSERT INTO sessions (agent_id, tokens_used) SELECT id, $2 + 1 FROM agents WHERE id = $1
             ON CONFLICT (agent_id) DO UPDATE SET tokens_used = $2 + 1
             WHERE sessions.tokens_used = $2",
        );
        let mut transaction = self.write_in(&[Scope::Agent(id)]).await?;
        let used = query.bind(id.as_str()).bind(number).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(used.rows_affected() == 1)
    }
}
