//! The accounts of one model call. Each try at it is reserved and paid for by itself.

use std::sync::Mutex;
use std::time::Instant;

use async_trait::async_trait;
use drover_model::{ModelInfo, Payer};
use drover_protocol::{Delta, EventBody, Failure, Purpose, Spend, Usage};

use crate::consult::millis_since;
use crate::{Agent, Reservation, lock};

pub(crate) struct Tab<'a> {
    agent: &'a Agent,
    model: &'a ModelInfo,
    purpose: Purpose,
    input_tokens: u64,
    wanted: u64,
    books: Mutex<Books>,
}

struct Books {
    reservation: Option<Reservation>,
    began: Instant,
    streamed_bytes: u64,
    lost: Vec<EventBody>,
    refusal: Option<Failure>,
}

impl<'a> Tab<'a> {
    pub(crate) fn new(
        agent: &'a Agent,
        model: &'a ModelInfo,
        purpose: Purpose,
        input_tokens: u64,
        wanted: u64,
    ) -> Self {
        let began = Instant::now();
        let books =
            Books { reservation: None, began, streamed_bytes: 0, lost: Vec::new(), refusal: None };
        Self { agent, model, purpose, input_tokens, wanted, books: Mutex::new(books) }
    }

    /// Returns how much output the next try may ask for.
    pub(crate) async fn reserve(&self) -> Result<u64, Failure> {
        let meter = &self.agent.harness.meter;
        let reservation = meter.reserve(self.model, self.input_tokens, self.wanted).await?;
        let allowed = reservation.held.usage.output_tokens;
        let mut books = lock(&self.books);
        (books.reservation, books.began) = (Some(reservation), Instant::now());
        Ok(allowed)
    }

    pub(crate) fn count(&self, delta: &Delta) {
        if let Delta::Text { text } | Delta::Reasoning { text } = delta {
            lock(&self.books).streamed_bytes += text.len() as u64;
        }
    }

    pub(crate) fn if_cut_short(&self) -> Option<Failure> {
        lock(&self.books).reservation.as_ref()?.if_cut_short.clone()
    }

    /// A reply that was begun and then cancelled is billed, though no count arrives for it.
    pub(crate) fn unpaid(&self) -> Option<Spend> {
        let output_tokens = lock(&self.books).streamed_bytes.div_ceil(4);
        let usage = Usage { input_tokens: self.input_tokens, output_tokens, ..Usage::default() };
        (output_tokens > 0).then(|| Spend { usage, cost_usd: self.model.cost_usd(&usage) })
    }

    /// Ends the current try, and returns its event.
    pub(crate) async fn settle(&self, spend: Spend) -> EventBody {
        let (reservation, duration_ms) = {
            let mut books = lock(&self.books);
            books.streamed_bytes = 0;
            (books.reservation.take(), millis_since(books.began))
        };
        if let Some(reservation) = reservation {
            self.agent.harness.meter.settle(reservation, spend).await;
        }
        let (model, purpose) = (self.model.name.clone(), self.purpose);
        EventBody::ModelUsed { model, purpose, spend, duration_ms }
    }

    /// The events of the tries that failed, and why no more were allowed.
    pub(crate) fn close(&self) -> (Vec<EventBody>, Option<Failure>) {
        let mut books = lock(&self.books);
        (std::mem::take(&mut books.lost), books.refusal.take())
    }
}

#[async_trait]
impl Payer for Tab<'_> {
    async fn pay(&self, lost: Spend) {
        let used = self.settle(lost).await;
        lock(&self.books).lost.push(used);
    }

    async fn allow_another(&self) -> Option<u64> {
        self.reserve().await.map_err(|refusal| lock(&self.books).refusal = Some(refusal)).ok()
    }
}
