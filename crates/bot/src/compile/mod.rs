//! Compiles a project's modules, and all that they import, to plain JavaScript.

pub(crate) mod package;
mod script;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::manifest::Module;
use crate::places::line_at;
use crate::project::is_script;
use crate::{Files, HostError, Problem};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// A bracket takes more stack than any other byte, and more than its share.
const MAX_BRACKETS: usize = 1000;
/// The compiler recurses, and each byte can open a level. Only the stack that is used takes memory.
const STACK_PER_BYTE: usize = 2 << 10;
const LEAST_STACK: usize = 16 << 20;
/// Where the bot's process finds its project.
pub(crate) const PROJECT_FOLDER: &str = "/drover/project";

#[derive(Default)]
pub(crate) struct Compiled {
    /// To be laid over the project's own files.
    pub(crate) files: BTreeMap<String, String>,
    /// By file. In its place is a module that throws.
    pub(crate) problems: BTreeMap<String, Vec<Problem>>,
    imports: BTreeMap<String, Vec<String>>,
}

pub(crate) fn compiled_path(file: &str) -> String {
    match file.rsplit_once('.') {
        Some((stem, "ts")) => format!("{stem}.js"),
        Some((stem, "mts")) => format!("{stem}.mjs"),
        Some((_, "json")) => format!("{file}.js"),
        _ => file.to_owned(),
    }
}

impl Compiled {
    pub(crate) async fn of(files: &Files, modules: &[Module]) -> Result<Self, HostError> {
        if modules.is_empty() {
            return Ok(Self::default());
        }
        let scripts = files.iter().filter(|(path, _)| is_script(path));
        let largest = scripts.map(|(_, it)| it.len()).filter(|it| *it <= MAX_SCRIPT_BYTES).max();
        let stack = LEAST_STACK + largest.unwrap_or_default() * STACK_PER_BYTE;
        let (files, roots) = (files.clone(), modules.iter().map(|it| it.file.clone()).collect());
        let (done, compiled) = tokio::sync::oneshot::channel();
        let compile = move || drop(done.send(Self::starting_from(&files, roots)));
        std::thread::Builder::new().stack_size(stack).spawn(compile)?;
        compiled.await.map_err(|_| HostError::Start("the compiler failed".to_owned()))
    }

    /// `file`, and all that it imports directly or not.
    pub(crate) fn uses<'a>(&'a self, file: &'a str) -> BTreeSet<&'a str> {
        let (mut used, mut waiting) = (BTreeSet::new(), vec![file]);
        while let Some(file) = waiting.pop() {
            if used.insert(file) {
                waiting.extend(self.imports.get(file).into_iter().flatten().map(String::as_str));
            }
        }
        used
    }

    fn starting_from(files: &Files, mut waiting: Vec<String>) -> Self {
        let mut compiled = Self::default();
        while let Some(file) = waiting.pop() {
            if compiled.imports.contains_key(&file) {
                continue;
            }
            let mut imports = Vec::new();
            let code = compile_file(files, &file, &mut imports).unwrap_or_else(|problems| {
                let message = problems.iter().map(Problem::to_string).collect::<Vec<_>>();
                compiled.problems.insert(file.clone(), problems);
                format!("throw new SyntaxError({});", Value::from(message.join("\n")))
            });
            compiled.files.insert(compiled_path(&file), code);
            waiting.extend_from_slice(&imports);
            compiled.imports.insert(file, imports);
        }
        // Node asks the nearest of these whether a `.js` file is a module.
        let nested = files.iter().map(|(path, _)| path).filter(|it| it.ends_with("/package.json"));
        for path in nested.chain(["package.json"]) {
            let package = serde_json::from_slice(files.get(path).unwrap_or_default());
            let mut package: Map<String, Value> = package.unwrap_or_default();
            package.insert("type".to_owned(), "module".into());
            compiled.files.insert(path.to_owned(), Value::from(package).to_string());
        }
        compiled
    }
}

/// Brackets in strings and comments count too.
fn too_deep_at(source: &str) -> Option<usize> {
    let mut depth = 0_usize;
    source.bytes().position(|byte| {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_BRACKETS
    })
}

fn compile_file(
    files: &Files,
    file: &str,
    imports: &mut Vec<String>,
) -> Result<String, Vec<Problem>> {
    let refuse = |message: String, line| vec![Problem::new("", message).at(file, line)];
    let source = drover_config::decode_text(files.get(file).unwrap_or_default());
    let source = source.ok_or_else(|| refuse("cannot be read: it is not UTF-8 text".into(), 1))?;
    if file.ends_with(".json") {
        return match serde_json::from_str::<serde::de::IgnoredAny>(&source) {
            Ok(_) => Ok(format!("export default JSON.parse({});", Value::from(source))),
            Err(error) => Err(refuse(format!("not valid JSON: {error}"), error.line())),
        };
    }
    if source.len() > MAX_SCRIPT_BYTES {
        return Err(refuse("it is larger than 1 MiB".into(), 1));
    }
    if let Some(offset) = too_deep_at(&source) {
        let message = format!("its brackets are nested more than {MAX_BRACKETS} deep");
        return Err(refuse(message, line_at(&source, offset)));
    }
    script::compile(file, &source, true, &mut |specifier| {
        if !matches!(specifier.split('/').next(), Some("." | "..")) {
            return package::resolve(specifier).transpose();
        }
        let target = find(files, file, specifier).ok_or_else(|| {
            let help = "It must be in the project, and not in .gitignore or .droverignore.";
            Problem::new("", format!("there is no `{specifier}`")).with_help(help.to_owned())
        })?;
        if !is_script(&target) && !target.ends_with(".json") {
            return Ok(None);
        }
        let address =
            url::Url::from_file_path(format!("{PROJECT_FOLDER}/{}", compiled_path(&target)));
        imports.push(target);
        Ok(address.ok().map(String::from))
    })
}

/// The file that a relative specifier means to TypeScript.
fn find(files: &Files, importer: &str, specifier: &str) -> Option<String> {
    let mut parts: Vec<_> = importer.split('/').collect();
    parts.pop();
    for part in specifier.split('/') {
        match part {
            "." | "" => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    let path = parts.join("/");
    let source = match path.rsplit_once('.') {
        Some((stem, "js")) => Some(format!("{stem}.ts")),
        Some((stem, "mjs")) => Some(format!("{stem}.mts")),
        _ => None,
    };
    let endings = ["", ".ts", ".js", ".json", "/index.ts", "/index.js"];
    let completed = endings.map(|it| format!("{path}{it}").trim_start_matches('/').to_owned());
    source.into_iter().chain(completed).find(|it| files.get(it).is_some())
}
