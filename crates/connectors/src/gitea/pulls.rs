//! Finding and opening pull requests, and asking for their reviewers.

use std::time::Duration;

use drover_protocol::Landed;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::SERVICE;
use super::read::DRAFT_PREFIXES;
use super::repo::Repo;
use super::wire::{Item, Post, Repository};
use crate::ServiceError;
use crate::common::address::people_and_teams;
use crate::common::api::optional;
use crate::common::mark;
use crate::common::rest::Rest;
use crate::common::text::{clip, tagged};
use crate::common::writes::Proposal;

const LONGEST_TITLE: usize = 255;
/// By which Gitea's clock may differ from ours.
const DRIFT: Duration = Duration::from_hours(24);

impl Repo<'_> {
    pub(super) async fn pull(&self, number: u64) -> Result<Item, ServiceError> {
        self.client.get(&format!("/pulls/{number}")).await
    }

    pub(super) async fn open_from(&self, branch: &str) -> Result<Option<Item>, ServiceError> {
        let is_it = |it: &Item| it.head.label == branch && it.is_from(self.name);
        self.first_pull("state=open&sort=recentupdate", is_it).await
    }

    /// The list cannot be asked for one head, so it is read until that turns up.
    pub(super) async fn first_pull(
        &self,
        query: &str,
        is_it: impl Fn(&Item) -> bool,
    ) -> Result<Option<Item>, ServiceError> {
        let mut found = None;
        let goes_on = |item: &Item| {
            found = is_it(item).then(|| item.clone());
            found.is_none()
        };
        self.counted(&format!("/pulls?{query}"), goes_on).await?;
        Ok(found)
    }

    pub(super) async fn open(&self, it: Proposal<'_>, tag: &str) -> Result<Landed, ServiceError> {
        let base = match it.base {
            Some(base) => base.to_owned(),
            None => self.client.get::<Repository>("").await?.default_branch,
        };
        let prefix = if it.draft { DRAFT_PREFIXES[0] } else { "" };
        let title = clip(format!("{prefix} {}", it.title).trim(), LONGEST_TITLE);
        let body = tagged(it.body, tag, None);
        let request = json!({"head": it.head, "base": base, "title": title, "body": body});
        match self.client.write(Method::POST, "/pulls", request).await {
            // A branch can have only one, and somebody else may have been first.
            Err(refusal @ ServiceError::Rejected { .. }) => {
                let pull = optional(self.open_from(it.head).await)?.flatten().ok_or(refusal)?;
                Ok(Landed { marks: Vec::new(), ..self.landed_pull(&pull) })
            }
            made => Ok(self.landed_pull(&made?)),
        }
    }

    /// It may have been closed since. The list has the newest first.
    pub(super) async fn find_pull(
        &self,
        tag: &str,
        since: Timestamp,
    ) -> Result<Option<Landed>, ServiceError> {
        let earliest = since.saturating_sub(DRIFT).unwrap_or_default();
        let recent =
            self.counted("/pulls?state=all", |it: &Item| it.created_at >= earliest).await?;
        Ok(recent.iter().rfind(|it| it.body().tag == Some(tag)).map(|it| self.landed_pull(it)))
    }

    pub(super) async fn request_reviewers(
        &self,
        number: u64,
        names: &[String],
    ) -> Result<Landed, ServiceError> {
        let (people, teams) = people_and_teams(names);
        let request = json!({"reviewers": people, "team_reviewers": teams});
        let path = format!("/pulls/{number}/requested_reviewers");
        self.client.change(Method::POST, &path, Some(request)).await?;
        Ok(Landed { id: number.to_string(), ..Landed::default() })
    }

    /// A request can carry no tag. It stands, or else its reviewer has answered it.
    pub(super) async fn find_request(
        &self,
        number: u64,
        names: &[String],
        since: Timestamp,
    ) -> Result<Option<Landed>, ServiceError> {
        let mut reviews = self.reviews(number).await?;
        reviews.retain(|it| {
            it.state == "REQUEST_REVIEW" || it.updated_at.as_second() >= since.as_second()
        });
        let is_of =
            |it: &Post, team| it.team.as_ref().is_some_and(|it| it.name.eq_ignore_ascii_case(team));
        let (people, teams) = people_and_teams(names);
        let stands = people.iter().all(|name| reviews.iter().any(|it| it.is_by(name)))
            && teams.iter().all(|name| reviews.iter().any(|it| is_of(it, name)));
        Ok(stands.then(|| Landed { id: number.to_string(), ..Landed::default() }))
    }

    fn landed_pull(&self, pull: &Item) -> Landed {
        let marks = vec![mark::pull_request(SERVICE.name, self.name, pull.number)];
        Landed { id: pull.number.to_string(), url: Some(pull.html_url.clone()), marks, reply: None }
    }
}
