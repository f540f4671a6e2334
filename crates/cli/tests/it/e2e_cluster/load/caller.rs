//! A client behind a load balancer. It asks again after a 503 or a broken connection, and no other
//! failure.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use drover_protocol::Event;
use serde_json::Value;

use super::Load;
use crate::support::{ADMIN_KEY, Client, Reply, Started};

const PAUSE: Duration = Duration::from_millis(250);

/// What the callers have met.
#[derive(Debug, Default)]
pub(in super::super) struct Troubles {
    pub refusals: AtomicUsize,
    pub broken_requests: AtomicUsize,
    /// Streams that ended before their run did.
    pub broken_streams: AtomicUsize,
}

pub(super) struct Caller<'a> {
    pub load: &'a Load,
    /// Which front it asks next.
    pub turn: usize,
}

impl Caller<'_> {
    pub(super) fn get(&mut self, path: &str) -> Value {
        self.send(ADMIN_KEY, |client| client.try_send("GET", path, "")).is(200)
    }

    pub(super) fn post(&mut self, key: &str, path: &str, once: &str, body: &Value) -> Reply {
        let body = body.to_string();
        self.send(key, |client| client.with("idempotency-key", once).try_send("POST", path, &body))
    }

    /// Each event that its streams give, over as many connections as that takes.
    pub(super) fn watch(&mut self, started: &Started) -> Vec<Event> {
        let path = format!("{}/events/stream?runId={}", started.path(), started.run);
        let (mut events, mut last_id) = (Vec::new(), None);
        loop {
            match self.client(ADMIN_KEY).try_stream(&path, last_id.as_deref()) {
                Ok(Ok(stream)) => {
                    for frame in stream {
                        self.load.check_time();
                        last_id = frame.id.or(last_id);
                        match frame.event.as_str() {
                            "event" => events.push(serde_json::from_value(frame.data).unwrap()),
                            "done" => return events,
                            _ => {}
                        }
                    }
                    self.note(&self.load.troubles.broken_streams);
                }
                Ok(Err(reply)) => self.note_refusal(&reply),
                Err(_) => self.note(&self.load.troubles.broken_requests),
            }
        }
    }

    pub(super) fn pause(&self) {
        std::thread::sleep(PAUSE);
    }

    fn send(&mut self, key: &str, send: impl Fn(Client) -> Result<Reply, ureq::Error>) -> Reply {
        loop {
            match send(self.client(key)) {
                Ok(reply) if reply.status == 503 => self.note_refusal(&reply),
                Ok(reply) => return reply,
                Err(_) => self.note(&self.load.troubles.broken_requests),
            }
        }
    }

    fn client(&mut self, key: &str) -> Client {
        self.load.check_time();
        self.turn += 1;
        let fronts = self.load.fronts.lock().unwrap();
        let front = &fronts[self.turn % fronts.len()];
        Client::new(front).with("authorization", &format!("Bearer {key}"))
    }

    fn note_refusal(&self, reply: &Reply) {
        assert!(reply.status == 503 && reply.headers.contains_key("retry-after"), "{reply:?}");
        self.note(&self.load.troubles.refusals);
    }

    fn note(&self, trouble: &AtomicUsize) {
        trouble.fetch_add(1, Relaxed);
        self.pause();
    }
}
