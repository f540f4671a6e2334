//! Keeps news that comes again and again from starting a run each time.
//!
//! The first goes ahead. A repeat is held back for a pause that grows with each run of the last day,
//! and a newer repeat takes the place of one that cannot start yet.

use std::time::Duration;

use drover_protocol::DeliveryId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fate, Routed};
use crate::columns::{now, short};
use crate::sql;
use crate::{StoreError, Writing};

/// How long a run counts, and so also the longest pause.
const MEMORY: Duration = Duration::from_hours(24);
const GROWTH: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fold {
    /// Deliveries of one topic that share it are repeats.
    pub name: String,
    /// How many runs start before there is any pause.
    pub free_runs: u32,
    pub first_pause: Duration,
}

impl Fold {
    fn pause_after(&self, runs: u32) -> Duration {
        let Some(excess) = runs.checked_sub(self.free_runs) else { return Duration::ZERO };
        self.first_pause.saturating_mul(GROWTH.saturating_pow(excess)).min(MEMORY)
    }

    /// For a delivery that has just been accepted.
    pub(super) async fn apply(
        &self,
        transaction: &mut Writing,
        id: &DeliveryId,
        [bot, topic]: [&str; 2],
        routed: &mut Routed,
    ) -> Result<(), StoreError> {
        let now = now().as_microsecond();
        // One that could start is left alone, or a storm would never let any get as far as a run.
        let update = sql::query_scalar(
            "UPDATE dispatches SET fate = 'superseded', reason = $5, brief = NULL
             WHERE bot = $1 AND topic = $2 AND fold = $3 AND fate = 'waiting'
               AND (due_at > $4 OR EXISTS (
                   SELECT 1 FROM topics JOIN runs ON runs.agent_id = topics.agent_id
                   WHERE topics.bot = $1 AND topics.topic = $2 AND ended_at IS NULL))
             RETURNING folded + 1",
        );
        let update = update.bind(bot).bind(topic).bind(short(&self.name)).bind(now);
        let update = update.bind(format!("it is folded into {id}"));
        let replaced: Vec<i64> = update.fetch_all(&mut **transaction).await?;
        routed.fates.extend(replaced.iter().map(|_| Fate::Superseded));

        let query = sql::query_as(
            "SELECT COUNT(*), COALESCE(MAX(due_at), 0) FROM dispatches
             WHERE bot = $1 AND topic = $2 AND fold = $3 AND fate IN ('waiting', 'started')
               AND due_at > $4",
        );
        let query = query.bind(bot).bind(topic).bind(short(&self.name)).bind(now - micros(MEMORY));
        let (runs, last): (i64, i64) = query.fetch_one(&mut **transaction).await?;
        let due_at = now.max(last + micros(self.pause_after(runs.try_into().unwrap_or(u32::MAX))));
        let reason = match Timestamp::from_microsecond(due_at) {
            Ok(due) if due_at > now => format!("it is a repeat, and waits for more until {due:.0}"),
            _ => String::new(),
        };
        let update = sql::query(
            "UPDATE dispatches SET fold = $3, folded = $4, due_at = $5, reason = $6
             WHERE delivery_id = $1 AND bot = $2",
        );
        let update = update.bind(id.as_str()).bind(bot).bind(short(&self.name));
        let update = update.bind(replaced.iter().sum::<i64>()).bind(due_at).bind(reason);
        update.execute(&mut **transaction).await?;
        Ok(())
    }
}

fn micros(time: Duration) -> i64 {
    time.as_micros().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drip_that_never_ends_starts_five_runs_on_its_first_day() {
        let fold = Fold { name: String::new(), free_runs: 1, first_pause: Duration::from_mins(5) };
        let minutes = |runs| fold.pause_after(runs).as_secs() / 60;
        assert_eq!([0, 1, 2, 3, 4, 5, 6].map(minutes), [0, 5, 20, 80, 320, 1280, 1440]);
        assert_eq!(minutes(u32::MAX), 1440);
    }
}
