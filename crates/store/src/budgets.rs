//! Running totals of what bots spend. A reservation counts as spent until it is settled.

use drover_protocol::Spend;
use jiff::SignedDuration;

use crate::columns::{count, now};
use crate::{Store, StoreError, Writing};

/// Far longer than any run waits, or any chain of runs lasts.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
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
}

impl Store {
    /// Shows `decide` the accounts' balances, and adds what it returns to each of them.
    pub async fn reserve_spend<T>(
        &self,
        accounts: &[String],
        decide: impl FnOnce(&[Balance]) -> (Option<Spend>, T),
    ) -> Result<T, StoreError> {
        let mut transaction = self.write().await?;
        let mut balances = Vec::new();
        for account in accounts {
            balances.push(balance(&mut transaction, account).await?);
        }
        let (held, decision) = decide(&balances);
        if let Some(held) = held {
            add(&mut transaction, accounts, columns(held)).await?;
            let idle = sqlx::query("DELETE FROM budgets WHERE updated_at < $1");
            idle.bind((now() - KEPT_FOR).as_microsecond()).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(decision)
    }

    /// Puts what a call cost in place of what was reserved for it.
    pub async fn settle_spend(
        &self,
        accounts: &[String],
        held: Spend,
        spent: Spend,
    ) -> Result<(), StoreError> {
        let (held, spent @ [nano_usd, tokens, _]) = (columns(held), columns(spent));
        let mut transaction = self.write().await?;
        add(&mut transaction, accounts, std::array::from_fn(|it| spent[it] - held[it])).await?;
        for account in accounts.iter().filter(|_| tokens > 0) {
            sqlx::query(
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
}

fn columns(spend: Spend) -> [i64; 3] {
    let tokens = count(spend.usage.total());
    match spend.cost_usd {
        Some(usd) => [(usd * 1e9).min(MAX_NANO_USD).round() as i64, tokens, 0],
        None => [0, tokens, tokens],
    }
}

async fn balance(transaction: &mut Writing, account: &str) -> Result<Balance, StoreError> {
    let row: Option<(i64, u64, u64, i64, u64)> = sqlx::query_as(
        "SELECT nano_usd, tokens, unpriced_tokens, last_nano_usd, last_tokens FROM budgets
         WHERE account = $1",
    )
    .bind(account)
    .fetch_optional(&mut **transaction)
    .await?;
    let (nano_usd, tokens, unpriced_tokens, last, last_tokens) = row.unwrap_or_default();
    let [usd, last_usd] = [nano_usd, last].map(|nano| nano as f64 / 1e9);
    Ok(Balance { usd, tokens, unpriced_tokens, last_usd, last_tokens })
}

async fn add(
    transaction: &mut Writing,
    accounts: &[String],
    [nano_usd, tokens, unpriced_tokens]: [i64; 3],
) -> Result<(), StoreError> {
    for account in accounts {
        sqlx::query(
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
