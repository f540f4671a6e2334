//! Spreads a search over the processor's cores, and keeps the order that one core would give.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::lock;

const BATCH: usize = 64;
/// Beyond these, the one walk that feeds them cannot keep up.
const MOST_THREADS: usize = 8;

/// What `items` yield, in their order, up to somewhat more than `limit`. Each thread gets a
/// searcher of its own from `new_searcher`.
pub(super) fn gather<Item, Found: Send, Search: FnMut(Item, &mut Vec<Found>)>(
    items: impl Iterator<Item = Item> + Send,
    limit: usize,
    new_searcher: impl Fn() -> Search + Sync,
) -> Vec<Found> {
    let (queue, results) = (Mutex::new((0, items.fuse())), Mutex::new(Vec::new()));
    let count = AtomicUsize::new(0);
    // A batch that is taken is searched to its end or to the limit, so nothing early is missing.
    let search_a_batch = |search: &mut Search| {
        let (number, batch) = {
            let (taken, items) = &mut *lock(&queue);
            *taken += 1;
            (*taken, Vec::from_iter(items.take(BATCH)))
        };
        let (may_be_more, mut found) = (batch.len() == BATCH, Vec::new());
        for item in batch {
            if found.len() <= limit {
                search(item, &mut found);
            }
        }
        let total = count.fetch_add(found.len(), Ordering::Relaxed) + found.len();
        lock(&results).push((number, found));
        may_be_more && total <= limit
    };

    let mut search = new_searcher();
    if search_a_batch(&mut search) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            for _ in 1..cores.min(MOST_THREADS) {
                // At the limit on processes, the search only takes longer.
                let _ = thread::Builder::new().spawn_scoped(scope, || {
                    let mut search = new_searcher();
                    while search_a_batch(&mut search) {}
                });
            }
            while search_a_batch(&mut search) {}
        });
    }
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(number, _): &(usize, _)| *number);
    results.into_iter().flat_map(|(_, found)| found).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_results_are_those_that_one_thread_would_find() {
        let sevens = || {
            |item: u32, found: &mut Vec<u32>| found.extend(item.is_multiple_of(7).then_some(item))
        };
        let all: Vec<_> = (0..20_000).step_by(7).collect();
        assert_eq!(gather(0..20_000, usize::MAX, sevens), all);
        for limit in [0, 5, 500] {
            assert_eq!(gather(0..20_000, limit, sevens)[..=limit], all[..=limit]);
        }
    }
}
