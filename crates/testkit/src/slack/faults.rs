//! The ways in which the API can be held up, busy or broken.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::MutexGuard;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use serde_json::json;

use super::{BOT_TOKEN, Slack, State, api, lock};
use crate::Latch;
use crate::http::{Connection, Request};

const PATIENCE: Duration = Duration::from_secs(120);

/// Each map and set is by method.
#[derive(Default)]
pub(super) struct Faults {
    is_down: bool,
    calls: BTreeMap<String, usize>,
    limited: BTreeMap<String, usize>,
    removed: BTreeSet<String>,
    errors: BTreeMap<String, String>,
    before: BTreeMap<String, Stop>,
    after: BTreeMap<String, Stop>,
}

/// Keeps one call waiting. Dropping it drops the call's connection.
pub struct SlackHold {
    reached: Latch,
    release: Sender<()>,
}

/// The server's end of a hold.
struct Stop {
    reached: Latch,
    released: Receiver<()>,
}

impl SlackHold {
    pub fn wait_reached(&self) {
        assert!(self.reached.wait(PATIENCE), "the call to Slack never came");
    }

    pub fn release(self) {
        let _ = self.release.send(());
    }

    /// A call that is held before it is applied never is.
    pub fn abandon(self) {}
}

impl Stop {
    fn pass(self) -> io::Result<()> {
        self.reached.open();
        self.released.recv().map_err(io::Error::other)
    }
}

impl Slack {
    /// How many calls of the method have arrived, served or not.
    pub fn calls(&self, method: &str) -> usize {
        self.faults().calls.get(method).copied().unwrap_or(0)
    }

    /// Answers 503 to everything.
    pub fn set_down(&self, is_down: bool) {
        self.faults().is_down = is_down;
    }

    /// Answers 429 to the next calls.
    pub fn rate_limit(&self, method: &str, times: usize) {
        self.faults().limited.insert(method.into(), times);
    }

    /// Answers 404 from now on.
    pub fn remove_method(&self, method: &str) {
        self.faults().removed.insert(method.into());
    }

    /// Answers with one of Slack's error codes from now on.
    pub fn fail_method(&self, method: &str, error: &str) {
        self.faults().errors.insert(method.into(), error.into());
    }

    /// Applies the next call, and hangs up.
    pub fn lose_reply(&self, method: &str) {
        self.hold_after(method).abandon();
    }

    pub fn hold_before(&self, method: &str) -> SlackHold {
        hold(&mut self.faults().before, method)
    }

    pub fn hold_after(&self, method: &str) -> SlackHold {
        hold(&mut self.faults().after, method)
    }

    fn faults(&self) -> MutexGuard<'_, Faults> {
        lock(&self.state.faults)
    }
}

fn hold(stops: &mut BTreeMap<String, Stop>, method: &str) -> SlackHold {
    let (reached, (release, released)) = (Latch::new(), channel());
    stops.insert(method.into(), Stop { reached: reached.clone(), released });
    SlackHold { reached, release }
}

pub(super) fn serve(state: &State, request: &Request, connection: &Connection) -> io::Result<()> {
    let send = |status, (name, value): (&str, &str), body: &[u8]| {
        connection.send(status, &[(name.into(), value.into())].into(), body.len(), body)
    };
    let (as_json, as_html) = (("content-type", "application/json"), ("content-type", "text/html"));
    let path = request.path.split('?').next().unwrap_or_default();
    let Some(method) = path.strip_prefix("/api/") else {
        return match lock(&state.workspace).files.get(path) {
            Some(_) if api::token(request) != BOT_TOKEN => send(200, as_html, b"<p>Sign in"),
            Some(bytes) => send(200, ("content-type", "application/octet-stream"), bytes),
            None => send(404, as_html, b"<p>Not found"),
        };
    };

    let mut faults = lock(&state.faults);
    *faults.calls.entry(method.into()).or_default() += 1;
    if faults.is_down {
        return send(503, as_html, b"<p>Service unavailable");
    }
    if faults.removed.contains(method) {
        return send(404, as_html, b"<p>Not found");
    }
    if let Some(left @ 1..) = faults.limited.get_mut(method) {
        *left -= 1;
        return send(429, ("retry-after", "1"), br#"{"ok":false,"error":"ratelimited"}"#);
    }
    if let Some(error) = faults.errors.get(method) {
        return send(200, as_json, json!({ "ok": false, "error": error }).to_string().as_bytes());
    }
    let before = faults.before.remove(method);
    drop(faults);

    before.map_or(Ok(()), Stop::pass)?;
    let after = lock(&state.faults).after.remove(method);
    let reply = api::answer(state, method, request);
    after.map_or(Ok(()), Stop::pass)?;
    send(200, as_json, reply.to_string().as_bytes())
}
