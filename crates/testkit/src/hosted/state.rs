//! The repository, and what has been said and done about it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use crate::github::git::Bare;
use crate::github::trouble::Trouble;
use crate::github::{Call, Failure};

pub(super) const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub branch: String,
    pub base: String,
    pub commit: String,
    pub merge_commit: Option<String>,
    pub is_draft: bool,
    pub is_from_fork: bool,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    /// Whether each has approved, or else asked for changes.
    pub verdicts: BTreeMap<String, bool>,
    /// The merged result that CI has tested.
    pub trial: Option<String>,
    /// The time of each change, with the head and whether it was a draft then.
    pub history: Vec<(Timestamp, String, bool)>,
}

impl Pull {
    pub fn new(branch: &str, by: &str, title: &str) -> Self {
        let (branch, author, title) = (branch.into(), by.into(), title.into());
        Self { branch, author, title, base: "main".into(), ..Self::default() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.merge_commit.is_none()
    }

    pub(super) fn updated_at(&self) -> Timestamp {
        self.history.last().expect("it was opened").0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Note {
    pub id: u64,
    pub pull: u64,
    pub author: String,
    pub body: String,
    pub parent: Option<u64>,
    /// A reply has that of its thread.
    pub anchor: Option<Anchor>,
    pub is_resolved: bool,
    /// Only members see it: GitLab's internal note, or Bitbucket's pending comment.
    pub is_hidden: bool,
    /// Gitea's review, of which it is the body or a comment.
    pub review: Option<u64>,
    /// The commit that such a review approves. A dismissed one is resolved.
    pub approved: Option<String>,
    pub at: Timestamp,
}

impl Note {
    pub fn new(pull: u64, by: &str, body: &str) -> Self {
        Self { pull, author: by.into(), body: body.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Anchor {
    pub path: String,
    pub start_line: Option<u64>,
    pub line: u64,
    pub on_old_side: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub id: u64,
    pub commit: String,
    pub branch: Option<String>,
    pub key: String,
    pub name: String,
    /// Absent while it runs.
    pub passed: Option<bool>,
    pub may_fail: bool,
    pub description: String,
    pub url: String,
    /// Only the service's own CI has one.
    pub log: Option<String>,
    pub at: Timestamp,
}

impl Status {
    pub fn ended(
        commit: &str,
        branch: Option<&str>,
        name: &str,
        passed: bool,
        log: Option<&str>,
    ) -> Self {
        Self {
            commit: commit.into(),
            branch: branch.map(Into::into),
            key: name.into(),
            name: name.into(),
            passed: Some(passed),
            description: if log.is_some() { String::new() } else { format!("{name} has ended") },
            url: "https://ci.example.com/1".into(),
            log: log.map(Into::into),
            ..Self::default()
        }
    }
}

/// Pull requests go by their numbers, and the rest by their ids.
pub(super) enum News {
    Opened(u64),
    Ready(u64),
    Edited(u64),
    /// With the labels that it had.
    Labeled(u64, Vec<String>),
    Merged(u64),
    /// With the head that it had.
    Moved(u64, String),
    Pushed {
        branch: String,
        before: String,
    },
    Judged(u64, bool),
    Noted(u64),
    Reported(u64),
}

pub(super) struct Change {
    pub old_path: String,
    pub new_path: String,
    pub status: char,
    pub hunks: String,
}

pub(super) struct State {
    pub url: String,
    pub root: PathBuf,
    pub repo: String,
    pub bare: Bare,
    /// Below which of git's refs the heads of pull requests are, if anywhere.
    pub pull_refs: Option<&'static str>,
    pub heads: BTreeMap<String, String>,
    pub pulls: Vec<Pull>,
    pub notes: Vec<Note>,
    pub statuses: Vec<Status>,
    pub quick_actions: Vec<String>,
    pub trouble: Trouble,
    pub doomed_write: Option<(usize, Failure)>,
    pub requires_ci: bool,
    pub page_size: usize,
    pub calls: Vec<Call>,
    pub hook_url: Option<String>,
    pub told: Vec<(&'static str, Value)>,
    last_id: u64,
}

impl State {
    pub(super) fn create(root: &Path, repo: &str, files: &[(&str, &str)]) -> Self {
        let bare = Bare::create(root.join(format!("{repo}.git")));
        bare.commit("main", &[], "alice", files.iter().map(|&(path, it)| (path, Some(it.into()))));
        Self {
            url: String::new(),
            root: root.to_owned(),
            repo: repo.to_owned(),
            heads: bare.heads(),
            bare,
            pull_refs: None,
            pulls: Vec::new(),
            notes: Vec::new(),
            statuses: Vec::new(),
            quick_actions: Vec::new(),
            trouble: Trouble::default(),
            doomed_write: None,
            requires_ci: false,
            page_size: usize::MAX,
            calls: Vec::new(),
            hook_url: None,
            told: Vec::new(),
            last_id: 100,
        }
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn pull(&self, number: u64) -> &Pull {
        self.pulls.iter().find(|it| it.number == number).expect("a pull request")
    }

    pub(super) fn pull_named(&self, number: &str) -> Option<Pull> {
        self.pulls.iter().find(|it| it.number.to_string() == number).cloned()
    }

    pub(super) fn note(&self, id: u64) -> &Note {
        self.notes.iter().find(|it| it.id == id).expect("a comment")
    }

    pub(super) fn status(&self, id: u64) -> &Status {
        self.statuses.iter().find(|it| it.id == id).expect("a status")
    }

    pub(super) fn open(&mut self, pull: Pull) -> u64 {
        let (number, commit) = (self.pulls.len() as u64 + 1, self.heads[&pull.branch].clone());
        self.pulls.push(Pull { number, commit, ..pull });
        self.update(number, |_| {});
        number
    }

    pub(super) fn update(&mut self, number: u64, change: impl FnOnce(&mut Pull)) {
        let pull = self.pulls.iter_mut().find(|it| it.number == number).expect("a pull request");
        change(pull);
        pull.history.push((Timestamp::now(), pull.commit.clone(), pull.is_draft));
        if let Some(refs) = self.pull_refs {
            self.bare.git(&["update-ref", &format!("refs/{refs}/{number}/head"), &pull.commit]);
        }
    }

    pub(super) fn judge(&mut self, number: u64, by: &str, approves: bool) -> News {
        self.update(number, |pull| _ = pull.verdicts.insert(by.to_owned(), approves));
        News::Judged(number, approves)
    }

    pub(super) fn add_note(&mut self, note: Note) -> Note {
        let anchor = note.parent.map_or(note.anchor.clone(), |it| self.note(it).anchor.clone());
        let note = Note { id: self.next_id(), at: Timestamp::now(), anchor, ..note };
        self.notes.push(note.clone());
        note
    }

    pub(super) fn resolve(&mut self, id: u64) {
        self.notes.iter_mut().filter(|it| it.id == id).for_each(|it| it.is_resolved = true);
    }

    /// It takes the place of the commit's status with the same key.
    pub(super) fn add_status(&mut self, status: Status) -> Status {
        let status = Status { id: self.next_id(), at: Timestamp::now(), ..status };
        self.statuses.retain(|it| (&it.commit, &it.key) != (&status.commit, &status.key));
        self.statuses.push(status.clone());
        status
    }

    pub(super) fn note_pushes(&mut self) -> Vec<News> {
        let known = std::mem::replace(&mut self.heads, self.bare.heads());
        let mut news = Vec::new();
        for (branch, commit) in self.heads.clone() {
            let before = known.get(&branch).map_or(NO_COMMIT, String::as_str).to_owned();
            if before == commit {
                continue;
            }
            let pull = self.pulls.iter().find(|it| it.is_open() && it.branch == branch);
            let number = pull.map(|it| it.number);
            news.push(News::Pushed { branch, before: before.clone() });
            if let Some(number) = number {
                self.update(number, |pull| pull.commit = commit);
                news.push(News::Moved(number, before));
            }
        }
        news
    }

    /// The whole id of a commit, and then those of its parents.
    pub(super) fn lineage(&self, commit: &str) -> Option<Vec<String>> {
        let list = || self.bare.git(&["rev-list", "--parents", "-1", commit]);
        self.bare.has_commit(commit).then(|| list().split_whitespace().map(Into::into).collect())
    }

    /// What `head` has changed since it left `base`.
    pub(super) fn changes(&self, base: &str, head: &str) -> Vec<Change> {
        let range = format!("{base}...{head}");
        let list = self.bare.git(&["diff", "-M", "--name-status", "-z", &range]);
        let (mut words, mut all) = (list.split_terminator('\0'), Vec::new());
        while let (Some(status), Some(old)) = (words.next(), words.next()) {
            let status = status.chars().next().expect("a letter");
            let new = if status == 'R' { words.next().expect("a new name") } else { old };
            let diff = self.bare.git(&["diff", "-M", &range, "--", old, new]);
            let hunks = diff.find("\n@@").map_or("", |start| &diff[start + 1..]).to_owned();
            all.push(Change { old_path: old.into(), new_path: new.into(), status, hunks });
        }
        all
    }
}
