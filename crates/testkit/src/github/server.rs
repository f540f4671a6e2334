//! The way of a request: its credential, any trouble that was ordered, and its route.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::thread;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::access::{Caller, issue_token};
use super::reads::{self, Found};
use super::state::{Desk, News, Shared, State, text};
use super::writes::Invalid;
use super::{Call, Failure, Hook, Kind, Moment};
use crate::Visit;
use crate::forge::{Reply, http_backend};
use crate::http::{Connection, Request};

pub(super) const API: &str = "/api/v3";
const GRAPHQL: &str = "/api/graphql";

pub(super) struct Asked {
    method: String,
    /// Its path is without the API's prefix.
    visit: Visit,
    json: Value,
    is_api: bool,
}

pub(super) fn serve(
    shared: &Arc<Shared>,
    request: Request,
    connection: &Connection,
) -> io::Result<()> {
    let asked = Asked::new(request);
    let mut state = shared.lock();
    let caller = Caller::of(&state, asked.header("authorization"));
    let call = asked.is_api.then(|| {
        let (method, path) = (asked.method.clone(), asked.visit.path.clone());
        let by = caller.as_ref().map(|caller| caller.login().to_owned());
        state.calls.push(Call { method, path, body: asked.json.clone(), by, status: 0 });
        state.calls.len() - 1
    });
    let outage = (state.trouble.is_down && asked.is_api).then_some(Failure::Status(503));
    let line = format!("{} {}", asked.method, asked.visit.path);
    let failure = outage.or_else(|| state.trouble.take_failure(&line));
    drop(state);
    let reply = match failure {
        None => answer(shared, caller, &asked)?,
        Some(Failure::LostReply) => answer(shared, caller, &asked).map(|_| None)?,
        Some(Failure::Status(status)) => Some(error(status, "A test ordered this failure")),
        Some(Failure::RateLimit(seconds)) => {
            let reset = jiff::Timestamp::now().as_second().unsigned_abs() + seconds;
            let reply = with(error(403, "API rate limit exceeded"), "x-ratelimit-remaining", 0);
            Some(with(reply, "x-ratelimit-reset", reset))
        }
        Some(Failure::SecondaryLimit(seconds)) => Some(with(
            error(429, "You have exceeded a secondary rate limit"),
            "retry-after",
            seconds,
        )),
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
    caller: Option<Caller>,
    asked: &Asked,
) -> io::Result<Option<Reply>> {
    if let ["logs", id] = asked.segments()[..] {
        return Ok(Some(download(&shared.lock(), id, asked)));
    }
    let Some(caller) = caller else {
        return Ok(Some(with(
            error(401, "Bad credentials"),
            "www-authenticate",
            "Basic realm=\"git\"",
        )));
    };
    let mut state = shared.lock();
    let repo = asked.repo().or_else(|| asked.repo_of_thread(&state));
    let repo = repo.filter(|repo| caller.reaches(&state, repo));
    let Some((kind, repo)) = repo.clone().and_then(|repo| Some((asked.kind(&state, &repo)?, repo)))
    else {
        if asked.is_api {
            return Ok(Some(read(&mut state, &caller, asked).unwrap_or(error(404, "Not Found"))));
        }
        let root = state.root.clone();
        drop(state);
        return repo
            .map_or(Ok(error(404, "Not Found")), |_| http_backend(&root, &asked.visit))
            .map(Some);
    };
    drop(state);

    let passes = |moment| {
        let barrier = shared.lock().trouble.take_barrier(kind, moment);
        barrier.is_none_or(|barrier| barrier.pass())
    };
    if !passes(Moment::Before) {
        return Ok(None);
    }
    let mut state = shared.lock();
    let mut desk = Desk { state: &mut state, repo: &repo, by: caller.login() };
    let (reply, news) = if kind == Kind::Push {
        (http_backend(&desk.state.root, &asked.visit)?, desk.note_pushes())
    } else if asked.segments().get(3) == Some(&"check-runs") && matches!(caller, Caller::Person(_))
    {
        return Ok(Some(error(403, "You must authenticate via a GitHub App.")));
    } else {
        match write(&mut desk, asked) {
            Ok((made, news)) => {
                (with_status(if asked.method == "POST" { 201 } else { 200 }, &made), news)
            }
            Err(cause) => {
                let refusal = json!({"message": "Unprocessable Entity", "errors": [cause]});
                return Ok(Some(with_status(422, &refusal)));
            }
        }
    };
    if kind != Kind::Push || !news.is_empty() {
        state.written.push(kind);
    }
    let echoes = state.echoes;
    drop(state);
    if echoes {
        let hooks: Vec<_> = news.into_iter().map(|news| Hook::new(shared, news)).collect();
        thread::spawn(move || hooks.iter().map(Hook::send).collect::<Vec<_>>());
    }
    Ok(passes(Moment::After).then_some(reply))
}

fn read(state: &mut State, caller: &Caller, asked: &Asked) -> Option<Reply> {
    let found = match (asked.method.as_str(), &asked.segments()[..], caller) {
        ("POST", ["graphql"], _) => {
            Found::One(reads::review_threads(state, caller, &asked.json["variables"])?)
        }
        ("POST", ["app", "installations", "1", "access_tokens"], Caller::App) => {
            return Some(with_status(201, &issue_token(state, &asked.json)));
        }
        ("GET", ..) => reads::get(state, caller, asked)?,
        _ => return None,
    };
    let reply = match found {
        Found::One(item) => with_status(200, &item),
        Found::List(key, items) => page(state, asked, key, &items),
        Found::Elsewhere(url) => {
            return Some(with((302, BTreeMap::new(), Vec::new()), "location", url));
        }
    };
    let etag = format!("\"{}\"", hex::encode(Sha256::digest(&reply.2)));
    let is_unchanged = asked.header("if-none-match") == etag;
    Some(with(if is_unchanged { (304, BTreeMap::new(), Vec::new()) } else { reply }, "etag", etag))
}

/// What was made, and the news of it.
fn write(desk: &mut Desk<'_>, asked: &Asked) -> Result<(Value, Vec<News>), Invalid> {
    let number = |text: &str| text.parse::<u64>().map_err(|_| "that is no number");
    let first = |key: &str, news: Vec<News>| (news[0].1[key].clone(), news);
    let (segments, body) = (asked.segments(), &asked.json);
    Ok(match *segments.get(3..).unwrap_or_default() {
        ["issues", issue, "comments"] => {
            first("comment", vec![desk.comment(number(issue)?, &body["body"])?])
        }
        ["pulls"] => {
            let source = desk.project().json.clone();
            first("pull_request", vec![desk.open_pull(body, &source)?])
        }
        ["pulls", pull, "reviews"] => first("review", desk.review(number(pull)?, body)?),
        ["pulls", _, "comments", id, "replies"] => {
            first("comment", desk.reply(number(id)?, &body["body"])?)
        }
        ["pulls", _, "reviews", id, "dismissals"] => (desk.dismiss(id)?, Vec::new()),
        ["pulls", pull, "requested_reviewers"] => {
            (desk.request_reviewers(number(pull)?, body)?, Vec::new())
        }
        ["check-runs"] => first("check_run", vec![desk.check(None, body)?]),
        ["check-runs", id] => first("check_run", vec![desk.check(Some(id), body)?]),
        ["statuses", commit] => {
            let news = desk.status(commit, body)?;
            (news.1.clone(), vec![news])
        }
        _ => {
            let news = desk.resolve(asked.thread().ok_or("there is no such thread")?)?;
            (json!({"data": {"resolveReviewThread": {"thread": {"isResolved": true}}}}), vec![news])
        }
    })
}

fn page(state: &State, asked: &Asked, key: Option<&str>, items: &[Value]) -> Reply {
    let (path, query) = asked.visit.path.split_once('?').unwrap_or((&asked.visit.path, ""));
    let place = match path.rsplit('/').next() {
        Some("deliveries") => "cursor",
        Some("activity") => "after",
        _ => "page",
    };
    let number = |name, usual| asked.query(name).and_then(|it| it.parse().ok()).unwrap_or(usual);
    let size: usize = number("per_page", 30).min(state.page_size.unwrap_or(100));
    let page = number(place, 1);
    let shown = items.chunks(size).nth(page - 1).unwrap_or_default();
    let reply = with_status(200, &key.map_or(json!(shown), |key| json!({key: shown})));
    if items.len() <= page * size {
        return reply;
    }
    let kept: String =
        query.split('&').filter(|it| !it.starts_with(place)).flat_map(|it| [it, "&"]).collect();
    let next = format!("{}{API}{path}?{kept}{place}={}", state.url, page + 1);
    with(reply, "link", format!("<{next}>; rel=\"next\""))
}

/// Logs lie with another company, which must not be sent the token.
fn download(state: &State, id: &str, asked: &Asked) -> Reply {
    let log = state.projects.values().find_map(|project| project.logs.get(&id.parse().ok()?));
    match log.filter(|_| asked.header("authorization").is_empty()) {
        Some(log) => (200, BTreeMap::new(), log.clone().into_bytes()),
        None => error(400, "This address is signed, and takes no credential"),
    }
}

impl Asked {
    fn new(Request { method, path, headers, body }: Request) -> Self {
        let below = path.strip_prefix(API).or((path == GRAPHQL).then_some("/graphql"));
        let (is_api, path) = (below.is_some(), below.unwrap_or(&path).to_owned());
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Self { method, visit: Visit { path, headers, body }, json, is_api }
    }

    pub(super) fn segments(&self) -> Vec<&str> {
        self.visit.path.split('?').next().unwrap_or_default().split('/').skip(1).collect()
    }

    pub(super) fn query(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.visit.path.split_once('?')?.1.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub(super) fn repo(&self) -> Option<String> {
        match (self.is_api, &self.segments()[..]) {
            (true, ["repos", owner, name, ..]) | (false, [owner, name, ..]) => {
                Some(format!("{owner}/{}", name.trim_end_matches(".git")))
            }
            _ => None,
        }
    }

    fn header(&self, name: &str) -> &str {
        self.visit.headers.get(name).map_or("", String::as_str)
    }

    /// The first comment of the thread that a mutation resolves.
    fn thread(&self) -> Option<u64> {
        text(&self.json["variables"]["thread"]).strip_prefix("PRRT_")?.parse().ok()
    }

    fn repo_of_thread(&self, state: &State) -> Option<String> {
        let (first, mut projects) = (self.thread()?, state.projects.iter());
        let found = projects.find(|(_, it)| it.review_comments.iter().any(|it| it["id"] == first));
        found.map(|(name, _)| name.clone())
    }

    /// `None` for a request that writes nothing.
    fn kind(&self, state: &State, repo: &str) -> Option<Kind> {
        let segments = self.segments();
        Some(match (self.method.as_str(), segments.get(3..).unwrap_or_default()) {
            ("POST", []) if segments.last() == Some(&"git-receive-pack") => Kind::Push,
            ("POST", []) if self.thread().is_some() => Kind::Resolution,
            ("POST", ["issues", _, "comments"] | ["pulls", _, "comments", _, "replies"]) => {
                Kind::Comment
            }
            ("POST", ["pulls"]) => Kind::PullRequest,
            ("POST", ["pulls", _, "reviews"]) => Kind::Review,
            ("POST", ["pulls", _, "requested_reviewers"]) => Kind::Reviewers,
            ("PUT", ["pulls", _, "reviews", _, "dismissals"]) => Kind::Dismissal,
            ("POST", ["check-runs"]) => Kind::Check,
            ("PATCH", ["check-runs", _]) => Kind::CheckUpdate,
            ("POST", ["statuses", commit]) => {
                let is_same =
                    |it: &Value| it["sha"] == *commit && it["context"] == self.json["context"];
                if state.projects[repo].statuses.iter().any(is_same) {
                    Kind::CheckUpdate
                } else {
                    Kind::Check
                }
            }
            _ => return None,
        })
    }
}

fn with_status(status: u16, body: &Value) -> Reply {
    with((status, BTreeMap::new(), body.to_string().into()), "content-type", "application/json")
}

fn error(status: u16, message: &str) -> Reply {
    with_status(status, &json!({"message": message}))
}

fn with(mut reply: Reply, header: &str, value: impl ToString) -> Reply {
    reply.1.insert(header.to_owned(), value.to_string());
    reply
}
