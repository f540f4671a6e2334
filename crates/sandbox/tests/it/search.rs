use drover_sandbox::{FileError, Sandbox, Search};

use crate::fixture::{Machine, everywhere};

fn fill(machine: &Machine) {
    machine.host("git init -q; mkfifo pipe.rs; echo needle > .git/description");
    machine.put(".gitignore", "target/\n");
    machine.put(".hidden/h.rs", "needle\n");
    machine.put("a.rs", "one\r\nNeedle\r\nneedle\r\n");
    machine.put("blob.bin", b"needle\0");
    machine.put("src/b.rs", "needle");
    machine.put("src/deep/c.txt", format!("needle{}\n", "x".repeat(9000)));
    machine.put("target/built.rs", "needle\n");
}

pub(crate) fn search(pattern: &str, path: &str) -> Search {
    Search { pattern: pattern.into(), path: path.into(), glob: None, ignore_case: false, limit: 99 }
}

pub(crate) async fn places(sandbox: &Sandbox, search: Search) -> String {
    let listing = sandbox.grep(search).await.unwrap();
    let places = listing.items.iter().map(|found| format!("{}:{} ", found.path, found.line));
    places.collect::<String>() + if listing.truncated { "..." } else { "" }
}

#[test]
fn glob_finds_files_that_git_does_not_ignore_in_order() {
    everywhere(async |machine| {
        fill(&machine);
        let sandbox = machine.start().await;
        let glob = async |pattern: &str, path| {
            sandbox.glob(pattern, path, 99).await.unwrap().items.join(" ")
        };
        assert_eq!(glob("*.rs", ".").await, ".hidden/h.rs a.rs pipe.rs src/b.rs");
        assert_eq!(glob("./?.rs", "").await, "a.rs");
        assert_eq!(glob("src/*", ".").await, "src/b.rs");
        assert_eq!(glob("**/*.{rs,txt}", "src").await, "src/b.rs src/deep/c.txt");
        assert_eq!(glob("description", ".").await, "");
        assert_eq!(glob("*", "target").await, "target/built.rs");
        let absolute = format!("{}/src/**/*.txt", machine.workspace.display());
        assert_eq!(glob(&absolute, ".").await, "src/deep/c.txt");
        let first = sandbox.glob("*.rs", ".", 1).await.unwrap();
        assert_eq!((first.items.len(), first.truncated), (1, true));
        assert!(matches!(sandbox.glob("[", ".", 9).await, Err(FileError::Pattern { .. })));
        assert!(matches!(sandbox.glob("*", "none", 9).await, Err(FileError::NotFound { .. })));
    });
}

#[test]
fn a_glob_too_large_to_compile_is_refused_and_the_sandbox_goes_on() {
    everywhere(async |machine| {
        machine.put("a", "");
        let sandbox = machine.start().await;
        let nested = |depth| "{a,b".repeat(depth) + &"}".repeat(depth);
        for pattern in [nested(100), "?".repeat(1 << 20)] {
            assert!(matches!(sandbox.glob(&pattern, ".", 9).await, Err(FileError::Pattern { .. })));
        }
        assert_eq!(sandbox.glob(&nested(64), ".", 9).await.unwrap().items, ["a"]);
    });
}

#[test]
fn grep_finds_lines_in_text_files_in_order() {
    everywhere(async |machine| {
        fill(&machine);
        let sandbox = machine.start().await;
        let all = ".hidden/h.rs:1 a.rs:3 src/b.rs:1 src/deep/c.txt:1 ";
        assert_eq!(places(&sandbox, search("needle", ".")).await, all);
        let any_case = Search { ignore_case: true, ..search("^needle$", "a.rs") };
        assert_eq!(places(&sandbox, any_case).await, "a.rs:2 a.rs:3 ");
        let not_rust = Search { glob: Some("!*.rs".into()), ..search("needle", ".") };
        assert_eq!(places(&sandbox, not_rust).await, "src/deep/c.txt:1 ");
        let two = Search { limit: 2, ..search("needle", ".") };
        assert_eq!(places(&sandbox, two).await, ".hidden/h.rs:1 a.rs:3 ...");

        assert_eq!(sandbox.grep(search("one", ".")).await.unwrap().items[0].text, "one");
        let long = sandbox.grep(search("xx", "src")).await.unwrap().items.remove(0).text;
        assert!(long.len() < 600 && long.ends_with("clipped]"));
        assert!(matches!(sandbox.grep(search("(", ".")).await, Err(FileError::Pattern { .. })));
        assert!(matches!(
            sandbox.grep(search("x", "pipe.rs")).await,
            Err(FileError::Special { .. })
        ));
    });
}

#[test]
fn gitignore_counts_outside_a_repository_too() {
    everywhere(async |machine| {
        machine.put(".gitignore", "*.log\n");
        machine.put("a.log", "");
        assert_eq!(machine.start().await.glob("*", ".", 9).await.unwrap().items, [".gitignore"]);
    });
}
