//! Bitbucket's webhooks, from the objects of its API.

use async_trait::async_trait;
use drover_config::Secret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::repository::values;
use super::wire::Status;
use super::{Bitbucket, HEADERS};
use crate::common::address::encode;
use crate::common::rest::Rest;
use crate::replay::{Replay, Replayer, Unsigned, Wish, last_foreign, new_id};
use crate::{Identity, ServiceError};

#[async_trait]
impl Replayer for Bitbucket {
    fn pulls_path(&self) -> &'static str {
        "/pull-requests/"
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
        let source = self.repository(repo, &Identity::Server)?;
        let (client, path) = (&source.client, format!("/pullrequests/{number}"));
        let (repository, item): (Value, Value) = (client.get("").await?, client.get(&path).await?);
        let by =
            |actor: &Value| json!({"actor": actor, "repository": repository, "pullrequest": item});
        let with = |actor: &Value, key: &str, value: Value| {
            let mut payload = by(actor);
            payload[key] = value;
            payload
        };
        let event = match wish.action {
            _ if !wish.has("pull_request") => None,
            "synchronize" => Some("pullrequest:updated"),
            "closed" if item["state"] == "MERGED" => Some("pullrequest:fulfilled"),
            "closed" => Some("pullrequest:rejected"),
            "labeled" => None,
            _ => Some("pullrequest:created"),
        };
        let mut payloads = Vec::from_iter(event.map(|event| (event, by(&item["author"]))));

        if wish.has("issue_comment") || wish.has("pull_request_review_comment") {
            let mut all: Vec<Value> = values(client, &format!("{path}/comments")).await?;
            all.retain(|comment| comment["deleted"] != true && comment["pending"] != true);
            let (plain, inline): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|it| it["inline"].is_null());
            let new =
                |text| json!({"id": new_id(), "content": {"raw": text}, "user": item["author"]});
            let plain = wish.comment.map(new).or_else(|| last_foreign(plain, "/content/raw"));
            let inline = last_foreign(inline, "/content/raw");
            for (event, comment) in
                [("issue_comment", plain), ("pull_request_review_comment", inline)]
            {
                let comment = comment.filter(|_| wish.has(event));
                let payload = comment.map(|it| with(&it["user"], "comment", it.clone()));
                payloads.extend(payload.map(|it| ("pullrequest:comment_created", it)));
            }
        }
        let judges = item["participants"].as_array().into_iter().flatten();
        let judges = judges.filter(|it| wish.has("pull_request_review") && it["state"].is_string());
        payloads.extend(judges.max_by_key(|it| it["participated_on"].as_str()).map(|it| {
            let (event, key) = match it["state"] == "approved" {
                true => ("pullrequest:approved", "approval"),
                false => ("pullrequest:changes_request_created", "changes_request"),
            };
            (
                event,
                with(&it["user"], key, json!({"user": it["user"], "date": it["participated_on"]})),
            )
        }));
        if wish.has_checks() {
            let head = item["source"]["commit"]["hash"].as_str().unwrap_or_default();
            let path = format!("/commit/{}/statuses", encode(&source.whole(head).await?));
            for mut status in values::<Value>(client, &path).await? {
                if !wish.has_check(Status::deserialize(&status).ok().as_ref().map(Status::name)) {
                    continue;
                }
                if let Some(state) = wish.conclusion_in(["SUCCESSFUL", "STOPPED", "FAILED"]) {
                    status["state"] = state.into();
                }
                let payload = json!({"repository": repository, "commit_status": status});
                payloads.push(("repo:commit_status_updated", payload));
            }
        }
        Ok(Replay { is_open: item["state"] == "OPEN", payloads })
    }

    fn headers(&self, secret: &Secret, webhook: &Unsigned<'_>) -> Vec<(&'static str, String)> {
        webhook.headers(secret, HEADERS)
    }
}
