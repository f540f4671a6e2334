//! GitLab obeys a line such as `/merge` in a comment or a description. Ours must stay text.

use pulldown_cmark::{Event, Parser, Tag};

/// Breaks every line that has the form of a command, since each edition adds some.
pub(super) fn defused(text: &str) -> String {
    // GitLab drops these before it looks.
    let text = text.replace(['\r', '\0'], "");
    let text = text.trim_start();
    let code: Vec<_> = Parser::new(text)
        .into_offset_iter()
        .filter_map(|(it, range)| matches!(it, Event::Start(Tag::CodeBlock(_))).then_some(range))
        .collect();
    let (mut safe, mut offset) = (String::with_capacity(text.len()), 0);
    for line in text.split_inclusive('\n') {
        // A backslash is not shown, except in code. Code is not spared, because GitLab's
        // Markdown may end a block elsewhere than ours.
        if is_command(line) {
            safe.push(if code.iter().any(|block| block.contains(&offset)) { ' ' } else { '\\' });
        }
        safe.push_str(line);
        offset += line.len();
    }
    safe
}

fn is_command(line: &str) -> bool {
    let name = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    name.is_some_and(|it| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_broken_and_other_slashes_are_kept() {
        for (text, safe) in [
            ("/merge", "\\/merge"),
            (" \n /Approve\r\n/assign_reviewer @bob", "\\/Approve\n\\/assign_reviewer @bob"),
            ("Fine.\n\r/mer\rge\t\n", "Fine.\n\\/merge\t\n"),
            ("```\n/close\n// why\n/usr/bin/env\n```", "```\n /close\n// why\n/usr/bin/env\n```"),
            ("Use /merge\n/etc/hosts is read\n/", "Use /merge\n/etc/hosts is read\n/"),
        ] {
            assert_eq!(defused(text), safe);
        }
    }
}
