//! What GitLab's API takes, and what it refuses.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};

use super::shapes;
use crate::hosted::people::{self, PEOPLE};
use crate::hosted::server::{Outcome, Refusal, json, missing, only, require, text};
use crate::hosted::state::{Anchor, News, Note, Pull, State, Status};

const COMMANDS: [&str; 6] = ["approve", "assign", "close", "label", "merge", "rebase"];

pub(super) fn write(
    state: &mut State,
    by: &str,
    method: &str,
    path: &[&str],
    body: &Value,
) -> Outcome {
    let (made, news) = match (method, path) {
        ("POST", ["merge_requests"]) => open(state, by, body)?,
        ("POST", ["statuses", commit]) => report(state, commit, body)?,
        (_, ["merge_requests", number, rest @ ..]) => {
            let pull = state.pull_named(number).ok_or_else(missing)?;
            on_pull(state, by, &pull, (method, rest), body)?
        }
        _ => return Err(missing()),
    };
    Ok((json(if method == "POST" { 201 } else { 200 }, &made), news.into_iter().collect()))
}

type Made = Result<(Value, Option<News>), Refusal>;

fn on_pull(state: &mut State, by: &str, pull: &Pull, route: (&str, &[&str]), body: &Value) -> Made {
    let number = pull.number;
    let first = |state: &State, id: &str| {
        let mut notes = state.notes.iter().filter(|it| it.pull == number);
        notes.find(|it| shapes::thread_id(it) == id).cloned().ok_or_else(missing)
    };
    let say = |state: &mut State, parent, anchor| {
        let said = run_commands(state, text(&body["body"], "body")?);
        require(said.chars().count() <= 1_000_000, "Note is too long")?;
        Ok::<_, Refusal>(state.add_note(Note { parent, anchor, ..Note::new(number, by, &said) }))
    };
    Ok(match route {
        ("POST", ["notes"] | ["discussions", _, "notes"]) => {
            only(body, &["body"])?;
            let parent = route.1.get(1).map(|id| first(state, id)).transpose()?;
            let note = say(state, parent.map(|it| it.id), None)?;
            (shapes::note(&note), Some(News::Noted(note.id)))
        }
        ("POST", ["discussions"]) => {
            only(body, &["body", "position"])?;
            let anchor = place(state, pull, &body["position"])?;
            let note = say(state, None, Some(anchor))?;
            (shapes::discussion(state, &note), Some(News::Noted(note.id)))
        }
        ("PUT", ["discussions", id]) => {
            require(*body == json!({"resolved": true}), "resolved is missing")?;
            let first = first(state, id)?;
            state.resolve(first.id);
            (shapes::discussion(state, &first), None)
        }
        ("POST", ["approve"]) => {
            only(body, &["sha"])?;
            if body["sha"].as_str().is_some_and(|it| it != pull.commit) {
                return Err((409, "SHA does not match HEAD of source branch".into()));
            }
            if pull.author == by || pull.verdicts.get(by) == Some(&true) {
                return Err((401, "401 Unauthorized".into()));
            }
            (json!({"approved": true}), Some(state.judge(number, by, true)))
        }
        ("POST", ["unapprove"]) if pull.verdicts.get(by) == Some(&true) => {
            state.update(number, |pull| _ = pull.verdicts.remove(by));
            (json!({"approved": false}), None)
        }
        ("PUT", []) => {
            only(body, &["reviewer_ids", "description"])?;
            if let Some(description) = body["description"].as_str() {
                let description = run_commands(state, description);
                state.update(number, |pull| pull.body = description);
            }
            if let Some(ids) = body["reviewer_ids"].as_array() {
                // Whoever cannot see the project is left out, and nothing says so.
                let named = PEOPLE.into_iter().filter(|it| ids.contains(&people::id(it).into()));
                let named = named.filter(|it| people::may_write(it).is_some());
                state.update(number, |pull| pull.reviewers = named.map(Into::into).collect());
            }
            (shapes::merge_request(state, state.pull(number)), Some(News::Edited(number)))
        }
        _ => return Err(missing()),
    })
}

pub(super) fn request_changes(state: &mut State, by: &str, body: &Value) -> Outcome {
    let (query, variables) = (text(&body["query"], "query")?, &body["variables"]);
    let is_known = query.contains("mergeRequestRequestChanges(") && variables["path"] == state.repo;
    require(is_known, "the query is not known")?;
    let pull = state.pull_named(text(&variables["iid"], "iid")?).ok_or_else(missing)?;
    let is_reviewer = pull.reviewers.iter().any(|it| it == by);
    let errors = if is_reviewer { json!([]) } else { json!(["Reviewer not found"]) };
    let news = is_reviewer.then(|| state.judge(pull.number, by, false));
    let reply = json!({"data": {"mergeRequestRequestChanges": {"errors": errors}}});
    Ok((json(200, &reply), news.into_iter().collect()))
}

fn open(state: &mut State, by: &str, body: &Value) -> Made {
    only(body, &["source_branch", "target_branch", "title", "description"])?;
    let (branch, title) = (text(&body["source_branch"], "source_branch")?, &body["title"]);
    let (base, title) = (text(&body["target_branch"], "target_branch")?, text(title, "title")?);
    require(state.heads.contains_key(branch), "source_branch does not exist")?;
    require(title.chars().count() <= 255, "title is too long (maximum is 255 characters)")?;
    if state.pulls.iter().any(|it| it.is_open() && it.branch == branch && !it.is_from_fork) {
        return Err((
            409,
            "Another open merge request already exists for this source branch".into(),
        ));
    }
    let body = run_commands(state, body["description"].as_str().unwrap_or_default());
    let (base, is_draft) = (base.into(), title.starts_with("Draft:"));
    let number = state.open(Pull { base, body, is_draft, ..Pull::new(branch, by, title) });
    Ok((shapes::merge_request(state, state.pull(number)), Some(News::Opened(number))))
}

fn report(state: &mut State, commit: &str, body: &Value) -> Made {
    only(body, &["state", "name", "description", "target_url"])?;
    state.lineage(commit).ok_or_else(missing)?;
    let passed = match text(&body["state"], "state")? {
        "running" => None,
        word @ ("success" | "failed") => Some(word == "success"),
        _ => return Err((400, "state does not have a valid value".into())),
    };
    let field = |name: &str| body[name].as_str().unwrap_or_default().to_owned();
    let (name, description, url) = (field("name"), field("description"), field("target_url"));
    require([&name, &description, &url].iter().all(|it| it.chars().count() <= 255), "too long")?;
    let runs = |it: &Status| it.commit == commit && it.name == name && it.passed.is_none();
    let is_repeated = passed.is_none() && state.statuses.iter().any(runs);
    require(!is_repeated, "Cannot transition status via :run from :running")?;
    let branch = state.heads.iter().find(|it| it.1 == commit).map(|it| it.0.as_str());
    let status =
        Status { passed, description, url, ..Status::ended(commit, branch, &name, true, None) };
    let status = state.add_status(status);
    Ok((shapes::status(&status), Some(News::Reported(status.id))))
}

/// Returns the text without them. Unlike GitLab, this does not spare blocks of code.
fn run_commands(state: &mut State, said: &str) -> String {
    let said = said.replace('\r', "");
    let (commands, rest): (Vec<_>, Vec<_>) = said.trim().split('\n').partition(|line| {
        let name = line.strip_prefix('/').and_then(|it| it.split(char::is_whitespace).next());
        name.is_some_and(|name| COMMANDS.contains(&name.to_lowercase().as_str()))
    });
    state.quick_actions.extend(commands.into_iter().map(Into::into));
    rest.join("\n")
}

/// A line that was not changed goes by both of its numbers, and any other by one alone.
fn place(state: &State, pull: &Pull, position: &Value) -> Result<Anchor, Refusal> {
    let invalid = || (400, "Note {:line_code=>[\"must be a valid line code\"]}".to_owned());
    let refs = shapes::diff_refs(state, pull);
    let shas = ["base_sha", "start_sha", "head_sha"];
    let rest = ["position_type", "old_path", "new_path", "old_line", "new_line", "line_range"];
    only(position, &[&shas[..], &rest].concat())?;
    require(shas.iter().all(|it| position[it] == refs[it]), "position is incomplete")?;
    require(position["position_type"] == "text", "position_type is missing")?;
    let mut changes = state.changes(&pull.base, &pull.commit).into_iter();
    let change = changes
        .find(|it| position["old_path"] == it.old_path && position["new_path"] == it.new_path)
        .ok_or_else(invalid)?;
    let hash = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, change.new_path.as_bytes()));
    let (mut old, mut new, mut lines) = (0, 0, Vec::new());
    for line in change.hunks.lines().filter(|line| !line.starts_with('\\')) {
        if let Some(head) = line.strip_prefix("@@ -") {
            let start = |it: &str| it.split([',', ' ']).next().and_then(|it| it.parse().ok());
            old = start(head).expect("a hunk");
            new = head.split_once('+').and_then(|it| start(it.1)).expect("a hunk");
            continue;
        }
        let (in_old, in_new) = (!line.starts_with('+'), !line.starts_with('-'));
        lines.push((in_old.then_some(old), in_new.then_some(new), format!("{hash}_{old}_{new}")));
        (old, new) = (old + u64::from(in_old), new + u64::from(in_new));
    }
    let at = |it: &Value| {
        let numbers = (it["old_line"].as_u64(), it["new_line"].as_u64());
        lines.iter().find(|line| (line.0, line.1) == numbers).ok_or_else(invalid)
    };
    let (old, new, _) = at(position)?;
    let mut start_line = None;
    if let Some(range) = position.get("line_range") {
        for end in [&range["start"], &range["end"]] {
            only(end, &["line_code", "type", "old_line", "new_line"])?;
            let line = at(end)?;
            let kind = if line.0.is_none() { "new" } else { "old" };
            require(end["line_code"] == line.2 && end["type"] == kind, "line_range is invalid")?;
        }
        let start = at(&range["start"])?;
        start_line = if new.is_some() { start.1 } else { start.0 };
    }
    let line = new.or(*old).expect("a number");
    Ok(Anchor { path: change.new_path, start_line, line, on_old_side: new.is_none() })
}
