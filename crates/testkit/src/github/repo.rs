//! A repository as a test sees it: what people do there, and what it holds.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Hook;
use super::state::{Desk, News, Project, Shared, id_of, merged, now, text, under, user};
use super::writes::Invalid;

/// What people do takes effect at once. Its webhook is the test's to send.
#[derive(Clone)]
pub struct Repo {
    shared: Arc<Shared>,
    name: String,
}

impl Repo {
    pub(super) fn new(shared: &Arc<Shared>, name: &str) -> Self {
        Self { shared: Arc::clone(shared), name: name.to_owned() }
    }

    /// A new branch starts at `main`. The news is the pull request's, if the branch has one.
    pub fn push(&self, branch: &str, by: &str, files: &[(&str, &str)]) -> Hook {
        self.act(by, |desk| {
            let project = desk.project();
            let parent = project.heads.get(branch).unwrap_or(&project.heads["main"]);
            let files = files.iter().map(|(path, text)| (*path, Some((*text).to_owned())));
            project.bare.commit(branch, &[parent], by, files);
            desk.note_pushes().pop().ok_or("nothing was pushed")
        })
    }

    pub fn open_pr(&self, branch: &str, by: &str, title: &str) -> Hook {
        self.open(by, &json!({"head": branch, "base": "main", "title": title}), json!({}))
    }

    pub fn open_draft(&self, branch: &str, by: &str, title: &str) -> Hook {
        let request = json!({"head": branch, "base": "main", "title": title, "draft": true});
        self.open(by, &request, json!({}))
    }

    pub fn open_fork_pr(&self, branch: &str, by: &str, title: &str) -> Hook {
        let fork = json!({"id": 0, "full_name": format!("{by}/fork"), "fork": true});
        self.open(by, &json!({"head": branch, "base": "main", "title": title}), fork)
    }

    pub fn mark_ready(&self, number: u64, by: &str) -> Hook {
        self.change_pull(number, by, "ready_for_review", json!({"draft": false}))
    }

    pub fn close(&self, number: u64, by: &str) -> Hook {
        self.change_pull(number, by, "closed", json!({"state": "closed"}))
    }

    pub fn merge(&self, number: u64, by: &str) -> Hook {
        let mut state = self.shared.lock();
        let mut desk = Desk { state: &mut state, repo: &self.name, by };
        let project = desk.project();
        let pull = project.pull(number).expect("a pull request").clone();
        let (base, head) = (text(&pull["base"]["ref"]), text(&pull["head"]["sha"]));
        let changes = project.bare.changes(&project.heads[base], head);
        let paths = changes.iter().map(|file| text(&file["filename"]));
        let files = paths.map(|path| (path, project.bare.file(head, path)));
        project.bare.commit(base, &[&project.heads[base], head], by, files);
        desk.note_pushes();
        let commit = desk.project().heads[base].clone();
        drop(state);
        let fields = json!({"state": "closed", "merged": true, "merged_at": now(), "merge_commit_sha": commit});
        self.change_pull(number, by, "closed", fields)
    }

    pub fn open_issue(&self, by: &str, title: &str) -> Hook {
        self.act(by, |desk| {
            let issue = desk.open_issue(json!({"title": title}));
            Ok(desk.news("issues", json!({"action": "opened", "issue": issue})))
        })
    }

    pub fn comment(&self, number: u64, by: &str, body: &str) -> Hook {
        self.act(by, |desk| desk.comment(number, &json!(body)))
    }

    pub fn label(&self, number: u64, by: &str, name: &str) -> Hook {
        self.act(by, |desk| {
            let (label, item) = (json!({"name": name}), desk.touch(number));
            item["labels"].as_array_mut().expect("labels").push(label.clone());
            let (item, project) = (item.clone(), desk.project());
            project.issue_events.push(json!({
                "event": "labeled",
                "label": label,
                "actor": user(by),
                "created_at": item["updated_at"],
                "issue": project.issue(number),
            }));
            let is_pull = item["head"].is_object();
            let (event, key) =
                if is_pull { ("pull_request", "pull_request") } else { ("issues", "issue") };
            Ok(desk.news(event, json!({"action": "labeled", "label": label, key: item})))
        })
    }

    /// `state` is `approved`, `changes_requested` or `commented`.
    pub fn review(&self, number: u64, by: &str, state: &str, body: &str) -> Hook {
        let event = match state {
            "approved" => "APPROVE",
            "changes_requested" => "REQUEST_CHANGES",
            _ => "COMMENT",
        };
        self.act(by, |desk| {
            Ok(desk.review(number, &json!({"event": event, "body": body}))?.remove(0))
        })
    }

    /// Begins a review thread.
    pub fn comment_on_line(
        &self,
        number: u64,
        by: &str,
        path: &str,
        line: u64,
        body: &str,
    ) -> Hook {
        let request =
            json!({"event": "COMMENT", "comments": [{"path": path, "line": line, "body": body}]});
        self.act(by, |desk| Ok(desk.review(number, &request)?.remove(1)))
    }

    /// Threads are counted from zero, across the repository, in the order in which they began.
    pub fn reply(&self, thread: usize, by: &str, body: &str) -> Hook {
        let first = self.first_comment(thread);
        self.act(by, |desk| Ok(desk.reply(first, &json!(body))?.remove(0)))
    }

    pub fn resolve(&self, thread: usize, by: &str) -> Hook {
        let first = self.first_comment(thread);
        self.act(by, |desk| desk.resolve(first))
    }

    /// A job of Actions ends on the branch's head.
    pub fn finish_check(&self, branch: &str, name: &str, conclusion: &str, log: &str) -> Hook {
        let fields = json!({"name": name, "head_sha": self.head(branch), "conclusion": conclusion});
        self.act("github-actions[bot]", |desk| {
            let news = desk.check(None, &fields)?;
            desk.project().logs.insert(id_of(&news.1["check_run"]), log.to_owned());
            Ok(news)
        })
    }

    pub fn set_status(&self, branch: &str, context: &str, state: &str) -> Hook {
        let commit = self.head(branch).expect("a branch");
        self.act("ci[bot]", |desk| {
            desk.status(&commit, &json!({"context": context, "state": state}))
        })
    }

    pub fn finish_workflow(&self, branch: &str, name: &str, conclusion: &str) -> Hook {
        self.act("github-actions[bot]", |desk| {
            let (id, project) = (desk.state.next_id(), desk.project());
            let run = json!({
                "id": id,
                "name": name,
                "run_attempt": 1,
                "conclusion": conclusion,
                "head_branch": branch,
                "head_sha": project.heads[branch],
                "head_repository": project.json,
                "pull_requests": Vec::from_iter(project.open_pull_from(branch)),
                "updated_at": now(),
            });
            project.workflow_runs.push(run.clone());
            Ok(desk.news("workflow_run", json!({"action": "completed", "workflow_run": run})))
        })
    }

    pub fn clone_url(&self) -> String {
        self.look(|project| format!("{}.git", text(&project.json["html_url"])))
    }

    pub fn head(&self, branch: &str) -> Option<String> {
        self.look(|project| project.heads.get(branch).cloned())
    }

    pub fn branches(&self) -> Vec<String> {
        self.look(|project| project.heads.keys().cloned().collect())
    }

    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.look(|project| project.bare.file(branch, path))
    }

    pub fn pulls(&self) -> Vec<Value> {
        self.look(|project| project.pulls().cloned().collect())
    }

    pub fn comments(&self, number: u64) -> Vec<Value> {
        self.look(|project| under(&project.comments, number))
    }

    /// As on GitHub, each reply in a thread comes with a review that has no body.
    pub fn reviews(&self, number: u64) -> Vec<Value> {
        self.look(|project| under(&project.reviews, number))
    }

    pub fn review_comments(&self, number: u64) -> Vec<Value> {
        self.look(|project| under(&project.review_comments, number))
    }

    pub fn threads(&self, number: u64) -> Vec<Value> {
        self.look(|project| project.threads(number))
    }

    pub fn checks(&self) -> Vec<Value> {
        self.look(|project| project.checks.clone())
    }

    pub fn statuses(&self) -> Vec<Value> {
        self.look(|project| project.statuses.clone())
    }

    fn open(&self, by: &str, request: &Value, source: Value) -> Hook {
        let source = merged(self.look(|project| project.json.clone()), source);
        self.act(by, |desk| desk.open_pull(request, &source))
    }

    fn change_pull(&self, number: u64, by: &str, action: &str, fields: Value) -> Hook {
        self.act(by, |desk| {
            let pull = desk.touch(number);
            *pull = merged(pull.take(), fields);
            let fields = json!({"action": action, "pull_request": pull});
            Ok(desk.news("pull_request", fields))
        })
    }

    fn first_comment(&self, thread: usize) -> u64 {
        let comments = self.look(|project| project.review_comments.clone());
        let mut firsts = comments.iter().filter(|comment| comment["in_reply_to_id"].is_null());
        id_of(firsts.nth(thread).expect("such a thread"))
    }

    fn act(&self, by: &str, act: impl FnOnce(&mut Desk<'_>) -> Result<News, Invalid>) -> Hook {
        let news = act(&mut Desk { state: &mut self.shared.lock(), repo: &self.name, by });
        Hook::new(&self.shared, news.expect("something that GitHub allows"))
    }

    fn look<T>(&self, look: impl FnOnce(&Project) -> T) -> T {
        look(&self.shared.lock().projects[&self.name])
    }
}
