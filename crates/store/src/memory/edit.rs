//! What can be done to a note, and what is refused.

use super::Note;

const MAX_NOTE_BYTES: usize = 16 * 1024;
const MAX_NOTES: usize = 32;
const MAX_NAME: usize = 64;

/// A `version` is the one that the writer last saw, or 0 if there was no such note. Without one,
/// whatever is there gives way.
#[derive(Clone, Debug)]
pub enum NoteEdit {
    Write {
        content: String,
        version: Option<u64>,
    },
    Delete {
        version: Option<u64>,
    },
    /// As lines of their own.
    Append(String),
    Replace {
        old: String,
        new: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error(
        "a note's name has up to {MAX_NAME} letters, digits, `.`, `_` and `-`, and starts with a letter or a digit"
    )]
    BadName,
    #[error("a note cannot hold a NUL character")]
    Binary,
    #[error("the note would have {0} bytes, and the most is {MAX_NOTE_BYTES}")]
    TooLong(usize),
    #[error("there are already {MAX_NOTES} notes, which is the most")]
    TooMany,
    #[error("the text to replace is in the note {0} times, and must be there once")]
    Unclear(usize),
    #[error("there is no note `{0}`")]
    NoSuchNote(String),
    #[error("the history has no change {0}")]
    NoSuchChange(u64),
    #[error("`{0}` is not at the version that this change is based on")]
    Stale(String),
    #[error("the lines of change {0} have been changed again since")]
    Overtaken(u64),
}

impl NoteError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::TooLong(_) => "Shorten it, or move a part of it to another note.",
            Self::TooMany => "Delete one, or merge two.",
            Self::Stale(_) => "Read it again, and make the change to that.",
            Self::Overtaken(_) => "Undo the later changes first, or edit the note.",
            _ => return None,
        };
        Some(help.to_owned())
    }
}

impl NoteEdit {
    /// What the note called `name`, among all of a bot's, becomes. `None` means that it goes.
    pub fn apply(&self, notes: &[Note], name: &str) -> Result<Option<String>, NoteError> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_plain || name.len() > MAX_NAME || !name.starts_with(char::is_alphanumeric) {
            return Err(NoteError::BadName);
        }
        let note = notes.iter().find(|note| note.name == name);
        let existing = || note.ok_or_else(|| NoteError::NoSuchNote(name.to_owned()));
        let content = match self {
            Self::Write { version: Some(seen), .. } | Self::Delete { version: Some(seen) }
                if *seen != note.map_or(0, |note| note.version) =>
            {
                return Err(NoteError::Stale(name.to_owned()));
            }
            Self::Delete { .. } => return existing().map(|_| None),
            Self::Write { content, .. } => content.clone(),
            Self::Append(text) => ended(note.map_or("", |note| &note.content)) + &ended(text),
            Self::Replace { old, new } => match existing()?.content.matches(old).count() {
                1 => existing()?.content.replace(old, new),
                times => return Err(NoteError::Unclear(times)),
            },
        };
        match content.len() {
            length if length > MAX_NOTE_BYTES => Err(NoteError::TooLong(length)),
            _ if content.contains('\0') => Err(NoteError::Binary),
            _ if note.is_none() && notes.len() >= MAX_NOTES => Err(NoteError::TooMany),
            _ => Ok(Some(content)),
        }
    }
}

/// `current` without the change from `old` to `new`, if its lines can still be told apart.
pub(super) fn without_change(current: &str, old: &str, new: &str) -> Option<String> {
    let [mut current, old, new] = [current, old, new].map(|it| it.lines().collect::<Vec<_>>());
    let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let pairs = old[head..].iter().rev().zip(new[head..].iter().rev());
    let tail = pairs.take_while(|(old, new)| old == new).count();
    // Lines that were only taken out are put back by their neighbours.
    let margin = usize::from(head + tail == new.len());
    let (head, tail) = (head.saturating_sub(margin), tail.saturating_sub(margin));
    let (removed, added) = (&old[head..old.len() - tail], &new[head..new.len() - tail]);
    let mut places = (0..current.len()).filter(|at| current[*at..].starts_with(added));
    let at = places.next().filter(|_| places.next().is_none())?;
    current.splice(at..at + added.len(), removed.iter().copied());
    Some(ended(&current.join("\n")))
}

fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

#[cfg(test)]
mod tests {
    use super::without_change;

    #[test]
    fn a_change_is_taken_out_from_under_later_ones() {
        for (old, new, current, expected) in [
            ("a\n", "a\nbad\n", "a\nbad\nc\n", Some("a\nc\n")),
            ("", "bad\n", "bad\nc\n", Some("c\n")),
            ("a\nb\n", "a\nbad\n", "z\na\nbad\nc", Some("z\na\nb\nc\n")),
            ("a\nb\nc\n", "a\nc\n", "a\nc\nd\n", Some("a\nb\nc\nd\n")),
            ("a\n", "a\nbad\n", "a\nworse\n", None),
            ("a\n", "a\nbad\n", "a\nbad\nbad\n", None),
        ] {
            assert_eq!(without_change(current, old, new).as_deref(), expected, "{current}");
        }
    }
}
