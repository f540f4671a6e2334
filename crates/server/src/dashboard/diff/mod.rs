//! Unified diffs as markup, with numbered lines and coloured code. It needs `diff.css`.

mod files;
mod syntax;

use std::fmt::Write;

pub(super) use self::files::{FileDiff, files};
use self::syntax::Painter;
use super::html::{Html, escaped};

/// `path` decides the language.
pub(super) fn highlighted(path: &str, hunks: &str) -> Html {
    let mut html = String::from(r#"<div class="patch" tabindex="0"><div>"#);
    // A comment that only one side opens must not colour the other.
    let [mut old, mut new] = [Side::at(path, 1); 2];
    for line in hunks.lines() {
        let (mark, code) = line.split_at(line.ceil_char_boundary(1));
        let (tag, class, numbers, code) = match mark {
            "@" => {
                [old, new] = starts(line).map(|number| Side::at(path, number));
                ("div", "hunk", (None, None), escaped(line).to_string())
            }
            "+" => ("ins", "line", (None, Some(new.number)), new.take(code)),
            "-" => ("del", "line", (Some(old.number), None), old.take(code)),
            " " | "" => {
                let numbers = (Some(old.number), Some(new.number));
                old.take(code);
                ("div", "line", numbers, new.take(code))
            }
            _ => ("div", "hunk", (None, None), escaped(line).to_string()),
        };
        let [before, after] =
            [numbers.0, numbers.1].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        let _ = write!(
            html,
            r#"<{tag} class="{class}"><i data-old="{before}" data-new="{after}"></i><code>{code}</code></{tag}>"#
        );
    }
    Html::trusted(html + "</div></div>")
}

#[derive(Clone, Copy)]
struct Side {
    number: u64,
    painter: Painter,
}

impl Side {
    fn at(path: &str, number: u64) -> Self {
        Self { number, painter: Painter::for_path(path) }
    }

    fn take(&mut self, code: &str) -> String {
        self.number = self.number.saturating_add(1);
        self.painter.line(code)
    }
}

/// From `@@ -12,3 +14,5 @@`.
fn starts(header: &str) -> [u64; 2] {
    ['-', '+'].map(|sign| {
        let range = header.split(' ').find_map(|word| word.strip_prefix(sign));
        range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_has_its_own_numbers_and_colours() {
        let html = highlighted("a.rs", "@@ -7,2 +9,2 @@\n-/* gone\n+let a\n <b>").to_string();
        for expected in [
            r#"<del class="line"><i data-old="7" data-new=""></i><code><span class="comment">/* gone"#,
            r#"<i data-old="" data-new="9"></i><code><span class="keyword">let</span> a</code></ins>"#,
            r#"<i data-old="8" data-new="10"></i><code>&#60;b&#62;</code>"#,
        ] {
            assert!(html.contains(expected), "{html}");
        }
    }
}
