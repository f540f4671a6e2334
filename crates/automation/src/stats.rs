//! Totals since the process began.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_store::Fate;

#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// By service, and by whether each was `stored`, `repeated` or `refused`.
    pub arrivals: BTreeMap<(&'static str, &'static str), u64>,
    /// Those that no bot listens for.
    pub unheard: u64,
    /// One for each delivery and bot.
    pub fates: BTreeMap<Fate, u64>,
    /// How often the index of triggers was asked, and how long it took in all.
    pub lookups: u64,
    pub lookup_time: Duration,
}

impl Stats {
    pub(crate) fn arrived(&mut self, service: &'static str, result: &'static str) {
        *self.arrivals.entry((service, result)).or_default() += 1;
    }

    pub(crate) fn count(&mut self, fate: Fate, deliveries: usize) {
        *self.fates.entry(fate).or_default() += deliveries as u64;
    }
}
