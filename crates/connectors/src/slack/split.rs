//! Cuts long markup into pieces that each fit a message, and that each read well alone.

use super::mrkdwn::FENCE;

/// A block holds 3,000 characters. The rest is room for a fence at each end, and for [`CUT`].
const ROOM: usize = 2900;
const MAX_PIECES: usize = 15;
const CUT: &str = "\n_The rest is too long for Slack. The run's transcript has all of it._";

pub(super) fn split(markup: &str) -> Vec<String> {
    let (mut pieces, mut rest, mut in_code) = (Vec::new(), markup, false);
    while !rest.trim().is_empty() && pieces.len() < MAX_PIECES {
        let (piece, after) = rest.split_at(cut(rest));
        rest = after;
        let opening = if in_code { format!("{FENCE}\n") } else { String::new() };
        in_code ^= piece.lines().filter(|line| *line == FENCE).count() % 2 == 1;
        let closing = if in_code { format!("\n{FENCE}") } else { String::new() };
        if !piece.trim().is_empty() {
            pieces.push(format!("{opening}{}{closing}", piece.trim_matches('\n')));
        }
    }
    if let Some(last) = pieces.last_mut().filter(|_| !rest.trim().is_empty()) {
        last.push_str(CUT);
    }
    pieces
}

/// After a paragraph, a line or a word where it can, and not within a link or an entity.
fn cut(text: &str) -> usize {
    let mut units = 0;
    let mut characters = text.char_indices();
    let overflow = characters.find(|(_, character)| {
        units += character.len_utf16();
        units > ROOM
    });
    let Some((end, _)) = overflow else { return text.len() };
    let after = |gap: &str| Some(text[..end].rfind(gap).filter(|at| *at > end / 2)? + gap.len());
    let end = ["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(end);
    [('<', '>'), ('&', ';')].into_iter().fold(end, |end, (open, close)| {
        text[..end]
            .rfind(open)
            .filter(|at| *at > 0 && !text[*at..end].contains(close))
            .unwrap_or(end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_and_no_link_or_entity_is_cut() {
        for unit in ["word ", "😀", "&amp;", "<https://x.example/|a few words> ", "line\n"] {
            let text = unit.repeat(9000 / unit.chars().count());
            let pieces = split(&text);
            assert!(pieces.len() > 1);
            assert!(pieces.iter().all(|piece| piece.encode_utf16().count() <= 3000));
            let whole: usize = pieces.iter().map(|piece| piece.matches(unit.trim()).count()).sum();
            assert_eq!(whole, text.matches(unit.trim()).count(), "{unit}");
        }
    }

    #[test]
    fn code_is_fenced_in_every_piece() {
        let pieces = split(&format!("```\n{}```", "let x = 1;\n".repeat(700)));
        assert_eq!(pieces.len(), 3);
        assert!(pieces.iter().all(|it| it.starts_with("```\nlet") && it.ends_with(";\n```")));
    }

    #[test]
    fn endless_text_says_where_it_ends() {
        let pieces = split(&format!("```\n{}\n```", "x".repeat(100_000)));
        assert_eq!(pieces.len(), MAX_PIECES);
        assert!(pieces[MAX_PIECES - 1].ends_with(CUT) && pieces[MAX_PIECES - 1].len() <= 3000);
    }
}
