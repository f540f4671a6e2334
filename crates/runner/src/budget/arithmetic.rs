//! How much of a model call fits into what a limit leaves.

use drover_model::ModelInfo;
use drover_protocol::{Spend, Usage};

/// A reply that must be shorter than this is not worth paying the input for.
const MIN_OUTPUT_TOKENS: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) model: &'a ModelInfo,
    pub(super) input_tokens: u64,
    /// The most output that it would ask for.
    pub(super) wanted: u64,
}

pub(super) enum Grant {
    Now,
    /// Calls in flight hold so much that this one would have to be cut short.
    Later,
    Never,
}

impl Call<'_> {
    /// No cache can be counted on, and writing to one may cost more than plain input.
    pub(super) fn worst_case(self, output_tokens: u64) -> Spend {
        let Self { model, input_tokens, .. } = self;
        let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
        let cached = Usage { cache_write_tokens: input_tokens, output_tokens, ..Usage::default() };
        let costs = model.cost_usd(&usage).zip(model.cost_usd(&cached));
        Spend { usage, cost_usd: costs.map(|(plain, cached)| plain.max(cached)) }
    }

    pub(super) fn output_within_tokens(self, left: u64) -> u64 {
        left.saturating_sub(self.input_tokens).min(self.wanted)
    }

    /// `None` if the model has no price.
    pub(super) fn output_within_dollars(self, left: f64) -> Option<u64> {
        let (left, price) = (left - self.worst_case(0).cost_usd?, self.model.price?.output);
        Some(match left {
            _ if left < 0.0 => 0,
            _ if price == 0.0 => self.wanted,
            _ => self.wanted.min((left * 1e6 / price) as u64),
        })
    }

    pub(super) fn grant(self, allowed: u64, others_in_flight: bool) -> Grant {
        if allowed < self.wanted && others_in_flight {
            Grant::Later
        } else if allowed < self.wanted.min(MIN_OUTPUT_TOKENS) {
            Grant::Never
        } else {
            Grant::Now
        }
    }
}
