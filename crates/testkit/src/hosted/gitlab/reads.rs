//! What GitLab's API shows.

use serde_json::{Value, json};

use super::shapes::{self, joined, user};
use crate::forge::Reply;
use crate::hosted::people::{self, PEOPLE};
use crate::hosted::server::{Asked, json, plain, with};
use crate::hosted::state::{Change, Pull, State};

pub(super) fn get(state: &State, by: &str, asked: &Asked) -> Option<Reply> {
    let person = |id: &str| PEOPLE.into_iter().find(|it| people::id(it).to_string() == id);
    let account = |login| joined(user(login), json!({"bot": login == "robot"}));
    let is = |name, value: &str| asked.parameter(name).is_none_or(|it| it == value);
    let segments = asked.segments();
    let path = match segments[..] {
        ["user"] => return Some(json(200, &account(by))),
        ["users", id] => return Some(json(200, &account(person(id)?))),
        ["users"] => {
            let name = asked.parameter("username")?;
            let named = PEOPLE.into_iter().filter(|it| it.eq_ignore_ascii_case(name));
            return Some(page(state, asked, named.map(user).collect()));
        }
        ["projects", repo, ref path @ ..] if repo == state.repo => path,
        _ => return None,
    };
    let found = match *path {
        [] => {
            let rules = json!({"only_allow_merge_if_pipeline_succeeds": state.requires_ci});
            joined(shapes::project(state), rules)
        }
        ["members", "all", id] => {
            let level = if people::may_write(person(id)?)? { 30 } else { 20 };
            joined(user(person(id)?), json!({"access_level": level, "state": "active"}))
        }
        ["merge_requests"] => {
            let has_state = |it: &Pull| it.is_open() || asked.parameter("state") != Some("opened");
            let pulls = state.pulls.iter().rev();
            let pulls = pulls.filter(|it| has_state(it) && is("source_branch", &it.branch));
            pulls.map(|it| shapes::merge_request(state, it)).collect()
        }
        ["merge_requests", _, "diffs"] if asked.number("per_page") >= Some(30) => {
            return Some(json(500, &json!({"message": "500 Internal Server Error"})));
        }
        ["merge_requests", number, ref rest @ ..] => {
            of_pull(state, &state.pull_named(number)?, rest)?
        }
        ["repository", "files", path, "raw"] => {
            return Some(plain(&state.bare.file(asked.parameter("ref")?, path)?));
        }
        ["repository", "compare"] => {
            let changes = state.changes(asked.parameter("from")?, asked.parameter("to")?);
            json!({"diffs": changes.iter().map(diff).collect::<Value>()})
        }
        ["repository", "commits", commit] => {
            let lineage = state.lineage(commit)?;
            json!({"id": lineage[0], "parent_ids": lineage[1..]})
        }
        ["repository", "commits", commit, "merge_requests"] => {
            let pulls = state.pulls.iter().filter(|it| it.commit == commit);
            pulls.map(|it| shapes::merge_request(state, it)).collect()
        }
        ["repository", "commits", commit, "statuses"] => {
            state.lineage(commit)?;
            let statuses = state.statuses.iter().filter(|it| {
                let stage = if it.log.is_some() { "test" } else { "external" };
                it.commit == commit && is("name", &it.name) && is("stage", stage)
            });
            statuses.map(shapes::status).collect()
        }
        ["pipelines"] => json!([]),
        ["jobs", id, "trace"] => {
            let job = state.statuses.iter().find(|it| it.id.to_string() == id)?;
            return Some(plain(job.log.as_ref()?));
        }
        _ => return None,
    };
    Some(match found {
        Value::Array(items) => page(state, asked, items),
        one => json(200, &one),
    })
}

fn of_pull(state: &State, pull: &Pull, path: &[&str]) -> Option<Value> {
    let mut firsts = state.notes.iter().filter(|it| it.pull == pull.number && it.parent.is_none());
    Some(match *path {
        [] => {
            let pipeline = pull.trial.as_ref().map(|commit| json!({"id": 1, "sha": commit}));
            let own =
                json!({"diff_refs": shapes::diff_refs(state, pull), "head_pipeline": pipeline});
            joined(shapes::merge_request(state, pull), own)
        }
        ["diffs"] => state.changes(&pull.base, &pull.commit).iter().map(diff).collect(),
        ["discussions"] => firsts.map(|first| shapes::discussion(state, first)).collect(),
        ["discussions", id] => {
            shapes::discussion(state, firsts.find(|it| shapes::thread_id(it) == id)?)
        }
        ["approvals"] => {
            let approvers = pull.verdicts.iter().filter(|it| *it.1);
            json!({"approved_by": approvers.map(|it| json!({"user": user(it.0)})).collect::<Value>()})
        }
        _ => return None,
    })
}

fn diff(Change { old_path, new_path, status, hunks }: &Change) -> Value {
    json!({
        "old_path": old_path, "new_path": new_path, "diff": hunks,
        "new_file": *status == 'A', "renamed_file": *status == 'R', "deleted_file": *status == 'D',
    })
}

fn page(state: &State, asked: &Asked, items: Vec<Value>) -> Reply {
    let (items, next) = asked.page(state, items, asked.number("per_page").unwrap_or(20).min(100));
    let reply = json(200, &items.into());
    let Some((number, url)) = next else { return with(reply, "x-next-page", "") };
    with(with(reply, "x-next-page", number), "link", format!("<{url}>; rel=\"next\""))
}
