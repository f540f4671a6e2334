//! Finding and opening pull requests, and asking for their reviewers.

use drover_protocol::Landed;
use http::Method;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::Client;
use super::mark;
use super::wire::{Item, Post, Repository, login};
use crate::ServiceError;
use crate::common::address::{encode, people_and_teams};
use crate::common::api::optional;
use crate::common::rest::Rest;
use crate::common::text::{clip, tagged};
use crate::common::writes::Proposal;

const LONGEST_TITLE: usize = 256;

pub(super) async fn open_from(
    client: &Client<'_>,
    branch: &str,
) -> Result<Option<Item>, ServiceError> {
    Ok(from(client, branch, "open").await?.into_iter().find(Item::is_open))
}

pub(super) async fn open(
    client: &Client<'_>,
    proposal: Proposal<'_>,
    tag: &str,
) -> Result<Landed, ServiceError> {
    let base = match proposal.base {
        Some(base) => base.to_owned(),
        None => client.get::<Repository>("").await?.default_branch,
    };
    let request = json!({
        "head": proposal.head,
        "base": base,
        "title": clip(proposal.title, LONGEST_TITLE),
        "body": tagged(proposal.body, tag, None),
        "draft": proposal.draft,
    });
    match client.write(Method::POST, "/pulls", request).await {
        // A branch can have only one, and somebody else may have been first.
        Err(refusal @ ServiceError::Rejected { .. }) => {
            let pull =
                optional(open_from(client, proposal.head).await)?.flatten().ok_or(refusal)?;
            Ok(Landed { marks: Vec::new(), ..landed(client, &pull) })
        }
        made => Ok(landed(client, &made?)),
    }
}

/// It may have been closed since.
pub(super) async fn find(
    client: &Client<'_>,
    head: &str,
    tag: &str,
) -> Result<Option<Landed>, ServiceError> {
    let pulls = from(client, head, "all").await?;
    Ok(pulls.iter().find(|pull| pull.body().tag == Some(tag)).map(|pull| landed(client, pull)))
}

pub(super) async fn request_reviewers(
    client: &Client<'_>,
    number: u64,
    names: &[String],
) -> Result<Landed, ServiceError> {
    let (people, teams) = people_and_teams(names);
    let request = json!({"reviewers": people, "team_reviewers": teams});
    let path = format!("/pulls/{number}/requested_reviewers");
    let _: IgnoredAny = client.write(Method::POST, &path, request).await?;
    Ok(Landed { id: number.to_string(), ..Landed::default() })
}

/// A request can carry no tag. It stands, or else its reviewer has answered it.
pub(super) async fn find_request(
    client: &Client<'_>,
    number: u64,
    names: &[String],
    since: Timestamp,
) -> Result<Option<Landed>, ServiceError> {
    let pull: Item = client.get(&format!("/pulls/{number}")).await?;
    let reviews: Vec<Post> = client.list(&format!("/pulls/{number}/reviews")).await?;
    let answers = reviews.iter().filter(|review| review.at().as_second() >= since.as_second());
    let asked = pull.requested_reviewers.iter().chain(answers.map(|review| &review.user));
    let asked: Vec<_> = asked.map(|user| login(user.as_ref())).collect();
    let (people, teams) = people_and_teams(names);
    let stands = people.iter().all(|name| asked.iter().any(|it| it.eq_ignore_ascii_case(name)))
        && teams
            .iter()
            .all(|name| pull.requested_teams.iter().any(|it| it.slug.eq_ignore_ascii_case(name)));
    Ok(stands.then(|| Landed { id: number.to_string(), ..Landed::default() }))
}

async fn from(client: &Client<'_>, branch: &str, state: &str) -> Result<Vec<Item>, ServiceError> {
    let head = encode(&format!("{}:{branch}", client.owner()));
    let mut pulls: Vec<Item> = client.list(&format!("/pulls?state={state}&head={head}")).await?;
    pulls.retain(|pull| pull.head.branch == branch);
    Ok(pulls)
}

fn landed(client: &Client<'_>, pull: &Item) -> Landed {
    let marks = vec![mark::pull_request(client.repo.unwrap_or_default(), pull.number)];
    Landed { id: pull.number.to_string(), url: Some(pull.html_url.clone()), marks, reply: None }
}
