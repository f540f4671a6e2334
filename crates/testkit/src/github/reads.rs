//! The routes that only read.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::GitHub;
use super::access::Caller;
use super::server::Asked;
use super::state::{Project, State, id_of, merged, text, under, user};

pub(super) enum Found {
    One(Value),
    /// To be paged, and put under this key if there is one.
    List(Option<&'static str>, Vec<Value>),
    /// Where a file can be had with no credential.
    Elsewhere(String),
}

const EVENTS: [&str; 10] = [
    "check_run",
    "issue_comment",
    "issues",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
    "push",
    "status",
    "workflow_run",
];

pub(super) fn get(state: &State, caller: &Caller, asked: &Asked) -> Option<Found> {
    let permissions = json!({
        "actions": "read",
        "checks": "write",
        "contents": "write",
        "issues": "write",
        "metadata": "read",
        "pull_requests": "write",
        "statuses": "read",
    });
    let app = json!({"id": GitHub::APP_ID, "slug": "drover", "permissions": permissions, "events": EVENTS});
    Some(match (caller, &asked.segments()[..]) {
        (Caller::Person(login), ["user"]) => Found::One(user(login)),
        (Caller::App, ["app"]) => Found::One(app),
        (Caller::App, ["app", "hook", "config"]) => Found::One(json!({"url": state.hook_url})),
        (Caller::App, ["app", "hook", "deliveries", rest @ ..]) => deliveries(state, None, rest)?,
        (Caller::App, ["repos", _, _, "installation"]) => {
            state.projects.get(&asked.repo()?)?;
            Found::One(merged(app, json!({"id": 1})))
        }
        (_, ["repos", _, _, rest @ ..]) => {
            let repo = asked.repo().filter(|repo| caller.reaches(state, repo))?;
            in_project(state, &state.projects[&repo], rest, asked)?
        }
        _ => return None,
    })
}

fn in_project(state: &State, project: &Project, path: &[&str], asked: &Asked) -> Option<Found> {
    let list = |items: Vec<Value>| Found::List(None, items);
    let newest_first = |items: &[Value]| items.iter().rev().cloned().collect::<Vec<_>>();
    let directed = |items: &[Value]| match asked.query("direction").as_deref() {
        Some("desc") => list(newest_first(items)),
        _ => list(items.to_vec()),
    };
    let commit = |name: &str| project.heads.get(name).cloned().unwrap_or(name.to_owned());
    Some(match *path {
        [] => Found::One(project.json.clone()),
        ["collaborators", login, "permission"] => {
            Found::One(json!({"permission": state.permission(login), "user": user(login)}))
        }
        ["hooks"] => list(Vec::from_iter(state.hook_url.as_ref().map(
            |url| json!({"id": 1, "active": true, "events": EVENTS, "config": {"url": url}}),
        ))),
        ["hooks", "1", "deliveries", ref rest @ ..] => deliveries(state, Some(project), rest)?,
        ["branches", name] => Found::One(json!({"commit": {"sha": project.heads.get(name)?}})),
        ["contents", ref path @ ..] => {
            let at = asked.query("ref").unwrap_or_else(|| "main".into());
            let content = BASE64_STANDARD.encode(project.bare.file(&at, &path.join("/"))?);
            Found::One(json!({"type": "file", "encoding": "base64", "content": content}))
        }
        ["activity"] => list(newest_first(&project.pushes)),
        ["compare", range] => {
            let (base, head) = range.split_once("...")?;
            Found::One(json!({"files": project.bare.changes(base, head)}))
        }
        ["issues", "comments"] => directed(&project.comments),
        ["issues", "events"] => list(newest_first(&project.issue_events)),
        ["issues", number] => Found::One(project.issue(number.parse().ok()?)?),
        ["issues", number, "comments"] => list(under(&project.comments, number.parse().ok()?)),
        ["pulls"] => list(pulls(project, asked)),
        ["pulls", "comments"] => directed(&project.review_comments),
        ["pulls", number, ref rest @ ..] => in_pull(project, number.parse().ok()?, rest)?,
        ["commits", name, "check-runs"] => {
            let (commit, wanted) = (commit(name), asked.query("check_name"));
            let mut checks = newest_first(&project.checks);
            checks.retain(|check| check["head_sha"] == commit);
            checks.retain(|check| wanted.as_ref().is_none_or(|name| check["name"] == *name));
            Found::List(Some("check_runs"), checks)
        }
        ["commits", name, "statuses"] => {
            let mut statuses = newest_first(&project.statuses);
            statuses.retain(|status| status["sha"] == commit(name));
            list(statuses)
        }
        ["actions", "runs"] => {
            Found::List(Some("workflow_runs"), newest_first(&project.workflow_runs))
        }
        ["actions", "jobs", id, "logs"] => {
            project.logs.get(&id.parse().ok()?)?;
            Found::Elsewhere(format!("{}/logs/{id}", state.url))
        }
        _ => return None,
    })
}

fn in_pull(project: &Project, number: u64, path: &[&str]) -> Option<Found> {
    let pull = project.pull(number)?;
    let mut comments = under(&project.review_comments, number);
    Some(match *path {
        [] => Found::One(pull.clone()),
        ["files"] => {
            let [base, head] = ["base", "head"].map(|side| text(&pull[side]["sha"]));
            Found::List(None, project.bare.changes(base, head))
        }
        ["comments"] => Found::List(None, comments),
        ["reviews"] => Found::List(None, under(&project.reviews, number)),
        ["reviews", id] => Found::One(by_id(&project.reviews, id)?),
        ["reviews", id, "comments"] => {
            let id: u64 = id.parse().ok()?;
            comments.retain(|comment| comment["pull_request_review_id"] == id);
            Found::List(None, comments)
        }
        _ => return None,
    })
}

fn pulls(project: &Project, asked: &Asked) -> Vec<Value> {
    let (state, head) = (asked.query("state").unwrap_or("open".into()), asked.query("head"));
    let branch = head.as_ref().and_then(|head| Some(head.split_once(':')?.1));
    let mut pulls: Vec<_> = project.pulls().cloned().collect();
    pulls.retain(|pull| state == "all" || pull["state"] == state);
    pulls.retain(|pull| {
        branch.is_none_or(|it| pull["head"]["ref"] == it && pull["head"]["repo"] == project.json)
    });
    if asked.query("sort").as_deref() == Some("updated") {
        pulls.sort_by(|a, b| text(&a["updated_at"]).cmp(text(&b["updated_at"])));
    }
    pulls.reverse();
    pulls
}

fn deliveries(state: &State, project: Option<&Project>, path: &[&str]) -> Option<Found> {
    if let [id] = path {
        return by_id(&state.deliveries, id).map(Found::One);
    }
    let listed = state.deliveries.iter().rev().filter(|delivery| {
        project.is_none_or(|project| delivery["request"]["payload"]["repository"] == project.json)
    });
    let without_payload = |delivery: &Value| merged(delivery.clone(), json!({"request": null}));
    Some(Found::List(None, listed.map(without_payload).collect()))
}

fn by_id(items: &[Value], id: &str) -> Option<Value> {
    items.iter().find(|item| id_of(item).to_string() == id).cloned()
}

/// The one query of the GraphQL API that is known here.
pub(super) fn review_threads(state: &State, caller: &Caller, variables: &Value) -> Option<Value> {
    let repo = format!("{}/{}", text(&variables["owner"]), text(&variables["name"]));
    let project = state.projects.get(&repo).filter(|_| caller.reaches(state, &repo))?;
    let all = project.threads(variables["number"].as_u64()?);
    let start = text(&variables["after"]).parse().unwrap_or(0);
    let end = all.len().min(start + state.page_size.unwrap_or(100));
    let info = json!({"hasNextPage": end < all.len(), "endCursor": end.to_string()});
    let threads = json!({"nodes": all.get(start..end)?, "pageInfo": info});
    Some(json!({"data": {"repository": {"pullRequest": {"reviewThreads": threads}}}}))
}
