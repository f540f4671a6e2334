//! Keeps the manual true: its links lead somewhere, its commands parse, and its tests exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::commands::Cli;

/// What the checks need of a page.
#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
    /// The lines of its blocks of shell.
    lines: Vec<String>,
    /// Its inline code.
    spans: Vec<String>,
}

impl Page {
    fn read(file: &Path) -> Self {
        let (mut page, mut text, mut is_shell) = (Self::default(), String::new(), false);
        for event in Parser::new_ext(&fs::read_to_string(file).unwrap(), Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => _ = page.anchors.insert(anchor(&text)),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    is_shell = matches!(&*language, "sh" | "console");
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) if is_shell => {
                    page.lines.extend(text.replace("\\\n", "").lines().map(str::to_owned));
                }
                Event::Text(more) => text.push_str(&more),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || matches!(it, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn files_below(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with("node_modules"));
    let all = paths.flat_map(|it| if it.is_dir() { files_below(&it, ending) } else { vec![it] });
    all.filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

fn pages() -> Vec<PathBuf> {
    let single = ["README.md", "ARCHITECTURE.md", "examples/README.md", "packages/sdk/README.md"];
    let mut pages = single.map(|name| root().join(name)).to_vec();
    pages.extend(files_below(&root().join("docs"), ".md"));
    pages.extend(files_below(&root().join("templates"), "README.md"));
    pages
}

#[track_caller]
fn assert_no_page_has(faults_of: impl Fn(&Path, Page) -> Vec<String>) {
    let mut all = Vec::new();
    for file in pages() {
        let name = file.strip_prefix(root()).unwrap().display();
        all.extend(faults_of(&file, Page::read(&file)).iter().map(|it| format!("{name}: {it}")));
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert_no_page_has(|file, page| {
        let is_dead = |link: &String| {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { file.to_owned() } else { file.with_file_name(path) };
            !target.exists() || !anchor.is_empty() && !Page::read(&target).anchors.contains(anchor)
        };
        page.links.into_iter().filter(|link| !link.contains("://")).filter(is_dead).collect()
    });
}

#[test]
fn the_readme_lists_every_page() {
    let links = Page::read(&root().join("README.md")).links;
    for page in files_below(&root().join("docs"), ".md") {
        assert!(links.iter().any(|link| page.ends_with(link)), "{}", page.display());
    }
}

/// The words of the `drover` command in a line of shell, if it has one.
fn command_in(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(&line.replace("$(date +%F)", "DATE"))?;
    let is_start = |at: &usize| *at == 0 || matches!(&*words[at - 1], "$" | "|" | "&&");
    let start = (0..words.len()).filter(is_start).find(|at| words[*at] == "drover")?;
    let is_argument = |word: &String| !matches!(word.as_str(), "|" | "&&" | "&" | "<" | ">");
    Some(words.into_iter().skip(start).take_while(is_argument).collect())
}

/// In running text a command may leave parts out, and have capitals in place of a value.
fn fault_in(words: &[String], is_whole: bool) -> Option<String> {
    let is_written_out = |word: &&String| is_whole || *word != "..." && !word.starts_with('[');
    let written = words.iter().take_while(is_written_out).map(Into::into).collect();
    let error = Cli::from_words(written).err()?;
    let is_capitals = |word: &String| word.chars().all(|it| it.is_ascii_uppercase());
    let is_fine = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => true,
        ErrorKind::MissingRequiredArgument
        | ErrorKind::MissingSubcommand
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => !is_whole,
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
            let lacks_value = words.last().is_some_and(|word| word.starts_with("--"));
            !is_whole && (lacks_value || words.iter().any(is_capitals))
        }
        _ => false,
    };
    (!is_fine).then(|| format!("{}\n{error}", words.join(" ")))
}

#[test]
fn every_command_parses() {
    assert!(fault_in(&command_in("git diff | drover run --nothing").unwrap(), false).is_some());
    assert_no_page_has(|_, page| {
        let blocks = page.lines.iter().map(|line| (line, true));
        let all = blocks.chain(page.spans.iter().map(|span| (span, false)));
        all.filter_map(|(line, is_whole)| fault_in(&command_in(line)?, is_whole)).collect()
    });
}

#[test]
fn every_test_that_is_named_exists() {
    let mut tests = BTreeSet::new();
    for file in files_below(&root().join("crates"), ".rs") {
        let source = fs::read_to_string(file).unwrap();
        let names = source.split("test]").skip(1).filter_map(|it| it.split_once("fn "));
        tests.extend(names.filter_map(|(_, rest)| Some(rest.split_once('(')?.0.to_owned())));
    }
    // A test's name is a sentence, and so has more words than any setting's.
    let is_name = |span: &String| {
        span.matches('_').count() >= 4 && span.chars().all(|it| it.is_lowercase() || it == '_')
    };
    for page in ["docs/security.md", "docs/limits.md"] {
        let named: Vec<_> =
            Page::read(&root().join(page)).spans.into_iter().filter(is_name).collect();
        let gone: Vec<_> = named.iter().filter(|name| !tests.contains(*name)).collect();
        assert!(!named.is_empty() && gone.is_empty(), "{page} names {gone:?}");
    }
}
