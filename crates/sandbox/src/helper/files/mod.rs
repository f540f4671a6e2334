//! The file operations.

mod access;
mod gathering;
mod opener;
mod read;
mod search;
mod write;

use std::io::{self, Read};
use std::sync::Arc;

use serde::Serialize;
use serde_bytes::ByteBuf;

use self::access::Rules;
use super::blocking::block_on;
use super::server::Server;
use crate::FileError;
use crate::mux::Stream;
use crate::wire::FileRequest;

/// One operation in progress.
#[derive(Clone, Copy)]
struct Files<'a> {
    server: &'a Server,
    stream: &'a Stream,
    rules: &'a Arc<Rules>,
}

pub(super) fn answer(server: &Server, stream: &Stream, request: FileRequest) -> io::Result<()> {
    let files = Files { server, stream, rules: &Rules::new(&server.plan) };
    match request {
        FileRequest::ReadLines { path, first_line, max_lines, max_bytes } => {
            files.reply(files.read_lines(&path, first_line, max_lines, max_bytes))
        }
        FileRequest::Read { path, max_bytes } => {
            files.reply(files.read(&path, max_bytes).map(ByteBuf::from))
        }
        FileRequest::Write { path, content, expect } => {
            files.reply(files.write(&path, &content, &expect))
        }
        FileRequest::Delete { path } => files.reply(files.delete(&path)),
        FileRequest::Rename { from, to } => files.reply(files.rename(&from, &to)),
        FileRequest::Resolve { path } => {
            files.reply(files.resolve(&path).map(|real| real.into_os_string()))
        }
        FileRequest::List { path, limit } => files.reply(files.list(&path, limit)),
        FileRequest::Glob { pattern, path, limit } => {
            files.reply(files.glob(&pattern, &path, limit))
        }
        FileRequest::Grep(search) => files.reply(files.grep(&search)),
    }
}

impl<'a> Files<'a> {
    fn reply(self, result: Result<impl Serialize, FileError>) -> io::Result<()> {
        block_on(self.stream.send(&result))
    }

    fn cancelled(self) -> bool {
        self.stream.is_closed()
    }

    fn until_cancelled<R: Read>(self, reader: R) -> UntilCancelled<'a, R> {
        UntilCancelled { files: self, reader, reads: 0 }
    }
}

struct UntilCancelled<'a, R> {
    files: Files<'a>,
    reader: R,
    reads: usize,
}

impl<R: Read> Read for UntilCancelled<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Asking takes a lock that a search's threads would fight over, and most files are short.
        self.reads += 1;
        if self.reads > 3 && self.files.cancelled() {
            return Err(io::Error::other("cancelled"));
        }
        self.reader.read(buffer)
    }
}

/// Turns a system error into one that names the path as the caller wrote it.
fn about(path: &str) -> impl Fn(io::Error) -> FileError + Copy {
    move |error| FileError::from_io(path, &error)
}
