//! Each effect's write, beside the search for an earlier try at it.

use drover_protocol::{Effect, Landed};
use http::Method;
use serde_json::{Value, json};

use super::checks::Check;
use super::wire::Item;
use super::{Bitbucket, NAME};
use crate::common::relay::{method_named, relayed, segments, untraceable};
use crate::common::rest::{Rest, data};
use crate::common::text::{clip, tagged_without_html, untagged};
use crate::common::token::Client;
use crate::common::{mark, piecemeal};
use crate::{ServiceError, Write};

const LONGEST_TITLE: usize = 255;
const EVERY_STATE: &str = "state=OPEN&state=MERGED&state=DECLINED&state=SUPERSEDED";

pub(super) async fn perform(
    bitbucket: &Bitbucket,
    write: Write<'_>,
) -> Result<Landed, ServiceError> {
    let repository = bitbucket.repository(write.effect.destination().1, write.identity)?;
    match write.effect {
        Effect::Comment { topic, .. }
        | Effect::Review { topic, .. }
        | Effect::ResolveThread { topic, .. }
        | Effect::RequestReviewers { topic, .. } => {
            piecemeal::perform(&bitbucket.pull(topic, write.identity)?, write).await
        }
        Effect::OpenPullRequest { repo, head, base, title, body, draft, .. } => {
            // Bitbucket would not refuse a second one, but rewrite the first.
            if let Some(item) = repository.open_from(head).await? {
                return Ok(Landed { marks: Vec::new(), ..opened(repo, &item) });
            }
            let mut request = json!({
                "title": clip(title, LONGEST_TITLE),
                "description": tagged_without_html(body, write.tag, None),
                "source": {"branch": {"name": head}},
                "draft": draft,
            });
            if let Some(base) = base {
                request["destination"] = json!({"branch": {"name": base}});
            }
            Ok(opened(
                repo,
                &repository.client.write(Method::POST, "/pullrequests", request).await?,
            ))
        }
        Effect::Check { repo, commit, name, state, summary, url, .. } => {
            let url = if url.is_empty() { &bitbucket.site.clone_url(repo) } else { url };
            Check { commit, name, state: *state, summary, url }.show(&repository.client).await
        }
        Effect::Request { method, path, body, .. } => {
            relay(&repository.client, method, path, body.clone(), write.tag).await
        }
        _ => Err(ServiceError::rejected("Bitbucket has no such write")),
    }
}

pub(super) async fn find(
    bitbucket: &Bitbucket,
    write: Write<'_>,
) -> Result<Option<Landed>, ServiceError> {
    match write.effect {
        Effect::Comment { topic, .. } | Effect::Review { topic, .. } => {
            piecemeal::find(&bitbucket.pull(topic, write.identity)?, write).await
        }
        // It may have been closed since.
        Effect::OpenPullRequest { repo, head, .. } => {
            let items = bitbucket.repository(repo, write.identity)?.from(head, EVERY_STATE).await?;
            let tagged = items.iter().filter(|item| item.body().tag == Some(write.tag));
            Ok(tagged.min_by_key(|item| item.id).map(|item| opened(repo, item)))
        }
        Effect::Request { method, path, .. } => Err(untraceable("Bitbucket", method, path)),
        _ => Ok(None),
    }
}

fn opened(repo: &str, item: &Item) -> Landed {
    let marks = vec![mark::pull_request(NAME, repo, item.id)];
    Landed { id: item.id.to_string(), url: item.links.page(), marks, reply: None }
}

/// A request that a bot's code has worded. `path` begins below the repository.
async fn relay(
    client: &Client<'_>,
    method: &str,
    path: &str,
    mut body: Value,
    tag: &str,
) -> Result<Landed, ServiceError> {
    let method = method_named(method)?;
    let parts = segments(path);
    let is_comment = matches!(parts[..], ["pullrequests", _, "comments", ..]);
    // With a person's token, only the tag tells our own words from theirs.
    if let (true, Some(Value::String(text))) = (is_comment, body.pointer_mut("/content/raw")) {
        *text = tagged_without_html(untagged(text).text, tag, None);
    }
    let is_new = method == Method::POST;
    let reply = data(&client.change(method, path, Some(body).filter(|it| !it.is_null())).await?);
    let made = reply["id"].as_u64().filter(|_| is_comment && is_new);
    Ok(relayed(reply, "/links/html/href", made.map(|id| mark::of(NAME, "comment", id))))
}
