//! A pull request, in words that all forges share.

use drover_connectors::{ChangedFile, Forge};
use drover_protocol::{Effect, Finding, Topic, TopicKind, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Envoy, EnvoyError, Written, patiently, refused};
use crate::folders::name_for;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullCall {
    forge: String,
    repo: String,
    number: u64,
    /// An issue can be commented on.
    #[serde(default)]
    is_issue: bool,
    #[serde(flatten)]
    action: Action,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "action", rename_all = "camelCase")]
enum Action {
    Get,
    Files,
    Comment {
        body: String,
    },
    Review {
        commit: Option<String>,
        #[serde(default)]
        verdict: Verdict,
        body: String,
        #[serde(default)]
        findings: Vec<NewFinding>,
    },
    RequestReviewers {
        reviewers: Vec<String>,
    },
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct NewFinding {
    pub path: String,
    pub start_line: Option<u64>,
    pub line: u64,
    #[serde(default)]
    pub on_old_side: bool,
    pub body: String,
}

impl Envoy {
    pub async fn pull(&self, call: PullCall) -> Result<Value, EnvoyError> {
        let repo = self.repository_named(&call.forge, &call.repo).await?;
        let kind = if call.is_issue { TopicKind::Issue } else { TopicKind::PullRequest };
        let topic = self.topic_at(repo.service, &repo.name, kind, &call.number.to_string());
        // Of what was asked for: the head that a review falls back on may move between two tries.
        let key = self.keys.next(&json!([topic, call.action]));
        let forge = self.forge(repo.service)?;
        let effect = match call.action {
            Action::Get => return Ok(json!(patiently(|| forge.pull_request(&topic)).await?)),
            Action::Files => {
                let files = patiently(|| forge.changed_files(&topic)).await?;
                return Ok(files.into_iter().map(shown).collect());
            }
            Action::Comment { body } => Effect::Comment { topic, body, reply_to: None },
            Action::Review { commit, verdict, body, findings } => {
                self.review_of(topic, commit, verdict, body, findings).await?
            }
            Action::RequestReviewers { reviewers } => Effect::RequestReviewers { topic, reviewers },
        };
        match self.write(&key, effect).await? {
            Written::Made(landed) => {
                let id = landed.id.parse::<u64>().unwrap_or_default();
                Ok(json!({"id": id, "url": landed.url.unwrap_or_default()}))
            }
            Written::Delayed => Ok(json!({"id": 0, "url": "", "queued": true})),
            Written::Rejected(cause) => Err(refused(cause)),
        }
    }

    /// The one that woke the bot, if it is that: issues and pull requests may share their routes.
    pub(super) fn topic_at(&self, forge: &str, repo: &str, kind: TopicKind, number: &str) -> Topic {
        let own = self.topic.clone().filter(|it| {
            it.service == forge && it.place.eq_ignore_ascii_case(repo) && it.id == number
        });
        own.unwrap_or(Topic { service: forge.into(), kind, place: repo.into(), id: number.into() })
    }

    /// With no `commit`, of the head.
    pub(super) async fn review_of(
        &self,
        topic: Topic,
        commit: Option<String>,
        verdict: Verdict,
        body: String,
        findings: Vec<NewFinding>,
    ) -> Result<Effect, EnvoyError> {
        let forge = self.forge(&topic.service)?;
        let commit = match commit {
            Some(commit) => commit,
            None => patiently(|| forge.pull_request(&topic)).await?.head_commit,
        };
        let findings = findings.into_iter().map(finding).collect();
        Ok(Effect::Review { topic, commit, verdict, body, findings })
    }

    fn forge(&self, service: &str) -> Result<&dyn Forge, EnvoyError> {
        self.connector(service)?.forge().ok_or_else(|| refused(format!("{service} is not a forge")))
    }
}

fn shown(ChangedFile { path, previous_path, patch }: ChangedFile) -> Value {
    json!({"path": path, "previousPath": previous_path, "patch": patch})
}

fn finding(NewFinding { path, start_line, line, on_old_side, body }: NewFinding) -> Finding {
    let fingerprint = format!("{:.24}", name_for(format!("{path}\n{body}").as_bytes()));
    Finding { path, start_line, line, on_old_side, body, fingerprint }
}
