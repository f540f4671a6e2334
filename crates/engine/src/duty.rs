//! Work that one process does for all: the outbox, schedules, expiry.

use drover_store::Term;

use crate::Engine;

impl Engine {
    /// Runs `work` whenever this process holds the duties, and drops it when it holds them no
    /// more. It never returns, and does not keep the engine alive.
    pub fn on_duty<Work, Start>(
        &self,
        mut work: Start,
    ) -> impl Future<Output = ()> + use<Work, Start>
    where
        Start: FnMut(Term) -> Work,
        Work: Future,
    {
        let mut terms = self.0.term.subscribe();
        async move {
            loop {
                let work = (*terms.borrow_and_update()).map(&mut work);
                let worked = async {
                    if let Some(work) = work {
                        work.await;
                    }
                    std::future::pending().await
                };
                let changed = tokio::select! {
                    biased;
                    changed = terms.changed() => changed,
                    never = worked => never,
                };
                if changed.is_err() {
                    std::future::pending().await
                }
            }
        }
    }

    /// For one machine. A full disk delays the duties, and not the server's start.
    pub(crate) async fn hold_duties_alone(&self) {
        let (store, terms) = (self.store().clone(), self.0.term.clone());
        let begin = async move || {
            let term = store.begin_term().await;
            let term = term.inspect_err(|error| tracing::error!(%error, "cannot begin to send"));
            terms.send_replace(term.ok());
            terms.borrow().is_some()
        };
        if !begin().await {
            self.spawn(async move {
                while !begin().await {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            });
        }
    }
}
