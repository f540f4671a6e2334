//! The types that `drover-sdk` exports, with their traits, methods, fields and variants. It reads
//! them by the layout that rustfmt gives.

use std::fs;

use super::{Items, files_below, in_repository, pin};

#[test]
fn public_items() {
    let folder = in_repository("crates/sdk/src");
    let root = fs::read_to_string(folder.join("lib.rs")).unwrap();
    let statements = root.split("\npub ").skip(1).map(|it| it.split(';').next().unwrap());
    let paths = statements.map(|it| it.strip_prefix("use ").expect("only `pub use` is read"));
    let exported: Items = paths.flat_map(|it| words(it).skip(1)).map(str::to_owned).collect();
    let mut items = exported.clone();
    for file in files_below(&folder) {
        let source = fs::read_to_string(file).unwrap();
        for (owner, members) in source.split("\n}").flat_map(members) {
            if exported.contains(owner) {
                items.extend(members.iter().map(|member| format!("{owner}: {member}")));
            }
        }
    }
    pin("rust_sdk", &items);
}

/// For each `pub struct`, `pub enum` and `impl` in `source`, the type and what it gains there.
fn members(source: &str) -> Vec<(&str, Vec<String>)> {
    let mut found: Vec<(&str, Vec<String>)> = Vec::new();
    let (mut lines, mut traits, mut is_enum) = (source.lines(), Vec::new(), false);
    while let Some(line) = lines.next() {
        if let Some(derived) = line.strip_prefix("#[derive(") {
            let last = |path: &str| words(path).last().map(|name| format!("impl {name}"));
            traits = derived.split(',').filter_map(last).collect();
        } else if line.starts_with("impl") {
            let head = line.trim_end_matches([' ', '{', '}']);
            let (implemented, owner) = head.rsplit_once(' ').unwrap();
            found
                .push((owner, Vec::from_iter(implemented.strip_suffix(" for").map(str::to_owned))));
        } else if line.starts_with(char::is_alphabetic) {
            is_enum = line.starts_with("pub enum ");
            let is_public = is_enum || line.starts_with("pub struct ");
            let name = words(line).nth(2).filter(|_| is_public).unwrap_or_default();
            found.push((name, std::mem::take(&mut traits)));
        } else if let Some(member) = line.strip_prefix("    ")
            && (member.starts_with("pub ") || is_enum && member.starts_with(char::is_uppercase))
        {
            let mut member = member.to_owned();
            while member.contains("fn ") && !member.ends_with('{') {
                member += lines.next().unwrap().trim_start();
            }
            let member = member.replace(",)", ")").replace("(mut self", "(self");
            let member = member.trim_start_matches("pub ").trim_end_matches([' ', '{', ',']);
            found.last_mut().unwrap().1.push(member.replace(", ", ",").replace(',', ", "));
        }
    }
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}
