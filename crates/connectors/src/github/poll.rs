//! News for a server that webhooks cannot reach. It is put in the shape of their payloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::GitHub;
use super::client::Client;
use super::listen::{Setback, Troubles, load, save, this_second};
use super::read::read;
use super::wire::Item;
use crate::common::address::encode;
use crate::common::rest::{Listing, Rest};
use crate::{Envelope, Reading, ServiceError, Sink};

const WATCHED: &str = "polled";
/// Allows for lists that lag and clocks that differ. What is seen twice has the same key.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
/// Checks cost two requests for each commit, so only those of recent work are watched.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

/// By path.
type Etags = HashMap<String, Option<String>>;

#[derive(Default)]
pub(super) struct Poller {
    etags: HashMap<String, Etags>,
}

/// A repository as the last round left it.
#[derive(Serialize, Deserialize)]
struct Known {
    since: Timestamp,
    /// The open ones, by number.
    pulls: BTreeMap<u64, KnownPull>,
}

#[derive(Serialize, Deserialize)]
struct KnownPull {
    head: String,
    branch: String,
    is_draft: bool,
    is_from_fork: bool,
    updated_at: Timestamp,
}

/// One look at one repository.
struct Visit<'a> {
    client: Client<'a>,
    repo: &'a str,
    known: Known,
    old_etags: Etags,
    etags: Etags,
    /// Who pushed each commit.
    pushers: HashMap<String, Value>,
    /// Each with its time and its event.
    news: Vec<(Timestamp, &'static str, Value)>,
    /// Of lists that the credential may not read.
    refusal: Option<ServiceError>,
}

impl Poller {
    pub(super) async fn round(
        &mut self,
        github: &GitHub,
        sink: &dyn Sink,
        troubles: &mut Troubles,
    ) -> Result<(), Setback> {
        let (wanted, before): (_, BTreeSet<String>) =
            (github.watched(sink), load(sink, WATCHED).await?.unwrap_or_default());
        // A repository that no bot watched for a while begins afresh, without that time's news.
        let mut watched = &wanted & &before;
        self.etags.retain(|repo, _| watched.contains(repo));
        for repo in wanted {
            let (client, bookmark) = (github.client_in(&repo)?, format!("poll:{repo}"));
            let known = if watched.contains(&repo) { load(sink, &bookmark).await? } else { None };
            let outcome = match known {
                Some(known) => self.visit(client, &repo, known, &bookmark, sink).await,
                None => begin(&client, &repo, &bookmark, sink).await,
            };
            watched.extend(outcome.is_ok().then(|| repo.clone()));
            troubles.note(format!("poll {repo}"), outcome);
        }
        if watched == before { Ok(()) } else { save(sink, WATCHED, &watched).await }
    }

    async fn visit(
        &mut self,
        client: Client<'_>,
        repo: &str,
        known: Known,
        bookmark: &str,
        sink: &dyn Sink,
    ) -> Result<(), Setback> {
        let began = this_second();
        // They are put back only after a whole visit, or a list would seem read when it was not.
        let old_etags = self.etags.remove(repo).unwrap_or_default();
        let repository: Value = client.get("").await?;
        let (etags, pushers, news) = Default::default();
        let mut visit =
            Visit { client, repo, known, old_etags, etags, pushers, news, refusal: None };
        visit.pushes().await?;
        visit.pull_requests().await?;
        visit.comments().await?;
        visit.labels().await?;
        visit.checks(&repository, began).await?;

        visit.news.sort_by_key(|(time, ..)| *time);
        for (_, event, mut payload) in visit.news {
            payload["repository"] = repository.clone();
            let envelope = Envelope {
                id: String::new(),
                event: event.into(),
                payload: payload.to_string().into(),
            };
            let Reading::Activity(activity) = read(&envelope) else { continue };
            if !sink.has(&activity.key).await? {
                sink.deliver(Envelope { id: activity.key, ..envelope }).await?;
            }
        }
        visit.known.since = visit.known.since.max(began - OVERLAP);
        save(sink, bookmark, &visit.known).await?;
        self.etags.insert(repo.to_owned(), visit.etags);
        visit.refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

/// Notes how things stand, so that only what comes later is news.
async fn begin(
    client: &Client<'_>,
    repo: &str,
    bookmark: &str,
    sink: &dyn Sink,
) -> Result<(), Setback> {
    let since = this_second();
    let open: Vec<Item> = client.list("/pulls?state=open").await?;
    let pulls = open.iter().map(|pull| (pull.number, KnownPull::of(pull, repo))).collect();
    save(sink, bookmark, &Known { since, pulls }).await
}

impl KnownPull {
    fn of(pull: &Item, repo: &str) -> Self {
        Self {
            head: pull.head.sha.clone(),
            branch: pull.head.branch.clone(),
            is_draft: pull.is_draft(),
            is_from_fork: pull.pull_request(repo).is_none_or(|pull| pull.is_from_fork),
            updated_at: pull.updated_at.unwrap_or_default(),
        }
    }
}

impl Visit<'_> {
    async fn pushes(&mut self) -> Result<(), ServiceError> {
        for entry in self.recent(Listing("/activity", None), "timestamp").await? {
            let (before, after, actor) = (&entry["before"], &entry["after"], &entry["actor"]);
            self.pushers.insert(after.as_str().unwrap_or_default().to_owned(), actor.clone());
            let payload =
                json!({"ref": entry["ref"], "before": before, "after": after, "sender": actor});
            self.news.push((time(&entry["timestamp"]), "push", payload));
        }
        Ok(())
    }

    async fn pull_requests(&mut self) -> Result<(), ServiceError> {
        let listing = Listing("/pulls?state=all&sort=updated&direction=desc", None);
        for json in self.recent(listing, "updated_at").await? {
            let Ok(pull) = Item::deserialize(&json) else { continue };
            let (earlier, updated) =
                (self.known.pulls.remove(&pull.number), time(&json["updated_at"]));
            let mut tell = |time, action: &str, sender: &Value, before: &str| {
                let payload = json!({"action": action, "pull_request": json, "sender": sender, "before": before});
                self.news.push((time, "pull_request", payload));
            };
            let created = time(&json["created_at"]);
            match &earlier {
                _ if !pull.is_open() => {
                    if pull.merged_at >= Some(self.known.since) {
                        tell(time(&json["merged_at"]), "closed", &Value::Null, "");
                    }
                }
                None if created >= self.known.since => tell(created, "opened", &json["user"], ""),
                None => tell(updated, "reopened", &Value::Null, ""),
                Some(earlier) => {
                    if earlier.head != pull.head.sha {
                        let pusher = self.pushers.get(&pull.head.sha).unwrap_or(&Value::Null);
                        tell(updated, "synchronize", pusher, &earlier.head);
                    }
                    if earlier.is_draft && !pull.is_draft() {
                        tell(updated, "ready_for_review", &Value::Null, "");
                    }
                }
            }
            if pull.is_open() {
                self.known.pulls.insert(pull.number, KnownPull::of(&pull, self.repo));
            }
            // With no ETag: this list grows at its end, and its first page may stay the same.
            let reviews =
                self.client.list::<Value>(&format!("/pulls/{}/reviews", pull.number)).await;
            for review in self.excused(reviews)? {
                let submitted = time(&review["submitted_at"]);
                if submitted >= self.known.since && review["state"] != "DISMISSED" {
                    let payload =
                        json!({"action": "submitted", "review": review, "pull_request": json});
                    self.news.push((submitted, "pull_request_review", payload));
                }
            }
        }
        Ok(())
    }

    async fn comments(&mut self) -> Result<(), ServiceError> {
        for (route, event, key, link) in [
            ("issues", "issue_comment", "issue", "issue_url"),
            ("pulls", "pull_request_review_comment", "pull_request", "pull_request_url"),
        ] {
            let path = format!("/{route}/comments?sort=created&direction=desc");
            let mut parents = HashMap::new();
            for comment in self.recent(Listing(&path, None), "created_at").await? {
                let last = comment[link].as_str().and_then(|url| url.rsplit('/').next());
                let Some(number) = last.and_then(|it| it.parse::<u64>().ok()) else { continue };
                if !parents.contains_key(&number) {
                    let parent = self.client.get::<Value>(&format!("/{route}/{number}")).await;
                    parents.extend([(number, self.excused(parent)?)]);
                }
                let payload =
                    json!({"action": "created", "comment": comment, key: parents[&number]});
                self.news.push((time(&comment["created_at"]), event, payload));
            }
        }
        Ok(())
    }

    async fn labels(&mut self) -> Result<(), ServiceError> {
        for mut entry in self.recent(Listing("/issues/events", None), "created_at").await? {
            let is_label = matches!(entry["event"].as_str(), Some("labeled" | "unlabeled"));
            if !is_label || !entry["issue"].is_object() {
                continue;
            }
            // As in a webhook, the issue was last changed by this very event.
            entry["issue"]["updated_at"] = entry["created_at"].clone();
            let payload = json!({
                "action": entry["event"],
                "label": entry["label"],
                "issue": entry["issue"],
                "sender": entry["actor"],
            });
            self.news.push((time(&entry["created_at"]), "issues", payload));
        }
        Ok(())
    }

    async fn checks(&mut self, repository: &Value, now: Timestamp) -> Result<(), ServiceError> {
        let since = self.known.since;
        // They are listed by when they began.
        let may_be_news = |run: &Value| {
            time(&run["updated_at"]) >= since || time(&run["created_at"]) >= since - RECENT
        };
        for run in self
            .list(Listing("/actions/runs?status=completed", Some("workflow_runs")), may_be_news)
            .await?
        {
            let ended = time(&run["updated_at"]);
            let payload = json!({"action": "completed", "workflow_run": run});
            self.news.extend((ended >= since).then_some((ended, "workflow_run", payload)));
        }

        let pulls = self
            .known
            .pulls
            .values()
            .filter(|it| !it.is_from_fork && it.updated_at >= now - RECENT);
        let mut heads: BTreeMap<_, _> =
            pulls.map(|pull| (pull.branch.clone(), pull.head.clone())).collect();
        let default = repository["default_branch"].as_str().unwrap_or_default();
        let tip = self.client.get::<Value>(&format!("/branches/{}", encode(default))).await;
        let tip = self.excused(tip)?;
        heads.extend(tip["commit"]["sha"].as_str().map(|sha| (default.to_owned(), sha.to_owned())));
        for (branch, sha) in heads {
            let path = format!("/commits/{}/check-runs", encode(&sha));
            for mut run in self.list(Listing(&path, Some("check_runs")), Value::is_object).await? {
                let ended = time(&run["completed_at"]);
                run["check_suite"] = json!({"head_branch": branch});
                let payload = json!({"action": "completed", "check_run": run});
                self.news.extend((ended >= since).then_some((ended, "check_run", payload)));
            }
            let path = format!("/commits/{}/statuses", encode(&sha));
            for mut status in self.recent(Listing(&path, None), "created_at").await? {
                status["sha"] = json!(sha);
                status["branches"] = json!([{"name": branch, "commit": {"sha": sha}}]);
                self.news.push((time(&status["created_at"]), "status", status));
            }
        }
        Ok(())
    }

    /// From a list that is newest first by `field`, what is not too old; oldest first.
    async fn recent(
        &mut self,
        listing: Listing<'_>,
        field: &str,
    ) -> Result<Vec<Value>, ServiceError> {
        let since = self.known.since;
        let mut items = self.list(listing, |item| time(&item[field]) >= since).await?;
        items.reverse();
        Ok(items)
    }

    async fn list(
        &mut self,
        listing: Listing<'_>,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, ServiceError> {
        let mut etag = self.old_etags.remove(listing.0).flatten();
        let items = self.client.list_while(listing, &mut etag, wanted).await;
        self.etags.insert(listing.0.to_owned(), etag.filter(|_| items.is_ok()));
        self.excused(items)
    }

    /// One list that may not be read does not stop the news of the others.
    fn excused<T: Default>(&mut self, result: Result<T, ServiceError>) -> Result<T, ServiceError> {
        match result {
            Err(refusal @ ServiceError::Rejected { .. }) => {
                self.refusal.get_or_insert(refusal);
                Ok(T::default())
            }
            other => other,
        }
    }
}

/// Long ago, if there is none.
fn time(value: &Value) -> Timestamp {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}
