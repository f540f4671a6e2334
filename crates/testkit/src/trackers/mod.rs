//! Stand-ins for Linear, Jira Cloud, Sentry and PagerDuty: the same issues in four dialects.
//!
//! Each refuses what its service would: a wrong login, an unknown route, field or name.

mod jira;
mod linear;
mod pagerduty;
mod sentry;
mod world;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

pub use self::world::{Comment, Issue, Who};
use self::world::{News, World};
use crate::http::{Request, Server};
use crate::webhook::{Signed, sign};

const TOKEN: &str = "lin_api_stand-in-token-4c1f";
const SECRET: &str = "stand-in-webhook-secret-9d2e";
const DIALECTS: [&Dialect; 4] =
    [&linear::DIALECT, &jira::DIALECT, &sentry::DIALECT, &pagerduty::DIALECT];

/// It stops when it is dropped.
pub struct Tracker {
    dialect: &'static Dialect,
    world: Arc<Mutex<World>>,
    server: Server,
}

struct Dialect {
    service: &'static str,
    /// Of the token and of the webhooks' secret.
    variables: [&'static str; 2],
    /// The API's path, and the table's other lines.
    prefix: &'static str,
    settings: &'static str,
    projects: [&'static str; 2],
    /// A new issue has the first of each.
    statuses: &'static [&'static str],
    priorities: &'static [&'static str],
    name: fn(&Issue) -> String,
    answer: fn(&mut World, &Asked<'_>) -> Reply,
    /// How it says that the allowance is spent for 20 seconds.
    limited: fn() -> Reply,
    hook: fn(&World, &News) -> Signed,
}

struct Asked<'a> {
    method: &'a str,
    path: &'a [&'a str],
    query: BTreeMap<String, String>,
    headers: &'a BTreeMap<String, String>,
    body: Value,
}

struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Value,
}

impl Tracker {
    pub const SERVICES: [&str; 4] = ["linear", "jira", "sentry", "pagerduty"];

    pub fn start(service: &str) -> Self {
        let dialect = *DIALECTS.iter().find(|it| it.service == service).expect("a tracker");
        let world = Arc::new(Mutex::new(World::new(dialect)));
        let shared = Arc::clone(&world);
        let server = Server::start(move |request, connection| {
            let Reply { status, headers, body } =
                respond(&mut shared.lock().expect("the tracker"), &request);
            let headers = headers.into_iter().chain([("content-type", "application/json".into())]);
            let headers = headers.map(|(name, value)| (name.to_owned(), value)).collect();
            let body = if status == 204 { String::new() } else { body.to_string() };
            connection.send(status, &headers, body.len(), body)
        });
        Self { dialect, world, server }
    }

    pub fn service(&self) -> &'static str {
        self.dialect.service
    }

    pub fn api_url(&self) -> String {
        format!("http://{}{}", self.server.address(), self.dialect.prefix)
    }

    /// Its table of `config.toml`.
    pub fn settings(&self, api_url: &str) -> String {
        format!("[{}]\napi_url = \"{api_url}\"\n{}\n", self.service(), self.dialect.settings)
    }

    /// The token and the webhooks' secret.
    pub fn env(&self) -> [(&'static str, &'static str); 2] {
        let [token, secret] = self.dialect.variables;
        [(token, TOKEN), (secret, SECRET)]
    }

    /// The usual one, and another.
    pub fn projects(&self) -> [&'static str; 2] {
        self.dialect.projects
    }

    /// In the usual project. Issues are numbered from 1.
    pub fn open(&self, by: Who, title: &str, description: &str) -> Signed {
        self.happen(|world| world.open(by, title, description))
    }

    pub fn comment(&self, issue: usize, by: Who, text: &str) -> Signed {
        self.happen(|world| world.comment(issue, by, text, Value::Null))
    }

    pub fn set_status(&self, issue: usize, by: Who, status: &str) -> Signed {
        self.happen(|world| world.set(issue, by, "status", status))
    }

    /// An alert in Sentry, or an escalation in PagerDuty.
    pub fn alert(&self, issue: usize) -> Signed {
        self.happen(|_| News::Alert(issue))
    }

    /// Only in Linear. The cycle holds every issue.
    pub fn end_cycle(&self) -> Signed {
        self.happen(|_| News::CycleEnded)
    }

    /// To the other project, which renames it where names begin with a project's key.
    pub fn move_away(&self, issue: usize) {
        self.world().issues[issue - 1].project = self.dialect.projects[1];
    }

    /// The webhook about the latest write through the API.
    pub fn echo(&self) -> Option<Signed> {
        let news = self.world().written.clone()?;
        Some(self.happen(|_| news))
    }

    pub fn issue(&self, number: usize) -> Issue {
        self.world().issues[number - 1].clone()
    }

    /// What the API calls it.
    pub fn name(&self, number: usize) -> String {
        (self.dialect.name)(&self.issue(number))
    }

    pub fn set_page_size(&self, size: usize) {
        self.world().page_size = size;
    }

    /// The next request is told, in the service's own way, to wait.
    pub fn limit_next(&self) {
        self.world().is_limited = true;
    }

    /// The body of each request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.world().requests.clone()
    }

    /// As the service would sign it. For Sentry, it is about an `issue`.
    pub fn sign(&self, payload: &Value) -> Signed {
        let headers = self.happen(|_| News::Opened(1)).headers;
        let body = payload.to_string().into_bytes();
        let resigned = headers.into_iter().map(|(name, value)| match name.contains("signature") {
            true => (name, format!("{}{}", &value[..value.len() - 64], sign(SECRET, &body))),
            false => (name, value),
        });
        Signed::new(resigned.collect::<Vec<_>>(), body)
    }

    fn happen(&self, what: impl FnOnce(&mut World) -> News) -> Signed {
        let mut world = self.world();
        let news = what(&mut world);
        world.serial += 1;
        (self.dialect.hook)(&world, &news)
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().expect("the tracker")
    }
}

fn respond(world: &mut World, request: &Request) -> Reply {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    world.requests.push(body.clone());
    if std::mem::take(&mut world.is_limited) {
        return (world.dialect.limited)();
    }
    let is_json = request.headers.get("content-type").is_some_and(|it| it == "application/json");
    if !request.body.is_empty() && !is_json {
        return Reply::of(415, Value::Null);
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let Some(path) = path.strip_prefix(world.dialect.prefix).and_then(|it| it.strip_prefix('/'))
    else {
        return Reply::of(404, Value::Null);
    };
    let path: Vec<_> = path.split('/').collect();
    let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let asked =
        Asked { method: &request.method, path: &path, query, headers: &request.headers, body };
    (world.dialect.answer)(world, &asked)
}

impl Asked<'_> {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }
}

impl Reply {
    fn of(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }
}

/// `headers` are given the body's signature.
fn signed<const N: usize>(
    payload: &Value,
    headers: impl FnOnce(String) -> [(&'static str, String); N],
) -> Signed {
    let body = payload.to_string().into_bytes();
    let headers = headers(sign(SECRET, &body)).into_iter();
    Signed::new(headers.chain([("content-type", "application/json".into())]), body)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn has_only(object: &Value, keys: &[&str]) -> bool {
    object.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
}
