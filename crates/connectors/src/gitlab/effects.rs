//! Each effect's write, beside the search for an earlier try at it.

use drover_protocol::{Effect, Landed};
use http::Method;
use serde_json::{Value, json};

use super::checks::Check;
use super::quick_actions::defused;
use super::wire::{Item, Project};
use super::{GitLab, NAME, forge};
use crate::common::api::{optional, status_in};
use crate::common::relay::{method_named, relayed, segments, untraceable};
use crate::common::rest::{Rest, data};
use crate::common::text::{clip, tagged, untagged};
use crate::common::token::Client;
use crate::common::{mark, piecemeal};
use crate::{ServiceError, Write};

const LONGEST_TITLE: usize = 255;

pub(super) async fn perform(gitlab: &GitLab, write: Write<'_>) -> Result<Landed, ServiceError> {
    let repo = write.effect.destination().1;
    let project = gitlab.project(repo)?.acting_as(write.identity);
    match write.effect {
        Effect::Comment { topic, .. }
        | Effect::Review { topic, .. }
        | Effect::ResolveThread { topic, .. }
        | Effect::RequestReviewers { topic, .. } => {
            piecemeal::perform(&gitlab.merge_request(topic, write.identity)?, write).await
        }
        Effect::OpenPullRequest { head, base, title, body, draft, .. } => {
            let base = match base {
                Some(base) => Some(base.clone()),
                None => project.get::<Project>("").await?.default_branch,
            };
            let title = if *draft { format!("Draft: {title}") } else { title.clone() };
            let request = json!({
                "source_branch": head,
                "target_branch": base,
                "title": clip(&title, LONGEST_TITLE),
                "description": tagged(&defused(body), write.tag, None),
            });
            match project.write(Method::POST, "/merge_requests", request).await {
                // A branch can have only one, and somebody else may have been first.
                Err(refusal) if status_in(&refusal.to_string()) == Some(409) => {
                    let item = optional(forge::open_from(&project, head).await)?.flatten();
                    Ok(Landed { marks: Vec::new(), ..opened(repo, &item.ok_or(refusal)?) })
                }
                made => Ok(opened(repo, &made?)),
            }
        }
        Effect::Check { commit, name, state, summary, url, .. } => {
            Check { commit, name, state: *state, summary, url }.show(&project).await
        }
        Effect::Request { method, path, body, .. } => {
            relay(&project, method, path, body.clone(), write.tag).await
        }
        _ => Err(ServiceError::rejected("GitLab has no such write")),
    }
}

pub(super) async fn find(
    gitlab: &GitLab,
    write: Write<'_>,
) -> Result<Option<Landed>, ServiceError> {
    let repo = write.effect.destination().1;
    let project = gitlab.project(repo)?.acting_as(write.identity);
    match write.effect {
        Effect::Comment { topic, .. } | Effect::Review { topic, .. } => {
            piecemeal::find(&gitlab.merge_request(topic, write.identity)?, write).await
        }
        // It may have been closed since.
        Effect::OpenPullRequest { head, .. } => {
            let items = forge::from(&project, head, "all").await?;
            Ok(items.iter().rfind(|it| it.body().tag == Some(write.tag)).map(|it| opened(repo, it)))
        }
        Effect::Check { commit, name, state, summary, url, .. } => {
            Check { commit, name, state: *state, summary, url }.find(&project).await
        }
        Effect::Request { method, path, .. } => Err(untraceable("GitLab", method, path)),
        _ => Ok(None),
    }
}

fn opened(repo: &str, item: &Item) -> Landed {
    let marks = vec![mark::pull_request(NAME, repo, item.iid)];
    Landed { id: item.iid.to_string(), url: item.web_url.clone(), marks, reply: None }
}

/// A request that a bot's code has worded. `path` begins below the project.
async fn relay(
    project: &Client<'_>,
    method: &str,
    path: &str,
    mut body: Value,
    tag: &str,
) -> Result<Landed, ServiceError> {
    let method = method_named(method)?;
    let parts = segments(path);
    for field in ["body", "note", "description"] {
        let Some(Value::String(text)) = body.get_mut(field) else { continue };
        *text = defused(text);
        // With a personal token, only the tag tells our own words from the person's.
        if let ["merge_requests" | "issues", ..] = parts[..] {
            *text = tagged(untagged(text).text, tag, None);
        }
    }
    let is_new = method == Method::POST;
    let reply = data(&project.change(method, path, Some(body).filter(|it| !it.is_null())).await?);
    let comment = |id: &Value| id.as_u64().map(|id| mark::of(NAME, "comment", id));
    let mark = match parts[..] {
        ["merge_requests", .., "notes"] if is_new => comment(&reply["id"]),
        ["merge_requests", _, "discussions"] if is_new => comment(&reply["notes"][0]["id"]),
        ["merge_requests", _, "merge"] => reply["merge_commit_sha"].as_str().map(mark::commit),
        ["repository", "commits", ..] => reply["id"].as_str().map(mark::commit),
        _ => None,
    };
    Ok(relayed(reply, "/web_url", mark))
}
