//! The host's end of a helper: starts it, and moves frames to and from it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use crate::error::Doing;
use crate::mux::{Mux, Side, Stream};
use crate::plan::Plan;
use crate::spawn::Helper;
use crate::vm::Guest;
use crate::wire::{self, Request, Started};
use crate::{Egress, SandboxError};

/// To the proxy, from one sandbox. Each costs the host a file descriptor.
const MAX_CONNECTIONS: usize = 256;

pub(crate) struct Link {
    pub(crate) mux: Arc<Mux>,
    socket: Arc<UnixStream>,
    peer: Mutex<Peer>,
}

/// What is at the other end.
pub(crate) enum Peer {
    Helper(Box<Helper>),
    Guest(Guest),
}

impl Peer {
    async fn last_words(&mut self) -> Vec<String> {
        match self {
            Self::Helper(helper) => helper.last_words().await,
            Self::Guest(guest) => guest.last_words().await,
        }
    }
}

impl Link {
    pub(crate) async fn start(
        plan: &Plan,
        disk: &[BorrowedFd<'_>],
        egress: Option<Egress>,
    ) -> io::Result<(Self, Started)> {
        let (socket, helper) = Helper::start(plan).await.doing(|| "start its helper".into())?;
        Self::over(socket, Peer::Helper(helper.into()), plan, disk, egress).await
    }

    pub(crate) async fn over(
        mut socket: UnixStream,
        mut peer: Peer,
        plan: &Plan,
        disk: &[BorrowedFd<'_>],
        egress: Option<Egress>,
    ) -> io::Result<(Self, Started)> {
        let started = match handshake(&mut socket, plan, disk).await {
            Ok(started) => started,
            Err(error) => {
                drop(socket);
                let words = peer.last_words().await.join(" ");
                return Err(io::Error::other(format!("its helper failed ({error}) {words}")));
            }
        };
        let socket = Arc::new(socket);
        let (frames, outbox) = mpsc::unbounded_channel();
        let mux = Mux::new(Side::Host, move |frame| drop(frames.send(frame)));
        let (pump_socket, pump_mux) = (socket.clone(), mux.clone());
        tokio::spawn(async move {
            tokio::select! {
                _ = transmit(&pump_socket, outbox) => {}
                _ = receive(&pump_socket, &pump_mux, egress) => {}
            }
            hang_up(&pump_socket, &pump_mux);
        });
        Ok((Self { mux, socket, peer: Mutex::new(peer) }, started))
    }

    /// Returns once every process has ended, with what the helper had left to say.
    pub(crate) async fn shutdown(&self) -> Vec<String> {
        hang_up(&self.socket, &self.mux);
        self.peer.lock().await.last_words().await
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        hang_up(&self.socket, &self.mux);
    }
}

/// Opens a stream with a request, and waits for the first reply.
pub(crate) async fn ask<T: DeserializeOwned>(
    mux: &Arc<Mux>,
    request: Request,
) -> Result<(T, Stream), SandboxError> {
    let stream = mux.open();
    stream.send(&request).await.map_err(|_| SandboxError::Ended)?;
    drop(request);
    let reply = stream.receive().await.map_err(|_| SandboxError::Ended)?;
    Ok((reply, stream))
}

/// A connection to a server inside the sandbox, if one listens at any of the addresses.
pub(crate) async fn connect(
    mux: &Arc<Mux>,
    addresses: Vec<SocketAddr>,
) -> Result<Option<Stream>, SandboxError> {
    let (listens, stream): (bool, _) = ask(mux, Request::Connect(addresses)).await?;
    Ok(listens.then_some(stream))
}

/// The helper sees the same thing when the host is killed, so there is one way to end.
fn hang_up(socket: &UnixStream, mux: &Mux) {
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
    mux.close();
}

async fn handshake(
    socket: &mut UnixStream,
    plan: &Plan,
    disk: &[BorrowedFd<'_>],
) -> io::Result<Started> {
    socket.write_all(&wire::encode(plan)?).await?;
    if !disk.is_empty() {
        socket.async_io(Interest::WRITABLE, || wire::send_descriptors(&*socket, disk)).await?;
    }
    let mut prefix = [0; 4];
    socket.read_exact(&mut prefix).await?;
    let mut body = wire::body_for(prefix)?;
    socket.read_exact(&mut body).await?;
    wire::decode(&body)
}

async fn transmit(
    socket: &UnixStream,
    mut outbox: mpsc::UnboundedReceiver<Vec<u8>>,
) -> io::Result<()> {
    let mut frames = Vec::new();
    while outbox.recv_many(&mut frames, 8).await > 0 {
        let bytes = std::mem::take(&mut frames).concat();
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            socket.writable().await?;
            match socket.try_write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

async fn receive(socket: &UnixStream, mux: &Arc<Mux>, egress: Option<Egress>) -> io::Result<()> {
    let mut input = Vec::new();
    // Dropped with the sandbox, which ends its connections.
    let mut connections = JoinSet::new();
    loop {
        socket.readable().await?;
        input.reserve(4096);
        match socket.try_read_buf(&mut input) {
            Ok(0) => return Ok(()),
            Ok(_) => {
                for stream in mux.receive(&mut input)? {
                    while connections.try_join_next().is_some() {}
                    if let Some(egress) =
                        egress.clone().filter(|_| connections.len() < MAX_CONNECTIONS)
                    {
                        connections.spawn(egress.serve(stream, mux.clone()));
                    }
                }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        tokio::task::consume_budget().await;
    }
}
