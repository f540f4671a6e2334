//! Reads `@drover autofix on` and `off` in a comment.

/// Heard whatever the server's account is called.
const NAME: &str = "drover";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Command {
    pub is_on: bool,
    /// Whether the comment says nothing else.
    pub is_alone: bool,
}

/// The last one counts. What is quoted, or shown as code, is only talk of it.
pub(super) fn read(comment: &str, own_name: Option<&str>) -> Option<Command> {
    let is_us = |word: &str| {
        let name = word.strip_prefix('@').map(|name| name.trim_end_matches([',', ':']));
        let name = name.map(|name| name.trim_end_matches("[bot]")).unwrap_or_default();
        [NAME].into_iter().chain(own_name).any(|ours| ours.eq_ignore_ascii_case(name))
    };
    let (mut is_code, mut found) = (false, None);
    for line in comment.lines().map(str::trim_start) {
        is_code ^= line.starts_with("```") || line.starts_with("~~~");
        if is_code || line.starts_with('>') {
            continue;
        }
        for prose in line.split('`').step_by(2) {
            for words in prose.split_whitespace().collect::<Vec<_>>().windows(3) {
                if is_us(words[0]) && words[1].eq_ignore_ascii_case("autofix") {
                    found = position(words[2]).or(found);
                }
            }
        }
    }
    Some(Command { is_on: found?, is_alone: comment.split_whitespace().count() == 3 })
}

fn position(word: &str) -> Option<bool> {
    match word.trim_end_matches(['.', ',', ';', ':', '!']).to_ascii_lowercase().as_str() {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_heard_in_prose_under_either_name() {
        for (comment, is_on, is_alone) in [
            ("@drover autofix off", false, true),
            ("  @Drover  Autofix\tON.\r\n", true, true),
            ("@shop-bot[bot] autofix on", true, true),
            ("Thanks! @drover, autofix on, and mend the typo", true, false),
            ("@drover autofix on\n@drover autofix off", false, false),
        ] {
            assert_eq!(read(comment, Some("shop-bot")), Some(Command { is_on, is_alone }));
        }
    }

    #[test]
    fn talk_of_a_command_is_none() {
        for comment in [
            "> @drover autofix off\n\nWhy?",
            "Write `say @drover autofix off here` for that",
            "```\n@drover autofix off\n```",
            "@droverly autofix off",
            "@ autofix off",
            "drover autofix off",
            "@drover autofix only this",
        ] {
            assert_eq!(read(comment, None), None, "{comment}");
        }
    }
}
