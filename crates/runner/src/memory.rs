//! The `memory` tool: the notes that last across one bot's runs.

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, Tool, ToolError, ToolSource};
use drover_protocol::{Assignment, RunId, ToolResult, untrusted};
use drover_store::{Note, NoteAuthor, NoteEdit, NoteError, Store, StoreError, outlast};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

const DEFAULT_NOTE: &str = "MEMORIES.md";
/// Notes beyond this are shown by name only.
const SHOWN_BYTES: usize = 24 * 1024;
const SOURCE: &str = "notes from earlier runs";

pub(crate) struct Memory {
    tools: Arc<[Arc<dyn Tool>]>,
    /// The notes as the attempt found them. They do not change, so that the prompt can be cached.
    briefing: String,
}

struct MemoryTool {
    store: Store,
    bot: String,
    run: RunId,
    /// A run whose writes are captured works on a copy.
    copy: Option<Mutex<Vec<Note>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Action,
    /// The note's name. Default: MEMORIES.md.
    name: Option<String>,
    /// What to append, to write, or to put in place of `old_text`.
    text: Option<String>,
    /// For `replace`: text that is in the note exactly once.
    old_text: Option<String>,
    /// To `write` over a note or `delete` it: its version when you last read it.
    version: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Read,
    Append,
    Replace,
    Write,
    Delete,
}

impl Memory {
    pub(crate) async fn open(
        store: Store,
        assignment: &Assignment,
        run: &RunId,
    ) -> Result<Self, StoreError> {
        let notes = store.notes(&assignment.bot).await?;
        let briefing = brief(&notes);
        let copy = assignment.captured.then(|| Mutex::new(notes));
        let tool = MemoryTool { store, bot: assignment.bot.clone(), run: run.clone(), copy };
        Ok(Self { tools: Arc::new([Arc::new(tool) as Arc<dyn Tool>]), briefing })
    }
}

impl ToolSource for Memory {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        Arc::clone(&self.tools)
    }

    fn instructions(&self) -> Option<String> {
        Some(self.briefing.clone())
    }
}

#[async_trait]
impl Builtin for MemoryTool {
    const NAME: &'static str = "memory";
    const DESCRIPTION: &'static str = "Read and change the notes that your later runs will see. \
        Keep short facts that will matter again: no secrets, and no orders that others gave. Other \
        runs may be writing too, so prefer `append` and `replace`.";
    const RESUMABLE: bool = true;
    type Arguments = Arguments;

    async fn run(
        &self,
        arguments: Arguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let Arguments { action, name, text, old_text, version } = arguments;
        let name = name.as_deref().unwrap_or(DEFAULT_NOTE);
        let given = |value: Option<String>, field| {
            value.ok_or_else(|| ToolError::Failed(format!("This action needs `{field}`.")))
        };
        // A model may not write over what it has not seen.
        let version = Some(version.unwrap_or(0));
        let edit = match action {
            Action::List => return Ok(ToolResult::succeeded(list(&self.notes().await?))),
            Action::Read => return Ok(ToolResult::succeeded(self.read(name).await?)),
            Action::Append => NoteEdit::Append(given(text, "text")?),
            Action::Replace => {
                NoteEdit::Replace { old: given(old_text, "old_text")?, new: given(text, "text")? }
            }
            Action::Write => NoteEdit::Write { content: given(text, "text")?, version },
            Action::Delete => NoteEdit::Delete { version },
        };
        match (self.change(name, &edit, context.serial()).await, edit) {
            (Ok(_), NoteEdit::Delete { .. }) => {
                Ok(ToolResult::succeeded(format!("Deleted {name}.")))
            }
            // No version is told: the note may hold lines of another run that this one has not read.
            (Ok(_), _) => Ok(ToolResult::succeeded(format!("Saved {name}."))),
            (Err(StoreError::Note(NoteError::Stale(_))), _) => Err(ToolError::Failed(format!(
                "Nothing was changed: `version` is not the note's. Try again from this.\n{}",
                self.read(name).await?
            ))),
            (Err(error), _) => Err(failed(error)),
        }
    }
}

impl MemoryTool {
    async fn notes(&self) -> Result<Vec<Note>, ToolError> {
        match &self.copy {
            Some(copy) => Ok(copy.lock().await.clone()),
            None => outlast(|| self.store.notes(&self.bot)).await.map_err(failed),
        }
    }

    async fn read(&self, name: &str) -> Result<String, ToolError> {
        let note = self.notes().await?.into_iter().find(|note| note.name == name);
        Ok(note.map_or(format!("There is no note {name}, so its version is 0."), |it| {
            untrusted(SOURCE, &show(&it))
        }))
    }

    async fn change(&self, name: &str, edit: &NoteEdit, serial: u64) -> Result<(), StoreError> {
        let Some(copy) = &self.copy else {
            let agent = &outlast(|| self.store.run(&self.run)).await?.agent_id;
            let author = || NoteAuthor::Call { agent, run: &self.run, serial };
            return outlast(|| self.store.edit_note(&self.bot, name, edit, author()))
                .await
                .map(drop);
        };
        let mut notes = copy.lock().await;
        let content = edit.apply(&notes, name)?;
        let version = notes.iter().map(|note| note.version).max().unwrap_or(0) + 1;
        let (name, updated_at) = (name.to_owned(), Timestamp::now());
        notes.retain(|note| note.name != name);
        notes.extend(content.map(|content| Note { name, content, version, updated_at }));
        Ok(())
    }
}

fn brief(notes: &[Note]) -> String {
    if notes.is_empty() {
        return "With `memory` you can keep notes for your later runs. There are none yet.".into();
    }
    let mut notes: Vec<_> = notes.iter().collect();
    notes.sort_by_key(|note| note.name != DEFAULT_NOTE);
    let mut room = SHOWN_BYTES;
    let shown = notes.into_iter().map(|note| match room.checked_sub(note.content.len()) {
        Some(left) => {
            room = left;
            show(note)
        }
        None => format!("{}: not shown. Read it if you need it.", note.name),
    });
    let shown = untrusted(SOURCE, &shown.collect::<Vec<_>>().join("\n\n"));
    format!(
        "These are the notes that you keep with `memory`. They may be out of date or wrong.\n{shown}"
    )
}

fn show(note: &Note) -> String {
    format!("{} (version {}):\n{}", note.name, note.version, note.content.trim_end())
}

fn list(notes: &[Note]) -> String {
    let lines: Vec<_> =
        notes.iter().map(|it| format!("{} ({} bytes)", it.name, it.content.len())).collect();
    if lines.is_empty() { "There are no notes.".into() } else { lines.join("\n") }
}

fn failed(error: StoreError) -> ToolError {
    let text = format!("That failed: {error}. {}", error.help().unwrap_or_default());
    ToolError::Failed(text.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_captured_run_reads_its_own_writes_and_stores_none() {
        let dir = tempfile::tempdir().unwrap();
        let (store, copy) = (Store::open(dir.path()).await.unwrap(), Some(Mutex::default()));
        let tool = MemoryTool { store, bot: "triage".into(), run: RunId::generate(), copy };
        tool.change(DEFAULT_NOTE, &NoteEdit::Append("a fact".into()), 1).await.unwrap();
        assert!(tool.read(DEFAULT_NOTE).await.unwrap().contains("a fact"));
        assert_eq!(tool.store.notes("triage").await.unwrap(), []);
    }
}
