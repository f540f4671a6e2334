use serde_json::{Value, json};

use super::{CHANGED_FILE, Signed, Subject};
use crate::Step;
use crate::github::{GitHub, Hook, Repo};

pub(super) struct Scene {
    hub: GitHub,
    repo: Repo,
}

impl Scene {
    pub(super) fn start() -> Self {
        let hub = GitHub::start();
        let repo = hub.repo("acme/shop", &[("README.md", "# Shop\n")]);
        repo.push("fix", "alice", &[(CHANGED_FILE, "one\ntwo\n")]);
        repo.open_pr("fix", "alice", "Fix the cart");
        Self { hub, repo }
    }
}

impl Subject for Scene {
    fn api_url(&self) -> String {
        self.hub.url("/api/v3")
    }

    fn settings(&self, api_url: &str) -> String {
        self.hub.settings().replace(&self.api_url(), api_url) + "catch_up = \"never\"\n"
    }

    fn token(&self) -> (&'static str, &'static str) {
        GitHub::VARIABLES[0]
    }

    fn secret(&self) -> (&'static str, &'static str) {
        GitHub::VARIABLES[1]
    }

    fn news(&self) -> Signed {
        signed(&self.repo.comment(1, "alice", "Have a look."))
    }

    fn push(&self) -> Option<Signed> {
        let head = self.repo.head("fix")?;
        Some(signed(&self.repo.push("fix", "alice", &[("after.txt", &head)])))
    }

    fn echo(&self) -> Option<Signed> {
        let mut comments = self.repo.comments(1).into_iter();
        let ours = comments.rfind(|it| it["user"]["login"] == GitHub::TOKEN_USER)?;
        let mut hook = self.repo.comment(1, "alice", "Only its webhook is wanted.");
        (hook.payload["sender"], hook.payload["comment"]) = (ours["user"].clone(), ours);
        Some(signed(&hook))
    }

    fn crowd(&self) {
        self.hub.set_page_size(2);
        for _ in 0..5 {
            self.news();
        }
    }

    fn texts(&self) -> Vec<String> {
        let all = [self.repo.comments(1), self.repo.reviews(1), self.repo.review_comments(1)];
        all.iter().flatten().filter_map(|it| it["body"].as_str()).map(str::to_owned).collect()
    }

    fn bot(&self) -> Value {
        let triggers = json!([{"on": "github.pr_comment"}]);
        json!({"repos": ["acme/shop"], "extra_tools": ["comment_on_pr"], "triggers": triggers})
    }

    fn say(&self, text: &str) -> Step {
        Step::call("comment_on_pr", json!({"body": text}))
    }
}

fn signed(hook: &Hook) -> Signed {
    Signed::new(hook.headers(), hook.body())
}
