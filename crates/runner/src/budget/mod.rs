//! Keeps a run within its limits on dollars and tokens. Each call reserves its worst case first.

mod arithmetic;
mod caps;
mod stored;

use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use drover_agent::{Meter, Reservation};
use drover_model::ModelInfo;
use drover_protocol::{Failure, FailureCode, Limits, Spend};
use tokio::sync::Notify;

use self::arithmetic::{Call, Grant};

pub(crate) use self::stored::StoredBudget;
use crate::lock;

pub(crate) struct Budget {
    limits: Limits,
    books: Mutex<Books>,
    settled: Notify,
    /// Shared with other runs. Where there is one, its limits are those that hold.
    pool: Option<Arc<Self>>,
}

struct Books {
    spent: Spend,
    held: Vec<Spend>,
}

impl Budget {
    /// `spent` is what earlier attempts at the run have used.
    pub(crate) fn new(limits: Limits, spent: Spend) -> Self {
        let books = Mutex::new(Books { spent, held: Vec::new() });
        Self { limits, books, settled: Notify::new(), pool: None }
    }

    pub(crate) fn drawing_on(self, pool: Option<Arc<Self>>) -> Self {
        Self { pool, ..self }
    }

    pub(crate) fn spent(&self) -> Spend {
        self.books().spent
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    /// `None` while calls in flight hold so much that this one would have to be cut short.
    fn try_reserve(&self, call: Call<'_>) -> Result<Option<Reservation>, Failure> {
        let mut books = self.books();
        let mut committed = books.spent;
        books.held.iter().for_each(|held| committed += *held);

        let tokens_left =
            self.limits.max_tokens.map(|max| max.saturating_sub(committed.usage.total()));
        let by_tokens = tokens_left.map(|left| call.output_within_tokens(left));
        let by_cost = self.limits.max_cost_usd.map(|max| {
            let allowed =
                committed.cost_usd.and_then(|cost| call.output_within_dollars(max - cost));
            allowed.ok_or_else(|| unpriced(call.model))
        });
        let allowed = by_tokens.into_iter().chain(by_cost.transpose()?).fold(call.wanted, u64::min);
        match call.grant(allowed, !books.held.is_empty()) {
            Grant::Later => Ok(None),
            Grant::Never => Err(self.exhausted(books.spent, by_tokens == Some(allowed))),
            Grant::Now => {
                let held = call.worst_case(allowed);
                books.held.push(held);
                Ok(Some(Reservation {
                    held,
                    if_cut_short: (allowed < call.wanted).then(cut_short),
                }))
            }
        }
    }

    fn exhausted(&self, spent: Spend, of_tokens: bool) -> Failure {
        let (limit, spent, flag) = if of_tokens {
            let limit = format!("{} tokens", self.limits.max_tokens.unwrap_or_default());
            (limit, spent.usage.total().to_string(), "--max-tokens")
        } else {
            let limit = format!("${}", self.limits.max_cost_usd.unwrap_or_default());
            (limit, format!("${:.4}", spent.cost_usd.unwrap_or_default()), "--max-cost")
        };
        Failure {
            code: FailureCode::OverBudget,
            message: format!(
                "over budget: with {spent} spent, the next model call could pass the limit of {limit}"
            ),
            help: Some(format!(
                "Resume the agent with a higher {flag}, or from code with higher `limits`."
            )),
        }
    }
}

#[async_trait]
impl Meter for Budget {
    async fn reserve(
        &self,
        model: &ModelInfo,
        input_tokens: u64,
        max_output_tokens: u64,
    ) -> Result<Reservation, Failure> {
        if let Some(pool) = &self.pool {
            return pool.reserve(model, input_tokens, max_output_tokens).await;
        }
        loop {
            let settled = self.settled.notified();
            match self.try_reserve(Call { model, input_tokens, wanted: max_output_tokens })? {
                Some(reservation) => return Ok(reservation),
                None => settled.await,
            }
        }
    }

    async fn settle(&self, reservation: Reservation, spent: Spend) {
        if let Some(pool) = &self.pool {
            self.books().spent += spent;
            return pool.settle(reservation, spent).await;
        }
        let mut books = self.books();
        if let Some(index) = books.held.iter().position(|held| *held == reservation.held) {
            books.held.swap_remove(index);
        }
        books.spent += spent;
        self.settled.notify_waiters();
    }
}

fn cut_short() -> Failure {
    Failure {
        code: FailureCode::OverBudget,
        message: "the run's limit on spend did not cover the whole of the model's reply".into(),
        help: Some(
            "Resume the agent with a higher --max-cost or --max-tokens, or from code with higher \
             `limits`."
                .into(),
        ),
    }
}

fn unpriced(model: &ModelInfo) -> Failure {
    let error = crate::RunError::Unpriced(model.name.clone());
    Failure { code: FailureCode::OverBudget, message: error.to_string(), help: error.help() }
}
