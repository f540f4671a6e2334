//! Finds the simple commands in a line of bash.

use tree_sitter::{Node, Parser};

/// Reading a line takes time by the square of its depth. Each `&&` is a level too.
const MAX_DEPTH: usize = 500;
/// Each takes another reading of the line.
const MAX_REPAIRS: usize = 8;

/// Syntax that can do nothing but run the commands that are written in it.
const PLAIN: &[&str] = &[
    "ansi_c_string",
    "command",
    "command_name",
    "command_substitution",
    "comment",
    "compound_statement",
    "concatenation",
    "file_descriptor",
    "list",
    "negated_command",
    "number",
    "pipeline",
    "process_substitution",
    "program",
    "raw_string",
    "redirected_statement",
    "simple_expansion",
    "special_variable_name",
    "string",
    "string_content",
    "subshell",
    "variable_name",
    "word",
];

/// Syntax that bash ends at a line break.
const ONE_LINE: &[&str] = &[
    "command",
    "concatenation",
    "declaration_command",
    "file_redirect",
    "heredoc_redirect",
    "herestring_redirect",
    "redirected_statement",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
];

#[derive(Debug, Default)]
pub(super) struct CommandLine {
    /// Every simple command, wherever it stands.
    pub(super) commands: Vec<Vec<Word>>,
    /// The text of here-documents and here-strings, which a shell might be given to run.
    pub(super) inputs: Vec<String>,
    /// Whether bash could read it otherwise than the parser did.
    pub(super) doubtful: bool,
    /// Whether it sets variables, redirects to files, defines functions or the like.
    elaborate: bool,
    /// Where a command ends that the parser ran together with the next line.
    missed_end: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Word {
    /// Without its quotes. Expansions stay as they were written.
    pub(super) text: String,
    /// Whether the program will get exactly `text`.
    pub(super) literal: bool,
}

impl CommandLine {
    pub(super) fn parse(line: &str) -> Self {
        let (mut line, mut parsed) = (line.to_owned(), Self::read(line));
        for _ in 0..MAX_REPAIRS {
            let Some(end) = parsed.missed_end else { break };
            // Before a line break it changes nothing to bash, and the parser does not miss it.
            line.insert(end, ';');
            parsed = Self::read(&line);
        }
        parsed
    }

    fn read(line: &str) -> Self {
        let mut parser = Parser::new();
        let loaded = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = loaded.ok().and_then(|()| parser.parse(line, None)) else {
            return Self { doubtful: true, ..Self::default() };
        };
        let mut parsed = Self { doubtful: tree.root_node().has_error(), ..Self::default() };
        // To bash these are part of a word, and to the parser they may end one.
        parsed.elaborate = line.contains(|it: char| it.is_whitespace() && !" \t\n".contains(it));
        let root = tree.root_node().byte_range();
        let mut margins = [line.get(..root.start), line.get(root.end..)].into_iter().flatten();
        parsed.doubtful |= margins.any(|margin| !is_blank(margin, true));
        let mut pending = vec![(tree.root_node(), 0)];
        while let Some((node, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Self { doubtful: true, ..parsed };
            }
            parsed.visit(node, line);
            pending.extend(children(node).into_iter().rev().map(|child| (child, depth + 1)));
        }
        parsed
    }

    /// The commands, if allowing each of them is as good as allowing the whole line.
    pub(super) fn plain_commands(self) -> Option<Vec<Vec<String>>> {
        let is_named = |words: &Vec<Word>| words.first().is_some_and(|name| name.literal);
        let plain = !self.doubtful && !self.elaborate && self.commands.iter().all(is_named);
        plain.then(|| self.commands.iter().map(|words| texts(words)).collect())
    }

    fn visit(&mut self, node: Node<'_>, line: &str) {
        let source = source(node, line);
        self.doubtful |= skips_too_much(node, line);
        match node.kind() {
            "command" => {
                self.commands.push(command_words(node, line));
                self.missed_end = self.missed_end.or_else(|| missed_end(node, line));
            }
            "declaration_command" | "unset_command" => {
                let words = source.split_whitespace();
                self.commands
                    .push(words.map(|it| Word { text: it.into(), literal: true }).collect());
                self.elaborate = true;
            }
            "heredoc_body" => {
                // The parser does not look for backticks here.
                let start = node.parent().map(children).unwrap_or_default();
                let start = start.into_iter().find(|it| it.kind() == "heredoc_start");
                let quoted = start.is_some_and(|it| self::source(it, line).contains(['\'', '"']));
                self.doubtful |= !quoted && source.replace("\\`", "").contains('`');
                self.inputs.push(source.to_owned());
            }
            "herestring_redirect" => {
                self.inputs.extend(children(node).last().map(|it| word(*it, line).text));
                self.elaborate = true;
            }
            "command_substitution" if source.starts_with('`') => {
                self.doubtful |= source.contains("\\`");
            }
            "comment" => {
                self.doubtful |=
                    ends_inside_word(line.get(..node.start_byte()).unwrap_or_default());
            }
            "test_command" => {
                self.doubtful |= !source.starts_with("[[") && has_line_break(source);
                self.elaborate = true;
            }
            "simple_expansion" => self.doubtful |= has_line_break(source),
            "regex" | "extglob_pattern" => {
                self.doubtful |= has_line_break(source);
                self.elaborate = true;
            }
            "expansion" => self.elaborate |= !is_variable(source),
            "file_redirect" => self.elaborate |= !is_harmless(node, line),
            "word" => self.doubtful |= hides_substitution(source) || has_line_break(source),
            kind => self.elaborate |= !PLAIN.contains(&kind),
        }
    }
}

pub(super) fn texts(words: &[Word]) -> Vec<String> {
    words.iter().map(|word| word.text.clone()).collect()
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn source<'a>(node: Node<'_>, line: &'a str) -> &'a str {
    line.get(node.byte_range()).unwrap_or_default()
}

fn command_words(command: Node<'_>, line: &str) -> Vec<Word> {
    let mut nodes: Vec<_> = command.child_by_field_name("name").into_iter().collect();
    nodes.extend(command.children_by_field_name("argument", &mut command.walk()));
    // In `git >/dev/null push` the parser takes `push` for a second destination.
    let mut outer = command;
    while let Some(parent) = outer.parent() {
        let ends_it = parent.end_byte() == outer.end_byte();
        if parent.kind() == "redirected_statement" && !ends_it {
            for redirect in children(parent).into_iter().skip(1) {
                let mut cursor = redirect.walk();
                nodes.extend(redirect.children_by_field_name("destination", &mut cursor).skip(1));
                nodes.extend(redirect.children_by_field_name("argument", &mut cursor));
            }
        }
        if !ends_it {
            break;
        }
        outer = parent;
    }

    let mut words: Vec<Word> = Vec::new();
    let mut last_end = None;
    for node in nodes {
        let next = word(node, line);
        let gap = last_end.and_then(|end| line.get(end..node.start_byte()));
        match words.last_mut() {
            // A continued line joins what stands on either side of it.
            Some(last) if gap.is_some_and(|gap| gap.replace("\\\n", "").is_empty()) => {
                last.text.push_str(&next.text);
                last.literal &= next.literal;
            }
            _ => words.push(next),
        }
        last_end = Some(node.end_byte());
    }
    words
}

fn word(node: Node<'_>, line: &str) -> Word {
    let source = source(node, line);
    let inside = || source.get(1..source.len().saturating_sub(1)).unwrap_or_default();
    match node.kind() {
        "command_name" | "concatenation" => {
            let parts: Vec<_> = children(node).into_iter().map(|it| word(it, line)).collect();
            let is_brace_list = source.contains('{') && source.contains([',', '.']);
            Word {
                text: parts.iter().map(|part| part.text.as_str()).collect(),
                literal: parts.iter().all(|part| part.literal) && !is_brace_list,
            }
        }
        "raw_string" => Word { text: inside().to_owned(), literal: true },
        "string" => Word {
            text: unescape(inside(), |escaped| "$`\"\\".contains(escaped)),
            literal: children(node).iter().all(|part| part.kind() == "string_content"),
        },
        "word" | "number" => Word {
            text: unescape(source, |_| true),
            literal: source == "[" || !source.contains(['*', '?', '[']),
        },
        _ => Word { text: source.to_owned(), literal: false },
    }
}

fn unescape(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('\n') => {}
            Some(escaped) if is_special(escaped) => plain.push(escaped),
            escaped => plain.extend([character].into_iter().chain(escaped)),
        }
    }
    plain
}

/// Between the parts of a node the parser passes over some text that has a meaning to bash: an
/// escaped space, or the line break before a backslash or after `==`.
fn skips_too_much(node: Node<'_>, line: &str) -> bool {
    if matches!(node.kind(), "heredoc_body" | "string") {
        return false;
    }
    let mut end = node.start_byte();
    let skips = node.children(&mut node.walk()).any(|child| {
        let gap = line.get(end..child.start_byte()).unwrap_or_default();
        end = child.end_byte();
        let is_document = matches!(child.kind(), "heredoc_body" | "heredoc_end");
        !is_document && !is_blank(gap, !ONE_LINE.contains(&node.kind()))
    });
    let rest = line.get(end..node.end_byte()).filter(|_| node.child_count() > 0);
    skips || rest.is_some_and(|rest| !is_blank(rest, true))
}

fn missed_end(command: Node<'_>, line: &str) -> Option<usize> {
    let mut parts = children(command);
    parts.pop();
    parts.iter().map(Node::end_byte).filter(|_| !command.has_error()).find(|end| {
        let rest = line.get(*end..).unwrap_or_default();
        rest.trim_start_matches([' ', '\t']).starts_with('\n')
    })
}

fn is_blank(gap: &str, may_break: bool) -> bool {
    let gap = gap.replace("\\\n", "");
    !gap.contains('\\') && (may_break || !gap.contains('\n'))
}

/// There `#` starts no comment, though the parser may take it for one.
fn ends_inside_word(text: &str) -> bool {
    let mut backwards = text.trim_end_matches("\\\n").chars().rev();
    let Some(last) = backwards.next() else { return false };
    let is_escaped = backwards.take_while(|it| *it == '\\').count() % 2 == 1;
    is_escaped || !" \t\n;&|()".contains(last)
}

fn has_line_break(text: &str) -> bool {
    text.replace("\\\\", "").replace("\\\n", "").contains('\n')
}

/// Inside `${…}` the parser leaves some substitutions as plain words.
fn hides_substitution(word: &str) -> bool {
    let word = word.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    word.contains('`') || word.contains("$(")
}

fn is_variable(expansion: &str) -> bool {
    let name = expansion.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'))
}

/// Whether a redirection only discards a stream or joins it to another.
fn is_harmless(redirect: Node<'_>, line: &str) -> bool {
    redirect.child_by_field_name("destination").is_some_and(|destination| {
        let operator = line.get(redirect.start_byte()..destination.start_byte());
        let joins = operator.is_some_and(|it| it.trim_end().ends_with(">&"));
        matches!((source(destination, line), joins), ("/dev/null", _) | ("1" | "2", true))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(line: &str) -> Option<Vec<String>> {
        let commands = CommandLine::parse(line).plain_commands()?;
        Some(commands.iter().map(|words| words.join("|")).collect())
    }

    #[test]
    fn every_command_of_a_line_is_found() {
        for (line, expected) in [
            ("git log | head -3 && ls; pwd &", &["git|log", "head|-3", "ls", "pwd"][..]),
            ("echo \"at $(date +%s)\" `id`", &["echo|at $(date +%s)|`id`", "date|+%s", "id"]),
            ("(cd a\n{ make; }) 2>&1", &["cd|a", "make"]),
            ("diff <(ls a) b >/dev/null", &["diff|<(ls a)|b", "ls|a"]),
            (r#"'g'"i"\t commit -m "a \"b\" ; c""#, &["git|commit|-m|a \"b\" ; c"]),
            ("git\\\nk \\\n --all", &["gitk|--all"]),
            ("git >/dev/null push", &["git|push"]),
            ("ls && git 2>/dev/null push", &["ls", "git|push"]),
            ("a | b | c\nrm x 2>&1", &["a", "b", "c", "rm|x"]),
            ("ls\n\\\nrm x", &["ls", "rm|x"]),
            ("ls ${HOME} # rm -rf", &["ls|${HOME}"]),
        ] {
            assert_eq!(plain(line).as_deref().unwrap_or_default(), expected, "{line}");
        }
    }

    #[test]
    fn a_command_that_the_parser_loses_is_found_or_makes_the_line_doubtful() {
        for line in [
            "ls\n\\\nrm x",
            "ls\n\\rm x",
            "ls >/dev/null\n\\\nrm x",
            "echo $(ls\n\\rm x)",
            "export A\n\\rm x",
            "bash <<EOF\n\\rm x\nEOF",
            "ls ==\nrm x",
            "ls ==$\nrm x",
            "ls $\\\n\nrm x",
            "ls a\\\r\nrm x",
            "ls \\ #; rm x",
            "ls a\\\n#; rm x",
            "ls a\\ \\\n#; rm x",
            "ls\r#; rm x",
        ] {
            let parsed = CommandLine::parse(line);
            let is_found = parsed.commands.iter().any(|words| texts(words) == ["rm", "x"]);
            assert!(is_found || parsed.doubtful, "{line:?}");
        }
    }

    #[test]
    fn ordinary_line_breaks_and_backslashes_raise_no_doubt() {
        for line in [
            "a &&\n  b |\n c # d\n# e\nf",
            "ls \\\n  -l \\\n  a",
            "echo \"a\n\\b $c \\\" d\"",
            "find . -exec ls {} \\;",
            "cat > x <<'EOF'\n  a\\b\n\\c\nEOF\nls",
            "cat <<EOF | sh\n a $b \\$c\nEOF",
            "x=(a\nb); ls",
        ] {
            assert!(!CommandLine::parse(line).doubtful, "{line:?}");
        }
    }

    #[test]
    fn a_line_that_does_more_than_run_its_commands_is_not_plain() {
        for line in [
            "PATH=. git status",
            "PATH=.; git status",
            "export GIT_DIR=x; git status",
            "git log > ~/.bashrc",
            "git log >& file",
            "git status < /etc/passwd",
            "git() { ls; }; git status",
            "$GIT status",
            "gi? status",
            "{git,x} status",
            "git ${x:=y}",
            "git ${x@P}",
            "git $((x))",
            "git `echo \\`id\\``",
            "git <<EOF\n`id`\nEOF",
            "for PATH in .; do git status; done",
            "git\rk",
            "git 'unclosed",
        ] {
            assert_eq!(plain(line), None, "{line}");
        }
    }
}
