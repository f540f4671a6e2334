//! What a bot's code prints. The latest lines are kept, also across restarts.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

const KEPT_LINES: usize = 2000;
const KEPT_FAULTS: usize = 50;
const MAX_LINE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    /// It rises from 1.
    pub index: u64,
    pub at: Timestamp,
    pub text: String,
}

/// What went wrong in a bot's code, even if the code went on as though nothing had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Blocked { host: String, port: u16 },
    Failed(String),
}

/// Clones share the lines. The default one has no file.
#[derive(Clone, Default)]
pub struct BotLog {
    lines: watch::Sender<VecDeque<LogLine>>,
    file: Option<PathBuf>,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl BotLog {
    pub(super) fn open(file: PathBuf) -> Self {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let latest = text.lines().rev().take(KEPT_LINES);
        let mut lines: Vec<_> = latest.filter_map(|it| serde_json::from_str(it).ok()).collect();
        lines.reverse();
        Self { lines: watch::Sender::new(lines.into()), file: Some(file), ..Self::default() }
    }

    pub(super) fn remove(&self) {
        let _ = self.file.as_ref().map(fs::remove_file);
    }

    pub fn add(&self, text: impl AsRef<str>) {
        let text = text.as_ref();
        let text = text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned();
        self.lines.send_modify(|lines| {
            let index = lines.back().map_or(1, |last| last.index + 1);
            lines.push_back(LogLine { index, at: Timestamp::now(), text });
            if lines.len() > KEPT_LINES {
                lines.pop_front();
            }
            let is_due = index.is_multiple_of(KEPT_LINES as u64);
            if let Some(Err(error)) = self.file.as_ref().map(|file| save(file, lines, is_due)) {
                tracing::debug!("cannot save a bot's log: {error}");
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

/// Appends the last line, or with `anew` leaves only `lines` in the file.
fn save(file: &Path, lines: &VecDeque<LogLine>, anew: bool) -> io::Result<()> {
    let mut text = Vec::new();
    for line in lines.iter().skip(if anew { 0 } else { lines.len() - 1 }) {
        serde_json::to_writer(&mut text, line)?;
        text.push(b'\n');
    }
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600).truncate(anew).append(!anew);
    options.open(file)?.write_all(&text)
}
