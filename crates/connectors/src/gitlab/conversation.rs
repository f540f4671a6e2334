//! The comments, threads, verdicts and reviewers of a merge request.

use drover_protocol::Finding;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::quick_actions::defused;
use super::wire::{DiffRefs, Discussion, File, Item, Note, User};
use super::{NAME, forge, position};
use crate::common::address::encode;
use crate::common::api::Request;
use crate::common::http::Intent;
use crate::common::mark;
use crate::common::piecemeal::Conversation;
use crate::common::posts::Post;
use crate::common::rest::Rest;
use crate::common::text::tagged;
use crate::common::token::{Client, Site};
use crate::{Remark, ServiceError, Write};

const REQUEST_CHANGES: &str = "mutation($path: ID!, $iid: String!) {
  mergeRequestRequestChanges(input: {projectPath: $path, iid: $iid}) { errors }
}";
/// GitLab makes a diff some time after the push.
const WAIT_FOR_DIFF: SignedDuration = SignedDuration::from_mins(2);

pub(super) struct MergeRequest<'a> {
    pub site: &'a Site,
    pub root: Client<'a>,
    pub project: Client<'a>,
    pub repo: &'a str,
    pub number: u64,
}

impl MergeRequest<'_> {
    pub(super) async fn item(&self) -> Result<Item, ServiceError> {
        self.project.get(&self.path("")).await
    }

    /// The comments that everyone may see, and the verdicts.
    pub(super) async fn said(&self) -> Result<(Vec<Post>, Vec<Remark>), ServiceError> {
        let (mut posts, mut verdicts) = (Vec::new(), Vec::new());
        for Discussion { id, notes } in self.project.list(&self.path("/discussions")).await? {
            let anchor = notes.first().and_then(anchor);
            for note in notes.into_iter().filter(|note| note.internal != Some(true)) {
                match note.system {
                    true => verdicts.extend(verdict(note)),
                    false => posts.push(Post { anchor: anchor.clone(), ..self.post(&id, note) }),
                }
            }
        }
        posts.sort_by_key(|post| post.id);
        Ok((posts, verdicts))
    }

    fn post(&self, thread: &str, note: Note) -> Post {
        let page = format!("{}/-{}", self.site.clone_url(self.repo), self.path(""));
        Post {
            id: note.id,
            thread: thread.to_owned(),
            author: note.author.actor(),
            anchor: anchor(&note),
            body: note.body,
            is_resolved: note.resolved == Some(true),
            at: note.created_at,
            url: Some(format!("{page}#note_{}", note.id)),
            mark: mark::of(NAME, "comment", note.id),
        }
    }

    async fn request_changes(&self, own: u64) -> Result<(), ServiceError> {
        // Only a reviewer may.
        self.add_reviewers(&[own]).await?;
        let (api, iid) = (self.root.api(), self.number.to_string());
        let body = json!({"query": REQUEST_CHANGES, "variables": {"path": self.repo, "iid": iid}});
        let url = format!("{}/graphql", api.url.strip_suffix("/v4").unwrap_or(&api.url));
        let request = Request { url, ..api.post("", body, Intent::Write) };
        let reply: Value = self.root.succeed(&request).await?.json()?;
        let errors = &reply["data"]["mergeRequestRequestChanges"]["errors"];
        if errors.as_array().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let cause = if errors.is_null() { &reply["errors"][0]["message"] } else { errors };
        Err(ServiceError::rejected(format!("GitLab refused a request for changes: {cause}")))
    }

    /// The request replaces the list. GitLab drops whom it will not have, and does not say so.
    async fn add_reviewers(&self, ids: &[u64]) -> Result<(), ServiceError> {
        let listed = |item: Item| item.reviewers.into_iter().flatten().map(|it| it.id).collect();
        let mut all: Vec<_> = listed(self.item().await?);
        let added: Vec<_> = ids.iter().filter(|id| !all.contains(id)).collect();
        if added.is_empty() {
            return Ok(());
        }
        all.extend(added);
        let request = json!({"reviewer_ids": all});
        let kept = listed(self.project.write(Method::PUT, &self.path(""), request).await?);
        if ids.iter().all(|id| kept.contains(id)) {
            return Ok(());
        }
        Err(ServiceError::rejected("GitLab did not take every reviewer")
            .with_help("Each must have access to the project, and the free tier allows only one."))
    }

    fn path(&self, rest: &str) -> String {
        format!("/merge_requests/{}{rest}", self.number)
    }
}

impl Conversation for MergeRequest<'_> {
    const TITLE: &'static str = "GitLab";
    type Diff = (DiffRefs, Vec<File>);

    async fn posts(&self) -> Result<Vec<Post>, ServiceError> {
        Ok(self.said().await?.0)
    }

    async fn say(&self, text: &str, tag: &str, thread: Option<&str>) -> Result<Post, ServiceError> {
        let within = thread.map(thread_path).transpose()?.unwrap_or_default();
        let request = json!({"body": tagged(&defused(text), tag, None)});
        let path = self.path(&format!("{within}/notes"));
        let note = self.project.write(Method::POST, &path, request).await?;
        Ok(self.post(thread.unwrap_or_default(), note))
    }

    async fn diff(&self, commit: &str, write: Write<'_>) -> Result<Self::Diff, ServiceError> {
        let is_for_commit = |refs: &DiffRefs| refs.head_sha.as_deref() == Some(commit);
        let item = self.item().await?;
        let may_come = item.sha.as_deref() == Some(commit)
            && Timestamp::now().duration_since(write.since) < WAIT_FOR_DIFF;
        match item.diff_refs.filter(is_for_commit) {
            Some(refs) => Ok((refs, forge::files(&self.project, self.number).await?)),
            None if may_come => Err(ServiceError::unavailable("GitLab has yet to make the diff")),
            None => Ok(Default::default()),
        }
    }

    async fn place(
        &self,
        (refs, files): &Self::Diff,
        finding: &Finding,
        tag: &str,
    ) -> Result<Option<Post>, ServiceError> {
        let Some(position) = position::of(finding, refs, files) else { return Ok(None) };
        let body = tagged(&defused(&finding.body), tag, Some(&finding.fingerprint));
        let request = json!({"body": body, "position": position});
        let made: Discussion =
            self.project.write(Method::POST, &self.path("/discussions"), request).await?;
        Ok(made.notes.into_iter().next().map(|note| self.post(&made.id, note)))
    }

    async fn judge(&self, commit: &str, approves: bool) -> Result<(), ServiceError> {
        #[derive(Deserialize)]
        struct Approvals {
            approved_by: Vec<Approval>,
        }
        #[derive(Deserialize)]
        struct Approval {
            user: User,
        }
        let own = self.root.get::<User>("/user").await?.id;
        let approvals: Approvals = self.project.get(&self.path("/approvals")).await?;
        // GitLab refuses an approval that it has already, and a withdrawal of none.
        if approves != approvals.approved_by.iter().any(|it| it.user.id == own) {
            let path = self.path(if approves { "/approve" } else { "/unapprove" });
            self.project
                .change(Method::POST, &path, approves.then(|| json!({"sha": commit})))
                .await?;
        }
        if approves { Ok(()) } else { self.request_changes(own).await }
    }

    async fn resolve(&self, thread: &str) -> Result<(), ServiceError> {
        let path = self.path(&thread_path(thread)?);
        self.project.change(Method::PUT, &path, Some(json!({"resolved": true}))).await.map(drop)
    }

    async fn request_reviewers(&self, names: &[&str]) -> Result<(), ServiceError> {
        let mut ids = Vec::new();
        for name in names {
            let unknown = || ServiceError::rejected(format!("GitLab has no account {name:?}"));
            ids.push(id_of(&self.root, name).await?.ok_or_else(unknown)?);
        }
        self.add_reviewers(&ids).await
    }
}

pub(super) async fn id_of(root: &Client<'_>, name: &str) -> Result<Option<u64>, ServiceError> {
    let users: Vec<User> = root.get(&format!("/users?username={}", encode(name))).await?;
    Ok(users.iter().find(|user| user.username.eq_ignore_ascii_case(name)).map(|user| user.id))
}

fn thread_path(id: &str) -> Result<String, ServiceError> {
    if id.is_empty() || !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(ServiceError::rejected(format!("{id:?} is not the id of a thread on GitLab")));
    }
    Ok(format!("/discussions/{id}"))
}

fn anchor(note: &Note) -> Option<(String, Option<u64>)> {
    let position = note.position.as_ref()?;
    Some((position.new_path.clone()?, position.new_line.or(position.old_line)))
}

fn verdict(note: Note) -> Option<Remark> {
    let state = match note.body.as_str() {
        "approved this merge request" => "approved",
        "requested changes" => "changes_requested",
        "unapproved this merge request" => "dismissed",
        _ => return None,
    };
    Some(Remark {
        id: note.id.to_string(),
        author: note.author.username,
        body: String::new(),
        review_state: Some(state.to_owned()),
        tag: None,
        at: note.created_at,
    })
}
