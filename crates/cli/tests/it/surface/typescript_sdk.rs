//! The names that each entry of `@drover/sdk` exports. It needs no Node, as the formatter puts every
//! `export` at the start of a line.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Items, entries, files_below, in_repository, pin};

#[test]
fn exports() {
    let package = in_repository("packages/sdk");
    let manifest = fs::read(package.join("package.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    let mut items = Items::new();
    for (entry, target) in entries(&manifest["exports"]) {
        let Some(built) = target["default"].as_str() else { continue };
        let source = package.join(built.replace("./dist/", "src/")).with_extension("ts");
        let files = match entry.ends_with('*') {
            true => files_below(source.parent().unwrap()),
            false => vec![source],
        };
        for file in files {
            let entry = entry[1..].replace('*', file.file_stem().unwrap().to_str().unwrap());
            items.extend(names(&file).iter().map(|name| format!("@drover/sdk{entry} {name}")));
        }
    }
    pin("typescript_sdk", &items);
}

/// One that is only a type begins with `type `.
fn names(file: &Path) -> Vec<String> {
    let source = format!("\n{}", fs::read_to_string(file).unwrap());
    source.split("\nexport ").skip(1).flat_map(|rest| exported(file, rest)).collect()
}

fn exported(file: &Path, statement: &str) -> Vec<String> {
    let rest = statement.strip_prefix("type ").unwrap_or(statement);
    let found = if let Some(rest) = rest.strip_prefix("* from \"") {
        names(&file.with_file_name(rest.split('"').next().unwrap()).with_extension("ts"))
    } else if let Some(rest) = rest.strip_prefix('{') {
        let listed = rest.split('}').next().unwrap().split(',').map(str::trim);
        let renamed = |it: &str| match it.split_once(" as ") {
            Some((_, name)) if it.starts_with("type ") => as_type(name),
            Some((_, name)) => name.to_owned(),
            None => it.to_owned(),
        };
        listed.filter(|it| !it.is_empty()).map(renamed).collect()
    } else {
        let keywords = ["", "abstract", "async", "class", "const", "function", "interface"];
        let mut words = rest.split(|it: char| !it.is_alphanumeric() && it != '_');
        vec![words.find(|word| !keywords.contains(word)).unwrap().to_owned()]
    };
    let is_type = statement.starts_with("type ") || statement.starts_with("interface ");
    if is_type { found.iter().map(|name| as_type(name)).collect() } else { found }
}

fn as_type(name: &str) -> String {
    format!("type {}", name.trim_start_matches("type "))
}
