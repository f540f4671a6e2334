//! Socket Mode.

use std::collections::{BTreeSet, VecDeque};
use std::error::Error;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::Message;

use super::{Slack, SlackEvent, lock};

const POLL: Duration = Duration::from_millis(10);

pub(super) struct Sockets {
    address: SocketAddr,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    /// What waits for a socket. `None` drops the line.
    outgoing: VecDeque<Option<Value>>,
    acknowledged: BTreeSet<String>,
    opened: usize,
    envelopes: usize,
}

impl Sockets {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let traffic = Arc::<Mutex<Traffic>>::default();
        let shared = Arc::downgrade(&traffic);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| shared.strong_count() > 0) {
                let shared = shared.clone();
                // A client may hang up whenever it likes.
                thread::spawn(move || drop(talk(stream, &shared)));
            }
        });
        Self { address, traffic }
    }

    pub(super) fn url(&self) -> String {
        format!("ws://{}/link/?ticket=stand-in-ticket", self.address)
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        // The acceptor wakes on a connection, and ends once the traffic is gone.
        self.traffic = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

fn talk(stream: TcpStream, shared: &Weak<Mutex<Traffic>>) -> Result<(), Box<dyn Error>> {
    let mut socket = tungstenite::accept(stream)?;
    socket.get_ref().set_read_timeout(Some(POLL))?;
    socket.send(Message::text(json!({ "type": "hello" }).to_string()))?;
    let traffic = || shared.upgrade().ok_or("stopped");
    lock(&*traffic()?).opened += 1;
    let mut is_retired = false;
    loop {
        let next = if is_retired { None } else { lock(&*traffic()?).outgoing.pop_front() };
        if let Some(next) = next {
            let message = next.ok_or("dropped")?;
            is_retired = message["type"] == "disconnect";
            socket.send(Message::text(message.to_string()))?;
        }
        match socket.read() {
            Ok(Message::Text(text)) => {
                let reply: Value = serde_json::from_str(&text)?;
                let id = reply["envelope_id"].as_str().map(str::to_owned);
                lock(&*traffic()?).acknowledged.extend(id);
            }
            Ok(_) => {}
            Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
    }
}

impl Slack {
    /// Sends the event as soon as a socket is open, and returns its envelope's id.
    pub fn push(&self, event: &SlackEvent) -> String {
        let mut traffic = lock(&self.state.sockets.traffic);
        traffic.envelopes += 1;
        let id = format!("envelope-{}", traffic.envelopes);
        let kind = if event.is_interactive() { "interactive" } else { "events_api" };
        let envelope = json!({ "type": kind, "envelope_id": id, "payload": event.payload });
        traffic.outgoing.push_back(Some(envelope));
        id
    }

    pub fn is_acknowledged(&self, envelope_id: &str) -> bool {
        lock(&self.state.sockets.traffic).acknowledged.contains(envelope_id)
    }

    pub fn sockets_opened(&self) -> usize {
        lock(&self.state.sockets.traffic).opened
    }

    /// Asks the app to connect anew, as Slack does every few hours.
    pub fn refresh_socket(&self) {
        let notice = json!({ "type": "disconnect", "reason": "refresh_requested" });
        lock(&self.state.sockets.traffic).outgoing.push_back(Some(notice));
    }

    /// Drops the line without a word.
    pub fn drop_socket(&self) {
        lock(&self.state.sockets.traffic).outgoing.push_back(None);
    }
}
