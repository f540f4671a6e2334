//! Files that look like evals, under names that are never run.

use std::path::Path;

use drover_bot::Problem;
use drover_config::{check_toml_depth, read_text_file};

const ENDINGS: [&str; 5] = ["toml", "ts", "mts", "js", "mjs"];
/// These hold other projects' files, and Drover's own.
const ASIDE: [&str; 2] = ["fixtures", "recordings"];
const CASE_KEYS: [&str; 5] = ["send", "delivery", "expect", "turns", "pull_request"];
const HELP: &str = "Name a case NAME.eval.toml or NAME.eval.ts, and the settings evals.config.ts.";

/// A warning for each. What cannot be read is reported with the cases.
pub(super) fn find(project: &Path) -> Vec<Problem> {
    let mut names = super::written::files(project).unwrap_or_default();
    names.retain(|name| is_stray(project, name));
    let warning = |name: String| {
        let problem = Problem::new("", "this looks like an eval, but is never run");
        Problem { file: Some(name.into()), ..problem.with_help(HELP.to_owned()) }
    };
    names.into_iter().map(warning).collect()
}

fn is_stray(project: &Path, name: &str) -> bool {
    let Some((stem, ending)) = name.rsplit_once('.') else { return false };
    let is_run = stem.ends_with(".eval") || stem == "evals/evals.config" && ending != "toml";
    if is_run && ENDINGS.contains(&ending) || name.split('/').any(|it| ASIDE.contains(&it)) {
        return false;
    }
    let text = || read_text_file(&project.join(name)).ok().flatten().unwrap_or_default();
    let stem = stem.to_lowercase();
    match ending {
        _ if [".eval", ".evals", "/evals.config"].iter().any(|it| stem.ends_with(it)) => true,
        "toml" if check_toml_depth(&text()).is_err() => false,
        "toml" => toml::from_str::<toml::Table>(&text())
            .is_ok_and(|it| CASE_KEYS.iter().chain(&["cases"]).any(|key| it.contains_key(*key))),
        _ => ENDINGS.contains(&ending) && text().contains("export default defineEval"),
    }
}
