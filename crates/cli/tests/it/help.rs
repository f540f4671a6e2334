//! The help text, and the reference in docs/cli.md that is a copy of it.

use std::fs;
use std::path::Path;

use crate::support::{Fixture, Launch, assert_contains};

const HEADING: &str = "\n## Reference\n";

/// The help of the command at `path` and of all below it, as Markdown.
pub(crate) fn reference(fixture: &Fixture, path: &[&str]) -> String {
    let help = fixture.command(path).arg("--help").finish().exits(0).stdout;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let name = [&["drover"], path].concat().join(" ");
    let mut text = format!("\n### `{name}`\n\n```text\n{}\n```\n", lines.join("\n"));
    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    // A long description goes on in a line of its own.
    let listed = listed.filter(|line| !line.starts_with("   "));
    for command in
        listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help")
    {
        text += &reference(fixture, &[path, &[command]].concat());
    }
    text
}

#[test]
fn the_reference_in_the_docs_is_the_help_text() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/cli.md");
    let page = fs::read_to_string(&file).unwrap();
    let (prose, _) = page.split_once(HEADING).unwrap();
    let expected = format!("{prose}{HEADING}{}", reference(&Fixture::new([]), &[]));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(&file, expected).unwrap();
    }
    assert!(
        page == expected,
        "docs/cli.md is stale: run `UPDATE_DOCS=1 cargo test -p drover help`"
    );
}

#[test]
fn the_version_and_completions_need_no_settings() {
    let fixture = Fixture::new([]);
    fixture.set_config("not toml");
    let version = fixture.command(&["--version"]).finish().exits(0).stdout;
    assert_eq!(version, format!("drover {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish"] {
        let script = fixture.command(&["completions", shell]).finish().exits(0).stdout;
        assert_contains(&script, "output-format");
    }
}
