//! A model server that plays a script, in any of the three wire formats.

mod received;
mod render;
mod rules;
mod step;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use drover_protocol::Api;
use serde_json::json;

pub use self::received::Received;
pub use self::step::Step;
use self::step::{Answer, Ending};
use crate::http::{Connection, Request, Server};

/// Only a test that is already failing waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

/// A model on loopback. Like a strict provider, it answers 400 to an ill-formed conversation;
/// such a request uses up no step. It stops when it is dropped.
pub struct ScriptedModel {
    server: Server,
    journal: Arc<Journal>,
}

#[derive(Default)]
struct Journal {
    entries: Mutex<Entries>,
    grown: Condvar,
}

#[derive(Default)]
struct Entries {
    requests: Vec<Arc<Received>>,
    rejected: Vec<String>,
}

impl ScriptedModel {
    /// Serves `steps` in order, one a request, and after them the text "done".
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = Mutex::new(VecDeque::from_iter(steps));
        Self::respond_with(move |_| {
            let next = steps.lock().expect("the script's lock").pop_front();
            next.unwrap_or_else(|| Step::text("done"))
        })
    }

    /// Asks `respond` for the answer to each well-formed request.
    pub fn respond_with(respond: impl Fn(&Received) -> Step + Send + Sync + 'static) -> Self {
        let journal = Arc::new(Journal::default());
        let server = Server::start({
            let journal = Arc::clone(&journal);
            move |request, connection| handle(request, connection, &journal, &respond)
        });
        Self { server, journal }
    }

    /// For benchmarks: `respond` gets each body as it came, and nothing is parsed, checked or kept.
    pub fn lean(api: Api, respond: impl Fn(&str) -> Step + Send + Sync + 'static) -> Self {
        let served = AtomicUsize::new(0);
        let server = Server::start(move |request, connection| {
            let step = respond(str::from_utf8(&request.body).unwrap_or_default());
            play(&step, api, served.fetch_add(1, Ordering::Relaxed) + 1, connection)
        });
        Self { server, journal: Arc::default() }
    }

    /// `http://127.0.0.1:PORT/v1`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.server.address())
    }

    /// A config.toml that makes this server's `lab/coder` the default model. It ends inside
    /// `[providers.lab]`, so lines added after it belong to that table.
    pub fn config_toml(&self, api: Api) -> String {
        let (api, base_url) = (json!(api), self.base_url());
        format!(
            "model = \"lab/coder\"\n\n[providers.lab]\napi = {api}\nbase_url = \"{base_url}\"\n"
        )
    }

    /// Every request to one of the three endpoints so far, rejected ones too.
    pub fn requests(&self) -> Vec<Received> {
        self.journal.lock().requests.iter().map(|request| Received::clone(request)).collect()
    }

    /// Blocks until `count` requests have arrived, answered or not.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        let too_few = |entries: &mut Entries| entries.requests.len() < count;
        let waited = self.journal.grown.wait_timeout_while(self.journal.lock(), DEADLINE, too_few);
        let arrived = waited.expect("the journal's lock").0.requests.len();
        assert!(arrived >= count, "the model got {arrived} requests, not {count}");
    }

    /// Why each ill-formed request was turned away.
    pub fn rejected(&self) -> Vec<String> {
        self.journal.lock().rejected.clone()
    }
}

impl Journal {
    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().expect("the journal's lock")
    }

    fn reject(&self, status: u16, message: String) -> Step {
        let error = json!({"type": "invalid_request_error", "message": message});
        self.lock().rejected.push(message);
        Step::error(status, json!({"type": "error", "error": error}))
    }

    /// Returns the request's number, counted from 1.
    fn record(&self, request: &Arc<Received>) -> usize {
        let mut entries = self.lock();
        entries.requests.push(Arc::clone(request));
        self.grown.notify_all();
        entries.requests.len()
    }
}

fn handle(
    Request { path, headers, body: raw, .. }: Request,
    connection: &Connection,
    journal: &Journal,
    respond: &dyn Fn(&Received) -> Step,
) -> io::Result<()> {
    let at = Instant::now();
    let Some(api) = api_at(&path) else {
        let step = journal.reject(404, format!("no endpoint at {path}"));
        return play(&step, Api::Chat, 0, connection);
    };
    let body = serde_json::from_slice(&raw).unwrap_or_default();
    let request = Arc::new(Received { api, path, headers, raw, body, at });
    let step = match rules::check(&request) {
        Ok(()) => respond(&request),
        Err(reason) => journal.reject(400, reason),
    };
    play(&step, api, journal.record(&request), connection)
}

fn api_at(path: &str) -> Option<Api> {
    match path.split('?').next()?.split_once("/v1/")?.1 {
        "chat/completions" => Some(Api::Chat),
        "responses" => Some(Api::Responses),
        "messages" => Some(Api::Messages),
        _ => None,
    }
}

fn play(step: &Step, api: Api, number: usize, connection: &Connection) -> io::Result<()> {
    if let Some(latch) = &step.latch {
        while !latch.wait(Duration::from_millis(50)) {
            connection.pause(Duration::ZERO)?;
        }
    }
    connection.pause(step.delay)?;

    let (status, media_type, body, midway) = match &step.answer {
        Answer::Hang => return connection.hang(),
        Answer::HangUp => return connection.close(),
        Answer::Json { status, body } => (*status, "application/json", body.to_string(), 0),
        Answer::Raw(text) => (200, "text/event-stream", text.clone(), text.len()),
        Answer::Reply(reply) => {
            let stream = render::stream(api, reply, number);
            (200, "text/event-stream", stream.text, stream.midway)
        }
    };
    let mut headers = BTreeMap::from([("content-type".to_owned(), media_type.to_owned())]);
    headers.extend(step.headers.clone());
    if step.ending == Ending::Whole {
        return connection.send(status, &headers, body.len(), &body);
    }
    connection.send(status, &headers, body.len() + 1, &body[..midway])?;
    if step.ending == Ending::Dropped { connection.close() } else { connection.hang() }
}
