//! The text of a settings file, however an editor saved it, and places in it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::ConfigError;
use crate::error::Fault;

const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct Source {
    pub file: PathBuf,
    pub text: String,
    /// The offset of each line break.
    breaks: Vec<usize>,
}

/// The text may hold a pasted key.
impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Source({})", self.file.display())
    }
}

impl Source {
    pub(crate) fn new(file: PathBuf, text: String) -> Self {
        Self { breaks: text.match_indices('\n').map(|(offset, _)| offset).collect(), file, text }
    }

    /// A file that does not exist reads as empty.
    pub(crate) fn read(file: PathBuf) -> Result<Self, ConfigError> {
        match read_host_file(&file, MAX_BYTES) {
            Ok(bytes) => Self::decode(file, &bytes.unwrap_or_default()),
            Err(cause) => Err(ConfigError::Unreadable { file, cause }),
        }
    }

    pub(crate) fn decode(file: PathBuf, bytes: &[u8]) -> Result<Self, ConfigError> {
        match decode(bytes) {
            Ok(text) => Ok(Self::new(file, text)),
            Err(readable) => {
                let end = readable.len();
                let fault = Fault::new("this is not UTF-8 text", "Save the file as UTF-8.");
                Err(Self::new(file, readable).error(end, fault))
            }
        }
    }

    /// The line of a byte offset, from 1.
    pub(crate) fn line(&self, offset: usize) -> usize {
        self.breaks.partition_point(|line_break| *line_break < offset) + 1
    }

    /// The line and column of a byte offset, both from 1.
    pub(crate) fn locate(&self, offset: usize) -> (usize, usize) {
        let before = self.text.get(..self.text.floor_char_boundary(offset)).unwrap_or_default();
        let line = before.rsplit('\n').next().unwrap_or_default();
        (self.line(offset), line.chars().count() + 1)
    }

    pub(crate) fn error(&self, offset: usize, Fault { cause, fix }: Fault) -> ConfigError {
        let (line, column) = self.locate(offset);
        ConfigError::Invalid { file: self.file.clone(), line, column, cause, fix }
    }
}

/// The text with plain line ends, however an editor saved it. `None` if there is no such file.
pub fn read_text_file(file: &Path) -> io::Result<Option<String>> {
    let not_text = |_| io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text");
    read_host_file(file, MAX_BYTES)?.map(|bytes| decode(&bytes).map_err(not_text)).transpose()
}

/// As [`read_text_file`] would give these bytes. `None` if they are not text.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    decode(bytes).ok()
}

/// Follows links, and does not wait on a pipe. `None` if there is no such file.
pub(crate) fn read_host_file(file: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let opened = match rustix::fs::open(file, flags, Mode::empty()).map_err(io::Error::from) {
        Ok(opened) => File::from(opened),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Err(_) if file.is_symlink() => return Err(io::Error::other("it is a broken link")),
        Err(_) => return Ok(None),
    };
    if !opened.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    read_bounded(opened, limit).map(Some)
}

pub(crate) fn read_bounded(file: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let cause = format!("it is larger than {} KiB", limit >> 10);
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// For prose, where one wrong character is better than no text.
pub(crate) fn decode_lossily(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|_| tidy(&String::from_utf8_lossy(bytes)))
}

fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\r\n", "\n");
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The text with plain line ends, or else as much of its start as could be read.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|_| {
            bytes.utf8_chunks().next().map(|chunk| chunk.valid().to_owned()).unwrap_or_default()
        })?,
    };
    Ok(tidy(&text))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            Ok(character) => text.push(character),
            Err(_) => return Err(text),
        }
    }
    if odd.is_empty() { Ok(text) } else { Err(text) }
}
