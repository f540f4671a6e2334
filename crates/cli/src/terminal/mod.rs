//! The keyboard and the screen. Nothing here knows what an agent is.

mod console;
mod editor;
mod keyboard;
mod line;
mod modes;
mod question;
mod screen;

pub(crate) use console::{Console, Input, is_interactive};
pub(crate) use editor::{Typed, above_prompt};
pub(crate) use line::{ACCENT, BAD, BOLD, CAUTION, DIM, GOOD, Line, PLAIN, harmless};
pub(crate) use modes::restore;
pub(crate) use screen::{Screen, write_stdout};
