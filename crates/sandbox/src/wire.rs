//! The messages between host and helper. Both are the same binary, so none carries a version.
//!
//! The host sends a [`Plan`](crate::plan::Plan) and gets a [`Started`]. From then on the pipe
//! carries streams, and each stream that the host opens begins with a [`Request`]. Those that the
//! helper opens are connections to the egress proxy.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::capture::Capture;
use crate::{Command, Exit, Expect, Search};

pub(crate) const HELPER_ARGUMENT: &str = "--drover-sandbox-helper";
/// After that, it asks for a process that forks helpers.
pub(crate) const NURSERY_ARGUMENT: &str = "--nursery";
/// After that, it says that the plan will be for a local sandbox of the best kind.
pub(crate) const AHEAD_ARGUMENT: &str = "--ahead";
pub(crate) const MAX_MESSAGE: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) enum Started {
    /// `gaps` names what this kernel cannot enforce of the isolation that was asked for.
    Ready {
        gaps: Vec<String>,
        warnings: Vec<String>,
    },
    /// The machine does not offer that kind of isolation.
    Unavailable(String),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with the shell's process id, then with [`Progress`] until nothing can print.
    Shell(String),
    /// Answered with the process id, then with its [`Exit`]. Closing the stream kills it.
    Spawn(Command),
    /// Turns the stream into one of a spawned process's pipes. With `until_exit`, output ends when
    /// the process does, even if a child of it keeps the pipe open.
    Attach {
        pid: i32,
        pipe: Pipe,
        until_exit: bool,
    },
    /// Answered when the process group is gone.
    EndGroup {
        pid: i32,
        gently: bool,
    },
    /// Answered with whether a server inside listens at one of these; if so, the stream leads to it.
    Connect(Vec<SocketAddr>),
    File(FileRequest),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Pipe {
    Stdin,
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FileRequest {
    ReadLines { path: String, first_line: u64, max_lines: usize, max_bytes: usize },
    Read { path: String, max_bytes: u64 },
    Write { path: String, content: ByteBuf, expect: Expect },
    Delete { path: String },
    Rename { from: String, to: String },
    Resolve { path: String },
    List { path: String, limit: usize },
    Glob { pattern: String, path: String, limit: usize },
    Grep(Search),
}

/// What a job has done since the last such message.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) output: Capture,
    pub(crate) file: Option<PathBuf>,
    pub(crate) file_truncated: bool,
    pub(crate) exit: Option<Exit>,
    pub(crate) undone: Vec<String>,
}

/// The message, after its length in four bytes.
pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = bytes.len() - 4;
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(bytes)
}

/// A buffer for the message that follows `prefix`.
pub(crate) fn body_for(prefix: [u8; 4]) -> io::Result<Vec<u8>> {
    match u32::from_le_bytes(prefix) as usize {
        length @ ..=MAX_MESSAGE => Ok(vec![0; length]),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

pub(crate) fn write(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(&encode(message)?)
}

pub(crate) fn read<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<T> {
    let mut prefix = [0; 4];
    pipe.read_exact(&mut prefix)?;
    let mut body = body_for(prefix)?;
    pipe.read_exact(&mut body)?;
    decode(&body)
}

const SPACE_FOR_DESCRIPTORS: usize = rustix::cmsg_space!(ScmRights(4));

pub(crate) fn send_descriptors(socket: impl AsFd, all: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE_FOR_DESCRIPTORS];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(all));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Fails if none came.
pub(crate) fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); SPACE_FOR_DESCRIPTORS];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
    })?;
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(all)) => Ok(all.collect()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Serde's own form for paths refuses those that are not UTF-8.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        serde_bytes::deserialize(from).map(|bytes| OsString::from_vec(bytes).into())
    }
}
