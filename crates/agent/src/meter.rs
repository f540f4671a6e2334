//! The limit on spend, as the loop sees it.

use async_trait::async_trait;
use drover_model::ModelInfo;
use drover_protocol::{Failure, Spend};

/// Every model call is reserved before it is made, and settled afterwards.
#[async_trait]
pub trait Meter: Send + Sync {
    /// Sets aside the most that a call can cost. It may wait for other calls to be settled, and
    /// holds nothing if it is dropped meanwhile.
    async fn reserve(
        &self,
        model: &ModelInfo,
        input_tokens: u64,
        max_output_tokens: u64,
    ) -> Result<Reservation, Failure>;

    async fn settle(&self, reservation: Reservation, spent: Spend);
}

#[derive(Debug)]
#[must_use]
pub struct Reservation {
    /// What was set aside. The call must not ask for more output than this holds.
    pub held: Spend,
    /// Set if that is less than the call wanted: how the run ends should the reply not fit.
    pub if_cut_short: Option<Failure>,
}
