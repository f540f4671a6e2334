//! Which run is next. Of the users with work waiting, whoever has the fewest runs going is served
//! first, so one user's backlog cannot hold up another's single run.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use drover_protocol::{AgentId, RunId, UserId};
use drover_runner::Steering;
use drover_store::Runnable;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Schedule {
    /// Each user's runs, with the number of their arrival.
    waiting: BTreeMap<UserId, VecDeque<(u64, Runnable)>>,
    arrivals: u64,
    pub(crate) live: HashMap<AgentId, Live>,
    /// The bots whose work is paused. `None` stands for all work.
    pub(crate) paused: HashSet<Option<String>>,
    pub(crate) draining: bool,
}

/// An attempt in progress.
#[derive(Clone)]
pub(crate) struct Live {
    pub(crate) run: Runnable,
    pub(crate) cancel: CancellationToken,
    pub(crate) suspend: CancellationToken,
    pub(crate) done: CancellationToken,
    pub(crate) steering: Steering,
    /// The positions of the stored messages that `steering` has been given.
    pub(crate) steered: Arc<Mutex<HashSet<i64>>>,
}

impl Schedule {
    pub(crate) fn offer(&mut self, run: Runnable) {
        let queue = self.waiting.entry(run.owner).or_default();
        match queue.iter_mut().find(|(_, other)| other.run_id == run.run_id) {
            Some((_, other)) => other.cancelled |= run.cancelled,
            None => {
                self.arrivals += 1;
                queue.push_back((self.arrivals, run));
            }
        }
    }

    pub(crate) fn waiting(&self, owner: Option<UserId>) -> usize {
        let queues = self.waiting.iter().filter(|(user, _)| owner.is_none_or(|it| it == **user));
        queues.map(|(_, queue)| queue.len()).sum()
    }

    pub(crate) fn live_run(&self, agent: &AgentId, run: &RunId) -> Option<Live> {
        self.live.get(agent).filter(|live| live.run.run_id == *run).cloned()
    }

    pub(crate) fn is_paused(&self, run: &Runnable) -> bool {
        self.paused.contains(&None) || self.paused.contains(&run.bot)
    }

    /// Makes the next run live. One that only needs closing waits for no slot and no pause.
    pub(crate) fn start_next(&mut self, max_live: usize) -> Option<Live> {
        let has_room = self.live.len() < max_live && !self.draining;
        let may_start = |run: &Runnable| {
            (run.cancelled || has_room && !self.is_paused(run))
                && !self.live.contains_key(&run.agent_id)
        };
        let candidates = self.waiting.iter().filter_map(|(owner, queue)| {
            let index = queue.iter().position(|(_, run)| may_start(run))?;
            let going = self.live.values().filter(|live| live.run.owner == *owner).count();
            Some((going, queue[index].0, *owner, index))
        });
        let (_, _, owner, index) = candidates.min()?;
        let (_, run) = self.waiting.get_mut(&owner)?.remove(index)?;
        self.waiting.retain(|_, queue| !queue.is_empty());

        Some(self.make_live(run))
    }

    pub(crate) fn make_live(&mut self, run: Runnable) -> Live {
        let [cancel, suspend, done] = [(); 3].map(|()| CancellationToken::new());
        let (steering, steered) = Default::default();
        let live = Live { run, cancel, suspend, done, steering, steered };
        self.live.insert(live.run.agent_id.clone(), live.clone());
        live
    }
}
