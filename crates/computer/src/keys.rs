//! Keys by name, as in `Control+a`. The web's names and X's are both understood.

use std::str::FromStr;

use crate::error::{ComputerError, failed};

/// Each with its names, of which the first is X's, and its bit in the DevTools protocol.
const MODIFIERS: &[(&[&str], i64)] = &[
    (&["alt", "option"], 1),
    (&["ctrl", "control"], 2),
    (&["super", "meta", "cmd"], 4),
    (&["shift"], 8),
];

/// The web's name, X's name, and the key's code.
const NAMED: &[(&str, &str, i64)] = &[
    ("Backspace", "BackSpace", 8),
    ("Tab", "Tab", 9),
    ("Enter", "Return", 13),
    ("Escape", "Escape", 27),
    (" ", "space", 32),
    ("PageUp", "Page_Up", 33),
    ("PageDown", "Page_Down", 34),
    ("End", "End", 35),
    ("Home", "Home", 36),
    ("ArrowLeft", "Left", 37),
    ("ArrowUp", "Up", 38),
    ("ArrowRight", "Right", 39),
    ("ArrowDown", "Down", 40),
    ("Insert", "Insert", 45),
    ("Delete", "Delete", 46),
    ("F1", "F1", 112),
    ("F2", "F2", 113),
    ("F3", "F3", 114),
    ("F4", "F4", 115),
    ("F5", "F5", 116),
    ("F6", "F6", 117),
    ("F7", "F7", 118),
    ("F8", "F8", 119),
    ("F9", "F9", 120),
    ("F10", "F10", 121),
    ("F11", "F11", 122),
    ("F12", "F12", 123),
];

/// One key, and the modifiers that are held for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chord {
    pub(crate) modifiers: i64,
    /// As `KeyboardEvent.key` has it.
    pub(crate) key: String,
    pub(crate) code: i64,
    keysym: String,
}

impl Chord {
    pub(crate) fn for_xdotool(&self) -> String {
        let held = MODIFIERS.iter().filter(|(_, bit)| self.modifiers & bit != 0);
        held.map(|(names, _)| names[0]).chain([&*self.keysym]).collect::<Vec<_>>().join("+")
    }

    /// As `KeyboardEvent.code` has it, on an American keyboard.
    pub(crate) fn position(&self) -> String {
        match self.key.parse::<char>() {
            Ok(' ') => "Space".to_owned(),
            Ok(it) if it.is_ascii_digit() => format!("Digit{it}"),
            Ok(it) if it.is_ascii_alphabetic() => format!("Key{}", it.to_ascii_uppercase()),
            Ok(_) => String::new(),
            Err(_) => self.key.clone(),
        }
    }

    /// What pressing it writes.
    pub(crate) fn text(&self) -> Option<&str> {
        const SHIFT: i64 = 8;
        match self.key.as_str() {
            _ if self.modifiers & !SHIFT != 0 => None,
            "Enter" => Some("\r"),
            key => (key.chars().count() == 1).then_some(key),
        }
    }
}

impl FromStr for Chord {
    type Err = ComputerError;

    fn from_str(text: &str) -> Result<Self, ComputerError> {
        let unknown = || {
            failed(format!(
                "{text:?} is not a key. Name one, such as Enter, Tab, ArrowDown, F5 or Control+a."
            ))
        };
        // The key may itself be a plus.
        let last = text.char_indices().next_back().ok_or_else(unknown)?.0;
        let (held, name) = text.split_at(text[..last].rfind('+').map_or(0, |plus| plus + 1));
        let mut modifiers = 0;
        for word in held.split_terminator('+').map(str::to_ascii_lowercase) {
            let found = MODIFIERS.iter().find(|(names, _)| names.contains(&word.as_str()));
            modifiers |= found.ok_or_else(unknown)?.1;
        }
        let is_meant = |(web, x, _): &&(&str, &str, i64)| {
            web.eq_ignore_ascii_case(name) || x.eq_ignore_ascii_case(name)
        };
        let (key, keysym, code) = match (NAMED.iter().find(is_meant), name.parse::<char>()) {
            (Some(&(web, x, code)), _) => (web.to_owned(), x.to_owned(), code),
            (None, Ok(it)) if it.is_ascii_alphanumeric() => {
                // `Control+A` is not meant to hold Shift too.
                let keysym = if modifiers == 0 { it } else { it.to_ascii_lowercase() };
                (it.into(), keysym.into(), it.to_ascii_uppercase() as i64)
            }
            (None, Ok(it)) if !it.is_control() => (it.into(), format!("U{:04X}", it as u32), 0),
            _ => return Err(unknown()),
        };
        Ok(Self { modifiers, key, code, keysym })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_webs_names_and_those_of_x_mean_the_same_keys() {
        for (name, meant) in [
            ("Enter", "Return"),
            ("return", "Return"),
            ("Control+A", "ctrl+a"),
            ("shift+Meta+ArrowLeft", "super+shift+Left"),
            ("ctrl++", "ctrl+U002B"),
            ("+", "U002B"),
            ("é", "U00E9"),
            (" ", "space"),
        ] {
            assert_eq!(name.parse::<Chord>().unwrap().for_xdotool(), meant);
        }
    }

    #[test]
    fn nothing_else_reaches_xdotool_which_would_take_it_for_a_command() {
        for name in ["", "exec", "ctrl+", "hyper+a", "a b", "\n", "++"] {
            assert!(name.parse::<Chord>().is_err(), "{name:?}");
        }
    }
}
