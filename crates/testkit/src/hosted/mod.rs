//! GitLab, Bitbucket Cloud and Gitea: the API and the webhooks of each, over one real repository.

mod bitbucket;
mod gitea;
mod gitlab;
mod hook;
mod people;
mod server;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tempfile::TempDir;

pub use self::hook::Hook;
use self::server::{Asked, Outcome};
pub use self::state::{Anchor, Note, Pull, Status};
use self::state::{News, State};
use crate::github::{Call, Failure, Hold, Kind, Moment};
use crate::http::Server;

/// What sets one service apart.
trait Dialect: Sync {
    fn name(&self) -> &'static str;
    /// The path at which its API begins.
    fn api(&self) -> &'static str;
    fn git_user(&self) -> &'static str;
    fn refusal(&self, message: &str) -> Value;
    /// What a request would write.
    fn kind(&self, state: &State, asked: &Asked) -> Option<Kind>;
    fn answer(&self, state: &mut State, by: &str, asked: &Asked) -> Outcome;
    /// The event's name and its payload, unless the service tells nobody of it.
    fn webhook(&self, state: &State, by: &str, news: &News) -> Option<(&'static str, Value)>;
    fn headers(&self, hook: &Hook, secret: &str) -> Vec<(&'static str, String)>;
}

struct Shared {
    dialect: &'static dyn Dialect,
    state: Mutex<State>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no request has panicked")
    }
}

/// It stops when it is dropped.
pub struct Hosted {
    shared: Arc<Shared>,
    _server: Server,
    _folder: TempDir,
}

impl Hosted {
    pub const TOKEN: &str = "the-token-of-a-host-under-test";
    pub const WEBHOOK_SECRET: &str = "the-secret-of-a-host-under-test";
    pub const VARIABLES: [(&str, &str); 2] =
        [("HOST_TOKEN", Self::TOKEN), ("HOST_WEBHOOK_SECRET", Self::WEBHOOK_SECRET)];
    pub const TOKEN_USER: &str = "drover-user";

    /// With one private repository, whose branch `main` holds `files`.
    pub fn gitlab(repo: &str, files: &[(&str, &str)]) -> Self {
        Self::start(&gitlab::GitLab, repo, files)
    }

    pub fn bitbucket(repo: &str, files: &[(&str, &str)]) -> Self {
        Self::start(&bitbucket::Bitbucket, repo, files)
    }

    pub fn gitea(repo: &str, files: &[(&str, &str)]) -> Self {
        Self::start(&gitea::Gitea, repo, files)
    }

    fn start(dialect: &'static dyn Dialect, repo: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let state = Mutex::new(State::create(folder.path(), repo, files));
        let shared = Arc::new(Shared { dialect, state });
        let server = Server::start({
            let shared = Arc::clone(&shared);
            move |request, connection| server::serve(&shared, request, connection)
        });
        shared.lock().pull_refs = match dialect.name() {
            "gitlab" => Some("merge-requests"),
            "gitea" => Some("pull"),
            _ => None,
        };
        shared.lock().url = format!("http://{}", server.address());
        Self { shared, _server: server, _folder: folder }
    }

    /// As in `config.toml`.
    pub fn service(&self) -> &'static str {
        self.shared.dialect.name()
    }

    pub fn repo(&self) -> String {
        self.shared.lock().repo.clone()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.shared.lock().url)
    }

    pub fn api_url(&self) -> String {
        self.url(self.shared.dialect.api())
    }

    /// Its table of `config.toml`. More keys may follow it.
    pub fn settings(&self) -> String {
        let (api, git) = (self.api_url(), self.url(""));
        format!(
            "[{}]\napi_url = {api:?}\ngit_url = {git:?}\ntoken_env = \"HOST_TOKEN\"\n\
             webhook_secret_env = \"HOST_WEBHOOK_SECRET\"\n",
            self.service()
        )
    }

    /// `url` is the whole address of the webhook.
    pub fn send_hooks_to(&self, url: impl Into<String>) {
        self.shared.lock().hook_url = Some(url.into());
    }

    /// The webhooks of what was written through the API or git, oldest first.
    pub fn echoes(&self) -> Vec<Hook> {
        let told = self.shared.lock().told.clone();
        told.into_iter().map(|it| Hook::new(&self.shared, it)).collect()
    }

    pub fn token_of(&self, login: &str) -> String {
        format!("{}{login}", people::PERSONAL)
    }

    /// What nobody else can take: on Bitbucket a UUID, and elsewhere the login.
    pub fn lasting_name(&self, login: &str) -> String {
        match self.service() {
            "bitbucket" => bitbucket::uuid_of(login),
            _ => login.to_owned(),
        }
    }

    /// GitLab's "Pipelines must succeed".
    pub fn require_ci(&self) {
        self.shared.lock().requires_ci = true;
    }

    pub fn set_page_size(&self, size: usize) {
        self.shared.lock().page_size = size;
    }

    /// Spoils the next requests whose `METHOD /path` holds `pattern`.
    pub fn fail(&self, pattern: &str, failure: Failure, times: usize) {
        self.shared.lock().trouble.plan(pattern, failure, times);
    }

    /// Lets this many more writes through, and spoils the one after them.
    pub fn fail_write_after(&self, writes: usize, failure: Failure) {
        self.shared.lock().doomed_write = Some((writes, failure));
    }

    /// Stops the next write of this kind.
    pub fn hold(&self, kind: Kind, moment: Moment) -> Hold {
        self.shared.lock().trouble.hold(kind, moment)
    }

    pub fn requests(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    pub fn pulls(&self) -> Vec<Pull> {
        self.shared.lock().pulls.clone()
    }

    pub fn notes(&self) -> Vec<Note> {
        self.shared.lock().notes.clone()
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.shared.lock().statuses.clone()
    }

    /// The commands that GitLab has found in comments and descriptions.
    pub fn quick_actions(&self) -> Vec<String> {
        self.shared.lock().quick_actions.clone()
    }

    pub fn head(&self, branch: &str) -> Option<String> {
        self.shared.lock().bare.heads().remove(branch)
    }

    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.shared.lock().bare.file(branch, path)
    }
}

/// What people do. Nothing is sent until the test sends the webhook.
impl Hosted {
    /// A new branch begins at `main`, and a file with no text is deleted. The push's webhook comes
    /// first, and then that of any pull request from the branch.
    pub fn push(&self, branch: &str, by: &str, files: &[(&str, &str)]) -> Vec<Hook> {
        self.act(by, |state| {
            let parent = state.heads.get(branch).unwrap_or(&state.heads["main"]);
            let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
            let files = files.iter().map(|(path, it)| (*path, text(it)));
            state.bare.commit(branch, &[parent], by, files);
            state.note_pushes()
        })
    }

    pub fn open_pr(&self, branch: &str, by: &str, title: &str) -> Hook {
        self.open(Pull::new(branch, by, title))
    }

    pub fn open(&self, pull: Pull) -> Hook {
        self.one(&pull.author.clone(), |state| News::Opened(state.open(pull)))
    }

    pub fn mark_ready(&self, number: u64, by: &str) -> Hook {
        self.one(by, |state| {
            state.update(number, |pull| pull.is_draft = false);
            News::Ready(number)
        })
    }

    pub fn retitle(&self, number: u64, by: &str, title: &str) -> Hook {
        self.one(by, |state| {
            state.update(number, |pull| pull.title = title.to_owned());
            News::Edited(number)
        })
    }

    pub fn set_labels(&self, number: u64, by: &str, labels: &[&str]) -> Hook {
        self.one(by, |state| {
            let before = state.pull(number).labels.clone();
            state.update(number, |pull| pull.labels = labels.iter().map(|&it| it.into()).collect());
            News::Labeled(number, before)
        })
    }

    pub fn merge(&self, number: u64, by: &str) -> Hook {
        self.one(by, |state| {
            let Pull { base, commit, .. } = state.pull(number).clone();
            state.bare.commit(&base, &[&state.heads[&base], &commit], by, []);
            state.note_pushes();
            let merged = state.heads[&base].clone();
            state.update(number, |pull| pull.merge_commit = Some(merged));
            News::Merged(number)
        })
    }

    pub fn approve(&self, number: u64, by: &str) -> Hook {
        self.one(by, |state| {
            if self.service() == "gitea" {
                let (review, approved) =
                    (Some(state.next_id()), Some(state.pull(number).commit.clone()));
                state.add_note(Note { review, approved, ..Note::new(number, by, "") });
            }
            state.judge(number, by, true)
        })
    }

    pub fn comment(&self, number: u64, by: &str, body: &str) -> Hook {
        self.write(Note::new(number, by, body))
    }

    pub fn write(&self, note: Note) -> Hook {
        self.one(&note.author.clone(), |state| News::Noted(state.add_note(note).id))
    }

    /// Ends a check of the branch's head. With a `log` it is of the service's own CI.
    pub fn end_check(&self, branch: &str, name: &str, passed: bool, log: Option<&str>) -> Hook {
        let commit = self.head(branch).expect("a branch");
        self.report(Status::ended(&commit, Some(branch), name, passed, log))
    }

    pub fn report(&self, status: Status) -> Hook {
        self.one("alice", |state| News::Reported(state.add_status(status).id))
    }

    /// Makes the commit that GitLab's CI tests in place of the head, where it tests merged results.
    pub fn try_merge(&self, number: u64) -> String {
        let mut state = self.shared.lock();
        let Pull { base, commit, .. } = state.pull(number).clone();
        state.bare.commit("trial", &[&state.heads[&base], &commit], "alice", []);
        let trial = state.bare.heads()["trial"].clone();
        state.bare.git(&["update-ref", "-d", "refs/heads/trial"]);
        state.update(number, |pull| pull.trial = Some(trial.clone()));
        trial
    }

    fn one(&self, by: &str, act: impl FnOnce(&mut State) -> News) -> Hook {
        self.act(by, |state| vec![act(state)]).pop().expect("the service tells of it")
    }

    fn act(&self, by: &str, act: impl FnOnce(&mut State) -> Vec<News>) -> Vec<Hook> {
        let mut state = self.shared.lock();
        let news = act(&mut state);
        let told = news.iter().filter_map(|news| self.shared.dialect.webhook(&state, by, news));
        let told: Vec<_> = told.collect();
        drop(state);
        told.into_iter().map(|it| Hook::new(&self.shared, it)).collect()
    }
}
