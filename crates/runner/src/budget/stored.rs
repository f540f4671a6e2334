//! The meter of a bot's run. It reserves in the store, which all runs share and a crash leaves as
//! it was: what was reserved and never settled stays spent.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use drover_agent::{Meter, Reservation};
use drover_config::AutomationSettings;
use drover_model::ModelInfo;
use drover_protocol::{Assignment, BotBudget, DeliveryId, Failure, FailureCode, Spend};
use drover_store::{Balance, Bell, Earmark, Lease, Store, outlast};
use jiff::Timestamp;
use tokio::task::AbortHandle;

use super::arithmetic::{Call, Grant};
use super::caps::{Cap, Scope, caps};
use crate::cloud::Job;
use crate::error::tells_of_full_disk;
use crate::lock;

/// Enough for nearly any step. Some models could write four times as much.
const MODEST_OUTPUT_TOKENS: u64 = 32_000;

/// Nothing tells that the holder of some money has died.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct StoredBudget {
    terms: Arc<Terms>,
    holds: Mutex<Vec<InFlight>>,
}

struct Terms {
    store: Store,
    lease: Lease,
    bot: String,
    root: DeliveryId,
    caps: Vec<Cap>,
}

/// Money that is set aside in the store. Dropping it leaves the money spent.
struct InFlight {
    store: Store,
    /// Absent once it is being settled.
    hold: Option<Earmark>,
    held: Spend,
    renewing: AbortHandle,
}

/// A hold for a call that has not been made. Dropping it gives the money back.
struct Offer {
    hold: Option<InFlight>,
    if_cut_short: Option<Failure>,
}

impl StoredBudget {
    pub(crate) fn new(
        store: Store,
        settings: &AutomationSettings,
        job: &Job,
        assignment: &Assignment,
        budget: BotBudget,
    ) -> Self {
        let terms = Terms {
            store,
            lease: job.log.lease.clone(),
            bot: assignment.bot.clone(),
            root: assignment.lineage.root.clone(),
            caps: caps(settings, budget, job.run.options.limits),
        };
        Self { terms: Arc::new(terms), holds: Mutex::default() }
    }
}

#[async_trait]
impl Meter for StoredBudget {
    async fn reserve(
        &self,
        model: &ModelInfo,
        input_tokens: u64,
        wanted: u64,
    ) -> Result<Reservation, Failure> {
        let mut released = self.terms.store.bell(Bell::BudgetReleased);
        loop {
            let (terms, model) = (Arc::clone(&self.terms), model.clone());
            // A task of its own is not dropped between its commit and its result.
            let task = tokio::spawn(async move {
                terms.try_reserve(Call { model: &model, input_tokens, wanted }).await
            });
            let mut offer = task.await.map_err(cannot_reserve)??;
            let Some(hold) = offer.hold.take() else {
                let _ = tokio::time::timeout(LOOK_EVERY, released.rung()).await;
                continue;
            };
            let held = hold.held;
            lock(&self.holds).push(hold);
            return Ok(Reservation { held, if_cut_short: offer.if_cut_short.take() });
        }
    }

    async fn settle(&self, reservation: Reservation, spent: Spend) {
        let hold = lock(&self.holds).extract_if(.., |hold| hold.held == reservation.held).next();
        if let Some(hold) = hold {
            hold.settle(spent).await;
        }
    }
}

impl Terms {
    /// The offer has no hold if the call must wait.
    async fn try_reserve(&self, call: Call<'_>) -> Result<Offer, Failure> {
        let day = Timestamp::now().strftime("%F").to_string();
        let accounts = vec![
            format!("run:{}", self.lease.run_id),
            format!("bot:{}:{day}", self.bot),
            format!("team:{day}"),
            format!("root:{}", self.root),
        ];
        let (store, hold) = (&self.store, Earmark::new(self.lease.clone(), accounts));
        let decided = store.reserve_spend(&hold, |balances| {
            let decision = self.decide(call, balances);
            (decision.as_ref().ok().and_then(|(held, _)| *held), decision)
        });
        let (held, if_cut_short) = match decided.await {
            // Only the answer to the commit may have been lost.
            Err(error) if error.is_unavailable() => {
                settle(store, &hold, Spend::default()).await;
                (None, None)
            }
            Err(error) if tells_of_full_disk(&error) => (None, None),
            decided => decided.map_err(cannot_reserve)??,
        };
        let hold = held.map(|held| InFlight::new(store.clone(), hold, held));
        Ok(Offer { hold, if_cut_short })
    }

    /// What to hold, and the failure for a reply that outgrows it.
    fn decide(
        &self,
        call: Call<'_>,
        balances: &[Balance],
    ) -> Result<(Option<Spend>, Option<Failure>), Failure> {
        // A hold of most of what is left would keep other runs waiting, and a crash would lose it.
        let double = Call { wanted: call.wanted.saturating_mul(2), ..call };
        let is_tight =
            |cap: &Cap| cap.allows(double, &balances[cap.scope as usize]) < double.wanted;
        let most = if self.caps.iter().any(is_tight) { MODEST_OUTPUT_TOKENS } else { u64::MAX };
        let call = Call { wanted: call.wanted.min(most), ..call };

        let allowances = self.caps.iter().map(|cap| {
            let balance = &balances[cap.scope as usize];
            (cap.allows(call, balance), balance.is_busy, cap)
        });
        let tightest = allowances.min_by_key(|(allowed, is_busy, _)| (*allowed, *is_busy));
        let Some((allowed, is_busy, cap)) = tightest else {
            return Ok((Some(call.worst_case(call.wanted)), None));
        };
        match call.grant(allowed, is_busy) {
            Grant::Later => Ok((None, None)),
            Grant::Never => Err(cap.exhausted(&self.bot, &balances[cap.scope as usize])),
            Grant::Now => {
                // The size of a request is an estimate, and the bot's last bill may know better.
                let mut held = call.worst_case(allowed);
                held.cost_usd =
                    held.cost_usd.map(|it| it.max(balances[Scope::Day as usize].last_usd));
                Ok((Some(held), (allowed < call.wanted).then(|| cap.cut_short(&self.bot))))
            }
        }
    }
}

impl InFlight {
    fn new(store: Store, hold: Earmark, held: Spend) -> Self {
        let renewing = tokio::spawn(renew(store.clone(), hold.clone())).abort_handle();
        Self { store, hold: Some(hold), held, renewing }
    }

    async fn settle(mut self, spent: Spend) {
        let Some(hold) = self.hold.take() else { return };
        // It is settled even if the caller stops waiting.
        let _ = tokio::spawn(async move {
            settle(&self.store, &hold, spent).await;
            drop(self);
        })
        .await;
    }
}

async fn renew(store: Store, hold: Earmark) {
    loop {
        tokio::time::sleep(Earmark::LASTS / 3).await;
        // Failing that, others only stop waiting for it.
        let _ = store.renew_earmark(&hold).await;
    }
}

async fn settle(store: &Store, hold: &Earmark, spent: Spend) {
    if let Err(error) = outlast(|| store.settle_spend(hold, spent)).await {
        tracing::error!(%error, "cannot settle a model call, so its reservation stays spent");
    }
    store.ring(Bell::BudgetReleased);
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.renewing.abort();
        if let (Some(hold), Ok(runtime)) = (self.hold.take(), tokio::runtime::Handle::try_current())
        {
            let store = self.store.clone();
            runtime.spawn(async move {
                // Failing that, it lapses.
                let _ = store.abandon_earmark(&hold).await;
                store.ring(Bell::BudgetReleased);
            });
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let (Some(hold), Ok(runtime)) = (self.hold.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(hold.settle(Spend::default()));
        }
    }
}

fn cannot_reserve(cause: impl std::fmt::Display) -> Failure {
    let message = format!("cannot reserve the cost of a model call: {cause}");
    Failure { code: FailureCode::Setup, message, help: None }
}
