//! What people and programs depend on, pinned a line an item in `pinned/`.
//!
//! `UPDATE_SURFACE=1` writes additions there. It removes nothing: that is a break, and done by hand.

mod commands;
mod keys;
mod rust_sdk;
mod tools;
mod typescript_sdk;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::support::{Fixture, Server, assert_contains};

type Items = BTreeSet<String>;

#[test]
fn http_routes() {
    let server = Server::start(Fixture::new([]));
    let document = server.anonymous().get("/openapi.json").is(200);
    let mut items = Items::new();
    for (path, operations) in entries(&document["paths"]) {
        for (method, operation) in entries(operations) {
            let route = format!("{path} {}", method.to_uppercase());
            for parameter in list(&operation["parameters"]).iter().filter(|it| it["in"] != "path") {
                let [place, name] = ["in", "name"].map(|key| parameter[key].as_str().unwrap());
                items.insert(format!("{route} {place} {name}"));
            }
            items.insert(route);
        }
    }
    pin("http_routes", &items);
}

/// A database that has had a migration never has it again, so an edit would reach only new ones.
#[test]
fn migrations() {
    let digests = files_below(&in_repository("crates/store/migrations")).into_iter().map(|file| {
        let digest = digest(&SHA256, &fs::read(&file).unwrap());
        let hex: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{} {hex}", file.file_name().unwrap().display())
    });
    pin("migrations", &digests.collect());
}

#[test]
fn a_removal_is_told_from_an_addition() {
    let items = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Items>();
    assert_eq!(difference("list", &items(&["a"]), &items(&["a"])), "");
    let grown = difference("list", &items(&["a"]), &items(&["a", "b"]));
    assert!(grown.ends_with("  + b\n") && !grown.contains("BREAK"), "{grown}");
    let shrunk = difference("list", &items(&["a", "b"]), &items(&["a"]));
    assert_contains(&shrunk, "BREAK");
    assert!(shrunk.ends_with("  - b\n") && !shrunk.contains("UPDATE_SURFACE"), "{shrunk}");
}

#[track_caller]
fn pin(name: &str, items: &Items) {
    let path = format!("crates/cli/tests/it/surface/pinned/{name}.txt");
    let file = in_repository(&path);
    let text = fs::read_to_string(&file).unwrap_or_default();
    let mut pinned: Items = text.lines().map(str::to_owned).collect();
    if std::env::var_os("UPDATE_SURFACE").is_some() {
        pinned.extend(items.iter().cloned());
        fs::write(&file, lines("", pinned.iter())).unwrap();
    }
    let difference = difference(&path, &pinned, items);
    assert!(difference.is_empty() && !items.is_empty(), "\n{difference}");
}

fn difference(path: &str, pinned: &Items, items: &Items) -> String {
    let removed = lines("  - ", pinned.difference(items));
    let added = lines("  + ", items.difference(pinned));
    let mut text = String::new();
    if !removed.is_empty() {
        text += &format!(
            "A BREAK: these are gone or changed, and users depend on them. Put them back, or, if \
             no release has had them, delete their lines from {path}.\n{removed}"
        );
    }
    if !added.is_empty() {
        text += &format!(
            "These are new. If they are to stay for good, pin them with \
             `UPDATE_SURFACE=1 cargo test -p drover surface::`.\n{added}"
        );
    }
    text
}

fn lines<'a>(prefix: &str, items: impl Iterator<Item = &'a String>) -> String {
    items.map(|item| format!("{prefix}{item}\n")).collect()
}

/// Every key and named value of a JSON schema without references.
fn add_schema(items: &mut Items, path: &str, schema: &Value) {
    for (key, property) in entries(&schema["properties"]) {
        let is_required = list(&schema["required"]).iter().any(|it| it == key.as_str());
        let path = format!("{path}.{key}");
        items.insert(path.clone());
        // Making it required then takes a line away.
        items.extend((!is_required).then(|| format!("{path} is optional")));
        add_schema(items, &path, property);
    }
    let values = list(&schema["enum"]).iter().chain(schema.get("const"));
    items.extend(values.filter(|it| !it.is_null()).map(|value| format!("{path} = {value}")));
    let choices = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]));
    choices.chain(schema.get("items")).for_each(|inner| add_schema(items, path, inner));
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
