//! A TCP relay, with which a test takes a service away from its own processes alone.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

pub struct Relay {
    address: SocketAddr,
    line: Arc<Line>,
}

#[derive(Default)]
struct Line {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    /// Both ends of each open connection.
    connections: HashMap<usize, [Arc<TcpStream>; 2]>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Open,
    Cut,
    Silent,
    Dropped,
}

impl Relay {
    pub fn to(service: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("the relay's address");
        let relay = Self { address, line: Arc::default() };
        let line = Arc::clone(&relay.line);
        std::thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                let mut state = line.state();
                match state.mode {
                    Mode::Dropped => break,
                    Mode::Cut => continue,
                    Mode::Open | Mode::Silent => {}
                }
                let Ok(server) = TcpStream::connect(service) else { continue };
                let [client, server] = [client, server].map(Arc::new);
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (line, from, to) = (Arc::clone(&line), Arc::clone(from), Arc::clone(to));
                    std::thread::spawn(move || line.carry(number, &from, &to));
                }
                state.connections.insert(number, [client, server]);
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// As when the service has died: every connection ends, and so does each new one.
    pub fn cut(&self) {
        self.set(Mode::Cut);
    }

    /// As when the network has failed: connections stay, and nothing crosses them.
    pub fn silence(&self) {
        self.set(Mode::Silent);
    }

    pub fn mend(&self) {
        self.set(Mode::Open);
    }

    fn set(&self, mode: Mode) {
        let mut state = self.line.state();
        state.mode = mode;
        if matches!(mode, Mode::Cut | Mode::Dropped) {
            state.connections.drain().for_each(|(_, ends)| close(&ends));
        }
        self.line.changed.notify_all();
    }
}

impl Line {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the relay's lock")
    }

    fn carry(&self, number: usize, mut from: &TcpStream, mut to: &TcpStream) {
        let _ = to.set_nodelay(true);
        let mut chunk = [0; 32 * 1024];
        while let Ok(count @ 1..) = from.read(&mut chunk) {
            drop(self.changed.wait_while(self.state(), |state| state.mode == Mode::Silent));
            if to.write_all(&chunk[..count]).is_err() {
                break;
            }
        }
        if let Some(ends) = self.state().connections.remove(&number) {
            close(&ends);
        }
    }
}

fn close(ends: &[Arc<TcpStream>; 2]) {
    for end in ends {
        let _ = end.shutdown(Shutdown::Both);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Mode::Dropped);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}
