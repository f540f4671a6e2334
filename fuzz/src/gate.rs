//! The reading of a command line that permissions rest on. Nothing is run.

#[path = "../../crates/agent/src/gate/command_line.rs"]
mod command_line;
#[path = "../../crates/agent/src/gate/wrappers.rs"]
mod wrappers;

use self::command_line::{CommandLine, texts};
use self::wrappers::reachable_commands;

pub(crate) fn shell(input: &[u8]) {
    let line = String::from_utf8_lossy(input);
    let parsed = CommandLine::parse(&line);
    let reachable = reachable_commands(&parsed);
    for words in parsed.plain_commands().unwrap_or_default() {
        let is_seen = reachable.unclear || reachable.known.contains(&words);
        assert!(is_seen, "an allow entry sees {words:?}, and a deny entry does not");
    }

    // Bash runs a first line before it reads a second.
    let after_rm = reachable_commands(&CommandLine::parse(&format!("rm x\n{line}")));
    assert!(after_rm.unclear || after_rm.known.iter().any(|words| *words == ["rm", "x"]));
}

/// Few enough that [`split`] knows all that they mean to bash.
const ALPHABET: &[u8] = b"ab \t\n\\'\"#;";

pub(crate) fn quoting(input: &[u8]) {
    let letter = |byte: &u8| match ALPHABET.contains(byte) {
        true => char::from(*byte),
        false => char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]),
    };
    let line: String = input.iter().map(letter).collect();
    let parsed = CommandLine::parse(&line);
    if let Some(expected) = split(&line).filter(|_| !parsed.doubtful) {
        let found: Vec<_> = parsed.commands.iter().map(|words| texts(words)).collect();
        assert_eq!(found, expected, "in {line:?}");
    }
}

/// The commands by the rules of POSIX. `None` if the line is unfinished.
fn split(line: &str) -> Option<Vec<Vec<String>>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let (mut quote, mut characters) = (None, line.chars().peekable());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => match characters.next()? {
                '\n' => {}
                next if quote.is_none() || matches!(next, '"' | '\\') => {
                    word.get_or_insert_default().push(next);
                }
                next => word.get_or_insert_default().extend(['\\', next]),
            },
            (None, '\'' | '"') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (None, '#') if word.is_none() => {
                while characters.next_if(|it| *it != '\n').is_some() {}
            }
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '\n' | ';') => {
                words.extend(word.take());
                commands.push(std::mem::take(&mut words));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    commands.push(words);
    commands.retain(|words| !words.is_empty());
    quote.is_none().then_some(commands)
}
