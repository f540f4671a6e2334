//! Reads a message between turns, with line editing and history.

use std::io::{self, Write};
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Cmd, ColorMode, Config, KeyCode, KeyEvent, Modifiers};

use super::{ACCENT, modes};

pub(super) const PROMPT: &str = "› ";
const HISTORY_SIZE: usize = 1000;

pub(crate) enum Typed {
    Message(String),
    /// Ctrl-C.
    Dropped,
    /// Ctrl-D.
    End,
}

/// For `print` while a message is being read. What was typed is kept, and shows again on Ctrl-L.
pub(crate) fn above_prompt(print: impl FnOnce()) {
    let _ = io::stderr().write_all(b"\r\x1b[2K");
    print();
    let _ = io::stderr().write_all(PROMPT.as_bytes());
}

pub(super) struct Editor {
    editor: rustyline::Editor<(), FileHistory>,
    history_file: PathBuf,
}

impl Editor {
    pub(super) fn open(history_file: PathBuf, colour: bool) -> io::Result<Self> {
        modes::remember()?;
        let config = Config::builder()
            .max_history_size(HISTORY_SIZE)
            .map_err(io::Error::other)?
            .color_mode(if colour { ColorMode::Enabled } else { ColorMode::Disabled })
            .build();
        let mut editor = rustyline::Editor::with_config(config).map_err(io::Error::other)?;
        editor.set_helper(Some(()));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        // History is a convenience: one that cannot be read or saved stops nothing.
        let _ = editor.load_history(&history_file);
        Ok(Self { editor, history_file })
    }

    /// Blocks until a message is entered. The line starts out holding `draft`.
    pub(super) fn read(&mut self, draft: &str) -> io::Result<Typed> {
        let prompt = (PROMPT, format!("{ACCENT}{PROMPT}{ACCENT:#}"));
        match self.editor.readline_with_initial(&prompt, (draft, "")) {
            Ok(text) => {
                if matches!(self.editor.add_history_entry(text.trim()), Ok(true)) {
                    let _ = self.editor.append_history(&self.history_file);
                }
                Ok(Typed::Message(text))
            }
            Err(ReadlineError::Interrupted) => Ok(Typed::Dropped),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            // Bytes that are not UTF-8 cost the line, not the conversation.
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Typed::Dropped)
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }
}
