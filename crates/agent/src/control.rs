//! A person's control of the desktop. While it lasts the agent waits, and its clock stands still.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use drover_protocol::{EventBody, MessageOrigin, Part};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Agent, Halt, Log, LogError};

/// Clones share everything.
#[derive(Clone)]
pub struct Control(Arc<Shared>);

struct Shared {
    /// Held through each change of hands, which is stored before it takes effect. `None` once the
    /// attempt is over.
    log: Mutex<Option<Arc<dyn Log>>>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    hold: Option<Hold>,
    /// Who had the earlier holds, and how long those took in all.
    past: Vec<String>,
    paused: Duration,
}

struct Hold {
    by: String,
    since: Instant,
    last_input: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("{0} has control of the desktop")]
    Taken(String),
    #[error("you do not have control of the desktop")]
    NotHeld,
    #[error("the run's log cannot be written: {0}")]
    Log(#[from] LogError),
}

impl ControlError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Taken(_) => "Wait until they hand it back, or leave it idle.",
            Self::NotHeld => "Take control first. It lapses when it is left idle.",
            Self::Log(_) => return None,
        };
        Some(help.to_owned())
    }
}

impl Control {
    pub fn new(log: Arc<dyn Log>) -> Self {
        Self(Arc::new(Shared { log: Mutex::new(Some(log)), state: watch::Sender::default() }))
    }

    pub fn holder(&self) -> Option<String> {
        self.0.state.borrow().hold.as_ref().map(|hold| hold.by.clone())
    }

    /// It lapses after `patience` with no input.
    pub async fn take(&self, by: &str, patience: Duration) -> Result<(), ControlError> {
        let log = self.0.log.lock().await;
        if self.holder().is_some() {
            return self.note_input(by);
        }
        if let Some(log) = &*log {
            log.append(None, vec![EventBody::ControlTaken { by: by.to_owned() }]).await?;
        }
        let since = Instant::now();
        let hold = Hold { by: by.to_owned(), since, last_input: since };
        self.0.state.send_modify(|state| state.hold = Some(hold));
        tokio::spawn(self.clone().lapse(since, patience));
        Ok(())
    }

    /// Fails unless `by` has control.
    pub fn note_input(&self, by: &str) -> Result<(), ControlError> {
        let mut noted = Err(ControlError::NotHeld);
        self.0.state.send_modify(|state| match &mut state.hold {
            Some(hold) if hold.by == by => (hold.last_input, noted) = (Instant::now(), Ok(())),
            Some(hold) => noted = Err(ControlError::Taken(hold.by.clone())),
            None => {}
        });
        noted
    }

    pub async fn hand_back(&self, by: &str) -> Result<(), ControlError> {
        let log = self.0.log.lock().await;
        self.note_input(by)?;
        Ok(self.release(log.as_deref(), false).await?)
    }

    /// Ends any hold with the attempt. Later ones pause nothing, and are not in its log.
    pub async fn end(&self) -> Result<(), LogError> {
        let mut log = self.0.log.lock().await;
        self.release(log.take().as_deref(), true).await
    }

    /// Returns once the agent has been free to work for this long.
    pub async fn allow(&self, time: Duration) {
        let (began, before) = (Instant::now(), self.0.state.borrow().paused);
        loop {
            self.released().await;
            let paused = self.0.state.borrow().paused - before;
            match time.saturating_sub(began.elapsed().saturating_sub(paused)) {
                Duration::ZERO => return,
                left => sleep(left).await,
            }
        }
    }

    pub(crate) fn handovers(&self) -> usize {
        self.0.state.borrow().past.len()
    }

    async fn released(&self) {
        let _ = self.0.state.subscribe().wait_for(|state| state.hold.is_none()).await;
    }

    /// The agent goes on even if this cannot be stored; its own next write then fails.
    async fn release(&self, log: Option<&dyn Log>, lapsed: bool) -> Result<(), LogError> {
        let Some(by) = self.holder() else { return Ok(()) };
        let stored = match log {
            Some(log) => log.append(None, vec![EventBody::ControlReturned { by, lapsed }]).await,
            None => Ok(Vec::new()),
        };
        self.0.state.send_modify(|state| {
            if let Some(hold) = state.hold.take() {
                state.paused += hold.since.elapsed();
                state.past.push(hold.by);
            }
        });
        stored.map(drop)
    }

    /// Watches over the hold that began at `since`.
    async fn lapse(self, since: Instant, patience: Duration) {
        loop {
            let log = self.0.log.lock().await;
            let deadline = match &self.0.state.borrow().hold {
                Some(hold) if hold.since == since => hold.last_input + patience,
                _ => return,
            };
            if deadline <= Instant::now() {
                return drop(self.release(log.as_deref(), true).await);
            }
            drop(log);
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.released() => {}
            }
        }
    }
}

impl Agent {
    pub(crate) async fn wait_for_control(&self) -> Result<(), Halt> {
        let control = &self.harness.control;
        if control.holder().is_none() {
            return Ok(());
        }
        self.cancel.run_until_cancelled(control.released()).await.ok_or(Halt::Cancelled)
    }

    /// Whether a person has had the desktop since the model was last told of that.
    pub(crate) fn has_missed_handover(&self) -> bool {
        self.harness.control.handovers() > self.handovers_told.load(Ordering::Relaxed)
    }

    pub(crate) async fn tell_of_handovers(&self) -> Result<(), Halt> {
        let mut people = {
            let past = &self.harness.control.0.state.borrow().past;
            past[self.handovers_told.swap(past.len(), Ordering::Relaxed)..].to_vec()
        };
        if people.is_empty() {
            return Ok(());
        }
        people.dedup();
        let content = vec![Part::text(format!(
            "A person ({}) took control of the desktop, and you now have it back. The screen, the \
             browser and files may have changed: look before you go on.",
            people.join(", ")
        ))];
        let message = EventBody::UserMessage { content, origin: MessageOrigin::System };
        Ok(self.journal.record(vec![message]).await?)
    }
}
