//! Bitbucket's objects, which are the same in the API and in the webhooks.

use serde_json::{Value, json};

use crate::hosted::people::{self, PEOPLE};
use crate::hosted::state::{NO_COMMIT, News, Note, Pull, State, Status};

pub(super) fn uuid(id: u64) -> String {
    format!("{{00000000-0000-4000-8000-{id:012}}}")
}

pub(super) fn user(login: &str) -> Value {
    let id = people::id(login) as u64;
    if login == "robot" {
        return json!({"type": "app_user", "uuid": uuid(id), "display_name": login});
    }
    json!({
        "type": "user", "uuid": uuid(id), "account_id": format!("557058:{id}"),
        "nickname": login, "display_name": login,
    })
}

/// A webhook does not name the main branch.
pub(super) fn repository(state: &State) -> Value {
    json!({"type": "repository", "full_name": state.repo, "uuid": uuid(70)})
}

/// It names its commits by their first twelve digits.
pub(super) fn pull_request(state: &State, pull: &Pull) -> Value {
    let short = |commit: &str| json!({"hash": &commit[..12]});
    let fork = json!({"type": "repository", "full_name": "stranger/fork", "uuid": uuid(71)});
    let source = if pull.is_from_fork { fork } else { repository(state) };
    let participants = pull.verdicts.iter().map(|(login, &approved)| {
        json!({
            "user": user(login), "approved": approved, "participated_on": pull.updated_at().to_string(),
            "state": if approved { "approved" } else { "changes_requested" },
        })
    });
    json!({
        "type": "pullrequest", "id": pull.number, "title": pull.title, "description": pull.body,
        "state": if pull.is_open() { "OPEN" } else { "MERGED" }, "draft": pull.is_draft,
        "author": user(&pull.author), "close_source_branch": true,
        "source": {"branch": {"name": pull.branch}, "commit": short(&pull.commit), "repository": source},
        "destination": {
            "branch": {"name": pull.base}, "commit": short(&state.heads[&pull.base]),
            "repository": repository(state),
        },
        "merge_commit": pull.merge_commit.as_deref().map(short),
        "reviewers": pull.reviewers.iter().map(|it| user(it)).collect::<Value>(),
        "participants": participants.collect::<Value>(),
        "updated_on": pull.updated_at().to_string(),
        "links": {"html": {"href": address(state, pull.number)}},
    })
}

pub(super) fn comment(state: &State, note: &Note) -> Value {
    let url = format!("{}/_/diff#comment-{}", address(state, note.pull), note.id);
    let mut comment = json!({
        "type": "pullrequest_comment", "id": note.id, "user": user(&note.author),
        "content": {"raw": note.body, "markup": "markdown", "html": rendered(&note.body)},
        "created_on": note.at.to_string(), "deleted": false, "pending": note.is_hidden,
        "links": {"html": {"href": url}},
    });
    if let Some(parent) = note.parent {
        comment["parent"] = json!({"id": parent});
    }
    if let Some(anchor) = &note.anchor {
        let on = |old| (anchor.on_old_side == old).then_some(anchor.line);
        comment["inline"] = json!({"path": anchor.path, "from": on(true), "to": on(false)});
    }
    if note.is_resolved {
        comment["resolution"] = json!({"type": "comment_resolution"});
    }
    comment
}

/// HTML is shown as text. A definition of a link, after an empty line, is not shown.
fn rendered(raw: &str) -> String {
    let is_unseen =
        |it: &&str| it.starts_with("[//]: # (") && it.ends_with(')') && !it.contains('\n');
    let seen = raw.split("\n\n").filter(|it| !is_unseen(it));
    let html: String = seen.map(|it| format!("<p>{}</p>", it.replace('<', "&lt;"))).collect();
    PEOPLE.iter().fold(html, |html, login| {
        let id = format!("557058:{}", people::id(login));
        let span = format!("<span class=\"ap-mention\" data-atlassian-id=\"{id}\">@{login}</span>");
        html.replace(&format!("@{{{id}}}"), &span)
    })
}

/// A run of Pipelines has one status, named after what started it.
pub(super) fn status(state: &State, status: &Status) -> Value {
    let (repo, branch) = (&state.repo, status.branch.as_deref().unwrap_or_default());
    let (key, name, url) = match status.log {
        Some(_) => (
            format!("branches:{branch}"),
            format!("Pipeline - branches: {branch}"),
            format!("{}/{repo}/pipelines/results/{}", state.url, status.id),
        ),
        None => (status.key.clone(), status.name.clone(), status.url.clone()),
    };
    let commit = format!("{}/2.0/repositories/{repo}/commit/{}", state.url, status.commit);
    json!({
        "type": "build", "key": key, "name": name, "url": url, "refname": status.branch,
        "state": status.passed.map_or("INPROGRESS", result), "description": status.description,
        "updated_on": status.at.to_string(), "links": {"commit": {"href": commit}},
    })
}

pub(super) fn result(passed: bool) -> &'static str {
    if passed { "SUCCESSFUL" } else { "FAILED" }
}

pub(super) fn webhook(state: &State, by: &str, news: &News) -> Option<(&'static str, Value)> {
    let about = |number: &u64| json!({"pullrequest": pull_request(state, state.pull(*number))});
    let and = |number, key: &str, value| {
        let mut payload = about(number);
        payload[key] = value;
        payload
    };
    let verdict = |number: &u64| json!({"user": user(by), "date": state.pull(*number).updated_at().to_string()});
    let (event, mut payload) = match news {
        News::Opened(number) => ("pullrequest:created", about(number)),
        News::Ready(number) | News::Edited(number) | News::Moved(number, _) => {
            ("pullrequest:updated", about(number))
        }
        News::Labeled(..) => return None,
        News::Merged(number) => ("pullrequest:fulfilled", about(number)),
        News::Judged(it, true) => ("pullrequest:approved", and(it, "approval", verdict(it))),
        News::Judged(it, false) => {
            ("pullrequest:changes_request_created", and(it, "changes_request", verdict(it)))
        }
        News::Noted(id) => {
            let note = state.note(*id);
            ("pullrequest:comment_created", and(&note.pull, "comment", comment(state, note)))
        }
        News::Reported(id) => (
            "repo:commit_status_updated",
            json!({"commit_status": status(state, state.status(*id))}),
        ),
        News::Pushed { branch, before } => {
            let end = |it: &str| json!({"type": "branch", "name": branch, "target": {"hash": it}});
            let after = &state.heads[branch];
            let change = json!({
                "old": (before != NO_COMMIT).then(|| end(before)), "new": end(after),
                "commits": [{"hash": after, "message": format!("Work on {branch}")}],
            });
            ("repo:push", json!({"push": {"changes": [change]}}))
        }
    };
    payload["actor"] = user(by);
    payload["repository"] = repository(state);
    Some((event, payload))
}

fn address(state: &State, number: u64) -> String {
    format!("{}/{}/pull-requests/{number}", state.url, state.repo)
}
