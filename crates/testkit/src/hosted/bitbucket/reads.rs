//! What Bitbucket's API shows.

use serde_json::{Value, json};

use super::shapes::{self, user, uuid};
use crate::forge::Reply;
use crate::hosted::people::{self, PEOPLE};
use crate::hosted::server::{Asked, Refusal, json, plain, redirect, require};
use crate::hosted::state::{Change, Pull, State};

/// `None` if there is no such thing.
pub(super) fn get(state: &State, by: &str, asked: &Asked) -> Option<Result<Reply, Refusal>> {
    let is_here = |workspace: &str, name: &str| format!("{workspace}/{name}") == state.repo;
    let members = || PEOPLE.into_iter().filter_map(|it| Some((user(it), people::may_write(it)?)));
    let found = match asked.segments()[..] {
        ["user"] if by == "robot" => {
            let words = "This API is not accessible by this authentication mechanism";
            return Some(Err((403, words.into())));
        }
        ["user"] => user(by),
        ["workspaces", _, "members"] => members().map(|it| json!({"user": it.0})).collect(),
        ["workspaces", workspace, "permissions", "repositories", name]
            if is_here(workspace, name) =>
        {
            let named = members().filter(|it| matches(asked, "user.uuid", &it.0["uuid"]));
            let word = |writes| if writes { "write" } else { "read" };
            named.map(|(user, writes)| json!({"user": user, "permission": word(writes)})).collect()
        }
        ["repositories", workspace, name, ref path @ ..] if is_here(workspace, name) => {
            match text_or_redirect(state, path) {
                Some(reply) => return Some(Ok(reply)),
                None => in_repository(state, asked, path)?,
            }
        }
        _ => return None,
    };
    Some(match found {
        Value::Array(items) => page(state, asked, items),
        one => Ok(json(200, &one)),
    })
}

fn text_or_redirect(state: &State, path: &[&str]) -> Option<Reply> {
    let (url, repo) = (&state.url, &state.repo);
    Some(match *path {
        ["pullrequests", number, what @ ("diff" | "diffstat")] => {
            let pull = state.pull_named(number)?;
            let spec = format!("{}..{}", pull.commit, state.heads[&pull.base]);
            redirect(302, &format!("{url}/2.0/repositories/{repo}/{what}/{spec}?topic=true"))
        }
        ["src", commit, ref path @ ..] => plain(&state.bare.file(commit, &path.join("/"))?),
        ["diff", spec] => {
            let (head, base) = spec.split_once("..")?;
            plain(&state.bare.git(&["diff", "-M", &format!("{base}...{head}")]))
        }
        ["pipelines", pipeline, "steps", step, "log"] if pipeline == step => {
            let run = state.statuses.iter().find(|it| uuid(it.id) == step)?;
            redirect(307, &format!("{url}/storage/{}", run.id))
        }
        _ => return None,
    })
}

fn in_repository(state: &State, asked: &Asked, path: &[&str]) -> Option<Value> {
    let of_commit = |commit: &str| {
        let commit = state.lineage(commit)?.remove(0);
        Some(state.statuses.iter().filter(move |it| it.commit == commit))
    };
    Some(match *path {
        [] => {
            let mut repository = shapes::repository(state);
            repository["mainbranch"] = json!({"type": "branch", "name": "main"});
            repository
        }
        ["pullrequests"] => {
            let wants_merged = asked.query.contains(&("state".into(), "MERGED".into()));
            let pulls = state.pulls.iter().rev().filter(|it| {
                let branch = it.branch.as_str().into();
                (it.is_open() || wants_merged) && matches(asked, "source.branch.name", &branch)
            });
            let listed = |pull| {
                let mut pull = shapes::pull_request(state, pull);
                let fields = pull.as_object_mut().expect("an object");
                fields.retain(|key, _| key != "reviewers" && key != "participants");
                pull
            };
            pulls.map(listed).collect()
        }
        ["pullrequests", number, ref rest @ ..] => {
            of_pull(state, &state.pull_named(number)?, rest)?
        }
        ["diffstat", spec] => {
            let (head, base) = spec.split_once("..")?;
            state.changes(base, head).iter().map(diffstat).collect()
        }
        ["refs", "branches", name] => {
            json!({"name": name, "target": {"hash": state.heads.get(name)?}})
        }
        ["commit", commit] => json!({"type": "commit", "hash": state.lineage(commit)?[0]}),
        ["commit", commit, "statuses"] => {
            of_commit(commit)?.map(|it| shapes::status(state, it)).collect()
        }
        ["pipelines"] => {
            let runs = of_commit(asked.parameter("target.commit.hash")?)?;
            let runs = runs.filter(|it| it.log.is_some());
            runs.map(|it| json!({"uuid": uuid(it.id), "build_number": it.id})).collect()
        }
        ["pipelines", pipeline, "steps"] => {
            let run = state.statuses.iter().find(|it| uuid(it.id) == pipeline)?;
            let step = |id, name: &str, passed| {
                let state =
                    json!({"name": "COMPLETED", "result": {"name": shapes::result(passed)}});
                json!({"uuid": uuid(id), "name": name, "state": state})
            };
            json!([step(0, "Prepare", true), step(run.id, &run.name, run.passed?)])
        }
        _ => return None,
    })
}

fn of_pull(state: &State, pull: &Pull, path: &[&str]) -> Option<Value> {
    let notes = state.notes.iter().filter(|it| it.pull == pull.number);
    Some(match *path {
        [] => shapes::pull_request(state, pull),
        ["comments"] => notes.map(|it| shapes::comment(state, it)).collect(),
        ["activity"] => {
            let updates = pull.history.iter().rev().map(|(at, commit, draft)| {
                let source = json!({"commit": {"hash": &commit[..12]}});
                json!({"update": {"date": at.to_string(), "draft": draft, "source": source}})
            });
            notes.map(|it| json!({"comment": shapes::comment(state, it)})).chain(updates).collect()
        }
        _ => return None,
    })
}

fn diffstat(Change { old_path, new_path, status, .. }: &Change) -> Value {
    let file = |path, absent| (*status != absent).then(|| json!({"path": path}));
    json!({"type": "diffstat", "old": file(old_path, 'A'), "new": file(new_path, 'D')})
}

/// Of the language of queries, this knows only that one field has one value.
fn matches(asked: &Asked, field: &str, value: &Value) -> bool {
    asked.parameter("q").is_none_or(|query| query == format!("{field}={value}"))
}

fn page(state: &State, asked: &Asked, items: Vec<Value>) -> Result<Reply, Refusal> {
    let is_short = matches!(asked.segments().last(), Some(&("pullrequests" | "activity")));
    let size = asked.number("pagelen").unwrap_or(10);
    require(size <= if is_short { 50 } else { 100 }, "Invalid pagelen")?;
    let (values, next) = asked.page(state, items, size);
    let mut page = json!({"pagelen": size, "values": values});
    if let Some((_, url)) = next {
        page["next"] = url.into();
    }
    Ok(json(200, &page))
}
