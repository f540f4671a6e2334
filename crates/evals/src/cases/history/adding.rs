//! Writes an episode down as an eval, which then needs neither the server nor the repository.

use std::collections::BTreeSet;

use drover_config::Config;
use serde_json::{Map, Value, json};

use super::Episode;
use super::mirror::Mirrors;
use super::staging::Staging;
use crate::cases::clip;
use crate::cases::fixture::Files;

const MAX_FILES_BYTES: usize = 2 << 20;
const UNFINISHED: &str = "Say under [[expect]] what the bot should have done, and remove this line";

pub struct Addition<'a> {
    pub id: &'a str,
    /// Files and folders to bring along, beside those that a pull request changes. `.` is all.
    pub include: &'a [String],
    /// For a judge.
    pub criteria: &'a [String],
}

#[derive(Default)]
pub struct Added {
    /// Each by its path in the project, the case first.
    pub files: Vec<(String, String)>,
    pub warnings: Vec<String>,
    /// Whether it is skipped until somebody says what to expect.
    pub is_unfinished: bool,
}

impl Episode {
    /// The error says why it cannot be one.
    pub async fn as_case(&self, config: &Config, wish: Addition<'_>) -> Result<Added, String> {
        let (mut staging, mut added) = (Staging::of(self)?, Added::default());
        let mut mirrors = Mirrors::new(config);
        if let Some(commits) = mirrors.commits(self).await? {
            staging.in_repository(self, &commits);
            add_files(&mut staging.table, commits.files().await?, wish.include, &mut added)?;
        }
        if let Some(payload) = staging.payload {
            let path = format!("evals/fixtures/{}.json", wish.id);
            staging.table["delivery"]["payload"] = path.as_str().into();
            added.files.push((path, format!("{payload:#}\n")));
        }

        // A case expects success, so one from a run that failed has something to show already.
        added.is_unfinished = wish.criteria.is_empty() && self.conduct.outcome != "error";
        let expect: Vec<_> = wish.criteria.iter().map(|it| json!({ "closed_qa": it })).collect();
        let mut case = Map::new();
        case.insert("description".into(), self.summary.as_str().into());
        case.insert("skip".into(), added.is_unfinished.then_some(UNFINISHED).into());
        case.insert("tags".into(), json!(["regression"]));
        case.insert("metadata".into(), json!({ "run": self.run_id }));
        case.insert("expect".into(), (!expect.is_empty()).then_some(expect).into());
        case.extend(staging.table.as_object().cloned().unwrap_or_default());
        let text = toml::to_string(&without_nulls(case.into())).map_err(|it| it.to_string())?;
        let text = format!("{}\n{text}", self.account());
        added.files.insert(0, (format!("evals/{}.eval.toml", wish.id), text));
        Ok(added)
    }

    /// What the run did, as comments.
    fn account(&self) -> String {
        let it = &self.conduct;
        let mut lines = vec![format!("The real run's outcome: {} {}", it.outcome, it.reason)];
        lines.extend(it.writes.iter().map(|(kind, count)| format!("It wrote: {kind}, {count}")));
        let findings = it.findings.iter();
        lines.extend(findings.map(|it| format!("It found: {}:{} {}", it.path, it.line, it.body)));
        lines.extend((!it.answer.is_empty()).then(|| format!("It said: {}", it.answer)));
        let comment = |line: &String| clip(line, 200).replace(char::is_control, " ");
        lines.iter().map(|line| format!("# {}\n", comment(line).trim_end())).collect()
    }
}

fn add_files(
    table: &mut Value,
    [base, head]: [Files; 2],
    include: &[String],
    added: &mut Added,
) -> Result<(), String> {
    let paths: BTreeSet<_> = base.keys().chain(head.keys()).collect();
    let covers = |part: &str, path: &str| {
        let part = part.trim_start_matches("./").trim_end_matches('/');
        let below = path.strip_prefix(part).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        below || matches!(part, "" | ".")
    };
    if let Some(part) = include.iter().find(|part| !paths.iter().any(|it| covers(part, it))) {
        return Err(format!("the repository had no {part}"));
    }
    let (mut before, mut after, mut removed, mut bytes) = (Map::new(), Map::new(), Vec::new(), 0);
    for path in paths {
        let sides = [base.get(path), head.get(path)];
        let is_changed = sides[0] != sides[1];
        if !is_changed && !include.iter().any(|part| covers(part, path)) {
            continue;
        }
        let texts = sides.map(|side| side.map(|it| str::from_utf8(&it.content)).transpose());
        let [Ok(old), Ok(new)] = texts else {
            added.warnings.push(format!("{path} is left out: it is not text"));
            continue;
        };
        let new = new.filter(|_| is_changed);
        bytes += old.map_or(0, str::len) + new.map_or(0, str::len);
        before.extend(old.map(|text| (path.clone(), text.into())));
        after.extend(new.map(|text| (path.clone(), text.into())));
        removed.extend(sides[1].is_none().then_some(path));
    }
    if bytes > MAX_FILES_BYTES {
        return Err("its files come to more than 2 MiB".to_owned());
    }
    table["repo"]["files"] = before.into();
    if let Some(pull_request) = table.get_mut("pull_request") {
        (pull_request["removed"], pull_request["files"]) = (json!(removed), after.into());
    }
    Ok(())
}

/// TOML has none.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(list) => list.into_iter().map(without_nulls).collect(),
        Value::Object(table) => {
            let given = table.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(given.map(|(key, value)| (key, without_nulls(value))).collect())
        }
        plain => plain,
    }
}
