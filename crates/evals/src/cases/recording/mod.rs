//! Saves what models say in one case, and says it again in their place.
//!
//! A reply is found by its request and not by its turn, since subagents and judges ask at once.

mod request;
mod volatile;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use async_trait::async_trait;
use drover_config::ModelEntry;
use drover_model::{Completion, Model, ModelError, ModelInfo, Request};
use drover_protocol::{Block, Delta, Reply, Spend, Usage};
use serde::{Deserialize, Serialize};

use self::request::{Asked, Piece, difference, shared};
use super::{Replies, lock, write_file};

const VERSION: u32 = 1;
const AGAIN: &str = "If that is as intended, record it again with `drover eval --record`.";

#[derive(Default, Serialize, Deserialize)]
struct Recording {
    version: u32,
    /// The bot's `model`, if it named one that there was.
    model: Option<String>,
    limits: Option<Limits>,
    calls: Vec<Call>,
}

/// What the loop's course depends on.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Limits {
    context_window: u64,
    max_output_tokens: u64,
    images: bool,
}

#[derive(Serialize, Deserialize)]
struct Call {
    /// The earlier call, from 0, whose whole request stands before this one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    continues: Option<usize>,
    request: Vec<Piece>,
    reply: Reply,
    usage: Usage,
    /// The volatile values that the reply repeats, each with its place among the request's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    repeats: BTreeMap<String, usize>,
}

pub(crate) struct Tape {
    replies: Replies,
    file: PathBuf,
    /// As the author knows it.
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Its requests are whole.
    recording: Recording,
    is_missing: bool,
    stale: Option<String>,
}

struct Taped {
    tape: Arc<Tape>,
    info: ModelInfo,
    /// Absent in a replay.
    real: Option<Arc<dyn Model>>,
}

impl Tape {
    pub(crate) fn open(
        project: &Path,
        id: &str,
        replies: Replies,
        model: Option<&str>,
    ) -> Result<Arc<Self>, String> {
        let name = format!("evals/recordings/{id}.json");
        let (file, model) = (project.join(&name), model.map(str::to_owned));
        let found = if replies == Replies::Replayed { read(&file) } else { Ok(None) };
        let found = found.map_err(|cause| format!("cannot read {name}: {cause}. {AGAIN}"))?;
        let old = found.as_ref().and_then(|recording| recording.model.as_deref());
        if let Some(old) = old.filter(|old| model.as_deref() != Some(old)) {
            let new = model.as_deref().unwrap_or("the default");
            return Err(format!("{name} is stale: the model changed from {old} to {new}. {AGAIN}"));
        }
        let is_missing = found.is_none();
        let recording =
            found.unwrap_or(Recording { version: VERSION, model, ..Default::default() });
        let state = Mutex::new(State { recording, is_missing, stale: None });
        Ok(Arc::new(Self { replies, file, name, state }))
    }

    pub(crate) fn model(self: &Arc<Self>, entry: ModelEntry) -> Result<Arc<dyn Model>, ModelError> {
        let tape = Arc::clone(self);
        let recording = &mut lock(&self.state).recording;
        if self.replies == Replies::Replayed {
            let unknown =
                Limits { context_window: 200_000, max_output_tokens: 8_000, images: true };
            let Limits { context_window, max_output_tokens, images } =
                recording.limits.unwrap_or(unknown);
            let (name, price) = (entry.name(), entry.settings.price);
            let info = ModelInfo { name, context_window, max_output_tokens, price, images };
            return Ok(Arc::new(Taped { tape, info, real: None }));
        }
        let real = drover_model::connect(entry)?;
        if self.replies == Replies::Live {
            return Ok(real);
        }
        let info @ ModelInfo { context_window, max_output_tokens, images, .. } = real.info();
        let (context_window, max_output_tokens) = (*context_window, *max_output_tokens);
        let limits = Limits { context_window, max_output_tokens, images: *images };
        recording.limits.get_or_insert(limits);
        Ok(Arc::new(Taped { tape, info: info.clone(), real: Some(real) }))
    }

    /// Why a request could not be answered, if one could not.
    pub(crate) fn staleness(&self) -> Option<String> {
        lock(&self.state).stale.clone()
    }

    pub(crate) fn save(&self) -> Result<(), String> {
        if self.replies != Replies::Recorded {
            return Ok(());
        }
        let mut recording = std::mem::take(&mut lock(&self.state).recording);
        for index in (0..recording.calls.len()).rev() {
            let (earlier, rest) = recording.calls.split_at_mut(index);
            let call = &mut rest[0];
            call.continues = earlier.iter().rposition(|it| call.request.starts_with(&it.request));
            call.request.drain(..call.continues.map_or(0, |it| earlier[it].request.len()));
        }
        let text = serde_json::to_string_pretty(&recording).map_err(|it| it.to_string())?;
        let saved = match recording.calls.is_empty() {
            true if self.file.exists() => fs::remove_file(&self.file),
            true => Ok(()),
            false => write_file(&self.file, &(text + "\n")),
        };
        saved.map_err(|cause| format!("cannot write {}: {cause}", self.name))
    }

    fn keep(&self, Asked { pieces, values }: Asked, completion: &Completion) {
        let (mut reply, mut repeats) = (completion.reply.clone(), BTreeMap::new());
        reply.blocks.retain(|block| !matches!(block, Block::Reasoning { .. }));
        for block in &mut reply.blocks {
            let (text, opaque) = text_of(block);
            *opaque = None;
            volatile::replace(text, |_, value| {
                let place = values.iter().position(|it| it == value);
                repeats.extend(place.map(|place| (value.to_owned(), place)));
                String::new()
            });
        }
        let usage = completion.spend.usage;
        let call = Call { continues: None, request: pieces, reply, usage, repeats };
        lock(&self.state).recording.calls.push(call);
    }

    fn answer(&self, Asked { pieces, values }: Asked) -> Result<Completion, ModelError> {
        let state = &mut *lock(&self.state);
        let (name, calls) = (&self.name, &mut state.recording.calls);
        let Some(index) = calls.iter().position(|call| call.request == pieces) else {
            // Of those that are as near, the earliest is the one that was due.
            let nearest = calls.iter().rev().max_by_key(|call| shared(&call.request, &pieces));
            let change = match nearest {
                Some(call) => difference(&call.request, &pieces),
                None => "the models are asked more often than they were".to_owned(),
            };
            let message = match state.is_missing {
                true => format!("there is no {name}. Make it with `drover eval --record`."),
                false => format!("{name} is stale: {change}\n{AGAIN}"),
            };
            state.stale.get_or_insert(message);
            let message = "the recording has no reply to this".to_owned();
            return Err(ModelError::Setup { message, help: AGAIN.to_owned() });
        };
        let Call { mut reply, usage, repeats, .. } = calls.remove(index);
        for (text, _) in reply.blocks.iter_mut().map(text_of) {
            *text = volatile::replace(text, |_, old| {
                let new = repeats.get(old).and_then(|place| values.get(*place));
                new.map_or(old, String::as_str).to_owned()
            });
        }
        Ok(Completion { reply, spend: Spend { usage, cost_usd: Some(0.0) } })
    }
}

#[async_trait]
impl Model for Taped {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Completion, ModelError> {
        let asked = Asked::of(&request);
        let Some(real) = &self.real else { return self.tape.answer(asked) };
        let completion = real.complete(request, on_delta).await?;
        self.tape.keep(asked, &completion);
        Ok(completion)
    }
}

fn text_of(block: &mut Block) -> (&mut String, &mut Option<drover_protocol::Opaque>) {
    match block {
        Block::Text { text, opaque } | Block::Reasoning { text, opaque } => (text, opaque),
        Block::ToolCall(call) => (&mut call.arguments, &mut call.opaque),
    }
}

fn read(file: &Path) -> io::Result<Option<Recording>> {
    let mut recording: Recording = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    if recording.version != VERSION {
        return Err(io::Error::other("another version of Drover made it"));
    }
    for index in 0..recording.calls.len() {
        let (earlier, rest) = recording.calls.split_at_mut(index);
        let Some(before) = rest[0].continues.take() else { continue };
        let before = earlier.get(before).ok_or(io::Error::other("a call continues a later one"))?;
        rest[0].request.splice(..0, before.request.iter().cloned());
    }
    Ok(Some(recording))
}
