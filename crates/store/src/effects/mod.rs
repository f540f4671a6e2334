//! The outbox: each write to the outside world, from its intent to what came of it.

mod bot_runs;
mod marks;
mod record;

use drover_protocol::{Effect, Landed, RunId, UserId};
use jiff::Timestamp;

pub use self::bot_runs::{BotRun, Streak};
pub use self::marks::Origin;
use self::record::read_effect;
pub use self::record::{EffectRecord, EffectState, Intent, NewEffect, Sender};
use crate::columns::{now, short, to_json};
use crate::sql::{self, Scope};
use crate::{Cursor, Store, StoreError};

impl Store {
    /// Stores all or none, on the disk. One whose tag is there already stays as it is.
    pub async fn add_effects(
        &self,
        sender: &Sender,
        effects: &[NewEffect],
        state: EffectState,
    ) -> Result<(), StoreError> {
        let origin = sender.origin.as_ref();
        // Positions order a lane's and a run's. Those of unrelated effects may be equal.
        let mut scopes = vec![Scope::Agent(&sender.agent_id)];
        scopes.extend(effects.iter().map(|effect| Scope::Lane(&effect.lane)));
        let mut transaction = self.write_synced_in(&scopes).await?;
        for NewEffect { tag, lane, intent } in effects {
            sql::query(
                "INSERT INTO effects (tag, position, run_id, agent_id, owner, bot, root, depth,
                                      lane, intent, state, created_at, due_at)
                 VALUES ($1, (SELECT COALESCE(MAX(position), 0) + 1 FROM effects),
                         $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $11)
                 ON CONFLICT (tag) DO NOTHING",
            )
            .bind(tag)
            .bind(sender.run_id.as_str())
            .bind(sender.agent_id.as_str())
            .bind(sender.owner.0)
            .bind(origin.map(|it| it.bot.as_str()))
            .bind(origin.map(|it| it.lineage.root.as_str()))
            .bind(origin.map(|it| i64::from(it.lineage.depth)))
            .bind(short(lane))
            .bind(to_json(intent)?)
            .bind(state.as_str())
            .bind(now().as_microsecond())
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await?;
        Ok(())
    }

    pub async fn effect(&self, tag: &str) -> Result<Option<EffectRecord>, StoreError> {
        let query = sql::query("SELECT * FROM effects WHERE tag = $1").bind(tag);
        query.fetch_optional(&self.pool).await?.as_ref().map(read_effect).transpose()
    }

    /// In the order in which they were asked for.
    pub async fn effects_of_run(&self, run: &RunId) -> Result<Vec<EffectRecord>, StoreError> {
        let query = sql::query("SELECT * FROM effects WHERE run_id = $1 ORDER BY position");
        query.bind(run.as_str()).fetch_all(&self.pool).await?.iter().map(read_effect).collect()
    }

    /// What a bot has written in one lane, or is about to, the oldest first.
    pub async fn effects_in_lane(
        &self,
        bot: &str,
        lane: &str,
    ) -> Result<Vec<EffectRecord>, StoreError> {
        let query = sql::query(
            "SELECT * FROM effects WHERE lane = $1 AND bot = $2
               AND state IN ('waiting', 'landed', 'unknown') ORDER BY position",
        );
        query
            .bind(short(lane))
            .bind(bot)
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(read_effect)
            .collect()
    }

    /// Up to `limit` that are older than `before`, of one owner or all, the newest first. With no
    /// `state`, those that need attention.
    pub async fn effects(
        &self,
        state: Option<EffectState>,
        owner: Option<UserId>,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<EffectRecord>, StoreError> {
        let (at, tag) = Cursor::bounds(before);
        macro_rules! select {
            ($whose:literal) => {
                concat!(
                    "SELECT * FROM effects WHERE state IN ($1, $2) AND created_at > 0 AND ",
                    $whose,
                    " AND (created_at, tag) < ($4, $5) ORDER BY created_at DESC, tag DESC LIMIT $6"
                )
            };
        }
        let rows = sql::query(match owner {
            Some(_) => select!("owner = $3"),
            None => select!("$3 IS NULL"),
        })
        .bind(state.unwrap_or(EffectState::Waiting).as_str())
        .bind(state.unwrap_or(EffectState::Unknown).as_str())
        .bind(owner.map(|owner| owner.0))
        .bind(at)
        .bind(tag)
        .bind(limit);
        rows.fetch_all(&self.pool).await?.iter().map(read_effect).collect()
    }

    /// The first that waits in each lane, the soonest due first. A pause holds its own back.
    pub async fn next_effects(&self, limit: u32) -> Result<Vec<EffectRecord>, StoreError> {
        let query = sql::query(
            "SELECT * FROM effects WHERE (lane, position) IN
                 (SELECT lane, MIN(position) FROM effects WHERE state = 'waiting' AND NOT EXISTS
                      (SELECT 1 FROM pauses WHERE pauses.bot = '' OR pauses.bot = effects.bot)
                  GROUP BY lane)
             ORDER BY due_at LIMIT $1",
        );
        query.bind(limit).fetch_all(&self.pool).await?.iter().map(read_effect).collect()
    }

    /// Notes on the disk that a try begins, to be looked for from `due_at` if the process dies.
    /// False if the effect waits no more.
    pub async fn begin_effect(&self, tag: &str, due_at: Timestamp) -> Result<bool, StoreError> {
        let mut transaction = self.write_synced_in(&[]).await?;
        let query = sql::query(
            "UPDATE effects SET in_doubt = TRUE, due_at = $2 WHERE tag = $1 AND state = 'waiting'",
        );
        let begun =
            query.bind(tag).bind(due_at.as_microsecond()).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(begun.rows_affected() == 1)
    }

    pub async fn delay_effect(
        &self,
        tag: &str,
        cause: &str,
        in_doubt: bool,
        due_at: Timestamp,
    ) -> Result<(), StoreError> {
        let query = sql::query(
            "UPDATE effects SET cause = $2, in_doubt = $3, due_at = $4, tries = tries + 1
             WHERE tag = $1 AND state = 'waiting'",
        );
        let query = query.bind(tag).bind(cause).bind(in_doubt).bind(due_at.as_microsecond());
        self.change(query).await?;
        Ok(())
    }

    /// Ends an effect that has not landed. False if it had ended.
    pub async fn give_up_effect(
        &self,
        tag: &str,
        state: EffectState,
        cause: &str,
    ) -> Result<bool, StoreError> {
        let query = sql::query(
            "UPDATE effects SET state = $2, cause = $3
             WHERE tag = $1 AND state IN ('waiting', 'unknown')",
        );
        Ok(self.change(query.bind(tag).bind(state.as_str()).bind(cause)).await? == 1)
    }

    /// Makes an effect due now. One of unknown outcome is then sent without being looked for.
    /// False if there is nothing to try.
    pub async fn retry_effect(&self, tag: &str) -> Result<bool, StoreError> {
        let query = sql::query(
            "UPDATE effects
             SET in_doubt = (in_doubt AND state = 'waiting'), state = 'waiting', due_at = $2
             WHERE tag = $1 AND state IN ('waiting', 'unknown', 'rejected')",
        );
        let retried = query.bind(tag).bind(now().as_microsecond()).execute(&self.pool).await?;
        Ok(retried.rows_affected() == 1)
    }

    /// Records what an effect made: its marks, and a pull request on the agent's branch.
    pub async fn land_effect(
        &self,
        record: &EffectRecord,
        landed: &Landed,
    ) -> Result<(), StoreError> {
        let scopes = [Scope::Agent(&record.sender.agent_id)];
        let mut transaction = self.unfenced().write_in(&scopes).await?;
        sql::query(
            "UPDATE effects SET state = 'landed', landed = $2, cause = NULL, in_doubt = FALSE,
                                tries = tries + 1
             WHERE tag = $1",
        )
        .bind(&record.tag)
        .bind(to_json(landed)?)
        .execute(&mut *transaction)
        .await?;
        if let Some(origin) = &record.sender.origin {
            marks::insert(&mut transaction, origin, &landed.marks).await?;
        }
        if let (Effect::OpenPullRequest { head, .. }, Some(repo_url), Some(url)) =
            (&record.intent.effect, &record.intent.repo_url, &landed.url)
        {
            let agent = &record.sender.agent_id;
            crate::cloud::note_pull_request(&mut transaction, agent, repo_url, head, url).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Forgets what is older than `before` and needs nobody's attention.
    pub async fn prune_effects(&self, before: Timestamp) -> Result<(), StoreError> {
        for statement in [
            "DELETE FROM effects WHERE created_at < $1 AND state NOT IN ('waiting', 'unknown')",
            "DELETE FROM marks WHERE created_at < $1",
            "DELETE FROM bot_runs WHERE created_at < $1 AND is_reported",
        ] {
            sql::query(statement).bind(before.as_microsecond()).execute(&self.pool).await?;
        }
        Ok(())
    }
}
