//! GitLab's objects, which the API and the webhooks each write in their own way.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::hosted::people;
use crate::hosted::state::{NO_COMMIT, News, Note, Pull, State, Status};

const PROJECT: u64 = 7;

pub(super) fn user(login: &str) -> Value {
    json!({"id": people::id(login), "username": login, "name": login.to_uppercase()})
}

pub(super) fn project(state: &State) -> Value {
    json!({
        "id": PROJECT, "path_with_namespace": state.repo, "default_branch": "main",
        "web_url": format!("{}/{}", state.url, state.repo),
    })
}

pub(super) fn diff_refs(state: &State, pull: &Pull) -> Value {
    let start = &state.heads[&pull.base];
    let base = state.bare.git(&["merge-base", start, &pull.commit]);
    json!({"base_sha": base.trim(), "start_sha": start, "head_sha": pull.commit})
}

/// As a list has it.
pub(super) fn merge_request(state: &State, pull: &Pull) -> Value {
    let reviewers: Vec<_> = pull.reviewers.iter().map(|it| user(it)).collect();
    let own = json!({
        "web_url": address(state, pull), "sha": pull.commit, "author": user(&pull.author),
        "labels": pull.labels, "reviewers": reviewers, "updated_at": pull.updated_at().to_string(),
    });
    joined(common(pull), own)
}

pub(super) fn thread_id(note: &Note) -> String {
    format!("{:040x}", note.parent.unwrap_or(note.id))
}

pub(super) fn note(note: &Note) -> Value {
    let position = note.anchor.as_ref().map(|anchor| {
        let on = |old| (anchor.on_old_side == old).then_some(anchor.line);
        json!({
            "position_type": "text", "old_path": anchor.path, "new_path": anchor.path,
            "old_line": on(true), "new_line": on(false),
        })
    });
    let kind = position.as_ref().map(|_| "DiffNote").or(note.parent.map(|_| "DiscussionNote"));
    json!({
        "id": note.id, "type": kind, "body": note.body, "author": user(&note.author),
        "created_at": note.at.to_string(), "system": false, "internal": note.is_hidden,
        "position": position, "resolvable": kind.is_some(), "resolved": note.is_resolved,
        "noteable_type": "MergeRequest", "noteable_iid": note.pull,
    })
}

pub(super) fn discussion(state: &State, first: &Note) -> Value {
    let notes = state.notes.iter().filter(|it| it.parent.unwrap_or(it.id) == first.id);
    let notes: Vec<_> = notes.map(note).collect();
    json!({"id": thread_id(first), "individual_note": notes[0]["type"].is_null(), "notes": notes})
}

pub(super) fn status(status: &Status) -> Value {
    json!({
        "id": status.id, "sha": status.commit, "ref": status.branch, "name": status.name,
        "status": word(status), "allow_failure": status.may_fail,
        "description": Some(&status.description).filter(|it| !it.is_empty()),
        "target_url": Some(&status.url).filter(|_| status.log.is_none()),
        "finished_at": status.passed.map(|_| status.at.to_string()),
    })
}

pub(super) fn webhook(state: &State, by: &str, news: &News) -> Option<(&'static str, Value)> {
    let acted = |number: &u64, action: &str, more: Value, changes: Value| {
        let pull = state.pull(*number);
        let attributes = joined(joined(attributes(state, pull), json!({"action": action})), more);
        let payload = json!({
            "object_kind": "merge_request", "object_attributes": attributes,
            "labels": labels(&pull.labels), "changes": changes,
        });
        ("Merge Request Hook", payload)
    };
    let changed = |number, what: &str, previous: Value, current: Value| {
        acted(
            number,
            "update",
            json!({}),
            json!({what: {"previous": previous, "current": current}}),
        )
    };
    let (event, payload) = match news {
        News::Opened(number) => acted(number, "open", json!({}), json!({})),
        News::Merged(number) => acted(number, "merge", json!({}), json!({})),
        News::Judged(number, true) => acted(number, "approved", json!({}), json!({})),
        News::Judged(_, false) => return None,
        News::Moved(number, old) => acted(number, "update", json!({"oldrev": old}), json!({})),
        News::Ready(number) => changed(number, "draft", true.into(), false.into()),
        News::Edited(number) => changed(number, "title", "Old".into(), "New".into()),
        News::Labeled(number, before) => {
            changed(number, "labels", labels(before), labels(&state.pull(*number).labels))
        }
        News::Pushed { branch, before } => {
            return Some(("Push Hook", push(state, by, branch, before)));
        }
        News::Noted(id) => {
            let (it, shown) = (state.note(*id), note(state.note(*id)));
            let pull = state.pull(it.pull);
            let note = json!({
                "id": id, "note": it.body, "noteable_type": "MergeRequest", "action": "create",
                "author_id": people::id(&it.author), "system": false, "internal": it.is_hidden,
                "type": shown["type"], "position": shown["position"], "created_at": time(it.at),
                "discussion_id": thread_id(it), "url": format!("{}#note_{id}", address(state, pull)),
            });
            let event = if it.is_hidden { "Confidential Note Hook" } else { "Note Hook" };
            let pull = attributes(state, pull);
            (
                event,
                json!({"object_kind": "note", "object_attributes": note, "merge_request": pull}),
            )
        }
        News::Reported(id) => reported(state.status(*id)),
    };
    Some((event, joined(payload, json!({"user": user(by), "project": project(state)}))))
}

/// A status from outside is no job. It shows only in how its pipeline stands.
fn reported(status: &Status) -> (&'static str, Value) {
    let branch = status.branch.as_deref().unwrap_or("main");
    if status.log.is_none() {
        let pipeline = json!({
            "id": 1, "ref": branch, "tag": false, "sha": status.commit, "source": "external",
            "status": word(status), "stages": ["external"],
        });
        let payload = json!({
            "object_kind": "pipeline", "object_attributes": pipeline, "merge_request": null,
            "builds": [],
        });
        return ("Pipeline Hook", payload);
    }
    let payload = json!({
        "object_kind": "build", "ref": branch, "tag": false, "sha": status.commit,
        "build_id": status.id, "build_name": status.name, "build_status": word(status),
        "build_allow_failure": status.may_fail, "build_failure_reason": "script_failure",
        "pipeline_id": 1, "commit": {"id": 1, "sha": status.commit},
    });
    ("Job Hook", payload)
}

fn push(state: &State, by: &str, branch: &str, before: &str) -> Value {
    let after = &state.heads[branch];
    let changes = state.changes(if before == NO_COMMIT { "main" } else { before }, after);
    let paths: Vec<_> = changes.into_iter().map(|it| it.new_path).collect();
    let commit = json!({
        "id": after, "message": format!("Work on {branch}"),
        "added": [], "modified": paths, "removed": [],
    });
    json!({
        "object_kind": "push", "before": before, "after": after,
        "ref": format!("refs/heads/{branch}"), "user_id": people::id(by), "user_username": by,
        "project": project(state), "commits": [commit], "total_commits_count": 1,
    })
}

fn attributes(state: &State, pull: &Pull) -> Value {
    let own = json!({
        "url": address(state, pull), "last_commit": {"id": pull.commit},
        "author_id": people::id(&pull.author), "labels": labels(&pull.labels),
        "updated_at": time(pull.updated_at()),
    });
    joined(common(pull), own)
}

fn common(pull: &Pull) -> Value {
    json!({
        "id": 9000 + pull.number, "iid": pull.number, "title": pull.title,
        "description": Some(&pull.body).filter(|it| !it.is_empty()),
        "state": if pull.is_open() { "opened" } else { "merged" }, "draft": pull.is_draft,
        "source_branch": pull.branch, "target_branch": pull.base,
        "source_project_id": PROJECT + u64::from(pull.is_from_fork), "target_project_id": PROJECT,
        "merge_commit_sha": pull.merge_commit,
    })
}

fn address(state: &State, pull: &Pull) -> String {
    format!("{}/{}/-/merge_requests/{}", state.url, state.repo, pull.number)
}

fn labels(titles: &[String]) -> Value {
    titles.iter().map(|title| json!({"title": title})).collect()
}

fn word(status: &Status) -> &'static str {
    status.passed.map_or("running", |passed| if passed { "success" } else { "failed" })
}

/// Not ISO 8601.
fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(super) fn joined(mut object: Value, more: Value) -> Value {
    let (Value::Object(fields), Value::Object(more)) = (&mut object, more) else {
        panic!("only objects are joined")
    };
    fields.extend(more);
    object
}
