//! What starts a turn, or joins one.

use std::collections::BTreeMap;

use drover_protocol::{Activity, AgentId, Checkout, Lineage, RepoSpec, RunId, Session};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_NAME_BYTES: usize = 256;
const MAX_FILES: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// Its channel and key find the session. The rest describes one that is new, but for `auth`,
    /// which is this turn's.
    pub session: Session,
    /// It reaches the model unfenced. If it is empty, the prompt tells of `activity`.
    pub text: String,
    /// Paragraphs that follow the prompt.
    pub context: Vec<String>,
    /// The session itself, whatever its key.
    pub to: Option<AgentId>,
    pub admission: Admission,
    /// The channel's, for a session that is new.
    pub state: Option<Value>,
    /// A second message of the channel with the same one starts nothing.
    pub request_id: Option<String>,
    /// Text by path, which is put into the workspace before the turn.
    pub files: BTreeMap<String, String>,
    /// Whether writes are recorded instead of made.
    pub captured: bool,
    /// The run whose code sends it, and whose root it shares.
    pub caused_by: Option<RunId>,
    /// Its place in a chain, if no run has sent it. Absent too: it starts a chain.
    pub lineage: Option<Lineage>,
    /// What it is about. That gives it a topic and a commit, as it would a trigger's run.
    pub activity: Option<Activity>,
    /// Absent: the activity's first kind.
    pub trigger: Option<String>,
    /// Whether the answer is posted to the activity's topic.
    pub was_asked: bool,
    pub fixture: Option<Fixture>,
}

/// What becomes of a message for a session that is working.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Admission {
    /// It stops the turn, and starts the next.
    #[default]
    Preempt,
    /// It joins the turn.
    Coalesce,
    /// It waits for the turn's end.
    Queue,
}

/// A repository that takes the place of the bot's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fixture {
    pub repo: RepoSpec,
    pub checkout: Option<Checkout>,
}

impl Message {
    /// A dry run's topics and delivery ids are apart from the live ones, so that it neither takes
    /// the place of live work nor stops any.
    pub(crate) fn own_name(&self, name: &str) -> String {
        if self.session.dry_run { format!("dry run:{name}") } else { name.to_owned() }
    }

    /// The error says what is wrong with it.
    pub fn check(&self) -> Result<(), String> {
        if self.text.trim().is_empty() && self.activity.is_none() {
            return Err("the message is empty".to_owned());
        }
        let names = [("continuation key", &self.session.key), ("delivery id", &self.request_id)];
        for (what, name) in names {
            if name.as_ref().is_some_and(|it| it.is_empty() || it.len() > MAX_NAME_BYTES) {
                return Err(format!("a {what} takes 1 to {MAX_NAME_BYTES} bytes"));
            }
        }
        let texts = self.files.values().chain(&self.context).chain([&self.text]);
        if self.files.len() > MAX_FILES || texts.map(String::len).sum::<usize>() > MAX_BYTES {
            let megabytes = MAX_BYTES >> 20;
            return Err(format!(
                "a message may have {MAX_FILES} files, and {megabytes} MiB in all"
            ));
        }
        let is_name = |part: &str| !["", ".", "..", ".git"].contains(&part) && !part.contains('\0');
        match self.files.keys().find(|path| !path.trim_start_matches("./").split('/').all(is_name))
        {
            Some(path) => Err(format!("{path:?} is not the path of a file in the workspace")),
            None => Ok(()),
        }
    }
}
