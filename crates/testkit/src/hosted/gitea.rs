//! As much of Gitea as the suites for all forges need. The suite `gitea` runs the real one.

use serde_json::{Value, json};

use super::server::{Asked, Outcome, json, missing, plain, text, with};
use super::state::{Anchor, News, Note, Pull, State, Status};
use super::{Dialect, Hook, people};
use crate::forge::Reply;
use crate::github::Kind;
use crate::webhook::sign;

pub(super) struct Gitea;

impl Dialect for Gitea {
    fn name(&self) -> &'static str {
        "gitea"
    }

    fn api(&self) -> &'static str {
        "/api/v1"
    }

    fn git_user(&self) -> &'static str {
        "oauth2"
    }

    fn refusal(&self, message: &str) -> Value {
        json!({"message": message})
    }

    fn kind(&self, _: &State, _: &Asked) -> Option<Kind> {
        None
    }

    fn answer(&self, state: &mut State, by: &str, asked: &Asked) -> Outcome {
        match (asked.method.as_str(), &asked.segments()[..]) {
            ("GET", ["user"]) => Ok((json(200, &user(by)), Vec::new())),
            (method, ["repos", owner, name, path @ ..])
                if format!("{owner}/{name}") == state.repo =>
            {
                match method {
                    "GET" => Ok((read(state, asked, path).ok_or_else(missing)?, Vec::new())),
                    _ => write(state, by, path, &asked.json),
                }
            }
            _ => Err(missing()),
        }
    }

    fn webhook(&self, state: &State, by: &str, news: &News) -> Option<(&'static str, Value)> {
        let on = |number, action| json!({"action": action, "pull_request": pull(state, state.pull(number))});
        let (event, mut payload) = match news {
            News::Opened(number) => ("pull_request", on(*number, "opened")),
            News::Labeled(number, _) => ("pull_request_label", on(*number, "label_updated")),
            News::Moved(number, _) => ("pull_request_sync", on(*number, "synchronized")),
            News::Judged(number, true) => {
                let mut payload = on(*number, "reviewed");
                payload["review"] = json!({"content": ""});
                ("pull_request_review_approved", payload)
            }
            News::Pushed { branch, before } => {
                let reference = format!("refs/heads/{branch}");
                ("push", json!({"ref": reference, "before": before, "after": state.heads[branch]}))
            }
            News::Noted(id) => {
                let mut payload = on(state.note(*id).pull, "created");
                payload["comment"] = post(state, state.note(*id));
                ("pull_request_comment", payload)
            }
            News::Reported(id) => ("status", status(state.status(*id), "state")),
            _ => return None,
        };
        (payload["repository"], payload["sender"]) = (repository(state), user(by));
        Some((event, payload))
    }

    fn headers(&self, hook: &Hook, secret: &str) -> Vec<(&'static str, String)> {
        vec![
            ("x-gitea-event-type", hook.event.to_owned()),
            ("x-gitea-delivery", hook.id.clone()),
            ("x-hub-signature-256", format!("sha256={}", sign(secret, &hook.body()))),
        ]
    }
}

fn read(state: &State, asked: &Asked, path: &[&str]) -> Option<Reply> {
    let whole = |items: Vec<Value>| json(200, &items.into());
    let paged = |items: Vec<Value>| {
        let total = items.len();
        with(whole(asked.page(state, items, 50).0), "x-total-count", total)
    };
    let posts = |number: &str, is_wanted: &dyn Fn(&Note) -> bool| {
        let notes = state.notes.iter().filter(|it| it.pull.to_string() == number && is_wanted(it));
        notes.map(|note| post(state, note)).collect()
    };
    Some(match path {
        [] => json(200, &repository(state)),
        ["collaborators", login, "permission"] => {
            let access = if people::may_write(login) == Some(true) { "write" } else { "read" };
            json(200, &json!({"permission": access}))
        }
        ["raw", path @ ..] => plain(&state.bare.file(asked.parameter("ref")?, &path.join("/"))?),
        ["branches"] => paged(
            state.heads.iter().map(|it| json!({"name": it.0, "commit": {"id": it.1}})).collect(),
        ),
        ["pulls"] => paged(state.pulls.iter().rev().map(|it| pull(state, it)).collect()),
        ["pulls", name] => match name.strip_suffix(".diff") {
            Some(number) => {
                let Pull { base, commit, .. } = state.pull_named(number)?;
                plain(&state.bare.git(&["diff", &format!("{base}...{commit}")]))
            }
            None => json(200, &pull(state, &state.pull_named(name)?)),
        },
        ["issues", number, "comments"] => whole(posts(number, &|it| it.review.is_none())),
        ["pulls", number, "reviews"] => {
            paged(posts(number, &|it| it.review.is_some() && it.anchor.is_none()))
        }
        ["pulls", number, "reviews", id, "comments"] => {
            whole(posts(number, &|it| it.review == id.parse().ok() && it.anchor.is_some()))
        }
        ["commits", commit, "statuses"] => {
            let statuses = state.statuses.iter().filter(|it| it.commit == *commit);
            paged(statuses.map(|it| status(it, "status")).collect())
        }
        _ => return None,
    })
}

fn write(state: &mut State, by: &str, path: &[&str], body: &Value) -> Outcome {
    let said = |it: &Value| it.as_str().unwrap_or_default().to_owned();
    let number = path.get(1).and_then(|it| Some(state.pull_named(it)?.number)).ok_or_else(missing);
    let (made, news) = match path {
        ["pulls"] => {
            let asked = Pull::new(text(&body["head"], "head")?, by, text(&body["title"], "title")?);
            let number =
                state.open(Pull { body: said(&body["body"]), base: said(&body["base"]), ..asked });
            (pull(state, state.pull(number)), Some(News::Opened(number)))
        }
        ["pulls", _, "requested_reviewers"] => {
            let names = body["reviewers"].as_array().into_iter().flatten().map(said);
            state.update(number?, |pull| pull.reviewers.extend(names));
            (json!([]), None)
        }
        ["issues", _, "comments"] => {
            let note = state.add_note(Note::new(number?, by, text(&body["body"], "body")?));
            (post(state, &note), Some(News::Noted(note.id)))
        }
        ["pulls", _, "reviews"] => {
            let blank = Note { review: Some(state.next_id()), ..Note::new(number?, by, "") };
            for comment in body["comments"].as_array().into_iter().flatten() {
                let line = comment["new_position"].as_u64().unwrap_or_default();
                let anchor =
                    Some(Anchor { path: said(&comment["path"]), line, ..Anchor::default() });
                state.add_note(Note { body: said(&comment["body"]), anchor, ..blank.clone() });
            }
            let approved = (body["event"] == "APPROVED").then(|| said(&body["commit_id"]));
            if approved.is_some() {
                state.judge(blank.pull, by, true);
            }
            let review = state.add_note(Note { body: said(&body["body"]), approved, ..blank });
            (post(state, &review), None)
        }
        ["pulls", _, "reviews", id, "dismissals"] => {
            let is_it = |it: &&Note| it.review == id.parse().ok() && it.approved.is_some();
            let review = state.notes.iter().find(is_it).cloned().ok_or_else(missing)?;
            state.resolve(review.id);
            state.update(review.pull, |pull| _ = pull.verdicts.remove(&review.author));
            (post(state, state.note(review.id)), None)
        }
        ["statuses", commit] => {
            let mut it = Status::ended(commit, None, &said(&body["context"]), false, None);
            it.passed = (body["state"] != "pending").then_some(body["state"] == "success");
            (it.description, it.url) = (said(&body["description"]), said(&body["target_url"]));
            let it = state.add_status(it);
            (status(&it, "status"), Some(News::Reported(it.id)))
        }
        _ => return Err(missing()),
    };
    Ok((json(201, &made), Vec::from_iter(news)))
}

fn user(login: &str) -> Value {
    json!({"id": people::id(login), "login": login})
}

fn repository(state: &State) -> Value {
    json!({"full_name": state.repo, "default_branch": "main"})
}

fn pull(state: &State, it: &Pull) -> Value {
    let side = |branch: &str| json!({"label": branch, "sha": state.heads[branch], "repo": repository(state)});
    json!({
        "number": it.number, "title": it.title, "body": it.body, "user": user(&it.author),
        "html_url": format!("{}/{}/pulls/{}", state.url, state.repo, it.number),
        "state": "open", "draft": it.is_draft, "base": side(&it.base), "head": side(&it.branch),
        "labels": Vec::from_iter(it.labels.iter().map(|name| json!({"name": name}))),
        "created_at": it.history[0].0, "updated_at": it.updated_at(),
    })
}

fn post(state: &State, it: &Note) -> Value {
    let mut post =
        json!({"id": it.id, "body": it.body, "user": user(&it.author), "created_at": it.at});
    match (it.review, &it.anchor) {
        (_, Some(anchor)) => {
            (post["path"], post["position"]) = (json!(anchor.path), json!(anchor.line))
        }
        (Some(id), None) => {
            let count = state.notes.iter().filter(|other| other.review == it.review).count() - 1;
            (post["id"], post["state"], post["comments_count"]) =
                (json!(id), json!("COMMENT"), json!(count));
            if let Some(commit) = &it.approved {
                (post["state"], post["commit_id"], post["dismissed"]) =
                    (json!("APPROVED"), json!(commit), json!(it.is_resolved));
            }
        }
        (None, None) => {}
    }
    post
}

/// The API and webhooks have different keys for its state.
fn status(it: &Status, key: &str) -> Value {
    let state = it.passed.map_or("pending", |passed| if passed { "success" } else { "failure" });
    let description = it.log.as_ref().unwrap_or(&it.description);
    json!({
        "id": it.id, "sha": it.commit, "context": it.name, key: state,
        "description": description, "target_url": it.url,
    })
}
