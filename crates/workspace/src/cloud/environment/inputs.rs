//! What the outcome of `install` depends on.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::cloud::remote::Commit;
use crate::cloud::{Result, digest};

/// Lockfiles that the endings below miss, and the manifests and settings that go with them.
const NAMES: [&str; 42] = [
    ".gitmodules",
    ".node-version",
    ".npmrc",
    ".nvmrc",
    ".python-version",
    ".ruby-version",
    ".terraform.lock.hcl",
    ".tool-versions",
    ".yarnrc",
    ".yarnrc.yml",
    "Cargo.toml",
    "Directory.Packages.props",
    "Gemfile",
    "Manifest.toml",
    "Package.resolved",
    "Pipfile",
    "build.gradle",
    "build.gradle.kts",
    "build.sbt",
    "bun.lockb",
    "cabal.project.freeze",
    "composer.json",
    "deno.json",
    "environment.yml",
    "go.mod",
    "go.sum",
    "go.work",
    "go.work.sum",
    "libs.versions.toml",
    "mise.toml",
    "mix.exs",
    "npm-shrinkwrap.json",
    "package.json",
    "pnpm-workspace.yaml",
    "pom.xml",
    "pubspec.yaml",
    "pylock.toml",
    "pyproject.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
    "setup.cfg",
    "setup.py",
];
const ENDINGS: [&str; 7] =
    [".lock", ".lockfile", "-lock.json", ".lock.json", "-lock.yaml", "-lock.yml", ".csproj"];
/// Programs that run a file without being told its name.
const IMPLIED: [(&str, &str); 4] =
    [("make", "Makefile"), ("make", "GNUmakefile"), ("just", "justfile"), ("task", "Taskfile.yml")];
const DEFINITIONS: [&str; 2] = [".cursor/environment.json", ".drover/environment.json"];
const MAX_SCRIPTS: usize = 64;
const MAX_FOLDERS: usize = 16;

/// Whether the file counts wherever in a repository it is.
pub(crate) fn is_install_input(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let lists_requirements = name.ends_with(".txt")
        && (name.contains("requirements")
            || name.starts_with("constraints")
            || path.parent().is_some_and(|folder| folder.ends_with("requirements")));
    lists_requirements || NAMES.contains(&name) || ENDINGS.iter().any(|end| name.ends_with(end))
}

/// Stands for the files of `commit` that `commands` depend on. It may block.
///
/// A command that runs above the repository reaches its files through `folder`.
pub(super) fn fingerprint(commit: &Commit, folder: &Path, commands: &[&str]) -> Result<String> {
    let mut inputs: BTreeMap<_, _> = commit.submodules.iter().cloned().collect();
    let always = commit.install_inputs.iter();
    let matter = always.filter(|(path, _)| !commands.is_empty() || path.ends_with(".gitmodules"));
    inputs.extend(matter.cloned());
    let mut texts: Vec<_> = commands.iter().map(|it| (it.to_string(), PathBuf::new())).collect();
    let mut scripts = 0;
    while let Some((text, beside)) = texts.pop() {
        for path in named_in(&text, beside) {
            let within = path.strip_prefix(folder).ok().filter(|it| commit.file_id(it).is_some());
            let path = within.unwrap_or(&path);
            let Some(id) = commit.file_id(path) else { continue };
            if inputs.insert(path.to_owned(), id.to_owned()).is_none() && scripts < MAX_SCRIPTS {
                scripts += 1;
                let text = commit.text(path)?;
                if text.starts_with("#!") || path.extension().is_some_and(|it| it == "sh") {
                    texts.push((text, path.parent().unwrap_or(path).to_owned()));
                }
            }
        }
    }
    let parts = inputs.iter().flat_map(|(path, id)| [path.as_os_str(), id.as_ref()]);
    Ok(digest(parts.map(|part| part.as_encoded_bytes())))
}

pub(super) fn have_one_definition(one: &Commit, other: &Commit) -> bool {
    DEFINITIONS.iter().map(Path::new).all(|path| one.file_id(path) == other.file_id(path))
}

/// Every word as a path, from each folder that the shell might be in. Most will not exist.
fn named_in(text: &str, beside: PathBuf) -> Vec<PathBuf> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|it| it.split(|c: char| " \t;&|()<>'\"`=,".contains(c)));
    let (mut folders, mut paths, mut before) = (vec![PathBuf::new(), beside], Vec::new(), "");
    for word in words.filter(|word| !word.is_empty()) {
        let implied = IMPLIED.iter().filter(|(program, _)| *program == word).map(|(_, file)| *file);
        // `$ROOT/x`, `/workspace/x` and `"$(dirname "$0")"/x` all name an `x`.
        let after_variable = word.rsplit_once('$').and_then(|(_, rest)| rest.split_once('/'));
        let name = after_variable.map_or(word, |(_, rest)| rest);
        let name = name.trim_start_matches("/workspace/").trim_start_matches('/');
        let from_each = |name| folders.iter().filter_map(move |it| normalize(&it.join(name)));
        let found: Vec<_> = implied.chain([name]).flat_map(from_each).collect();
        if matches!(before, "cd" | "pushd" | "-C") {
            folders.extend(found);
            folders.dedup();
            folders.truncate(MAX_FOLDERS);
        } else {
            paths.extend(found);
        }
        before = word;
    }
    paths
}

/// `None` if it climbs above its start.
pub(crate) fn normalize(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir if !normal.pop() => return None,
            _ => {}
        }
    }
    Some(normal)
}
