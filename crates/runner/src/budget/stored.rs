//! The meter of a bot's run. It reserves in the store, which all runs share and a crash leaves as
//! it was: what was reserved and never settled stays spent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use drover_agent::{Meter, Reservation};
use drover_config::AutomationSettings;
use drover_model::ModelInfo;
use drover_protocol::{Assignment, BotBudget, DeliveryId, Failure, FailureCode, RunId, Spend};
use drover_store::{Balance, RunRecord, Store};
use jiff::Timestamp;
use tokio::sync::Notify;

use super::arithmetic::{Call, Grant};
use super::caps::{Cap, Scope, caps};

use crate::lock;

/// Enough for nearly any step. Some models could write four times as much.
const MODEST_OUTPUT_TOKENS: u64 = 32_000;

/// How many of this process's calls hold money in each account. Only those are worth waiting for.
static IN_FLIGHT: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
static LANDED: Notify = Notify::const_new();
/// Keeps [`IN_FLIGHT`] in step with the store.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(crate) struct StoredBudget {
    terms: Arc<Terms>,
    holds: Mutex<Vec<Hold>>,
}

struct Terms {
    store: Store,
    run: RunId,
    bot: String,
    root: DeliveryId,
    caps: Vec<Cap>,
}

/// Money that is set aside in the store. Dropping it leaves the money spent.
struct Hold {
    store: Store,
    accounts: [String; 4],
    held: Spend,
}

/// A hold for a call that has not been made. Dropping it gives the money back.
struct Offer {
    hold: Option<Hold>,
    if_cut_short: Option<Failure>,
}

impl StoredBudget {
    pub(crate) fn new(
        store: Store,
        settings: &AutomationSettings,
        run: &RunRecord,
        assignment: &Assignment,
        budget: BotBudget,
    ) -> Self {
        let terms = Terms {
            store,
            run: run.id.clone(),
            bot: assignment.bot.clone(),
            root: assignment.lineage.root.clone(),
            caps: caps(settings, budget, run.options.limits),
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
        loop {
            let landed = LANDED.notified();
            let (terms, model) = (Arc::clone(&self.terms), model.clone());
            // A task of its own is not dropped between its commit and its result.
            let task = tokio::spawn(async move {
                terms.try_reserve(Call { model: &model, input_tokens, wanted }).await
            });
            let mut offer = task.await.map_err(cannot_reserve)??;
            let Some(hold) = offer.hold.take() else {
                landed.await;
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
        let accounts = [
            format!("run:{}", self.run),
            format!("bot:{}:{day}", self.bot),
            format!("team:{day}"),
            format!("root:{}", self.root),
        ];
        let _turn = TURN.lock().await;
        let decided = self.store.reserve_spend(&accounts, |balances| {
            let decision = self.decide(call, &accounts, balances);
            (decision.as_ref().ok().and_then(|(held, _)| *held), decision)
        });
        let (held, if_cut_short) = decided.await.map_err(cannot_reserve)??;
        let hold = held.map(|held| Hold::new(self.store.clone(), accounts, held));
        Ok(Offer { hold, if_cut_short })
    }

    /// What to hold, and the failure for a reply that outgrows it.
    fn decide(
        &self,
        call: Call<'_>,
        accounts: &[String],
        balances: &[Balance],
    ) -> Result<(Option<Spend>, Option<Failure>), Failure> {
        // A hold of most of what is left would keep other runs waiting, and a crash would lose it.
        let double = Call { wanted: call.wanted.saturating_mul(2), ..call };
        let is_tight =
            |cap: &Cap| cap.allows(double, &balances[cap.scope as usize]) < double.wanted;
        let most = if self.caps.iter().any(is_tight) { MODEST_OUTPUT_TOKENS } else { u64::MAX };
        let call = Call { wanted: call.wanted.min(most), ..call };

        let in_flight = lock(&IN_FLIGHT);
        let allowances = self.caps.iter().map(|cap| {
            let account = cap.scope as usize;
            (cap.allows(call, &balances[account]), in_flight.contains_key(&accounts[account]), cap)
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

impl Hold {
    fn new(store: Store, accounts: [String; 4], held: Spend) -> Self {
        let mut in_flight = lock(&IN_FLIGHT);
        accounts.iter().for_each(|account| *in_flight.entry(account.clone()).or_default() += 1);
        Self { store, accounts, held }
    }

    async fn settle(self, spent: Spend) {
        let _turn = TURN.lock().await;
        if let Err(error) = self.store.settle_spend(&self.accounts, self.held, spent).await {
            tracing::error!(%error, "cannot settle a model call, so its reservation stays spent");
        }
        drop(self);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut in_flight = lock(&IN_FLIGHT);
        for account in &self.accounts {
            if let Some(calls @ 2..) = in_flight.remove(account) {
                in_flight.insert(account.clone(), calls - 1);
            }
        }
        LANDED.notify_waiters();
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
