//! The issues and people that every tracker's stand-in has.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Alice,
    Bob,
    /// A guest in Linear; in Jira, an ordinary account with no licence.
    Guest,
    /// Writes in from outside, through an integration or a service desk.
    Customer,
    /// An integration, or the service itself.
    Monitor,
    /// The account of the token.
    Drover,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: usize,
    pub project: &'static str,
    pub author: Who,
    pub title: String,
    pub description: String,
    pub status: String,
    pub priority: String,
    /// A name.
    pub assignee: String,
    pub labels: Vec<String>,
    pub comments: Vec<Comment>,
    /// The fields that were set, each with when.
    pub history: Vec<(&'static str, Timestamp)>,
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: String,
    pub by: Who,
    pub text: String,
    /// What the API was given.
    pub request: Value,
    pub at: Timestamp,
}

/// Each with its issue's number.
#[derive(Clone)]
pub(super) enum News {
    Opened(usize),
    /// With the comment's position.
    Commented(usize, usize),
    Changed(usize, Who, &'static str),
    Alert(usize),
    CycleEnded,
}

pub(super) struct World {
    pub dialect: &'static Dialect,
    pub issues: Vec<Issue>,
    pub page_size: usize,
    pub is_limited: bool,
    pub requests: Vec<Value>,
    pub written: Option<News>,
    /// Rises with each webhook and each comment.
    pub serial: usize,
    /// Of the latest change. No two have the same.
    pub clock: Timestamp,
}

impl Who {
    pub(super) const ALL: [Self; 6] =
        [Self::Alice, Self::Bob, Self::Guest, Self::Customer, Self::Monitor, Self::Drover];
    pub(super) const ASSIGNABLE: [Self; 3] = [Self::Alice, Self::Bob, Self::Drover];

    pub(super) fn id(self) -> String {
        (100 + self as usize).to_string()
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(super) fn email(self) -> String {
        format!("{}@example.com", self.name().to_lowercase())
    }

    pub(super) fn with_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|who| who.id() == id)
    }
}

impl Issue {
    pub(super) fn assigned(&self) -> Option<Who> {
        Who::ALL.into_iter().find(|who| who.name() == self.assignee)
    }
}

impl World {
    pub(super) fn new(dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            issues: Vec::new(),
            page_size: 100,
            is_limited: false,
            requests: Vec::new(),
            written: None,
            serial: 0,
            clock: Timestamp::now(),
        }
    }

    pub(super) fn issue(&self, number: usize) -> &Issue {
        &self.issues[number - 1]
    }

    /// A name from before a move still leads to the issue.
    pub(super) fn number_of(&self, name: &str) -> Option<usize> {
        let is_it = |issue: &&Issue| {
            let mut homes = [issue.project, self.dialect.projects[0]].into_iter();
            homes.any(|project| (self.dialect.name)(&Issue { project, ..(*issue).clone() }) == name)
        };
        self.issues.iter().find(is_it).map(|issue| issue.number)
    }

    pub(super) fn open(&mut self, author: Who, title: &str, description: &str) -> News {
        self.issues.push(Issue {
            number: self.issues.len() + 1,
            project: self.dialect.projects[0],
            author,
            title: title.to_owned(),
            description: description.to_owned(),
            status: self.dialect.statuses[0].to_owned(),
            priority: self.dialect.priorities[0].to_owned(),
            assignee: String::new(),
            labels: Vec::new(),
            comments: Vec::new(),
            history: Vec::new(),
        });
        News::Opened(self.issues.len())
    }

    pub(super) fn comment(&mut self, number: usize, by: Who, text: &str, request: Value) -> News {
        self.serial += 1;
        let id =
            request["id"].as_str().map_or_else(|| (5000 + self.serial).to_string(), str::to_owned);
        let comment = Comment { id, by, text: text.to_owned(), request, at: self.tick() };
        let comments = &mut self.issues[number - 1].comments;
        comments.push(comment);
        let news = News::Commented(number, comments.len() - 1);
        self.note(by, news)
    }

    /// Labels are given with commas between them.
    pub(super) fn set(&mut self, number: usize, by: Who, field: &'static str, value: &str) -> News {
        let at = self.tick();
        let issue = &mut self.issues[number - 1];
        match field {
            "status" => issue.status = value.to_owned(),
            "priority" => issue.priority = value.to_owned(),
            "assignee" => issue.assignee = value.to_owned(),
            _ => issue.labels = value.split_terminator(',').map(str::to_owned).collect(),
        }
        issue.history.push((field, at));
        self.note(by, News::Changed(number, by, field))
    }

    /// Makes a write through the API, whose every part has been checked. The status comes last.
    pub(super) fn update(&mut self, number: usize, mut changes: Vec<(&'static str, String)>) {
        changes.sort_by_key(|(field, _)| *field == "status");
        for (field, value) in changes {
            self.set(number, Who::Drover, field, &value);
        }
    }

    /// The items from `start`, and where the next page starts.
    pub(super) fn page(&self, all: Vec<Value>, start: &str) -> (Vec<Value>, Option<usize>) {
        let start = start.parse().unwrap_or(0);
        let next = Some(start + self.page_size).filter(|next| *next < all.len());
        (all.into_iter().skip(start).take(self.page_size).collect(), next)
    }

    fn note(&mut self, by: Who, news: News) -> News {
        if by == Who::Drover {
            self.written = Some(news.clone());
        }
        news
    }

    fn tick(&mut self) -> Timestamp {
        self.clock = Timestamp::now().max(self.clock + SignedDuration::from_micros(1));
        self.clock
    }
}
