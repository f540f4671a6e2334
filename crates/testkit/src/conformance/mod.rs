//! What the suite that every connector passes needs of a service's stand-in.

mod gateway;
mod github;
mod hosted;
mod slack;
mod tracker;

use std::io::{self, Write};
use std::net::TcpStream;

use serde_json::Value;

pub use self::gateway::{Fault, Gateway};
use crate::Step;
use crate::hosted::Hosted;

/// The file of a forge's pull request. Its diff adds or changes lines 1 and 2.
pub const CHANGED_FILE: &str = "cart.rs";

/// Starts the stand-in of the service with that name, if it is enrolled.
pub fn subject(service: &str) -> Option<Box<dyn Subject>> {
    Some(match service {
        "github" => Box::new(github::Scene::start()),
        "gitlab" => Box::new(hosted::Scene::start(Hosted::gitlab, "acme/retail/shop")),
        "bitbucket" => Box::new(hosted::Scene::start(Hosted::bitbucket, "acme/shop")),
        "gitea" => Box::new(hosted::Scene::start(Hosted::gitea, "acme/shop")),
        "slack" => Box::new(slack::Scene::start()),
        "linear" | "jira" | "sentry" | "pagerduty" => Box::new(tracker::Scene::start(service)),
        _ => return None,
    })
}

/// A running stand-in with one topic: an open pull request, a thread, an issue or an incident.
/// It refuses any token but its own, as the service would.
pub trait Subject {
    /// As `http://127.0.0.1:PORT`, with any path. The suite puts a [`Gateway`] before it.
    fn api_url(&self) -> String;

    /// The service's table of `config.toml`, with this address for the API.
    fn settings(&self, api_url: &str) -> String;

    /// The variable that holds the API's token, and its value.
    fn token(&self) -> (&'static str, &'static str);

    /// The same, for what webhooks are checked with.
    fn secret(&self) -> (&'static str, &'static str);

    /// False where a webhook carries only the secret itself.
    fn signs_bodies(&self) -> bool {
        true
    }

    /// A member does something in the topic that wakes [`Self::bot`]: a comment, if that is an
    /// event. Each call is another such thing.
    fn news(&self) -> Signed;

    /// Only for a forge: a member pushes to the pull request.
    fn push(&self) -> Option<Signed> {
        None
    }

    /// The webhook about the latest comment that was made through the API. `None` where the
    /// service sends none.
    fn echo(&self) -> Option<Signed>;

    /// From now on a page holds two items. A member adds five comments to the topic.
    fn crowd(&self);

    /// The text of every comment, review and inline comment that people can see in the topic.
    fn texts(&self) -> Vec<String>;

    /// A bot's definition, without its name and instructions.
    fn bot(&self) -> Value;

    /// The step by which that bot says `text` in the topic.
    fn say(&self, text: &str) -> Step;
}

/// A webhook as the service sends it.
#[derive(Clone, Debug)]
pub struct Signed {
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Signed {
    pub fn new(
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        body: Vec<u8>,
    ) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { headers: headers.collect(), body }
    }

    /// Posts it to the whole address of a webhook. Returns the status, or zero if none came.
    pub fn send(&self, url: &str) -> u16 {
        let (host, path) = host_and_path(url);
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let sent = send(host, "POST", path, headers, &self.body);
        sent.and_then(|stream| gateway::read_reply(&stream)).map_or(0, |(status, ..)| status)
    }
}

fn host_and_path(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").expect("a plain address");
    rest.split_at(rest.find('/').unwrap_or(rest.len()))
}

fn send<'a>(
    host: &str,
    method: &str,
    path: &str,
    headers: impl Iterator<Item = (&'a str, &'a str)>,
    body: &[u8],
) -> io::Result<TcpStream> {
    let headers: String = headers
        .filter(|(name, _)| !matches!(*name, "host" | "content-length"))
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let length = body.len();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}content-length: {length}\r\n\r\n"
    );
    let mut stream = TcpStream::connect(host)?;
    stream.write_all(&[head.as_bytes(), body].concat())?;
    Ok(stream)
}
