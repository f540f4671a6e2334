//! The case that repeats an episode, in the keys of an eval's file. It has no files yet.

use drover_bot::{CRON, WEBHOOK, event_kind};
use drover_connectors::ServiceKind;
use drover_protocol::{Activity, Standing};
use serde_json::{Value, json};

use super::Episode;
use super::mirror::Commits;

pub(super) struct Staging {
    pub table: Value,
    /// For a delivery that a fixture cannot make up.
    pub payload: Option<Value>,
}

impl Staging {
    /// The error says why it cannot be repeated.
    pub(super) fn of(episode: &Episode) -> Result<Self, String> {
        let Episode { activity, payload, service, .. } = episode;
        let mut staging = Self { table: json!({}), payload: None };
        let text = payload["text"].as_str().filter(|text| !text.trim().is_empty());
        let is_forge =
            drover_connectors::service(service).is_some_and(|it| it.kind == ServiceKind::Forge);
        match (service.as_str(), text) {
            _ if is_forge => staging.on_forge(episode)?,
            ("slack", _) => staging.on_slack(activity)?,
            (WEBHOOK, _) => staging.table["delivery"] = json!({"on": WEBHOOK, "text": text}),
            (CRON, _) | ("manual", None) => staging.table["delivery"] = json!({"on": CRON}),
            ("manual" | "session", Some(text)) => staging.table["send"] = text.into(),
            _ => return Err(format!("a delivery of this kind ({service}) cannot be repeated")),
        }
        Ok(staging)
    }

    pub(super) fn in_repository(&mut self, episode: &Episode, commits: &Commits) {
        let url = episode.repo_url.as_deref().unwrap_or_default();
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let name = parts.next().zip(parts.next()).map(|(name, owner)| format!("{owner}/{name}"));
        self.table["repo"] = json!({"name": name, "branch": commits.branch});
    }

    fn on_forge(
        &mut self,
        Episode { activity, payload, event, service, .. }: &Episode,
    ) -> Result<(), String> {
        let on = activity.kinds.first().ok_or("its payload cannot be read")?.as_str();
        let kind = on.split_once('.').map_or(on, |(_, kind)| kind);
        let (author, text) = (activity.actor.as_ref().map(|it| &it.name), &activity.text);
        let fact = |name: &str| activity.facts.get(name).map_or("", String::as_str);
        match &activity.pull_request {
            Some(it) if it.is_from_fork => return Err("its pull request is from a fork".into()),
            Some(it) => {
                self.table["pull_request"] = json!({
                    "number": it.number, "title": it.title, "body": it.body, "author": it.author,
                    "branch": it.head_branch, "labels": activity.labels, "draft": it.is_draft,
                });
            }
            None if kind.starts_with("issue_") => {}
            None => return Err("it is about no pull request or issue that can be read".into()),
        }
        self.table["delivery"] = match kind {
            "pr_opened" | "draft_opened" | "pr_pushed" | "pr_merged" => {
                json!({"on": on, "author": author})
            }
            "pr_comment" => json!({"on": on, "author": author, "text": text}),
            "check_completed" => {
                let check =
                    json!({"name": fact("name"), "conclusion": fact("conclusion"), "log": text});
                self.table["pull_request"]["checks"] = json!([check]);
                json!({"on": on})
            }
            _ if service != "github" => return Err(format!("a fixture cannot make up {on}")),
            _ => {
                if let Some(state) = activity.facts.get("state") {
                    let review = json!({"author": author, "state": state, "body": text});
                    self.table["pull_request"]["reviews"] = json!([review]);
                }
                self.payload = Some(payload.clone());
                json!({"on": "github", "event": event})
            }
        };
        Ok(())
    }

    fn on_slack(&mut self, activity: &Activity) -> Result<(), String> {
        let kinds = ["slack.mention", "slack.direct_message", "slack.message"];
        let on = kinds.into_iter().find(|kind| activity.kinds.iter().any(|it| it == kind));
        let on = on.ok_or("of Slack's events, only a message can be repeated")?;
        let place = activity.place.as_ref().filter(|_| on != "slack.direct_message");
        self.table["slack"] =
            json!({"channel": place.map(|it| it.name.as_ref().unwrap_or(&it.id))});
        let author = activity.actor.as_ref().map(|it| &it.name);
        self.table["delivery"] = json!({"on": on, "author": author, "text": activity.text});
        Ok(())
    }
}

impl Episode {
    /// Why what a bot makes of it now could not be held against what was done then.
    pub(super) fn incomparable(&self) -> Option<String> {
        let Self { activity, conduct, .. } = self;
        let mut events = activity.kinds.iter().filter_map(|kind| event_kind(kind));
        let is_message = events.any(|(_, event)| event.is_message);
        let is_members = activity.actor.as_ref().is_some_and(|it| it.standing == Standing::Member);
        let is_reply = activity.facts.get("in_thread").is_some_and(|it| it == "true");
        let reason = match conduct.outcome.as_str() {
            _ if is_reply => "it is a reply in a thread, whose earlier messages are not stored",
            // In a fixture, everybody is a member.
            "ignored" if is_message && !is_members => "its author is not known to be a member",
            "finished" | "error" | "ignored" => return None,
            "waiting" | "delayed" => "the bot has not finished with it",
            other => return Some(format!("it had no run of its own to the end ({other})")),
        };
        Some(reason.to_owned())
    }
}
