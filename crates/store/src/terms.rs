//! Terms of the duties, and handles that can write only while their term or their attempt lasts.
//!
//! A process that was only frozen goes on where it stood. What stops it is that each of its
//! transactions first asks whether it has been replaced.

use std::time::Duration;

use crate::sql::{self, Connection, Query, Scope};
use crate::{Lease, Store, StoreError};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// One process's holding of the work that only one may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u64);

#[derive(Clone, Debug)]
pub enum Fence {
    Term(Term),
    /// It outlasts the run's end, for what the attempt has left running.
    Attempt(Lease),
}

impl Store {
    /// Ends every earlier term.
    pub async fn begin_term(&self) -> Result<Term, StoreError> {
        // With the whole database, it comes after each transaction that has seen the last term.
        let mut transaction = self.unfenced().write().await?;
        let number = count_up(&mut transaction, "term").await?;
        transaction.commit().await?;
        Ok(Term(number))
    }

    /// Returns once a later term has begun.
    pub async fn term_ended(&self, term: Term) {
        while !matches!(self.fenced(term).check_fence().await, Err(StoreError::TermEnded)) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// A handle whose transactions fail once a later term or attempt has begun.
    #[must_use]
    pub fn fenced(&self, fence: impl Into<Fence>) -> Self {
        Self { fence: Some(fence.into()), ..self.clone() }
    }

    /// Fails as a transaction would. For a step that the store cannot refuse.
    pub async fn check_fence(&self) -> Result<(), StoreError> {
        match &self.fence {
            Some(fence) => fence.check(&mut self.pool.connection()).await,
            None => Ok(()),
        }
    }

    /// Runs one statement behind the fence, and says how many rows it has changed.
    pub(crate) async fn change(&self, query: Query) -> Result<u64, StoreError> {
        if self.fence.is_none() {
            return Ok(query.execute(&self.pool).await?.rows_affected());
        }
        let mut transaction = self.write_in(&[]).await?;
        let changed = query.execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await?;
        Ok(changed)
    }

    /// For what is true whoever records it.
    pub(crate) fn unfenced(&self) -> Self {
        Self { fence: None, ..self.clone() }
    }
}

impl Fence {
    /// What keeps it from being passed while a transaction that has checked it is open.
    pub(crate) fn scope(&self) -> Option<Scope<'_>> {
        match self {
            Self::Term(_) => None,
            Self::Attempt(lease) => Some(Scope::Agent(&lease.agent_id)),
        }
    }

    pub(crate) async fn check(&self, connection: &mut Connection) -> Result<(), StoreError> {
        match self {
            Self::Term(Term(number)) => {
                let query =
                    sql::query("SELECT 1 FROM counters WHERE name = 'term' AND number = $1");
                let found = query.bind(*number as i64).fetch_optional(connection).await?;
                found.map(drop).ok_or(StoreError::TermEnded)
            }
            Self::Attempt(Lease { run_id, attempt, .. }) => {
                let query = sql::query("SELECT 1 FROM runs WHERE id = $1 AND attempt = $2");
                let found = query.bind(run_id.as_str()).bind(*attempt).fetch_optional(connection);
                found.await?.map(drop).ok_or_else(|| StoreError::LeaseLost(run_id.clone()))
            }
        }
    }
}

impl From<Term> for Fence {
    fn from(term: Term) -> Self {
        Self::Term(term)
    }
}

impl From<Lease> for Fence {
    fn from(lease: Lease) -> Self {
        Self::Attempt(lease)
    }
}

/// The first is 1.
pub(crate) async fn count_up(connection: &mut Connection, name: &str) -> Result<u64, StoreError> {
    let query = sql::query_scalar(
        "INSERT INTO counters VALUES ($1, 1)
         ON CONFLICT (name) DO UPDATE SET number = counters.number + 1 RETURNING number",
    );
    Ok(query.bind(name).fetch_one(connection).await?)
}
