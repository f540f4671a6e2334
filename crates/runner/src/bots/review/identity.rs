//! A finding's lasting identity. It holds neither a line's number nor a commit.
//!
//! A fingerprint has a digest of the line of code and one of the wording. Either is enough, since a
//! model rewords what it says, and a line may be edited without being mended.

use crate::folders::name_for;

/// `ordinal` keeps apart findings of one review that are otherwise alike.
pub(super) fn fingerprint(bot: &str, path: &str, code: &str, body: &str, ordinal: usize) -> String {
    let digest = |text: &str| {
        let words: Vec<_> = text.split_whitespace().collect();
        name_for(format!("{path}\n{}", words.join(" ")).as_bytes())
    };
    format!("{}{:.12}-{:.12}-{ordinal}", prefix(bot), digest(code), digest(body))
}

/// All bots write through one account, and each answers only for its own findings.
pub(super) fn is_of(bot: &str, fingerprint: &str) -> bool {
    fingerprint.starts_with(&prefix(bot))
}

fn prefix(bot: &str) -> String {
    format!("{:.8}-", name_for(bot.as_bytes()))
}

/// For each of `new`, which of `known` it is. None is taken twice, and closer likeness goes first.
pub fn recognise(new: &[String], known: &[&str]) -> Vec<Option<usize>> {
    const CODE: usize = 1;
    const WORDING: usize = 2;
    let mut pairs = vec![None; new.len()];
    for parts in [&[CODE, WORDING][..], &[WORDING], &[CODE]] {
        for (index, one) in new.iter().enumerate() {
            let is_alike = |other: &str| {
                parts.iter().all(|part| one.split('-').nth(*part) == other.split('-').nth(*part))
            };
            if pairs[index].is_none() {
                pairs[index] =
                    (0..known.len()).find(|it| is_alike(known[*it]) && !pairs.contains(&Some(*it)));
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_is_known_by_its_code_or_its_wording_and_only_once() {
        let of = |path, code, body| fingerprint("bot", path, code, body, 0);
        let known = [of("a", "x.unwrap()", "It panics."), of("a", "y = 1", "Unused.")];
        let new = [
            of("a", "x.unwrap()", "Another fault on that line."),
            of("a", "    x.unwrap()", "It panics."),
            of("b", "y = 1", "Unused."),
            of("a", "y = 1", "Nothing reads y."),
        ];
        let known = known.each_ref().map(String::as_str);
        assert_eq!(recognise(&new, &known), [None, Some(0), None, Some(1)]);
        assert_eq!(recognise(&[of("a", "y = 2", "Unused.")], &known), [Some(1)]);
        assert!(is_of("bot", known[0]) && !is_of("other", known[0]));
    }
}
