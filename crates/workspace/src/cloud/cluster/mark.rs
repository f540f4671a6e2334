//! The file in an agent's folder that says how this machine's copy stands to the snapshot.

use std::fs;

use drover_protocol::AgentId;
use drover_sandbox::Disk;
use drover_store::Snapshot;
use serde::{Deserialize, Serialize};

use crate::cloud::agent::{AgentFolder, Record};
use crate::cloud::environment::boot_id;
use crate::cloud::{Result, digest, new_id};
use crate::error::At;
use crate::files;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mark {
    pub agent: AgentId,
    /// The database names the copy that was opened last.
    pub copy: String,
    /// Disks are not synced, so none is trusted after the machine has started again.
    boot: String,
    pub state: State,
    /// Of the snapshot that it last was the same as: a digest of the contents, and the event.
    pub version: Option<String>,
    pub seq: u64,
    pub prints: Prints,
    /// It was restored, and the model has yet to hear which steps it lacks.
    pub is_behind: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// It may differ from the snapshot.
    Open,
    Stored,
    /// It differs, and trying to pack it again would not help.
    Stuck,
}

/// Each changes whenever that part does.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Prints {
    pub record: String,
    pub disk: Option<String>,
    pub artifacts: Option<String>,
}

impl Mark {
    pub(super) fn new(agent: &AgentId) -> Self {
        Self {
            agent: agent.clone(),
            copy: new_id(),
            boot: digest([boot_id()]),
            state: State::Open,
            version: None,
            seq: 0,
            prints: Prints::default(),
            is_behind: false,
        }
    }

    /// No attempt has opened another copy since this one.
    pub(super) fn is_newest(&self, snapshot: &Snapshot) -> bool {
        snapshot.copy.as_ref() == Some(&self.copy) && self.is_sound()
    }

    pub(super) fn is_same_as(&self, snapshot: &Snapshot) -> bool {
        self.state == State::Stored && self.rests_on(snapshot) && self.is_sound()
    }

    pub(super) fn rests_on(&self, snapshot: &Snapshot) -> bool {
        self.version == Some(digest([&snapshot.contents]))
    }

    fn is_sound(&self) -> bool {
        self.boot == digest([boot_id()])
    }
}

/// All of it blocks.
impl AgentFolder {
    pub(super) fn mark(&self) -> Option<Mark> {
        serde_json::from_slice(&fs::read(self.mark_file()).ok()?).ok()
    }

    pub(super) fn write_mark(&self, mark: &Mark) -> Result<()> {
        let file = self.mark_file();
        Ok(files::replace(&file, &serde_json::to_vec(mark).at(&file)?).at(&file)?)
    }

    pub(super) fn prints(&self, record: &Record, disk: Option<&Disk>) -> Result<Prints> {
        Ok(Prints {
            record: digest([serde_json::to_vec(record).at(self.path())?]),
            // A disk that cannot be read counts as changed. Packing it then says what is wrong.
            disk: disk.and_then(|disk| print_of(disk).unwrap_or_else(|_| Some(new_id()))),
            artifacts: files::print(&self.artifacts()).at(&self.artifacts())?,
        })
    }

    /// A disk that has just been filled from the snapshot need not be stored again.
    pub(in crate::cloud) fn note_unpacked(&self, disk: &Disk) -> Result<()> {
        let Some(mut mark) = self.mark() else { return Ok(()) };
        mark.prints.disk = print_of(disk).at(self.path())?;
        self.write_mark(&mark)
    }
}

fn print_of(disk: &Disk) -> std::io::Result<Option<String>> {
    files::print(&disk.own_files()?)
}
