//! Lines that stay, and below them on a terminal a few rows that are drawn again and again.

use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::termios;

use super::Line;

pub(crate) struct Screen {
    stream: Stream,
    rich: bool,
    colour: bool,
    /// Lines that the next flush adds.
    pending: String,
    /// The rows now on show that the next flush replaces. The cursor is at the end of the last.
    live: Vec<Line>,
}

enum Stream {
    Stdout(io::Stdout),
    Stderr(io::Stderr),
}

impl Screen {
    pub(crate) fn stdout() -> Self {
        Self::new(Stream::Stdout(io::stdout()))
    }

    pub(crate) fn stderr() -> Self {
        Self::new(Stream::Stderr(io::stderr()))
    }

    fn new(stream: Stream) -> Self {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let rich = stream.fd().is_terminal() && !dumb;
        let colour = rich && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { stream, rich, colour, pending: String::new(), live: Vec::new() }
    }

    /// Whether it is a terminal that can move its cursor.
    pub(crate) fn is_rich(&self) -> bool {
        self.rich
    }

    pub(crate) fn has_colour(&self) -> bool {
        self.colour
    }

    /// Whether rows can be redrawn: a job in the background would draw over its shell.
    pub(crate) fn is_live(&self) -> bool {
        let ours = rustix::process::getpgrp();
        self.rich && termios::tcgetpgrp(self.stream.fd()).is_ok_and(|group| group == ours)
    }

    /// Columns and rows.
    pub(crate) fn size(&self) -> (usize, usize) {
        match termios::tcgetwinsize(self.stream.fd()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                (size.ws_col.into(), size.ws_row.into())
            }
            _ => (80, 24),
        }
    }

    /// Lines that go to a pipe stay whole.
    pub(crate) fn wrap_width(&self) -> usize {
        if self.rich { self.size().0 } else { usize::MAX }
    }

    pub(crate) fn queue(&mut self, lines: impl IntoIterator<Item = Line>) {
        for line in lines {
            line.render(self.colour, &mut self.pending);
            self.pending.push('\n');
        }
    }

    pub(crate) fn print(&mut self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        self.queue(lines);
        self.flush(Vec::new())
    }

    /// Adds the queued lines and puts `live` below them, in one write so that nothing flickers.
    pub(crate) fn flush(&mut self, live: Vec<Line>) -> io::Result<()> {
        if self.pending.is_empty() && live == self.live {
            return Ok(());
        }
        let (width, height) = self.size();
        let mut out = String::new();
        // A window that has become narrower has folded the rows.
        let rows = self.live.iter().map(|row| row.width().div_ceil(width).max(1)).sum();
        // Row by row: some terminals save a screen that is erased whole to their scrollback.
        for row in 0usize..rows {
            out.push_str(if row == 0 { "\r\x1b[K" } else { "\x1b[A\x1b[K" });
        }
        out.push_str(&std::mem::take(&mut self.pending));

        // The cursor cannot go back to a row that has scrolled away, or past one that has wrapped.
        let hidden = live.len().saturating_sub(height);
        self.live = live.into_iter().skip(hidden).map(|row| row.clip(width - 1)).collect();
        for (index, row) in self.live.iter().enumerate() {
            out.push_str(if index == 0 { "\x1b[?7l" } else { "\n" });
            row.render(self.colour, &mut out);
        }
        if !self.live.is_empty() {
            out.push_str("\x1b[?7h");
        }
        match &mut self.stream {
            Stream::Stdout(_) => write_stdout(&out),
            Stream::Stderr(stderr) => stderr.write_all(out.as_bytes()),
        }
    }

    /// Leaves the live rows where they are, since another program has written below them.
    pub(crate) fn abandon_live_rows(&mut self) {
        self.live.clear();
    }
}

impl Stream {
    fn fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Stdout(stdout) => stdout.as_fd(),
            Self::Stderr(stderr) => stderr.as_fd(),
        }
    }
}

/// Unlike `print!`, this does not panic when the reader has gone.
pub(crate) fn write_stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}
