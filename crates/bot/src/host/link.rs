//! The requests that go both ways between Drover and one process, a JSON object a line.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use super::{Failure, HostError, lock};

/// How long a process may be deaf, once a request to it has been given up, before it is ended.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_CALLS_BACK: usize = 256;

/// Answers what the bot's code asks for in the course of one request.
#[async_trait]
pub trait Callbacks: Send + Sync {
    async fn call(&self, method: &str, params: Value) -> Result<Value, Failure>;

    /// The process tried to reach a host that it may not, while this request was open.
    fn refused(&self, _host: &str, _port: u16) {}
}

pub struct NoCallbacks;

#[async_trait]
impl Callbacks for NoCallbacks {
    async fn call(&self, method: &str, _: Value) -> Result<Value, Failure> {
        Err(Failure::new(format!("`{method}` is not available here")).with_code("unknown_method"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    id: Option<u64>,
    method: Option<String>,
    scope: String,
    params: Value,
    result: Value,
    error: Option<Failure>,
    background: bool,
    printed: Option<String>,
}

/// Who must all let go before a scope ends.
struct Scope {
    callbacks: Arc<dyn Callbacks>,
    has_lease: bool,
    has_background: bool,
}

#[derive(Default)]
struct Open {
    last_id: u64,
    answers: HashMap<u64, oneshot::Sender<Frame>>,
    scopes: HashMap<u64, Scope>,
}

pub(super) struct Link {
    lines: mpsc::UnboundedSender<String>,
    open: Mutex<Open>,
    calls_back: Arc<Semaphore>,
    /// How the process ended, or why it is to be ended.
    end: watch::Sender<Option<String>>,
}

/// Keeps a request's callbacks in force. Dropping it before the answer cancels the request.
pub struct Lease {
    link: Arc<Link>,
    id: u64,
}

impl Link {
    pub(super) fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (lines, to_write) = mpsc::unbounded_channel();
        let calls_back = Arc::new(Semaphore::new(MAX_CALLS_BACK));
        let (open, end) = Default::default();
        (Arc::new(Self { lines, open, calls_back, end }), to_write)
    }

    pub(super) async fn request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        callbacks: Arc<dyn Callbacks>,
        limit: Option<Duration>,
    ) -> Result<(Value, Lease), HostError> {
        let (lease, answer) = self.ask(method, params, callbacks);
        tokio::select! {
            biased;
            Ok(frame) = answer => match frame.error {
                Some(failure) => Err(failure.into()),
                None => Ok((frame.result, lease)),
            },
            how = self.ended() => Err(HostError::Died(how)),
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => {
                // Waiting here spares the next request a process that is about to be ended.
                self.cancel(lease.id);
                Arc::clone(self).end_if_deaf().await;
                Err(HostError::TimedOut(limit.unwrap_or_default()))
            }
        }
    }

    fn ask(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        callbacks: Arc<dyn Callbacks>,
    ) -> (Lease, oneshot::Receiver<Frame>) {
        let (sender, answer) = oneshot::channel();
        let mut open = lock(&self.open);
        open.last_id += 1;
        let id = open.last_id;
        open.answers.insert(id, sender);
        open.scopes.insert(id, Scope { callbacks, has_lease: true, has_background: false });
        drop(open);
        self.send(&json!({"id": id, "method": method, "scope": id.to_string(), "params": params}));
        (Lease { link: Arc::clone(self), id }, answer)
    }

    /// Returns whether the request was still waiting for its answer.
    fn cancel(&self, id: u64) -> bool {
        let was_open = lock(&self.open).answers.remove(&id).is_some();
        if was_open {
            self.send(&json!({"method": "cancel", "params": {"id": id}}));
        }
        was_open
    }

    /// Code in a loop hears no `cancel`. Any answer will do, even that there is no such method.
    async fn end_if_deaf(self: Arc<Self>) {
        let (_lease, answer) = self.ask("ping", json!({}), Arc::new(NoCallbacks));
        if tokio::time::timeout(PATIENCE, answer).await.is_err() {
            self.end("was ended, as it had stopped answering".to_owned());
        }
    }

    fn send(&self, frame: &Value) {
        let _ = self.lines.send(format!("{frame}\n"));
    }

    /// Returns what the line holds for the bot's log.
    pub(super) async fn receive(self: &Arc<Self>, line: &[u8]) -> Option<String> {
        match serde_json::from_slice::<Frame>(line) {
            Ok(Frame { printed: Some(printed), .. }) => return Some(printed),
            Ok(frame @ Frame { method: Some(_), .. }) => self.call_back(frame).await,
            Ok(frame @ Frame { id: Some(id), .. }) => {
                let mut open = lock(&self.open);
                if let Some(scope) = open.scopes.get_mut(&id) {
                    scope.has_background = frame.background;
                }
                if let Some(answer) = open.answers.remove(&id) {
                    let _ = answer.send(frame);
                }
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Some(String::from_utf8_lossy(line).into_owned()),
        }
        None
    }

    async fn call_back(self: &Arc<Self>, Frame { id, method, scope, params, .. }: Frame) {
        let (method, scope) = (method.unwrap_or_default(), scope.parse().unwrap_or_default());
        let callbacks = lock(&self.open).scopes.get(&scope).map(|it| Arc::clone(&it.callbacks));
        if method == "scope.end" {
            self.release(scope, |scope| scope.has_background = false);
        }
        // Waiting for room stops the reading, and with it a process that floods.
        let room = Arc::clone(&self.calls_back).acquire_owned().await;
        let link = Arc::clone(self);
        tokio::spawn(async move {
            let over = || Failure::new("the call that this `ctx` belongs to is over");
            let outcome = match callbacks {
                Some(callbacks) => callbacks.call(&method, params).await,
                None => Err(over().with_code("scope_ended")),
            };
            match (id, outcome) {
                (Some(id), Ok(result)) => link.send(&json!({"id": id, "result": result})),
                (Some(id), Err(error)) => link.send(&json!({"id": id, "error": error})),
                (None, _) => {}
            }
            drop(room);
        });
    }

    fn release(&self, id: u64, let_go: impl FnOnce(&mut Scope)) {
        let mut open = lock(&self.open);
        let Some(scope) = open.scopes.get_mut(&id) else { return };
        let_go(scope);
        let ended = (!scope.has_lease && !scope.has_background).then(|| open.scopes.remove(&id));
        // Callbacks may hold a lease, whose end takes this lock.
        drop(open);
        drop(ended);
    }

    pub(super) fn refused(&self, host: &str, port: u16) {
        let all: Vec<_> = lock(&self.open).scopes.values().map(|it| it.callbacks.clone()).collect();
        all.iter().for_each(|callbacks| callbacks.refused(host, port));
    }

    /// The first cause is the one that is kept.
    pub(super) fn end(&self, how: String) {
        self.end.send_modify(|end| {
            end.get_or_insert(how);
        });
        let scopes = std::mem::take(&mut lock(&self.open).scopes);
        drop(scopes);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.borrow().is_some()
    }

    pub(super) async fn ended(&self) -> String {
        let mut end = self.end.subscribe();
        end.wait_for(Option::is_some).await.ok().and_then(|how| how.clone()).unwrap_or_default()
    }
}

impl Lease {
    /// Returns when the process that was asked has ended.
    pub async fn lost(&self) {
        self.link.ended().await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.link.release(self.id, |scope| scope.has_lease = false);
        if self.link.cancel(self.id)
            && !self.link.has_ended()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(Arc::clone(&self.link).end_if_deaf());
        }
    }
}
