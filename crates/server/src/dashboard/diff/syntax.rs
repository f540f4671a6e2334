//! Colours comments, strings, numbers and keywords, in one pass over each line.
//!
//! A hunk begins anywhere in a file, so a real grammar would know little more, and would add
//! megabytes to the binary.

use std::fmt::Write;

use crate::dashboard::html::escaped;

struct Language {
    /// Extensions, and the names of files that have none. Like `keywords`, parted by spaces.
    files: &'static str,
    comments: &'static [&'static str],
    /// What may go on for many lines: its start, its end and its class.
    blocks: &'static [(&'static str, &'static str, &'static str)],
    quotes: &'static str,
    keywords: &'static str,
}

const STARS: (&str, &str, &str) = ("/*", "*/", "comment");
const C_LIKE: Language =
    Language { files: "", comments: &["//"], blocks: &[STARS], quotes: "\"'", keywords: "" };
const SCRIPT: Language = Language { comments: &["#"], blocks: &[], ..C_LIKE };

const LANGUAGES: &[Language] = &[
    Language {
        files: "rs",
        // The other kind also begins a lifetime.
        quotes: "\"",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
                   impl in let loop match mod move mut pub ref return self Self static struct super \
                   trait true type unsafe use where while",
        ..C_LIKE
    },
    Language {
        files: "js jsx mjs cjs ts tsx mts cts json jsonc vue svelte",
        quotes: "\"'`",
        keywords: "as async await break case catch class const continue default delete do else enum \
                   export extends false finally for from function if implements import in \
                   instanceof interface let new null of readonly return static super switch this \
                   throw true try type typeof undefined var void while yield",
        ..C_LIKE
    },
    Language {
        files: "go",
        quotes: "\"'`",
        keywords: "break case chan const continue default defer else false for func go if import \
                   interface map nil package range return select struct switch true type var",
        ..C_LIKE
    },
    Language {
        files: "c h cc cpp cxx hpp m cs java kt kts scala swift dart php proto zig gradle",
        keywords: "abstract async auto await bool boolean break case catch char class const continue \
                   def default define do double else enum extends extern false final finally float \
                   fn for fun func function guard if implements import include int interface let \
                   long namespace new nil null nullptr override package private protected public \
                   return sizeof static struct super switch template this throw throws true try \
                   typedef unsigned using val var virtual void when while",
        ..C_LIKE
    },
    Language {
        files: "py pyi bzl",
        blocks: &[("\"\"\"", "\"\"\"", "string"), ("'''", "'''", "string")],
        keywords: "and as assert async await break case class continue def del elif else except \
                   False finally for from global if import in is lambda match None not or pass \
                   raise return self True try while with yield",
        ..SCRIPT
    },
    Language {
        files: "rb rake gemfile ex exs",
        keywords: "and begin case class def defmodule defp do else elsif end ensure false fn if in \
                   module nil not or raise require rescue return self then true unless until when \
                   while yield",
        ..SCRIPT
    },
    Language {
        files: "sh bash zsh makefile mk dockerfile",
        keywords: "case do done elif else esac exit export fi for function if in local return set \
                   then until while ARG CMD COPY ENTRYPOINT ENV FROM RUN WORKDIR",
        ..SCRIPT
    },
    Language { files: "toml yaml yml ini env tf nix", keywords: "true false null", ..SCRIPT },
    Language {
        files: "sql",
        comments: &["--"],
        keywords: "add alter and as by case create delete drop else end exists from group having in \
                   index insert into is join key left limit not null on or order primary references \
                   select set table then union unique update values view when where with",
        ..C_LIKE
    },
    Language { files: "css scss less", comments: &[], ..C_LIKE },
    Language {
        files: "html xml svg",
        comments: &[],
        blocks: &[("<!--", "-->", "comment")],
        quotes: "\"",
        ..C_LIKE
    },
];

/// A longer line was not written by hand.
const MAX_LINE_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Painter {
    language: Option<&'static Language>,
    /// The end and the class of a block that an earlier line has begun.
    within: Option<(&'static str, &'static str)>,
}

impl Painter {
    pub(super) fn for_path(path: &str) -> Self {
        let kind = path.rsplit(['/', '.']).next().unwrap_or_default().to_ascii_lowercase();
        let language = LANGUAGES.iter().find(|it| it.files.split(' ').any(|known| known == kind));
        Self { language, within: None }
    }

    /// Gives escaped markup.
    pub(super) fn line(&mut self, line: &str) -> String {
        let Some(language) = self.language.filter(|_| line.len() <= MAX_LINE_BYTES) else {
            return escaped(line).to_string();
        };
        let (mut html, mut rest, mut before) = (String::new(), line, ' ');
        while !rest.is_empty() {
            let (length, class) = self.token(language, rest, before);
            let token;
            (token, rest) = rest.split_at(length);
            let _ = match class {
                "" => write!(html, "{}", escaped(token)),
                _ => write!(html, r#"<span class="{class}">{}</span>"#, escaped(token)),
            };
            before = token.chars().next_back().unwrap_or(before);
        }
        html
    }

    /// The length and the class of what `rest` starts with.
    fn token(&mut self, language: &Language, rest: &str, before: char) -> (usize, &'static str) {
        let begun = self.within.map(|(end, class)| ("", end, class));
        let beginning = || language.blocks.iter().copied().find(|block| rest.starts_with(block.0));
        if let Some((start, end, class)) = begun.or_else(beginning) {
            let length = rest[start.len()..].find(end).map(|at| start.len() + at + end.len());
            self.within = length.is_none().then_some((end, class));
            return (length.unwrap_or(rest.len()), class);
        }
        // Not the one in `https://` or `$#`.
        let may_comment = before.is_whitespace() || matches!(before, ';' | ',' | ')');
        if may_comment && language.comments.iter().any(|start| rest.starts_with(start)) {
            return (rest.len(), "comment");
        }
        let first = rest.chars().next().unwrap_or_default();
        if let Some(length) = language.quotes.contains(first).then(|| quoted(rest, first)).flatten()
        {
            return (length, "string");
        }
        let length = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
        let class = match &rest[..length] {
            "" => return (first.len_utf8(), ""),
            _ if first.is_ascii_digit() => "number",
            word if language.has_keyword(word) => "keyword",
            _ if rest[length..].starts_with('(') => "function",
            _ => "",
        };
        (length, class)
    }
}

impl Language {
    fn has_keyword(&self, word: &str) -> bool {
        let ignores_case = self.files == "sql";
        self.keywords
            .split(' ')
            .any(|it| it == word || ignores_case && it.eq_ignore_ascii_case(word))
    }
}

/// The length of the string that `rest` starts with, if it ends on this line.
fn quoted(rest: &str, quote: char) -> Option<usize> {
    let mut characters = rest.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => drop(characters.next()),
            (at, character) if character == quote => return Some(at + 1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn painted(path: &str, lines: &[&str]) -> String {
        let mut painter = Painter::for_path(path);
        let html: Vec<_> = lines.iter().map(|line| painter.line(line)).collect();
        let html = html.join("|").replace("<span class=\"", "[").replace("\">", " ");
        html.replace("</span>", "]").replace("&#34;", "\"").replace("&#39;", "'")
    }

    #[test]
    fn tokens_end_where_their_language_ends_them() {
        assert_eq!(
            painted("a/b.py", &[r##"if f("\"#é", 1): # no"##, "'''a", "b''' it's"]),
            r##"[keyword if] [function f]([string "\"#é"], [number 1]): [comment # no]|[string '''a]|[string b'''] it's"##
        );
        assert_eq!(painted("Makefile", &["echo $# <é>"]), "echo $# &#60;é&#62;");
        assert_eq!(painted("notes.txt", &["if <b>"]), "if &#60;b&#62;");
    }
}
