//! GitLab's webhooks, from the objects of its API.

use async_trait::async_trait;
use drover_config::Secret;
use serde_json::{Value, json};

use super::{GitLab, webhook};
use crate::ServiceError;
use crate::common::address::encode;
use crate::common::rest::Rest;
use crate::common::token::Client;
use crate::replay::{Replay, Replayer, Unsigned, Wish, last_foreign, new_id};

#[async_trait]
impl Replayer for GitLab {
    fn pulls_path(&self) -> &'static str {
        "/-/merge_requests/"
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
        let (client, path) = (self.project(repo)?, format!("/merge_requests/{number}"));
        let (project, mut item): (Value, Value) = (client.get("").await?, client.get(&path).await?);
        let labels = item["labels"].as_array().into_iter().flatten();
        item["labels"] = labels.map(|title| json!({"title": title})).collect();
        item["last_commit"] = json!({"id": item["sha"]});
        item["url"] = item["web_url"].clone();

        let mut payloads =
            Vec::from_iter(wish.has("pull_request").then(|| changed(&item, wish.action)));
        if wish.has("issue_comment") || wish.has("pull_request_review_comment") {
            payloads.extend(comments(&client, &path, &item, wish).await?);
        }
        if wish.has("pull_request_review") {
            let approvals: Value = client.get(&format!("{path}/approvals")).await?;
            let last = approvals["approved_by"].as_array().and_then(|all| all.last());
            payloads.extend(last.map(|approval| acted(&item, "approved", &approval["user"])));
        }
        if wish.has_checks() {
            payloads.extend(jobs(&client, &item, wish).await?);
        }
        for (_, payload) in &mut payloads {
            payload["project"] = project.clone();
        }
        Ok(Replay { is_open: item["state"] == "opened", payloads })
    }

    fn headers(&self, secret: &Secret, unsigned: &Unsigned<'_>) -> Vec<(&'static str, String)> {
        webhook::headers(secret, unsigned)
    }
}

type Made = (&'static str, Value);

fn acted(item: &Value, action: &str, user: &Value) -> Made {
    let mut payload =
        json!({"object_kind": "merge_request", "user": user, "object_attributes": item});
    payload["object_attributes"]["action"] = action.into();
    ("Merge Request Hook", payload)
}

fn changed(item: &Value, action: &str) -> Made {
    let word = match action {
        "opened" => "open",
        "reopened" => "reopen",
        "closed" if item["state"] == "merged" => "merge",
        "closed" => "close",
        _ => "update",
    };
    let (event, mut payload) = acted(item, word, &item["author"]);
    match action {
        "synchronize" => {
            payload["object_attributes"]["oldrev"] = item["diff_refs"]["base_sha"].clone()
        }
        "labeled" => {
            payload["changes"]["labels"] = json!({"previous": [], "current": item["labels"]})
        }
        "ready_for_review" => {
            payload["changes"]["draft"] = json!({"previous": true, "current": false})
        }
        _ => {}
    }
    (event, payload)
}

async fn comments(
    client: &Client<'_>,
    path: &str,
    item: &Value,
    wish: &Wish<'_>,
) -> Result<Vec<Made>, ServiceError> {
    let mut notes = Vec::new();
    for discussion in client.list::<Value>(&format!("{path}/discussions")).await? {
        for mut note in discussion["notes"].as_array().into_iter().flatten().cloned() {
            note["discussion_id"] = discussion["id"].clone();
            notes.extend((note["system"] != true && note["internal"] != true).then_some(note));
        }
    }
    notes.sort_by_key(|note| note["id"].as_u64());
    let (inline, plain): (Vec<_>, Vec<_>) =
        notes.into_iter().partition(|it| it["type"] == "DiffNote");
    let new =
        wish.comment.map(|text| json!({"id": new_id(), "body": text, "author": item["author"]}));
    let plain = new.or_else(|| last_foreign(plain, "/body")).filter(|_| wish.has("issue_comment"));
    let inline = last_foreign(inline, "/body").filter(|_| wish.has("pull_request_review_comment"));
    let made = |note: Value| {
        let attributes = json!({
            "id": note["id"], "note": note["body"], "noteable_type": "MergeRequest", "action": "create",
            "type": note["type"], "position": note["position"], "discussion_id": note["discussion_id"],
        });
        let payload = json!({
            "object_kind": "note", "user": note["author"], "object_attributes": attributes,
            "merge_request": item,
        });
        ("Note Hook", payload)
    };
    Ok(plain.into_iter().chain(inline).map(made).collect())
}

/// An outside status is told as a job, since only that event says how it has ended.
async fn jobs(
    client: &Client<'_>,
    item: &Value,
    wish: &Wish<'_>,
) -> Result<Vec<Made>, ServiceError> {
    let head = item["sha"].as_str().unwrap_or_default();
    let path = format!("/repository/commits/{}/statuses", encode(head));
    let mut statuses: Vec<Value> = client.list(&path).await?;
    statuses.retain(|status| wish.has_check(status["name"].as_str()));
    let made = |status: Value| {
        let wished = wish.conclusion_in(["success", "canceled", "failed"]).map(Value::from);
        let payload = json!({
            "object_kind": "build", "ref": format!("refs/merge-requests/{}/head", item["iid"]),
            "sha": head, "build_id": status["id"], "build_name": status["name"],
            "build_status": wished.as_ref().unwrap_or(&status["status"]),
            "build_allow_failure": status["allow_failure"],
        });
        ("Job Hook", payload)
    };
    Ok(statuses.into_iter().map(made).collect())
}
