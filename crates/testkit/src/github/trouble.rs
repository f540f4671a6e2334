//! Failures and pauses that a test has ordered.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use crate::Latch;

/// Of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Also a reply in a review thread.
    Comment,
    Review,
    Dismissal,
    Resolution,
    Reviewers,
    PullRequest,
    /// A check run, or the first status of its context on a commit.
    Check,
    CheckUpdate,
    Push,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before,
    /// It is applied, and not yet answered.
    After,
}

#[derive(Clone, Copy, Debug)]
pub enum Failure {
    Status(u16),
    /// The hour's allowance is spent, for this many seconds.
    RateLimit(u64),
    /// 429, with this `Retry-After`.
    SecondaryLimit(u64),
    /// The request is served, and the connection drops.
    LostReply,
}

/// A request that waits. Dropping this abandons it.
pub struct Hold {
    reached: Latch,
    release: Sender<()>,
}

impl Hold {
    pub fn wait_reached(&self) {
        assert!(self.reached.wait(Duration::from_mins(2)), "the write never came");
    }

    pub fn release(self) {
        let _ = self.release.send(());
    }

    /// Hangs up. A write that was held before it was applied never is.
    pub fn abandon(self) {}
}

pub(crate) struct Barrier {
    place: (Kind, Moment),
    reached: Latch,
    released: Receiver<()>,
}

impl Barrier {
    /// Whether the request may go on.
    pub(crate) fn pass(self) -> bool {
        self.reached.open();
        self.released.recv().is_ok()
    }
}

#[derive(Default)]
pub(crate) struct Trouble {
    pub is_down: bool,
    /// Each with its pattern, and how many more times it happens.
    failures: Vec<(String, Failure, usize)>,
    barriers: Vec<Barrier>,
}

impl Trouble {
    pub(crate) fn plan(&mut self, pattern: &str, failure: Failure, times: usize) {
        self.failures.push((pattern.to_owned(), failure, times));
    }

    pub(crate) fn hold(&mut self, kind: Kind, moment: Moment) -> Hold {
        let (reached, (release, released)) = (Latch::new(), channel());
        self.barriers.push(Barrier { place: (kind, moment), reached: reached.clone(), released });
        Hold { reached, release }
    }

    pub(crate) fn take_failure(&mut self, request: &str) -> Option<Failure> {
        let mut planned = self.failures.iter_mut();
        let (_, failure, times) =
            planned.find(|(pattern, _, times)| *times > 0 && request.contains(pattern.as_str()))?;
        *times -= 1;
        Some(*failure)
    }

    pub(crate) fn take_barrier(&mut self, kind: Kind, moment: Moment) -> Option<Barrier> {
        let index = self.barriers.iter().position(|barrier| barrier.place == (kind, moment))?;
        Some(self.barriers.remove(index))
    }
}
