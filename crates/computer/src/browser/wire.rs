//! The DevTools protocol over a pipe: JSON messages, each ended by a zero byte.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use chromiumoxide_types::{CallId, Command, MethodCall};
use drover_sandbox::Stream;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Result, failed};
use crate::lock;

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

pub(super) struct Wire {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the pipe has closed.
    awaited: Mutex<Option<HashMap<CallId, oneshot::Sender<Result<Value>>>>>,
    sent: AtomicUsize,
}

/// Replies and events are read loosely: the generated types refuse a whole message for one value
/// that a newer Chromium has added.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Message {
    id: Option<CallId>,
    result: Value,
    error: Option<chromiumoxide_types::Error>,
    pub(super) method: String,
    pub(super) session_id: String,
    pub(super) params: Value,
}

impl Wire {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Vec<u8>>) {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let awaited = Mutex::new(Some(HashMap::new()));
        (Self { outgoing, awaited, sent: AtomicUsize::new(0) }, queue)
    }

    /// Sends at once, whether or not the reply is awaited. With no session, it is for the browser.
    pub(super) fn send(
        &self,
        session: Option<&str>,
        command: impl Command,
    ) -> oneshot::Receiver<Result<Value>> {
        let call = MethodCall {
            id: CallId::new(self.sent.fetch_add(1, Ordering::Relaxed)),
            method: command.identifier(),
            session_id: session.map(str::to_owned),
            params: serde_json::to_value(command).unwrap_or_default(),
        };
        let (reply, replied) = oneshot::channel();
        if let Some(awaited) = &mut *lock(&self.awaited) {
            awaited.retain(|_, reply| !reply.is_closed());
            awaited.insert(call.id, reply);
        }
        let mut bytes = serde_json::to_vec(&call).unwrap_or_default();
        bytes.push(0);
        let _ = self.outgoing.send(bytes);
        replied
    }

    pub(super) async fn call(&self, session: Option<&str>, command: impl Command) -> Result<Value> {
        self.send(session, command).await.map_err(|_| failed("The browser has ended."))?
    }

    /// Returns when the pipe has closed.
    pub(super) async fn carry(
        &self,
        mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
        (mut input, output): (Stream, Stream),
        on_event: impl Fn(Message),
    ) {
        let writing = async {
            while let Some(bytes) = queue.recv().await
                && input.write_all(&bytes).await.is_ok()
            {}
        };
        let reading = async {
            let mut output = BufReader::new(output);
            while let Some(bytes) = read_message(&mut output).await {
                match parse(bytes) {
                    Some(reply @ Message { id: Some(id), .. }) => self.deliver(id, reply),
                    Some(event) => on_event(event),
                    None => {}
                }
            }
        };
        tokio::select! {
            () = writing => {}
            () = reading => {}
        }
    }

    /// Fails every call, present and future.
    pub(super) fn close(&self) {
        lock(&self.awaited).take();
    }

    fn deliver(&self, id: CallId, message: Message) {
        if let Some(reply) = lock(&self.awaited).as_mut().and_then(|awaited| awaited.remove(&id)) {
            let _ = reply.send(match message.error {
                Some(error) => Err(failed(format!("The browser says: {}.", error.message))),
                None => Ok(message.result),
            });
        }
    }
}

async fn read_message(output: &mut BufReader<Stream>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    output.take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await.ok()?;
    (bytes.pop()? == 0).then_some(bytes)
}

fn parse(mut bytes: Vec<u8>) -> Option<Message> {
    serde_json::from_slice(&bytes).ok().or_else(|| {
        replace_lone_surrogates(&mut bytes);
        serde_json::from_str(&String::from_utf8_lossy(&bytes)).ok()
    })
}

/// A page that cuts a string in the middle of an emoji leaves one, and JSON parsers refuse it.
fn replace_lone_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < json.len() {
        at += match (unit_at(json, at), unit_at(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                json[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_an_emoji_does_not_lose_the_message() {
        let message = super::parse(br#"{"params": "\ud83d \ud83d\ude00 \\ud83d"}"#.into());
        assert_eq!(message.unwrap().params, "\u{fffd} 😀 \\ud83d");
    }
}
