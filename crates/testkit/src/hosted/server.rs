//! The way of a request: its credential, any trouble that was ordered, and its answer.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde_json::Value;

use super::state::{News, State};
use super::{Shared, people};
use crate::Visit;
use crate::forge::{Reply, http_backend};
use crate::github::{Call, Failure, Kind, Moment};
use crate::http::{Connection, Request};

/// The error is a refusal's status and words.
pub(super) type Outcome = Result<(Reply, Vec<News>), Refusal>;
pub(super) type Refusal = (u16, String);

pub(super) struct Asked {
    pub method: String,
    pub json: Value,
    pub visit: Visit,
    /// Of the path below the API's, each decoded.
    segments: Vec<String>,
    pub query: Vec<(String, String)>,
}

impl Asked {
    fn new(Request { method, path, headers, body }: Request, api: &str) -> Self {
        let (route, query) = path.split_once('?').unwrap_or((&path, ""));
        let decode = |it: &str| form_urlencoded::parse(it.as_bytes()).map(|it| it.0).collect();
        let segments = route.strip_prefix(api).unwrap_or(route).split('/').skip(1).map(decode);
        Self {
            method,
            json: serde_json::from_slice(&body).unwrap_or_default(),
            segments: segments.collect(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            visit: Visit { path, headers, body },
        }
    }

    pub(super) fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.parameter(name)?.parse().ok()
    }

    /// The items of the page that is asked for, and the next one's number and address.
    pub(super) fn page(
        &self,
        state: &State,
        items: Vec<Value>,
        size: usize,
    ) -> (Vec<Value>, Option<(usize, String)>) {
        let (page, size) = (self.number("page").unwrap_or(1), size.min(state.page_size));
        let next = (items.len() > page * size).then(|| {
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(self.query.iter().filter(|it| it.0 != "page"));
            query.append_pair("page", &(page + 1).to_string());
            let route = self.visit.path.split('?').next().unwrap_or_default();
            (page + 1, format!("{}{route}?{}", state.url, query.finish()))
        });
        (items.into_iter().skip((page - 1) * size).take(size).collect(), next)
    }
}

pub(super) fn serve(
    shared: &Arc<Shared>,
    request: Request,
    connection: &Connection,
) -> io::Result<()> {
    let api = shared.dialect.api();
    let asked = Asked::new(request, api);
    let (method, path) = (asked.method.clone(), &asked.visit.path);
    let mut state = shared.lock();
    let is_git = path.starts_with(&format!("/{}", state.repo));
    let authorization = asked.visit.headers.get("authorization");
    let caller = authorization.and_then(|it| people::caller(it));
    let by = caller.and_then(|(by, name)| {
        // Bitbucket's API tokens go with an email address, and with a name of their own for git.
        let is_right = match (name.as_deref(), shared.dialect.name()) {
            (None, _) => !is_git,
            (Some("x-bitbucket-api-token-auth"), "bitbucket") => is_git,
            (Some(name), "bitbucket") if !is_git => name == format!("{by}@example.com"),
            (Some(name), _) => is_git && name == shared.dialect.git_user(),
        };
        is_right.then_some(by)
    });
    let mut failure = state.trouble.take_failure(&format!("{method} {path}"));
    let call = (!is_git).then(|| {
        if let Some((left, doom)) = state.doomed_write.filter(|_| method != "GET") {
            state.doomed_write = left.checked_sub(1).map(|left| (left, doom));
            failure = failure.or((left == 0).then_some(doom));
        }
        let (path, by) = (path.strip_prefix(api).unwrap_or(path).into(), by.map(Into::into));
        state.calls.push(Call { method, path, body: asked.json.clone(), by, status: 0 });
        state.calls.len() - 1
    });
    drop(state);
    let refusal = |status, words| json(status, &shared.dialect.refusal(words));
    let reply = match (failure, by) {
        (Some(Failure::Status(status)), _) => Some(refusal(status, "A test ordered this failure")),
        (Some(Failure::RateLimit(seconds) | Failure::SecondaryLimit(seconds)), _) => {
            Some(with(refusal(429, "Retry later"), "retry-after", seconds))
        }
        _ if is_git && shared.dialect.name() == "gitlab" && !path.contains(".git/") => {
            Some(redirect(301, &path.replacen("/info/", ".git/info/", 1)))
        }
        _ if path.starts_with("/storage/") => Some(stored_log(&shared.lock(), &asked)),
        (_, None) => Some(with(refusal(401, "Unauthorized"), "www-authenticate", "Basic")),
        (lost, Some(by)) => answer(shared, by, &asked, is_git)?.filter(|_| lost.is_none()),
    };
    let Some((status, headers, body)) = reply else { return connection.close() };
    if let Some(index) = call {
        shared.lock().calls[index].status = status;
    }
    connection.send(status, &headers, body.len(), &body)
}

/// `None` hangs up.
fn answer(
    shared: &Arc<Shared>,
    by: &str,
    asked: &Asked,
    is_git: bool,
) -> io::Result<Option<Reply>> {
    let (dialect, is_push) = (shared.dialect, asked.visit.path.ends_with("/git-receive-pack"));
    let kind = if is_push { Some(Kind::Push) } else { dialect.kind(&shared.lock(), asked) };
    let passes = |moment| {
        let barrier = kind.and_then(|kind| shared.lock().trouble.take_barrier(kind, moment));
        barrier.is_none_or(|barrier| barrier.pass())
    };
    if !passes(Moment::Before) {
        return Ok(None);
    }
    let mut state = shared.lock();
    let outcome = match is_git {
        true => Ok((http_backend(&state.root, &asked.visit)?, state.note_pushes())),
        false => dialect.answer(&mut state, by, asked),
    };
    let (reply, news) =
        outcome.unwrap_or_else(|(status, why)| (json(status, &dialect.refusal(&why)), Vec::new()));
    let told: Vec<_> = news.iter().filter_map(|it| dialect.webhook(&state, by, it)).collect();
    state.told.extend(told);
    drop(state);
    Ok(passes(Moment::After).then_some(reply))
}

/// Storage that takes a signed address refuses a second credential.
fn stored_log(state: &State, asked: &Asked) -> Reply {
    let status = state.statuses.iter().find(|it| it.id.to_string() == asked.segments()[1]);
    match status.and_then(|it| it.log.as_ref()) {
        Some(log) if !asked.visit.headers.contains_key("authorization") => plain(log),
        _ => (400, BTreeMap::new(), Vec::new()),
    }
}

pub(super) fn json(status: u16, body: &Value) -> Reply {
    with((status, BTreeMap::new(), body.to_string().into()), "content-type", "application/json")
}

pub(super) fn plain(text: &str) -> Reply {
    with((200, BTreeMap::new(), text.into()), "content-type", "text/plain")
}

pub(super) fn redirect(status: u16, url: &str) -> Reply {
    with((status, BTreeMap::new(), Vec::new()), "location", url)
}

pub(super) fn with(mut reply: Reply, name: &str, value: impl ToString) -> Reply {
    reply.1.insert(name.to_owned(), value.to_string());
    reply
}

pub(super) fn missing() -> Refusal {
    (404, "404 Not found".to_owned())
}

pub(super) fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((400, otherwise.to_owned())) }
}

/// Stricter than GitLab, which passes over what it does not know.
pub(super) fn only(object: &Value, keys: &[&str]) -> Result<(), Refusal> {
    let mut given = object.as_object().into_iter().flat_map(|it| it.keys());
    let extra = given.find(|key| !keys.contains(&key.as_str()));
    extra.map_or(Ok(()), |key| Err((400, format!("{key}: extra keys not allowed"))))
}

/// A text that is required.
pub(super) fn text<'a>(value: &'a Value, name: &str) -> Result<&'a str, Refusal> {
    value.as_str().filter(|it| !it.trim().is_empty()).ok_or((400, format!("{name} is missing")))
}
