//! A blocking HTTP/1.1 server whose handler writes the raw response, so it can also misbehave.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Latch;

pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    /// Names are in lower case; the values of a repeated header are joined with commas.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

/// The way back to one client.
pub(crate) struct Connection {
    stream: Arc<TcpStream>,
    stopped: Latch,
}

impl Connection {
    /// Sends a response in one write. If `body` is shorter than `length`, the client sees a
    /// response that is not finished.
    pub(crate) fn send(
        &self,
        status: u16,
        headers: &BTreeMap<String, String>,
        length: usize,
        body: impl AsRef<[u8]>,
    ) -> io::Result<()> {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: {length}\r\n\r\n");
        (&*self.stream).write_all(&[head.as_bytes(), body.as_ref()].concat())
    }

    pub(crate) fn close(&self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Both)
    }

    /// Stays silent until the client hangs up or the server stops.
    pub(crate) fn hang(&self) -> io::Result<()> {
        io::copy(&mut &*self.stream, &mut io::sink()).map(drop)
    }

    /// Sleeps, or fails as soon as the server stops.
    pub(crate) fn pause(&self, time: Duration) -> io::Result<()> {
        if self.stopped.wait(time) { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

type Handler = dyn Fn(Request, &Connection) -> io::Result<()> + Send + Sync;

/// Serves each connection on a thread of its own, until it is dropped.
pub(crate) struct Server {
    address: SocketAddr,
    stopped: Latch,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(
        handler: impl Fn(Request, &Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let stopped = Latch::new();
        let acceptor = thread::spawn({
            let stopped = stopped.clone();
            move || accept(&listener, &stopped, &(Arc::new(handler) as Arc<Handler>))
        });
        Self { address, stopped, acceptor: Some(acceptor) }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.open();
        // Only a connection wakes the acceptor.
        if let (Ok(_waker), Some(acceptor)) =
            (TcpStream::connect(self.address), self.acceptor.take())
        {
            let _ = acceptor.join();
        }
    }
}

fn accept(listener: &TcpListener, stopped: &Latch, handler: &Arc<Handler>) {
    let mut open: Vec<Weak<TcpStream>> = Vec::new();
    for stream in listener.incoming().flatten() {
        if stopped.wait(Duration::ZERO) {
            break;
        }
        let connection = Connection { stream: Arc::new(stream), stopped: stopped.clone() };
        open.retain(|stream| stream.strong_count() > 0);
        open.push(Arc::downgrade(&connection.stream));
        let handler = Arc::clone(handler);
        // The result is dropped: a client may hang up whenever it likes.
        thread::spawn(move || serve(&connection, &*handler));
    }
    for stream in open.iter().filter_map(Weak::upgrade) {
        let _ = stream.shutdown(Shutdown::Both);
    }
}

fn serve(connection: &Connection, handler: &Handler) -> io::Result<()> {
    connection.stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&*connection.stream);
    loop {
        handler(read_request(&mut reader)?, connection)?;
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut fields);
    parsed.parse(&head).map_err(io::Error::other)?;

    let mut headers = BTreeMap::<String, String>::new();
    for field in parsed.headers.iter() {
        let value = String::from_utf8_lossy(field.value);
        headers
            .entry(field.name.to_ascii_lowercase())
            .and_modify(|earlier| *earlier = format!("{earlier}, {value}"))
            .or_insert_with(|| value.into_owned());
    }
    let length = headers.get("content-length").map_or(Ok(0), |length| length.parse());
    let mut body = vec![0; length.map_err(io::Error::other)?];
    reader.read_exact(&mut body)?;
    let method = parsed.method.unwrap_or_default().to_owned();
    Ok(Request { method, path: parsed.path.unwrap_or_default().to_owned(), headers, body })
}
