//! Runs a command on a real pseudo-terminal, and reads its screen as a person would.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};

use super::process::Capture;
use super::{Running, assert_contains, eventually};

const ROWS: NonZeroU16 = NonZeroU16::new(100).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(100).unwrap();

pub(crate) struct Terminal {
    running: Running,
    keyboard: File,
}

impl Terminal {
    /// Takes the program, arguments, folder and variables of `command`.
    pub(crate) fn start(command: &Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(ROWS.get(), COLUMNS.get())).unwrap();
        let child = pty_process::blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .env("TERM", "xterm-256color")
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .spawn(pts)
            .unwrap();
        let keyboard = File::from(OwnedFd::from(pty));
        let (stdout, stderr) = (Capture::of(keyboard.try_clone().ok()), Capture::of(None::<File>));
        Self { running: Running { child, stdout, stderr }, keyboard }
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.running.signal(signal);
    }

    /// Every byte that was written, escapes and all.
    pub(crate) fn raw(&self) -> String {
        self.running.stdout.text()
    }

    /// What can be seen now.
    pub(crate) fn screen(&self) -> String {
        self.emulate().screen().contents()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) {
        // A second look could fall in the middle of a redraw.
        let mut screen = String::new();
        eventually(|| {
            let has_ended = self.running.stdout.has_ended();
            screen = self.screen();
            has_ended || screen.contains(text)
        });
        assert_contains(&screen, text);
    }

    /// Waits until `text` is on the screen and the line editor is ready below it.
    #[track_caller]
    pub(crate) fn wait_for_prompt_after(&self, text: &str) {
        self.wait_for(text);
        // Only the editor takes Ctrl-C as a key.
        let editing = || !self.modes().contains(LocalModes::ISIG);
        let prompted = || self.screen().lines().last().is_some_and(|row| row.starts_with('›'));
        assert!(eventually(|| editing() && prompted()), "no prompt in:\n{}", self.screen());
    }

    /// Waits until `text` is on the screen and what is typed no longer shows.
    #[track_caller]
    pub(crate) fn wait_for_hidden_prompt(&self, text: &str) {
        self.wait_for(text);
        assert!(eventually(|| !self.modes().contains(LocalModes::ECHO)), "typing would show");
    }

    /// Waits for the exit, checks that the terminal is left usable, and returns the screen.
    #[track_caller]
    pub(crate) fn exits(&mut self, code: i32) -> String {
        let ended = eventually(|| self.running.has_exited() && self.running.stdout.has_ended());
        assert!(ended, "the process did not end:\n{}", self.screen());
        assert_eq!(self.running.child.wait().unwrap().code(), Some(code), "{}", self.screen());
        assert!(self.modes().contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        assert!(!self.emulate().screen().bracketed_paste());
        self.screen()
    }

    fn modes(&self) -> LocalModes {
        tcgetattr(&self.keyboard).unwrap().local_modes
    }

    fn emulate(&self) -> vt100::Parser {
        let mut parser = vt100::Parser::new(ROWS, COLUMNS, 0);
        parser.process(self.raw().as_bytes());
        parser
    }
}
