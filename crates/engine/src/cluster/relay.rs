//! Carries an attempt's progress from its worker to the processes where somebody follows it.
//! Most runs have no follower, and cost nothing.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use drover_protocol::AgentId;
use drover_store::{Advance, EngineSignal};
use tokio::sync::watch;

use super::Cluster;
use crate::schedule::Live;
use crate::{Draft, Engine, Progress, lock};

/// Unless it is renewed.
const INTEREST_LASTS: Duration = Duration::from_secs(10);
const BETWEEN_ADVANCES: Duration = Duration::from_millis(40);

/// The agents that are followed elsewhere, and those that are worked on here.
#[derive(Default)]
pub(super) struct Interest(Mutex<HashMap<AgentId, watch::Sender<Following>>>);

#[derive(Clone, Copy, Default)]
struct Following {
    until: Option<Instant>,
    /// Each wants the draft from its start.
    newcomers: u64,
}

/// How much of the progress has been passed on.
#[derive(Default)]
struct Told {
    draft: (u64, u32),
    reasoning: usize,
    text: usize,
    output: u64,
}

impl Interest {
    pub(super) fn add(&self, agents: impl IntoIterator<Item = AgentId>, is_new: bool) {
        let mut all = lock(&self.0);
        for agent in agents {
            all.entry(agent).or_default().send_if_modified(|following| {
                let is_new = is_new || !following.lasts();
                following.until = Some(Instant::now() + INTEREST_LASTS);
                following.newcomers += u64::from(is_new);
                is_new
            });
        }
    }
}

impl Following {
    fn lasts(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

impl Cluster {
    pub(super) fn renew_interest(&self, engine: &Engine) {
        lock(&self.interest.0).retain(|_, it| it.receiver_count() > 0 || it.borrow().lasts());
        let followed = engine.followed();
        if !followed.is_empty() {
            engine.store().tell_others(EngineSignal::StillFollowed(followed));
        }
    }

    /// Until the attempt is over.
    pub(super) fn relay(&self, engine: &Engine, live: &Live) {
        let (agent, done, store) =
            (live.run.agent_id.clone(), live.done.clone(), engine.store().clone());
        let mut following = lock(&self.interest.0).entry(agent.clone()).or_default().subscribe();
        let mut progress = engine.0.feeds.of(&agent).subscribe();
        let output = progress.borrow().output.back().map_or(0, |last| last.number);
        let (mut told, mut newcomers) = (Told { output, ..Told::default() }, 0);
        self.tasks.spawn(async move {
            while !done.is_cancelled() {
                tokio::select! {
                    () = done.cancelled() => {}
                    _ = following.changed() => {}
                    _ = progress.changed() => {}
                }
                let now = *following.borrow_and_update();
                if std::mem::replace(&mut newcomers, now.newcomers) != now.newcomers {
                    told = Told { output: told.output, ..Told::default() };
                }
                if now.lasts() {
                    let advance = told.advance_to(&agent, &progress.borrow_and_update());
                    store.tell_others(EngineSignal::Progress(Box::new(advance)));
                    done.run_until_cancelled(tokio::time::sleep(BETWEEN_ADVANCES)).await;
                }
            }
        });
    }
}

impl Told {
    fn advance_to(&mut self, agent: &AgentId, progress: &Progress) -> Advance {
        let Draft { after_seq, tries, reasoning, text } = &progress.draft;
        if self.draft != (*after_seq, *tries) {
            *self = Self { draft: (*after_seq, *tries), output: self.output, ..Self::default() };
        }
        let rest = |all: &String, told: &mut usize| {
            let from = std::mem::replace(told, all.len());
            (from, all.get(from..).unwrap_or_default().to_owned())
        };
        let new: Vec<_> = progress.output.iter().filter(|it| it.number > self.output).collect();
        let skipped = new.first().map_or(0, |first| first.number - self.output - 1);
        self.output = new.last().map_or(self.output, |last| last.number);
        Advance {
            agent: agent.clone(),
            seq: progress.seq,
            draft: self.draft,
            reasoning: rest(reasoning, &mut self.reasoning),
            text: rest(text, &mut self.text),
            skipped,
            output: new.into_iter().map(|it| (it.call_id.clone(), it.text.clone())).collect(),
        }
    }
}

impl Engine {
    /// The agents that somebody follows here, and that are worked on elsewhere if at all.
    pub(super) fn followed(&self) -> Vec<AgentId> {
        let feeds = lock(&self.0.feeds.0);
        let followed = feeds.iter().filter(|(_, feed)| feed.receiver_count() > 0);
        let mut followed: Vec<_> = followed.map(|(agent, _)| agent.clone()).collect();
        drop(feeds);
        let schedule = lock(&self.0.schedule);
        followed.retain(|agent| !schedule.live.contains_key(agent));
        followed
    }

    pub(super) fn take_in(&self, advance: Advance) {
        let agent = advance.agent.clone();
        let feed = lock(&self.0.feeds.0).get(&agent).cloned();
        let Some(feed) = feed.filter(|_| !lock(&self.0.schedule).live.contains_key(&agent)) else {
            return;
        };
        let mut is_whole = true;
        feed.send_modify(|progress| is_whole = progress.advance(advance));
        if !is_whole && feed.receiver_count() > 0 {
            self.store().tell_others(EngineSignal::Followed(agent));
        }
    }
}

impl Progress {
    /// False if a piece of the draft is missing.
    fn advance(&mut self, advance: Advance) -> bool {
        self.seq = self.seq.max(advance.seq);
        let known = (self.draft.after_seq, self.draft.tries);
        // A worker that has lost the run may still speak.
        if advance.draft < known {
            return true;
        }
        if advance.draft > known {
            let (after_seq, tries) = advance.draft;
            self.draft = Draft { after_seq, tries, ..Draft::default() };
        }
        let mut skipped = advance.skipped;
        for (call_id, text) in advance.output {
            self.add_output(std::mem::take(&mut skipped), call_id, text);
        }
        extend(&mut self.draft.reasoning, advance.reasoning)
            && extend(&mut self.draft.text, advance.text)
    }
}

fn extend(text: &mut String, (from, piece): (usize, String)) -> bool {
    let Some(had) = text.len().checked_sub(from) else { return false };
    text.push_str(piece.get(had..).unwrap_or_default());
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drafted(after_seq: u64, text: &str) -> Progress {
        let draft = Draft { after_seq, text: text.to_owned(), ..Draft::default() };
        Progress { seq: after_seq, draft, ..Progress::default() }
    }

    #[test]
    fn a_draft_arrives_once_however_its_pieces_are_lost_or_repeated() {
        let (agent, mut told, mut seen) = (AgentId::new("a"), Told::default(), Progress::default());
        assert!(seen.advance(told.advance_to(&agent, &drafted(3, "Grü"))));
        let _lost = told.advance_to(&agent, &drafted(3, "Grüße"));
        assert!(!seen.advance(told.advance_to(&agent, &drafted(3, "Grüße aus"))));
        assert_eq!(seen.draft.text, "Grü");

        assert!(seen.advance(Told::default().advance_to(&agent, &drafted(3, "Grüße aus"))));
        assert_eq!(seen.draft.text, "Grüße aus");

        assert!(seen.advance(told.advance_to(&agent, &drafted(7, "Next"))));
        assert!(seen.advance(Told::default().advance_to(&agent, &drafted(3, "Grüße aus Köln"))));
        assert_eq!((seen.seq, seen.draft.text.as_str()), (7, "Next"));
    }
}
