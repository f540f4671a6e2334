//! Stands between Drover and a service on loopback, and spoils the requests that a test names.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::Latch;
use crate::client::{host_and_path, send};
use crate::forge::Reply;
use crate::http::{Connection, Request, Server};

/// It stops when it is dropped.
pub struct Gateway {
    server: Server,
    path: String,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// 429, with this `Retry-After`.
    Limited(u64),
    /// The service never hears of the request, and the client waits until it hangs up or dies.
    StuckBefore,
    /// The same, once the service has acted on it.
    StuckAfter,
}

#[derive(Default)]
struct State {
    requests: usize,
    plan: Option<Plan>,
}

struct Plan {
    text: String,
    spared: usize,
    fault: Fault,
    reached: Latch,
}

impl Gateway {
    pub fn start(upstream: &str) -> Self {
        let (host, path) = host_and_path(upstream);
        let (host, state) = (host.to_owned(), Arc::<Mutex<State>>::default());
        let shared = Arc::clone(&state);
        let server = Server::start(move |request, connection| {
            let plan = lock(&shared).admit(&request);
            pass(&host, &request, plan, connection)
        });
        Self { server, path: path.to_owned(), state }
    }

    /// In place of the service's.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.server.address(), self.path)
    }

    pub fn requests(&self) -> usize {
        lock(&self.state).requests
    }

    /// Of the requests whose body holds `text`, lets `spared` pass and spoils the next. The latch
    /// opens then. It replaces any earlier plan.
    pub fn spoil(&self, text: &str, spared: usize, fault: Fault) -> Latch {
        let reached = Latch::new();
        let plan = Plan { text: text.to_owned(), spared, fault, reached: reached.clone() };
        lock(&self.state).plan = Some(plan);
        reached
    }

    pub fn mend(&self) {
        lock(&self.state).plan = None;
    }
}

impl State {
    fn admit(&mut self, request: &Request) -> Option<Plan> {
        self.requests += 1;
        let body = String::from_utf8_lossy(&request.body);
        let plan = self.plan.as_mut().filter(|plan| body.contains(&plan.text))?;
        let Some(spared) = plan.spared.checked_sub(1) else { return self.plan.take() };
        plan.spared = spared;
        None
    }
}

fn pass(host: &str, request: &Request, plan: Option<Plan>, back: &Connection) -> io::Result<()> {
    let forward = || {
        let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        read_reply(&send(host, &request.method, &request.path, headers, &request.body)?)
    };
    let Some(Plan { fault, reached, .. }) = plan else {
        let (status, headers, body) = forward()?;
        return back.send(status, &headers, body.len(), body);
    };
    if fault == Fault::StuckAfter {
        forward()?;
    }
    reached.open();
    match fault {
        Fault::Limited(seconds) => {
            back.send(429, &[("retry-after".into(), seconds.to_string())].into(), 0, "")
        }
        Fault::StuckBefore | Fault::StuckAfter => back.hang(),
    }
}

/// Without the headers that say how its body was framed.
fn read_reply(stream: &TcpStream) -> io::Result<Reply> {
    let mut reader = BufReader::new(stream);
    let status = line(&mut reader)?.split(' ').nth(1).unwrap_or_default().parse();
    let status = status.map_err(io::Error::other)?;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = line(&mut reader)?.split_once(':') {
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    let mut body = Vec::new();
    if headers.remove("transfer-encoding").is_some() {
        while let Ok(length @ 1..) = u64::from_str_radix(&line(&mut reader)?, 16) {
            reader.by_ref().take(length).read_to_end(&mut body)?;
            line(&mut reader)?;
        }
    } else if let Some(length) = headers.remove("content-length") {
        reader.take(length.parse().map_err(io::Error::other)?).read_to_end(&mut body)?;
    }
    Ok((status, headers, body))
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("no request has panicked")
}
