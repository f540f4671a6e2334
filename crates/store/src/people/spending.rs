//! What a server's runs have used, summed by day, user, bot, source and model.

use drover_protocol::{RunId, Usage, UserId};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::columns::{read_spend, read_time};
use crate::sql::{self, Row};
use crate::{Store, StoreError, Writing};

#[derive(Clone, Debug)]
pub struct UsageFilter {
    /// Both are the start of a day in UTC.
    pub since: Timestamp,
    pub before: Timestamp,
    /// Absent: everyone's.
    pub user: Option<UserId>,
    pub bot: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UsageRow {
    /// In UTC. A run counts for the day on which it began.
    pub day: Date,
    pub user: String,
    pub bot: Option<String>,
    /// A [`drover_protocol::Source`], as it is written.
    pub source: String,
    pub model: String,
    pub runs: u64,
    pub finished_runs: u64,
    /// Without those that were superseded.
    pub failed_runs: u64,
    pub usage: Usage,
    /// Without the calls that have no price.
    pub cost_usd: f64,
    pub unpriced_calls: u64,
}

impl Store {
    /// The earliest day first.
    pub async fn usage(&self, filter: &UsageFilter) -> Result<Vec<UsageRow>, StoreError> {
        let rows = sql::query(
            "SELECT day, users.name, NULLIF(bot, '') AS bot, source, model, SUM(runs) AS runs,
                    SUM(finished_runs) AS finished_runs, SUM(failed_runs) AS failed_runs,
                    SUM(input_tokens) AS input_tokens, SUM(output_tokens) AS output_tokens,
                    SUM(cache_read_tokens) AS cache_read_tokens,
                    SUM(cache_write_tokens) AS cache_write_tokens,
                    SUM(reasoning_tokens) AS reasoning_tokens,
                    SUM(cost_usd) AS cost_usd, SUM(unpriced_calls) AS unpriced_calls
             FROM (SELECT * FROM daily_usage WHERE day >= $1 AND day < $2
                   UNION ALL
                   SELECT day, owner, bot, source, model, runs, finished_runs, failed_runs,
                          input_tokens, cache_read_tokens, cache_write_tokens, output_tokens,
                          reasoning_tokens, cost_usd, unpriced_calls
                   FROM run_usage WHERE ended_at IS NULL AND day >= $1 AND day < $2) AS used
             JOIN users ON users.id = used.owner
             WHERE ($3 IS NULL OR used.owner = $3) AND ($4 IS NULL OR NULLIF(bot, '') = $4)
             GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5",
        )
        .bind(filter.since.as_microsecond())
        .bind(filter.before.as_microsecond())
        .bind(filter.user.map(|user| user.0))
        .bind(&filter.bot);
        rows.fetch_all(&self.pool).await?.iter().map(read_row).collect()
    }
}

/// Adds a run to its day, once nothing more will come of it.
pub(crate) async fn count_usage(transaction: &mut Writing, run: &RunId) -> Result<(), StoreError> {
    let query = sql::query(
        "INSERT INTO daily_usage AS sums
         SELECT day, owner, bot, source, model, runs, finished_runs, failed_runs, input_tokens,
                cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, cost_usd,
                unpriced_calls
         FROM run_usage WHERE run_id = $1
         ON CONFLICT (day, owner, bot, source, model) DO UPDATE SET
             runs = sums.runs + 1,
             finished_runs = sums.finished_runs + excluded.finished_runs,
             failed_runs = sums.failed_runs + excluded.failed_runs,
             input_tokens = sums.input_tokens + excluded.input_tokens,
             cache_read_tokens = sums.cache_read_tokens + excluded.cache_read_tokens,
             cache_write_tokens = sums.cache_write_tokens + excluded.cache_write_tokens,
             output_tokens = sums.output_tokens + excluded.output_tokens,
             reasoning_tokens = sums.reasoning_tokens + excluded.reasoning_tokens,
             cost_usd = sums.cost_usd + excluded.cost_usd,
             unpriced_calls = sums.unpriced_calls + excluded.unpriced_calls",
    );
    query.bind(run.as_str()).execute(&mut **transaction).await?;
    Ok(())
}

fn read_row(row: &Row) -> Result<UsageRow, StoreError> {
    Ok(UsageRow {
        day: Offset::UTC.to_datetime(read_time(row, "day")?).date(),
        user: row.try_get("name")?,
        bot: row.try_get("bot")?,
        source: row.try_get("source")?,
        model: row.try_get("model")?,
        runs: row.try_get("runs")?,
        finished_runs: row.try_get("finished_runs")?,
        failed_runs: row.try_get("failed_runs")?,
        usage: read_spend(row)?.usage,
        cost_usd: row.try_get("cost_usd")?,
        unpriced_calls: row.try_get("unpriced_calls")?,
    })
}
