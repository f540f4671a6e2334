//! Changes to a project, whether a person in a test makes them or a request does.

use serde_json::{Value, json};

use super::GitHub;
use super::git::shows;
use super::state::{Desk, News, id_of, merged, now, number_of, text, user};

/// The message of a 422.
pub(super) type Invalid = &'static str;

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

impl Desk<'_> {
    pub(super) fn open_issue(&mut self, fields: Value) -> Value {
        let number = self.project().issues.len() as u64 + 1;
        let usual = json!({"number": number, "state": "open", "labels": [], "body": null});
        let issue = self.authored(number, merged(usual, fields));
        self.project().issues.push(issue.clone());
        issue
    }

    /// `source` is the repository that has the branch.
    pub(super) fn open_pull(&mut self, request: &Value, source: &Value) -> Result<News, Invalid> {
        let project = self.project();
        let (head, base) = (text(&request["head"]), text(&request["base"]));
        let head_commit = project.heads.get(head).ok_or("head is invalid")?;
        let base_commit = project.heads.get(base).ok_or("base is invalid")?;
        if project.open_pull_from(head).is_some() {
            return Err("A pull request already exists for this branch.");
        }
        let number = project.issues.len() + 1;
        project.bare.git(&["update-ref", &format!("refs/pull/{number}/head"), head_commit]);
        let fields = json!({
            "title": request["title"],
            "body": request["body"],
            "draft": request["draft"] == true,
            "html_url": format!("{}/pull/{number}", text(&project.json["html_url"])),
            "head": {"ref": head, "sha": head_commit, "repo": source},
            "base": {"ref": base, "sha": base_commit, "repo": project.json},
            "merged_at": null,
            "merge_commit_sha": null,
            "requested_reviewers": [],
            "requested_teams": [],
        });
        let pull = self.open_issue(fields);
        Ok(self.news("pull_request", json!({"action": "opened", "pull_request": pull})))
    }

    /// Brings pull requests up to date with git. A branch with one gives two pieces of news.
    pub(super) fn note_pushes(&mut self) -> Vec<News> {
        let heads = self.project().bare.heads();
        let earlier = std::mem::replace(&mut self.project().heads, heads.clone());
        let mut all = Vec::new();
        for (branch, after) in heads.iter().filter(|(name, now)| earlier.get(*name) != Some(now)) {
            let before = earlier.get(branch).map_or(NO_COMMIT, String::as_str);
            let step = json!({"before": before, "after": after});
            let push = merged(step.clone(), json!({"ref": format!("refs/heads/{branch}")}));
            let entry =
                json!({"activity_type": "push", "timestamp": now(), "actor": user(self.by)});
            self.project().pushes.push(merged(entry, push.clone()));
            all.push(self.news("push", push));
            let Some(number) = self.project().open_pull_from(branch).map(number_of) else {
                continue;
            };
            self.project().bare.git(&["update-ref", &format!("refs/pull/{number}/head"), after]);
            let pull = self.touch(number);
            pull["head"]["sha"] = json!(after);
            let fields = json!({"action": "synchronize", "pull_request": pull});
            all.push(self.news("pull_request", merged(fields, step)));
        }
        all
    }

    pub(super) fn comment(&mut self, number: u64, body: &Value) -> Result<News, Invalid> {
        let issue = self.project().issue(number).ok_or("there is no such issue")?;
        let comment = self.authored(number, json!({"body": checked(body)?}));
        self.touch(number);
        self.project().comments.push(comment.clone());
        let fields = json!({"action": "created", "issue": issue, "comment": comment});
        Ok(self.news("issue_comment", fields))
    }

    /// The review's news comes first. Nothing is saved unless every comment fits the diff.
    pub(super) fn review(&mut self, number: u64, request: &Value) -> Result<Vec<News>, Invalid> {
        let pull = self.project().pull(number).ok_or("there is no such pull request")?.clone();
        let commit = request["commit_id"].as_str().unwrap_or(text(&pull["head"]["sha"]));
        let state = match text(&request["event"]) {
            "COMMENT" => "COMMENTED",
            _ if pull["user"]["login"] == self.by => {
                return Err("Review Can not approve your own pull request");
            }
            "APPROVE" => "APPROVED",
            _ => "CHANGES_REQUESTED",
        };
        let bare = &self.project().bare;
        if !bare.has_commit(commit) {
            return Err("The commit is not part of the pull request");
        }
        let comments = request["comments"].as_array().map_or(&[][..], Vec::as_slice);
        let files = bare.changes(text(&pull["base"]["sha"]), commit);
        let mut placed = Vec::new();
        for comment in comments {
            checked(&comment["body"])?;
            let file = files.iter().find(|file| file["filename"] == comment["path"]);
            let patch = &file.ok_or("Path could not be resolved")?["patch"];
            if !shows(text(patch), comment) {
                return Err("Line could not be resolved");
            }
            placed.push(merged(comment.clone(), json!({"diff_hunk": patch, "commit_id": commit})));
        }
        let body = text(&request["body"]);
        let fields =
            json!({"body": body, "state": state, "commit_id": commit, "submitted_at": now()});
        let mut review = self.authored(number, fields);
        self.project().reviews.push(review.clone());
        let pull = self.touch(number).clone();
        // A webhook spells the state in lower case.
        review["state"] = json!(state.to_lowercase());
        let fields = json!({"action": "submitted", "review": review, "pull_request": pull});
        let mut all = vec![self.news("pull_request_review", fields)];
        all.extend(placed.into_iter().map(|comment| self.review_comment(number, &review, comment)));
        Ok(all)
    }

    /// A reply makes an empty review too, whose news comes second.
    pub(super) fn reply(&mut self, first: u64, body: &Value) -> Result<Vec<News>, Invalid> {
        let mut comments = self.project().review_comments.iter();
        let parent = comments.find(|it| it["id"] == first && it["in_reply_to_id"].is_null());
        let parent = parent.ok_or("Parent comment not found")?.clone();
        let fields = json!({
            "body": checked(body)?,
            "in_reply_to_id": first,
            "path": parent["path"],
            "line": parent["line"],
            "diff_hunk": parent["diff_hunk"],
        });
        let mut all = self.review(number_of(&parent), &json!({"event": "COMMENT"}))?;
        all.insert(0, self.review_comment(number_of(&parent), &all[0].1["review"], fields));
        Ok(all)
    }

    pub(super) fn resolve(&mut self, first: u64) -> Result<News, Invalid> {
        let project = self.project();
        let comment = project.review_comments.iter().find(|comment| comment["id"] == first);
        let comment = comment.ok_or("there is no such thread")?.clone();
        project.resolved.insert(first);
        let fields = json!({
            "action": "resolved",
            "pull_request": project.pull(number_of(&comment)),
            "thread": {"node_id": format!("PRRT_{first}"), "comments": [comment]},
        });
        Ok(self.news("pull_request_review_thread", fields))
    }

    pub(super) fn dismiss(&mut self, id: &str) -> Result<Value, Invalid> {
        let mut reviews = self.project().reviews.iter_mut();
        let review =
            reviews.find(|it| id_of(it).to_string() == id).ok_or("there is no such review")?;
        if !matches!(text(&review["state"]), "APPROVED" | "CHANGES_REQUESTED") {
            return Err("Can not dismiss a commented or dismissed pull request review");
        }
        review["state"] = json!("DISMISSED");
        Ok(review.clone())
    }

    pub(super) fn request_reviewers(
        &mut self,
        number: u64,
        request: &Value,
    ) -> Result<Value, Invalid> {
        let names = |key: &str| request[key].as_array().into_iter().flatten().map(text);
        if names("reviewers").any(|login| self.state.permission(login) == "none") {
            return Err("Reviews may only be requested from collaborators.");
        }
        let pull = self.touch(number);
        let people = pull["requested_reviewers"].as_array_mut().ok_or("it is an issue")?;
        people.extend(names("reviewers").map(user));
        let teams = pull["requested_teams"].as_array_mut().ok_or("it is an issue")?;
        teams.extend(names("team_reviewers").map(|slug| json!({"slug": slug})));
        Ok(pull.clone())
    }

    /// Makes a check run, or changes the one with this id.
    pub(super) fn check(&mut self, id: Option<&str>, fields: &Value) -> Result<News, Invalid> {
        let (new_id, is_ours) = (self.state.next_id(), self.by == GitHub::APP_USER);
        let project = self.project();
        if id.is_none() {
            let at_head = project.heads.iter().find(|(_, head)| fields["head_sha"] == **head);
            let branch = at_head.map(|(branch, _)| branch.as_str());
            let check = json!({
                "id": new_id,
                "html_url": format!("{}/runs/{new_id}", text(&project.json["html_url"])),
                "app": {"slug": if is_ours { "drover" } else { "github-actions" }},
                "check_suite": {"head_branch": branch},
                "pull_requests": Vec::from_iter(branch.and_then(|it| project.open_pull_from(it))),
                "conclusion": null,
            });
            project.checks.push(check);
        }
        let id = id.map_or(new_id.to_string(), str::to_owned);
        let check = project.checks.iter_mut().find(|check| id_of(check).to_string() == id);
        let check = check.ok_or("there is no such check run")?;
        *check = merged(check.take(), fields.clone());
        let is_over = check["conclusion"].is_string();
        if is_over {
            *check = merged(check.take(), json!({"status": "completed", "completed_at": now()}));
        }
        let fields =
            json!({"action": if is_over { "completed" } else { "created" }, "check_run": check});
        Ok(self.news("check_run", fields))
    }

    pub(super) fn status(&mut self, commit: &str, fields: &Value) -> Result<News, Invalid> {
        if text(&fields["description"]).chars().count() > 140 {
            return Err("description is too long (maximum is 140 characters)");
        }
        let own = json!({"id": self.state.next_id(), "sha": commit, "created_at": now()});
        let (status, project) = (merged(fields.clone(), own), self.project());
        project.statuses.push(status.clone());
        let at_head = project.heads.iter().filter(|(_, head)| *head == commit);
        let branches: Vec<_> =
            at_head.map(|(name, _)| json!({"name": name, "commit": {"sha": commit}})).collect();
        Ok(self.news("status", merged(status, json!({"branches": branches}))))
    }

    fn review_comment(&mut self, number: u64, review: &Value, fields: Value) -> News {
        let fields = merged(fields, json!({"pull_request_review_id": review["id"]}));
        let comment = self.authored(number, fields);
        self.project().review_comments.push(comment.clone());
        let fields =
            json!({"action": "created", "comment": comment, "pull_request": self.touch(number)});
        self.news("pull_request_review_comment", fields)
    }
}

fn checked(body: &Value) -> Result<&str, Invalid> {
    match text(body).chars().count() {
        0 => Err("Body can't be blank"),
        65_537.. => Err("Body is too long (maximum is 65536 characters)"),
        _ => Ok(text(body)),
    }
}
