use serde_json::{Value, json};

use super::{CHANGED_FILE, Signed, Subject};
use crate::Step;
use crate::hosted::{Hook, Hosted};

pub(super) struct Scene(Hosted);

impl Scene {
    pub(super) fn start(host: fn(&str, &[(&str, &str)]) -> Hosted, repo: &str) -> Self {
        let host = host(repo, &[("README.md", "# Shop\n")]);
        host.push("fix", "alice", &[(CHANGED_FILE, "one\ntwo\n")]);
        host.open_pr("fix", "alice", "Fix the cart");
        Self(host)
    }
}

impl Subject for Scene {
    fn api_url(&self) -> String {
        self.0.api_url()
    }

    fn settings(&self, api_url: &str) -> String {
        self.0.settings().replace(&self.api_url(), api_url)
    }

    fn token(&self) -> (&'static str, &'static str) {
        Hosted::VARIABLES[0]
    }

    fn secret(&self) -> (&'static str, &'static str) {
        Hosted::VARIABLES[1]
    }

    fn signs_bodies(&self) -> bool {
        self.0.service() != "gitlab"
    }

    fn news(&self) -> Signed {
        self.0.comment(1, "alice", "Have a look.").signed()
    }

    fn push(&self) -> Option<Signed> {
        let head = self.0.head("fix")?;
        self.0.push("fix", "alice", &[("after.txt", &head)]).last().map(Hook::signed)
    }

    fn echo(&self) -> Option<Signed> {
        self.0.echoes().last().map(Hook::signed)
    }

    fn crowd(&self) {
        self.0.set_page_size(2);
        for _ in 0..5 {
            self.news();
        }
    }

    fn texts(&self) -> Vec<String> {
        self.0.notes().into_iter().map(|note| note.body).collect()
    }

    fn bot(&self) -> Value {
        let triggers = json!([{"on": format!("{}.pr_comment", self.0.service())}]);
        json!({"repos": [self.0.repo()], "extra_tools": ["comment_on_pr"], "triggers": triggers})
    }

    fn say(&self, text: &str) -> Step {
        Step::call("comment_on_pr", json!({"body": text}))
    }
}
