//! GitHub's webhooks, from the objects of its API.

use async_trait::async_trait;
use drover_config::Secret;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::GitHub;
use super::client::Client;
use crate::ServiceError;
use crate::common::address::encode;
use crate::common::rest::{Listing, Rest};
use crate::replay::{EVENTS, Replay, Replayer, Unsigned, Wish, last_foreign, new_id};

#[async_trait]
impl Replayer for GitHub {
    fn pulls_path(&self) -> &'static str {
        "/pull/"
    }

    fn secret_variable(&self) -> &str {
        self.settings().webhook_secret_env.as_deref().unwrap_or("GITHUB_WEBHOOK_SECRET")
    }

    async fn replay(
        &self,
        repo: &str,
        number: u64,
        wish: &Wish<'_>,
    ) -> Result<Replay, ServiceError> {
        let client = self.client_in(repo)?;
        let repository: Value = client.get("").await?;
        let pull: Value = client.get(&format!("/pulls/{number}")).await?;
        let source = Source { client, number, repository: &repository, pull: &pull, wish };
        let mut payloads = Vec::new();
        for event in EVENTS.into_iter().filter(|event| wish.events.contains(event)) {
            for mut payload in source.payloads(event).await? {
                payload["repository"] = repository.clone();
                if payload["sender"].is_null() {
                    payload["sender"] = pull["user"].clone();
                }
                payloads.push((event, payload));
            }
        }
        Ok(Replay { is_open: pull["state"] == "open", payloads })
    }

    fn headers(&self, secret: &Secret, webhook: &Unsigned<'_>) -> Vec<(&'static str, String)> {
        webhook.headers(secret, ["X-GitHub-Event", "X-GitHub-Delivery", "X-Hub-Signature-256"])
    }
}

struct Source<'a> {
    client: Client<'a>,
    number: u64,
    repository: &'a Value,
    pull: &'a Value,
    wish: &'a Wish<'a>,
}

impl Source<'_> {
    async fn payloads(&self, event: &str) -> Result<Vec<Value>, ServiceError> {
        let Self { number, pull, .. } = self;
        let head = encode(pull["head"]["sha"].as_str().unwrap_or_default());
        let post = |action: &str, key: &str, post: Value| json!({"action": action, "sender": post["user"], key: post, "pull_request": pull});
        let ended = |run: Value| json!({"action": "completed", event: run});
        Ok(match event {
            "pull_request" => vec![self.pull_request()],
            "issue_comment" => {
                let mut issue = (*pull).clone();
                issue["pull_request"] = json!({"url": pull["url"], "html_url": pull["html_url"]});
                let last = self.last(&format!("/issues/{number}/comments")).await?;
                let comment = self.wish.comment.map(|text| self.new_comment(text)).or(last);
                let payload = |it: Value| json!({"action": "created", "issue": issue, "sender": it["user"], "comment": it});
                comment.map(payload).into_iter().collect()
            }
            "pull_request_review" => {
                let review = self.last(&format!("/pulls/{number}/reviews")).await?;
                let review = review.map(|mut review| {
                    // The API writes it in capitals, and a webhook does not.
                    review["state"] = review["state"].as_str().map(str::to_lowercase).into();
                    post("submitted", "review", review)
                });
                review.into_iter().collect()
            }
            "pull_request_review_comment" => {
                let comment = self.last(&format!("/pulls/{number}/comments")).await?;
                comment.map(|it| post("created", "comment", it)).into_iter().collect()
            }
            "check_run" => {
                let path = format!("/commits/{head}/check-runs");
                self.runs(Listing(&path, Some("check_runs"))).await?.map(ended).collect()
            }
            "workflow_run" => {
                let path = format!("/actions/runs?head_sha={head}");
                self.runs(Listing(&path, Some("workflow_runs"))).await?.map(ended).collect()
            }
            _ => self.statuses(&head).await?,
        })
    }

    fn pull_request(&self) -> Value {
        let (pull, action) = (self.pull, self.wish.action);
        let mut payload = json!({"action": action, "number": self.number, "pull_request": pull});
        match action {
            "synchronize" => {
                payload["before"] = pull["base"]["sha"].clone();
                payload["after"] = pull["head"]["sha"].clone();
            }
            "labeled" => payload["label"] = pull["labels"][0].clone(),
            _ => {}
        }
        payload
    }

    async fn last(&self, path: &str) -> Result<Option<Value>, ServiceError> {
        Ok(last_foreign(self.client.list::<Value>(path).await?, "/body"))
    }

    /// By the pull request's author.
    fn new_comment(&self, text: &str) -> Value {
        json!({
            "id": new_id(), "body": text, "user": self.pull["user"],
            "created_at": Timestamp::now(),
            "author_association": self.pull["author_association"], "html_url": self.pull["html_url"],
        })
    }

    async fn runs(
        &self,
        listing: Listing<'_>,
    ) -> Result<impl Iterator<Item = Value>, ServiceError> {
        let mut runs: Vec<Value> = self.client.list_while(listing, &mut None, |_| true).await?;
        runs.retain(|run| {
            run["status"] == "completed" && self.wish.has_check(run["name"].as_str())
        });
        for run in &mut runs {
            if let Some(conclusion) = self.wish.conclusion {
                run["conclusion"] = conclusion.into();
            }
            // The API leaves these out, or empties them once the pull request is closed.
            let branch = &self.pull["head"]["ref"];
            if run.get("head_branch").is_none() {
                run["check_suite"] = json!({"id": run["check_suite"]["id"], "head_branch": branch});
            }
            let base =
                json!({"ref": self.pull["base"]["ref"], "repo": {"id": self.repository["id"]}});
            run["pull_requests"] = json!([{"number": self.number, "base": base}]);
        }
        Ok(runs.into_iter())
    }

    /// The newest of each name.
    async fn statuses(&self, head: &str) -> Result<Vec<Value>, ServiceError> {
        let mut statuses: Vec<Value> =
            self.client.list(&format!("/commits/{head}/statuses")).await?;
        let mut seen = std::collections::HashSet::new();
        statuses.retain(|it| {
            self.wish.has_check(it["context"].as_str()) && seen.insert(it["context"].to_string())
        });
        for status in &mut statuses {
            if let Some(conclusion) = self.wish.conclusion {
                status["state"] = conclusion.into();
            }
            status["sha"] = head.into();
            status["branches"] =
                json!([{"name": self.pull["head"]["ref"], "commit": {"sha": head}}]);
        }
        Ok(statuses)
    }
}
