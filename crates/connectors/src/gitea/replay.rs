//! Gitea's webhooks, from the objects of its API.

use std::cmp::Reverse;
use std::collections::HashSet;

use async_trait::async_trait;
use drover_config::Secret;
use serde_json::{Value, json};

use super::Gitea;
use super::read::DRAFT_PREFIXES;
use crate::ServiceError;
use crate::common::address::encode;
use crate::common::rest::Rest;
use crate::replay::{Replay, Replayer, Unsigned, Wish, last_foreign, new_id};

#[async_trait]
impl Replayer for Gitea {
    fn pulls_path(&self) -> &'static str {
        "/pulls/"
    }

    fn secret_variable(&self) -> &str {
        &self.site.settings.webhook_secret_env
    }

    async fn replay(
        &self,
        repo: &str,
        number: u64,
        wish: &Wish<'_>,
    ) -> Result<Replay, ServiceError> {
        let (source, path) = (self.own_repo(repo)?, format!("/pulls/{number}"));
        let client = &source.client;
        let (repository, pull): (Value, Value) = (client.get("").await?, client.get(&path).await?);
        let mut payloads =
            Vec::from_iter(wish.has("pull_request").then(|| changed(&pull, wish.action)));
        if wish.has("issue_comment") {
            let all: Vec<Value> = source.whole(&format!("/issues/{number}/comments")).await?;
            let new = wish
                .comment
                .map(|text| json!({"id": new_id(), "body": text, "user": pull["user"]}));
            payloads.extend(new.or_else(|| last_foreign(all, "/body")).map(|it| {
                let payload =
                    json!({"action": "created", "sender": it["user"], "comment": it, "pull_request": pull});
                ("pull_request_comment", payload)
            }));
        }
        // One event tells of a review and of its comments.
        if wish.has("pull_request_review") || wish.has("pull_request_review_comment") {
            let mut all: Vec<Value> = source.counted(&format!("{path}/reviews"), |_| true).await?;
            all.retain(|it| {
                event_of(it).is_some()
                    && (wish.has("pull_request_review") || it["comments_count"] != 0)
            });
            payloads.extend(last_foreign(all, "/body").and_then(|it| reviewed(&pull, &it)));
        }
        if wish.has_checks() {
            let head = pull["head"]["sha"].as_str().unwrap_or_default();
            let mut all: Vec<Value> =
                source.counted(&format!("/commits/{}/statuses", encode(head)), |_| true).await?;
            all.sort_by_key(|status| Reverse(status["id"].as_u64()));
            let mut seen = HashSet::new();
            all.retain(|it| {
                wish.has_check(it["context"].as_str()) && seen.insert(it["context"].to_string())
            });
            payloads.extend(all.iter().map(|it| {
                let wished = wish.conclusion_in(["success", "failure", "failure"]).map(Value::from);
                let payload = json!({
                    "id": it["id"], "sha": head, "context": it["context"],
                    "state": wished.as_ref().unwrap_or(&it["status"]),
                    "description": it["description"], "target_url": it["target_url"],
                });
                ("status", payload)
            }));
        }
        for (_, payload) in &mut payloads {
            payload["repository"] = repository.clone();
        }
        Ok(Replay { is_open: pull["state"] == "open", payloads })
    }

    fn headers(&self, secret: &Secret, webhook: &Unsigned<'_>) -> Vec<(&'static str, String)> {
        webhook.headers(secret, ["X-Gitea-Event-Type", "X-Gitea-Delivery", "X-Hub-Signature-256"])
    }
}

fn changed(pull: &Value, wished: &str) -> (&'static str, Value) {
    let (event, action) = match wished {
        "synchronize" => ("pull_request_sync", "synchronized"),
        "labeled" => ("pull_request_label", "label_updated"),
        "ready_for_review" => ("pull_request", "edited"),
        other => ("pull_request", other),
    };
    let mut payload = json!({"action": action, "pull_request": pull, "sender": pull["user"]});
    if action == "edited" {
        payload["changes"] = json!({"title": {"from": DRAFT_PREFIXES[0]}});
    }
    (event, payload)
}

fn event_of(review: &Value) -> Option<&'static str> {
    match review["state"].as_str()? {
        "APPROVED" => Some("pull_request_review_approved"),
        "REQUEST_CHANGES" => Some("pull_request_review_rejected"),
        "COMMENT" => Some("pull_request_review_comment"),
        _ => None,
    }
}

fn reviewed(pull: &Value, review: &Value) -> Option<(&'static str, Value)> {
    let event = event_of(review)?;
    let mut payload = json!({
        "action": "reviewed", "pull_request": pull, "sender": review["user"],
        "review": {"type": event, "content": review["body"]},
    });
    // Only this tells which review it was.
    payload["pull_request"]["updated_at"] = review["submitted_at"].clone();
    Some((event, payload))
}
