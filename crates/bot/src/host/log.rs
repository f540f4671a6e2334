//! What a bot's code prints in this process.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use drover_store::{KEPT_LOG_LINES, LogLine};
use jiff::Timestamp;
use tokio::sync::watch;

const KEPT_FAULTS: usize = 50;
const MAX_LINE_BYTES: usize = 4096;

/// What went wrong in a bot's code, even if the code went on as though nothing had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Blocked { host: String, port: u16 },
    Failed(String),
}

/// The latest lines. Clones share them.
#[derive(Clone, Default)]
pub struct BotLog {
    lines: watch::Sender<VecDeque<LogLine>>,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl BotLog {
    pub fn add(&self, text: impl AsRef<str>) {
        let text = text.as_ref();
        let text = text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned();
        self.lines.send_modify(|lines| {
            let index = lines.back().map_or(1, |last| last.index + 1);
            lines.push_back(LogLine { index, at: Timestamp::now(), text });
            if lines.len() > KEPT_LOG_LINES {
                lines.pop_front();
            }
        });
    }

    /// It is kept apart from the lines, where it could be forged or crowded out.
    pub fn note(&self, fault: Fault) {
        let mut faults = super::lock(&self.faults);
        if faults.len() < KEPT_FAULTS && !faults.contains(&fault) {
            faults.push(fault);
        }
    }

    pub fn take_faults(&self) -> Vec<Fault> {
        std::mem::take(&mut super::lock(&self.faults))
    }

    pub fn after(&self, index: u64) -> Vec<LogLine> {
        self.lines.borrow().iter().filter(|line| line.index > index).cloned().collect()
    }

    /// Returns once there is a line after `index`.
    pub async fn changed(&self, index: u64) {
        let has_more = |lines: &VecDeque<LogLine>| lines.back().is_some_and(|it| it.index > index);
        let _ = self.lines.subscribe().wait_for(has_more).await;
    }
}
