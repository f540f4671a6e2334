//! Which lines of a file a pull request's diff shows.

use std::collections::HashMap;

/// One file's hunks.
#[derive(Default)]
pub(super) struct Lines<'a> {
    /// By whether they are on the old side and their number there: the hunk, and the text.
    shown: HashMap<(bool, u64), (usize, &'a str)>,
}

impl<'a> Lines<'a> {
    pub(super) fn of(patch: &'a str) -> Self {
        let (mut lines, mut hunk, mut next) = (Self::default(), 0, None);
        for line in patch.lines() {
            if line.starts_with("@@") {
                (hunk, next) = (hunk + 1, starts(line));
                continue;
            }
            let Some((old, new)) = &mut next else { continue };
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", ""));
            for (on_old_side, number, own_sign) in [(true, old, "-"), (false, new, "+")] {
                if sign == " " || sign == own_sign {
                    lines.shown.insert((on_old_side, *number), (hunk, text));
                    *number = number.saturating_add(1);
                }
            }
        }
        lines
    }

    pub(super) fn text(&self, on_old_side: bool, line: u64) -> Option<&'a str> {
        self.shown.get(&(on_old_side, line)).map(|(_, text)| *text)
    }

    /// A comment can lie only within one hunk.
    pub(super) fn can_anchor(&self, on_old_side: bool, first: u64, last: u64) -> bool {
        let hunk = |line| self.shown.get(&(on_old_side, line)).map(|(hunk, _)| *hunk);
        hunk(last).is_some() && hunk(first) == hunk(last)
    }
}

/// The first numbers of both sides, from `@@ -3,7 +3,8 @@`.
fn starts(header: &str) -> Option<(u64, u64)> {
    let mut ranges = header.split(' ').skip(1);
    let mut start = |sign| ranges.next()?.strip_prefix(sign)?.split(',').next()?.parse().ok();
    Some((start('-')?, start('+')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_on_each_side_and_kept_apart_by_hunk() {
        let patch = "@@ -1,3 +1,3 @@ fn a\n one\n-two\n+@@ 2\n\n@@ -20 +20,2 @@\n-x\n\
                     \\ No newline at end of file\n+é\n+z";
        let lines = Lines::of(patch);
        assert_eq!([true, false].map(|old| lines.text(old, 2)), [Some("two"), Some("@@ 2")]);
        assert_eq!([3, 4, 21].map(|it| lines.text(false, it)), [Some(""), None, Some("z")]);
        assert!(lines.can_anchor(false, 1, 3) && lines.can_anchor(true, 20, 20));
        assert!(!lines.can_anchor(false, 3, 20) && !lines.can_anchor(true, 21, 21));
    }
}
