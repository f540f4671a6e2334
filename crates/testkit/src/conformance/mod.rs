//! What the suite that every connector passes needs of a service's stand-in.

mod gateway;
mod github;
mod hosted;
mod slack;
mod tracker;

use serde_json::Value;

pub use self::gateway::{Fault, Gateway};
use crate::Step;
use crate::hosted::Hosted;
pub use crate::webhook::Signed;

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
