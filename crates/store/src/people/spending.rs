//! What a server's runs have used, summed by day, user, bot, source and model.

use drover_protocol::{Usage, UserId};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::columns::{read_spend, read_time};
use crate::{Store, StoreError};

#[derive(Clone, Debug)]
pub struct UsageFilter {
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
    pub failed_runs: u64,
    pub usage: Usage,
    /// Without the calls that have no price.
    pub cost_usd: f64,
    pub unpriced_calls: u64,
}

impl Store {
    /// The earliest day first.
    pub async fn usage(&self, filter: &UsageFilter) -> Result<Vec<UsageRow>, StoreError> {
        let rows = sqlx::query(
            "SELECT used.created_at / 86400000000 * 86400000000 AS day, users.name, bot, source,
                    model, COUNT(*) AS runs, COUNT(*) FILTER (WHERE failed) AS failed_runs,
                    SUM(input_tokens) AS input_tokens, SUM(output_tokens) AS output_tokens,
                    SUM(cache_read_tokens) AS cache_read_tokens,
                    SUM(cache_write_tokens) AS cache_write_tokens,
                    SUM(reasoning_tokens) AS reasoning_tokens,
                    SUM(cost_usd) AS cost_usd, SUM(unpriced_calls) AS unpriced_calls
             FROM (SELECT * FROM run_usage UNION ALL SELECT * FROM past_usage) AS used
             JOIN users ON users.id = used.owner
             WHERE used.created_at >= $1 AND used.created_at < $2
               AND ($3 IS NULL OR used.owner = $3) AND ($4 IS NULL OR bot = $4)
             GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5",
        )
        .bind(filter.since.as_microsecond())
        .bind(filter.before.as_microsecond())
        .bind(filter.user.map(|user| user.0))
        .bind(&filter.bot);
        rows.fetch_all(&self.pool).await?.iter().map(read_row).collect()
    }
}

fn read_row(row: &SqliteRow) -> Result<UsageRow, StoreError> {
    Ok(UsageRow {
        day: Offset::UTC.to_datetime(read_time(row, "day")?).date(),
        user: row.try_get("name")?,
        bot: row.try_get("bot")?,
        source: row.try_get("source")?,
        model: row.try_get("model")?,
        runs: row.try_get("runs")?,
        failed_runs: row.try_get("failed_runs")?,
        usage: read_spend(row)?.usage,
        cost_usd: row.try_get("cost_usd")?,
        unpriced_calls: row.try_get("unpriced_calls")?,
    })
}
