//! What CI autofix remembers: who pushed to a branch, a pull request's switch, and its follow-ups.

use drover_protocol::{AgentId, Autofix, Branch, Event, UserId};
use jiff::Timestamp;

use crate::columns::{count, read_json, read_time, short, to_json};
use crate::sql::{self, Row};
use crate::{Store, StoreError, Writing};

/// An agent's last push to a branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Push {
    pub agent_id: AgentId,
    pub repo_url: String,
    pub head: String,
    /// Of its event in the agent's log.
    pub seq: u64,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AutofixSwitch {
    pub is_on: bool,
    /// Rises with each comment, so that one that arrives late changes nothing.
    pub comment: i64,
    /// The pull request's, at that time.
    pub head: String,
    /// Whoever wrote the comment, if their account is linked.
    pub user: Option<UserId>,
    pub at: Timestamp,
}

impl Store {
    /// To a branch of this name in any repository, the latest first.
    pub async fn pushes_to(&self, branch: &str) -> Result<Vec<Push>, StoreError> {
        let query = sql::query("SELECT * FROM pushes WHERE branch = $1 ORDER BY pushed_at DESC");
        query.bind(short(branch)).fetch_all(&self.pool).await?.iter().map(read_push).collect()
    }

    pub async fn autofix_switch(&self, topic: &str) -> Result<Option<AutofixSwitch>, StoreError> {
        let query =
            sql::query("SELECT * FROM autofix_switches WHERE topic = $1").bind(short(topic));
        query.fetch_optional(&self.pool).await?.as_ref().map(read_switch).transpose()
    }

    /// False if a later comment has been heard.
    pub async fn switch_autofix(
        &self,
        topic: &str,
        switch: &AutofixSwitch,
    ) -> Result<bool, StoreError> {
        let upsert = sql::query(
            "INSERT INTO autofix_switches VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (topic) DO UPDATE
             SET is_on = $2, comment = $3, head = $4, user_id = $5, switched_at = $6
             WHERE autofix_switches.comment < $3",
        );
        let upsert =
            upsert.bind(short(topic)).bind(switch.is_on).bind(switch.comment).bind(&switch.head);
        let upsert = upsert.bind(switch.user.map(|user| user.0)).bind(switch.at.as_microsecond());
        self.change(upsert).await?;
        Ok(self.autofix_switch(topic).await?.is_some_and(|it| it.comment == switch.comment))
    }

    /// The follow-ups that a pull request has had, the oldest first.
    pub async fn autofixes(&self, topic: &str) -> Result<Vec<Autofix>, StoreError> {
        let query = sql::query("SELECT terms FROM autofixes WHERE topic = $1 ORDER BY position");
        let rows = query.bind(short(topic)).fetch_all(&self.pool).await?;
        rows.iter().map(|row| read_json(row, "terms", "an autofix")).collect()
    }
}

pub(crate) async fn note_push(
    transaction: &mut Writing,
    agent: &AgentId,
    event: &Event,
    branch: &Branch,
) -> Result<(), StoreError> {
    let upsert = sql::query(
        "INSERT INTO pushes VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (agent_id, repo_url, branch) DO UPDATE SET head = $4, seq = $5, pushed_at = $6",
    );
    let upsert = upsert.bind(agent.as_str()).bind(&branch.repo_url).bind(short(&branch.name));
    let upsert = upsert.bind(&branch.commit).bind(count(event.seq)).bind(event.at.as_microsecond());
    upsert.execute(&mut **transaction).await?;
    Ok(())
}

pub(crate) async fn note_follow_up(
    transaction: &mut Writing,
    autofix: &Autofix,
) -> Result<(), StoreError> {
    let insert = sql::query(
        "INSERT INTO autofixes SELECT $1, COUNT(*) + 1, $2 FROM autofixes WHERE topic = $1",
    );
    insert.bind(short(&autofix.topic)).bind(to_json(autofix)?).execute(&mut **transaction).await?;
    Ok(())
}

fn read_push(row: &Row) -> Result<Push, StoreError> {
    Ok(Push {
        agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
        repo_url: row.try_get("repo_url")?,
        head: row.try_get("head")?,
        seq: row.try_get("seq")?,
        at: read_time(row, "pushed_at")?,
    })
}

fn read_switch(row: &Row) -> Result<AutofixSwitch, StoreError> {
    Ok(AutofixSwitch {
        is_on: row.try_get("is_on")?,
        comment: row.try_get("comment")?,
        head: row.try_get("head")?,
        user: row.try_get::<Option<i64>, _>("user_id")?.map(UserId),
        at: read_time(row, "switched_at")?,
    })
}
