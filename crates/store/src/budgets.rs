//! Running totals of what bots spend. A reservation counts as spent until it is settled.

use std::time::Duration;

use drover_protocol::Spend;
use jiff::SignedDuration;

use crate::columns::{count, now};
use crate::keeping::new_id;
use crate::sql::{self, QueryBuilder, Scope};
use crate::{Lease, Store, StoreError, Writing};

/// Far longer than any run waits, or any chain of runs lasts.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
/// A process that was only frozen may still settle its call.
const SETTLED_WITHIN: SignedDuration = SignedDuration::from_hours(24);
/// A million dollars. Sums of such costs still fit a column.
const MAX_NANO_USD: f64 = 1e15;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Balance {
    pub usd: f64,
    pub tokens: u64,
    /// The part of `tokens` that `usd` does not cover.
    pub unpriced_tokens: u64,
    /// What the last call to be settled came to.
    pub last_usd: f64,
    pub last_tokens: u64,
    /// Whether calls in flight hold a part of it, which they may give back.
    pub is_busy: bool,
}

/// Names one call's reservation.
#[derive(Clone, Debug)]
pub struct Earmark {
    id: String,
    lease: Lease,
    accounts: Vec<String>,
}

impl Earmark {
    /// Unless it is renewed, its call then counts as dead.
    pub const LASTS: Duration = Duration::from_secs(30);

    pub fn new(lease: Lease, accounts: Vec<String>) -> Self {
        Self { id: new_id("earmark"), lease, accounts }
    }

    fn scopes(&self) -> Vec<Scope<'_>> {
        self.accounts.iter().map(|account| Scope::Budget(account)).collect()
    }
}

impl Store {
    /// Shows `decide` the accounts' balances, and adds what it returns to each of them.
    pub async fn reserve_spend<T>(
        &self,
        earmark: &Earmark,
        decide: impl FnOnce(&[Balance]) -> (Option<Spend>, T),
    ) -> Result<T, StoreError> {
        let Earmark { id, lease, accounts } = earmark;
        let mut transaction = self.write_in(&earmark.scopes()).await?;
        let mut balances = Vec::new();
        for account in accounts {
            balances.push(balance(&mut transaction, account).await?);
        }
        let (held, decision) = decide(&balances);
        if let Some(held @ [nano_usd, tokens, unpriced_tokens]) = held.map(columns) {
            add(&mut transaction, accounts, held).await?;
            let mut insert = QueryBuilder::new("INSERT INTO earmarks ");
            insert.push_values(accounts, |mut row, account| {
                row.push_bind(id).push_bind(account).push_bind(lease.run_id.as_str());
                row.push_bind(lease.attempt).push_bind(nano_usd).push_bind(tokens);
                row.push_bind(unpriced_tokens).push_bind(after(Earmark::LASTS));
            });
            insert.build().execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(decision)
    }

    /// Puts what a call cost in place of what was reserved for it. Asking again changes nothing.
    pub async fn settle_spend(&self, earmark: &Earmark, spent: Spend) -> Result<(), StoreError> {
        let mut transaction = self.unfenced().write_in(&earmark.scopes()).await?;
        let take = sql::query_as(
            "DELETE FROM earmarks WHERE id = $1 RETURNING nano_usd, tokens, unpriced_tokens",
        );
        let taken: Vec<(i64, i64, i64)> =
            take.bind(&earmark.id).fetch_all(&mut *transaction).await?;
        let Some(held) = taken.first().map(|held| <[i64; 3]>::from(*held)) else { return Ok(()) };
        let (accounts, spent @ [nano_usd, tokens, _]) = (&earmark.accounts, columns(spent));
        add(&mut transaction, accounts, std::array::from_fn(|it| spent[it] - held[it])).await?;
        for account in accounts.iter().filter(|_| tokens > 0) {
            sql::query(
                "UPDATE budgets SET last_nano_usd = $2, last_tokens = $3 WHERE account = $1",
            )
            .bind(account)
            .bind(nano_usd)
            .bind(tokens)
            .execute(&mut *transaction)
            .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Says that its call is still in flight.
    pub async fn renew_earmark(&self, earmark: &Earmark) -> Result<(), StoreError> {
        let update = sql::query("UPDATE earmarks SET lapses_at = $2 WHERE id = $1");
        update.bind(&earmark.id).bind(after(Earmark::LASTS)).execute(&self.pool).await?;
        Ok(())
    }

    /// Leaves its money spent.
    pub async fn abandon_earmark(&self, earmark: &Earmark) -> Result<(), StoreError> {
        let delete = sql::query("DELETE FROM earmarks WHERE id = $1");
        delete.bind(&earmark.id).execute(&self.pool).await?;
        Ok(())
    }

    /// Forgets the accounts that are long out of use, and the earmarks of processes long dead.
    pub async fn prune_budgets(&self) -> Result<(), StoreError> {
        let idle = sql::query(self.pool.dialect().pick(
            "DELETE FROM budgets WHERE updated_at < $1",
            "DELETE FROM budgets WHERE account IN (
                 SELECT account FROM budgets WHERE updated_at < $1 FOR UPDATE SKIP LOCKED)",
        ));
        idle.bind((now() - KEPT_FOR).as_microsecond()).execute(&self.pool).await?;
        let dead = sql::query("DELETE FROM earmarks WHERE lapses_at < $1");
        dead.bind((now() - SETTLED_WITHIN).as_microsecond()).execute(&self.pool).await?;
        Ok(())
    }
}

fn after(time: Duration) -> i64 {
    (now() + time).as_microsecond()
}

fn columns(spend: Spend) -> [i64; 3] {
    let tokens = count(spend.usage.total());
    match spend.cost_usd {
        Some(usd) => [(usd * 1e9).min(MAX_NANO_USD).round() as i64, tokens, 0],
        None => [0, tokens, tokens],
    }
}

async fn balance(transaction: &mut Writing, account: &str) -> Result<Balance, StoreError> {
    let row: Option<(i64, u64, u64, i64, u64, bool)> = sql::query_as(
        "SELECT nano_usd, tokens, unpriced_tokens, last_nano_usd, last_tokens, EXISTS (
                    SELECT 1 FROM earmarks JOIN runs ON runs.id = run_id
                    WHERE earmarks.account = $1 AND lapses_at > $2
                      AND runs.attempt = earmarks.attempt AND ended_at IS NULL)
         FROM budgets WHERE account = $1",
    )
    .bind(account)
    .bind(now().as_microsecond())
    .fetch_optional(&mut **transaction)
    .await?;
    let (nano_usd, tokens, unpriced_tokens, last, last_tokens, is_busy) = row.unwrap_or_default();
    let [usd, last_usd] = [nano_usd, last].map(|nano| nano as f64 / 1e9);
    Ok(Balance { usd, tokens, unpriced_tokens, last_usd, last_tokens, is_busy })
}

async fn add(
    transaction: &mut Writing,
    accounts: &[String],
    [nano_usd, tokens, unpriced_tokens]: [i64; 3],
) -> Result<(), StoreError> {
    for account in accounts {
        sql::query(
            "INSERT INTO budgets (account, nano_usd, tokens, unpriced_tokens, updated_at)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (account) DO UPDATE SET
                 nano_usd = budgets.nano_usd + $2, tokens = budgets.tokens + $3,
                 unpriced_tokens = budgets.unpriced_tokens + $4, updated_at = $5",
        )
        .bind(account)
        .bind(nano_usd)
        .bind(tokens)
        .bind(unpriced_tokens)
        .bind(now().as_microsecond())
        .execute(&mut **transaction)
        .await?;
    }
    Ok(())
}
