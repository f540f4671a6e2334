//! What a builder printed, without the build's secrets.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::cloud::redact::Redactor;
use crate::cloud::{Result, tail};
use crate::error::At;

const MAX_BYTES: usize = 4 << 20;
const MAX_LINE_BYTES: u64 = 64 << 10;
const SHOWN_BYTES: usize = 4000;
/// A shorter line of a secret that has several is too common to stand for it.
const TELLING_LINE: usize = 8;

pub(super) struct Log {
    file: File,
    redactor: Redactor,
    written: usize,
    tail: String,
}

impl Log {
    pub(super) fn create<'a>(
        path: &Path,
        secrets: impl Iterator<Item = &'a String>,
    ) -> Result<Self> {
        let telling = |secret: &'a String| {
            let lines = secret.lines().filter(|line| line.trim().len() >= TELLING_LINE);
            lines.chain([secret.as_str()]).map(str::to_owned)
        };
        let redactor = Redactor::new(&secrets.flat_map(telling).collect::<Vec<_>>())?;
        fs::create_dir_all(path.parent().unwrap_or(path)).at(path)?;
        Ok(Self { file: File::create(path).at(path)?, redactor, written: 0, tail: String::new() })
    }

    pub(super) fn line(&mut self, line: impl AsRef<[u8]>) {
        let line = self.redactor.text(line.as_ref().trim_ascii_end()) + "\n";
        if self.written < MAX_BYTES {
            self.written += line.len();
            let cut = if self.written < MAX_BYTES { "" } else { "[The rest is left out.]\n" };
            // A build is worth having even without its log.
            let _ = write!(self.file, "{line}{cut}");
        }
        self.tail += &line;
        let start = self.tail.len() - tail(&self.tail, SHOWN_BYTES).len();
        self.tail.drain(..start);
    }

    pub(super) async fn follow(&mut self, output: impl AsyncRead + Unpin) {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while let Ok(1..) = (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
            self.line(&line);
            line.clear();
        }
    }

    /// The end of what was printed since the last call.
    pub(super) fn take_tail(&mut self) -> String {
        std::mem::take(&mut self.tail).trim().to_owned()
    }
}
