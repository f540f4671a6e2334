//! What the stand-in remembers, kept in the shapes that the API gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::access::AppToken;
use super::git::Bare;
use super::trouble::{Kind, Trouble};
use super::{Call, server};

/// The name of a webhook's event, and its payload.
pub(super) type News = (&'static str, Value);

#[derive(Default)]
pub(super) struct Shared(Mutex<State>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the stand-in has not panicked")
    }
}

#[derive(Default)]
pub(super) struct State {
    pub url: String,
    pub root: PathBuf,
    pub projects: BTreeMap<String, Project>,
    pub permissions: BTreeMap<String, String>,
    pub tokens: Vec<AppToken>,
    pub token_life: Option<Duration>,
    pub page_size: Option<usize>,
    pub hook_url: Option<String>,
    pub echoes: bool,
    pub deliveries: Vec<Value>,
    pub trouble: Trouble,
    pub calls: Vec<Call>,
    pub written: Vec<Kind>,
    last_id: u64,
}

/// Lists are oldest first.
pub(super) struct Project {
    pub bare: Bare,
    pub json: Value,
    /// As they were when news of them was last made.
    pub heads: BTreeMap<String, String>,
    /// Pull requests too: they have a `head`.
    pub issues: Vec<Value>,
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub review_comments: Vec<Value>,
    /// The first comments of the threads that are resolved.
    pub resolved: BTreeSet<u64>,
    pub issue_events: Vec<Value>,
    pub pushes: Vec<Value>,
    pub checks: Vec<Value>,
    pub statuses: Vec<Value>,
    pub workflow_runs: Vec<Value>,
    pub logs: BTreeMap<u64, String>,
}

/// One account at work in one project.
pub(super) struct Desk<'a> {
    pub state: &'a mut State,
    pub repo: &'a str,
    pub by: &'a str,
}

impl State {
    /// Too large for 32 bits, as GitHub's are.
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        5_000_000_000 + self.last_id
    }

    pub(super) fn permission(&self, login: &str) -> &str {
        self.permissions.get(login).map_or("write", String::as_str)
    }
}

impl Project {
    pub(super) fn create(state: &State, name: &str, files: &[(&str, &str)]) -> Self {
        let bare = Bare::create(state.root.join(format!("{name}.git")));
        bare.commit(
            "main",
            &[],
            "founder",
            files.iter().map(|(path, text)| (*path, Some((*text).into()))),
        );
        let json = json!({
            "id": state.projects.len() + 1,
            "full_name": name,
            "default_branch": "main",
            "url": format!("{}{}/repos/{name}", state.url, server::API),
            "html_url": format!("{}/{name}", state.url),
            "permissions": {"pull": true, "push": true},
        });
        Self {
            heads: bare.heads(),
            bare,
            json,
            issues: Vec::new(),
            comments: Vec::new(),
            reviews: Vec::new(),
            review_comments: Vec::new(),
            resolved: BTreeSet::new(),
            issue_events: Vec::new(),
            pushes: Vec::new(),
            checks: Vec::new(),
            statuses: Vec::new(),
            workflow_runs: Vec::new(),
            logs: BTreeMap::new(),
        }
    }

    pub(super) fn pulls(&self) -> impl Iterator<Item = &Value> {
        self.issues.iter().filter(|issue| issue["head"].is_object())
    }

    pub(super) fn pull(&self, number: u64) -> Option<&Value> {
        self.pulls().find(|pull| pull["number"] == number)
    }

    pub(super) fn open_pull_from(&self, branch: &str) -> Option<&Value> {
        self.pulls().find(|pull| pull["state"] == "open" && pull["head"]["ref"] == branch)
    }

    pub(super) fn issue(&self, number: u64) -> Option<Value> {
        let mut issue = self.issues.iter().find(|issue| issue["number"] == number)?.clone();
        let fields = issue.as_object_mut()?;
        if fields.remove("head").and(fields.remove("base")).is_some() {
            issue["pull_request"] = json!({"html_url": issue["html_url"]});
        }
        Some(issue)
    }

    pub(super) fn threads(&self, number: u64) -> Vec<Value> {
        let firsts = under(&self.review_comments, number).into_iter();
        let thread = |first: Value| {
            json!({
                "id": format!("PRRT_{}", first["id"]),
                "isResolved": self.resolved.contains(&id_of(&first)),
                "path": first["path"],
                "line": first["line"],
                "comments": {"nodes": [{"fullDatabaseId": first["id"].to_string()}]},
            })
        };
        firsts.filter(|comment| comment["in_reply_to_id"].is_null()).map(thread).collect()
    }
}

impl Desk<'_> {
    pub(super) fn project(&mut self) -> &mut Project {
        self.state.projects.get_mut(self.repo).expect("a repository")
    }

    /// The issue or pull request, noted as changed.
    pub(super) fn touch(&mut self, number: u64) -> &mut Value {
        let mut issues = self.project().issues.iter_mut();
        let issue = issues.find(|issue| issue["number"] == number).expect("an issue");
        issue["updated_at"] = now();
        issue
    }

    /// `fields`, and those that all that people write has.
    pub(super) fn authored(&mut self, number: u64, fields: Value) -> Value {
        let (id, project) = (self.state.next_id(), self.project().json.clone());
        let may_write = matches!(self.state.permission(self.by), "write" | "admin");
        let (api, page) = (text(&project["url"]), text(&project["html_url"]));
        let common = json!({
            "id": id,
            "user": user(self.by),
            "author_association": if may_write { "COLLABORATOR" } else { "NONE" },
            "issue_url": format!("{api}/issues/{number}"),
            "pull_request_url": format!("{api}/pulls/{number}"),
            "html_url": format!("{page}/issues/{number}#{id}"),
            "created_at": now(),
            "updated_at": now(),
        });
        merged(common, fields)
    }

    pub(super) fn news(&mut self, event: &'static str, fields: Value) -> News {
        (event, merged(fields, json!({"repository": self.project().json, "sender": user(self.by)})))
    }
}

/// Those of `items` that belong to an issue or a pull request.
pub(super) fn under(items: &[Value], number: u64) -> Vec<Value> {
    items.iter().filter(|item| number_of(item) == number).cloned().collect()
}

pub(super) fn number_of(item: &Value) -> u64 {
    text(&item["issue_url"]).rsplit('/').next().and_then(|it| it.parse().ok()).expect("a number")
}

pub(super) fn id_of(item: &Value) -> u64 {
    item["id"].as_u64().expect("an id")
}

pub(super) fn user(login: &str) -> Value {
    let id = login.bytes().fold(7_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
    json!({"login": login, "id": id, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

pub(super) fn now() -> Value {
    json!(format!("{:.0}", Timestamp::now()))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
