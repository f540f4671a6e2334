//! The TypeScript package that the binary carries, and the names that lead to it.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use super::{compiled_path, script};
use crate::problems::suggest;
use crate::{HostError, Problem, Problems};

include!(concat!(env!("OUT_DIR"), "/package.rs"));

/// Where the bot's process finds it.
pub(crate) const PACKAGE_FOLDER: &str = "/drover/sdk";
const OWN_NAME: &str = "@drover/sdk";
pub(crate) const NAMES: [&str; 5] =
    [OWN_NAME, "@grok/agent-sdk", "@cursor/agent-sdk", "@cursor/bdk", "@cursor/july"];
/// For advice: the package's files decide what can be imported.
const SUBPATHS: &[&str] = &[
    "tools",
    "skills",
    "connections",
    "hooks",
    "schedules",
    "reminders",
    "artifacts",
    "memory",
    "channels",
    "channels/forge",
    "channels/github",
    "channels/gitlab",
    "channels/bitbucket",
    "channels/gitea",
    "channels/slack",
    "evals",
    "evals/loaders",
    "evals/reporters",
];

static TYPESCRIPT: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let embedded = || SOURCES.iter().map(|(path, text)| ((*path).into(), (*text).into())).collect();
    CHECKOUT.map(read_checkout).filter(|files| !files.is_empty()).unwrap_or_else(embedded)
});

fn read_checkout(root: &str) -> BTreeMap<String, String> {
    let read = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(root).ok()?.to_str()?.to_owned();
        Some((path, fs::read_to_string(entry.path()).ok()?)).filter(|it| it.0.ends_with(".ts"))
    };
    ignore::Walk::new(root).flatten().filter_map(read).collect()
}

/// Its sources by path, for an editor's types.
pub fn package_sources() -> &'static BTreeMap<String, String> {
    &TYPESCRIPT
}

/// Its JavaScript by path. The first call compiles it.
pub(crate) fn javascript() -> Result<&'static [(String, String)], HostError> {
    static COMPILED: LazyLock<Result<Vec<(String, String)>, Problems>> = LazyLock::new(|| {
        let mut files = vec![("package.json".to_owned(), r#"{"type":"module"}"#.to_owned())];
        for (path, source) in TYPESCRIPT.iter().filter(|(path, _)| !path.ends_with(".d.ts")) {
            let code = script::compile(path, source, false, &mut |_| Ok(None)).map_err(Problems)?;
            files.push((compiled_path(path), code));
        }
        Ok(files)
    });
    COMPILED.as_deref().map_err(|problems| HostError::Start(problems.to_string()))
}

/// `None` if the specifier names another package.
pub(super) fn resolve(specifier: &str) -> Option<Result<String, Problem>> {
    let below = |name: &&str| {
        specifier.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let subpath = NAMES.iter().find_map(below)?;
    let own = (specifier == OWN_NAME).then(|| "index.ts".to_owned());
    let mut candidates =
        own.into_iter().chain([format!("bot{subpath}/index.ts"), format!("bot{subpath}.ts")]);
    Some(match candidates.find(|path| TYPESCRIPT.contains_key(path)) {
        Some(path) => Ok(format!("file://{PACKAGE_FOLDER}/{}", compiled_path(&path))),
        None => {
            let help = suggest(subpath.trim_start_matches('/'), SUBPATHS.iter().copied());
            Err(Problem::new("", format!("`{specifier}` is not supported")).with_help(help))
        }
    })
}
