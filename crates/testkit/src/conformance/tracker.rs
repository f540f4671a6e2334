use serde_json::{Value, json};

use super::{Signed, Subject};
use crate::Step;
use crate::trackers::{Tracker, Who};

pub(super) struct Scene(Tracker);

impl Scene {
    pub(super) fn start(service: &str) -> Self {
        let tracker = Tracker::start(service);
        tracker.open(Who::Alice, "The cart is broken", "It adds up wrongly.");
        Self(tracker)
    }
}

impl Subject for Scene {
    fn api_url(&self) -> String {
        self.0.api_url()
    }

    fn settings(&self, api_url: &str) -> String {
        self.0.settings(api_url)
    }

    fn token(&self) -> (&'static str, &'static str) {
        self.0.env()[0]
    }

    fn secret(&self) -> (&'static str, &'static str) {
        self.0.env()[1]
    }

    fn news(&self) -> Signed {
        self.0.comment(1, Who::Alice, "Have a look")
    }

    fn echo(&self) -> Option<Signed> {
        self.0.echo()
    }

    fn crowd(&self) {
        self.0.set_page_size(2);
        for _ in 0..5 {
            self.news();
        }
    }

    fn texts(&self) -> Vec<String> {
        self.0.issue(1).comments.into_iter().map(|comment| comment.text).collect()
    }

    fn bot(&self) -> Value {
        let trigger = json!({ "on": format!("{}.comment", self.0.service()) });
        json!({ "triggers": [trigger], "extra_tools": ["comment_on_issue"] })
    }

    fn say(&self, text: &str) -> Step {
        Step::call("comment_on_issue", json!({ "body": text }))
    }
}
