//! GitHub: its API, its git over HTTP and its webhooks, with real repositories behind them.

pub(crate) mod access;
pub(crate) mod git;
mod hook;
mod reads;
mod repo;
mod server;
mod state;
pub(crate) mod trouble;
mod writes;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

pub use self::hook::Hook;
pub use self::repo::Repo;
use self::state::{Project, Shared};
pub use self::trouble::{Failure, Hold, Kind, Moment};
use crate::http::Server;

/// It is laid out as an Enterprise Server, and stops when it is dropped.
pub struct GitHub {
    shared: Arc<Shared>,
    _server: Server,
    folder: TempDir,
}

/// A request to the API.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// Below the API's address, with the query.
    pub path: String,
    pub body: Value,
    /// The account, if its credential was good.
    pub by: Option<String>,
    /// Zero if it was never answered.
    pub status: u16,
}

impl GitHub {
    pub const TOKEN: &str = "the-token-of-a-github-under-test";
    pub const WEBHOOK_SECRET: &str = "the-secret-of-a-webhook-under-test";
    pub const VARIABLES: [(&str, &str); 2] =
        [("GITHUB_TOKEN", Self::TOKEN), ("GITHUB_WEBHOOK_SECRET", Self::WEBHOOK_SECRET)];
    pub const TOKEN_USER: &str = "drover-user";
    pub const APP_USER: &str = "drover[bot]";
    const APP_ID: u64 = 4242;

    pub fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let server = Server::start({
            let shared = Arc::clone(&shared);
            move |request, connection| server::serve(&shared, request, connection)
        });
        let folder = TempDir::new().expect("a temporary folder");
        let mut state = shared.lock();
        state.url = format!("http://{}", server.address());
        state.root = folder.path().to_owned();
        drop(state);
        Self { shared, _server: server, folder }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.shared.lock().url)
    }

    /// The table of `config.toml` for a personal token. More keys may follow it.
    pub fn settings(&self) -> String {
        self.table("token_env = \"GITHUB_TOKEN\"")
    }

    pub fn app_settings(&self) -> String {
        self.table(&format!("app_id = {}\nprivate_key_file = {:?}", Self::APP_ID, self.key_file()))
    }

    /// The App's private key, in PEM form.
    pub fn key_file(&self) -> PathBuf {
        let (file, label) = (self.folder.path().join("app.pem"), "RSA PRIVATE KEY");
        if !file.exists() {
            let pem =
                format!("-----BEGIN {label}-----\n{}-----END {label}-----\n", access::APP_KEY);
            fs::write(&file, pem).expect("a writable folder");
        }
        file
    }

    /// Makes a private repository, whose branch `main` holds `files`.
    pub fn repo(&self, name: &str, files: &[(&str, &str)]) -> Repo {
        let mut state = self.shared.lock();
        let project = Project::create(&state, name, files);
        state.projects.insert(name.to_owned(), project);
        Repo::new(&self.shared, name)
    }

    /// `url` is the whole address of the webhook.
    pub fn send_hooks_to(&self, url: impl Into<String>) {
        self.shared.lock().hook_url = Some(url.into());
    }

    /// From now on, what is written through the API or git is sent as a webhook.
    pub fn echo_writes(&self) {
        self.shared.lock().echoes = true;
    }

    /// `admin`, `write`, `read` or `none`. Whoever is not named has `write`.
    pub fn set_permission(&self, login: &str, permission: &str) {
        self.shared.lock().permissions.insert(login.to_owned(), permission.to_owned());
    }

    pub fn token_of(&self, login: &str) -> String {
        format!("{}{login}", access::PERSONAL)
    }

    /// For the App's tokens that are made from now on.
    pub fn set_token_life(&self, life: Duration) {
        self.shared.lock().token_life = Some(life);
    }

    /// Every token that the App was given, oldest first.
    pub fn app_tokens(&self) -> Vec<String> {
        self.shared.lock().tokens.iter().map(|token| token.text.clone()).collect()
    }

    pub fn expire_app_tokens(&self) {
        let now = jiff::Timestamp::now();
        self.shared.lock().tokens.iter_mut().for_each(|token| token.expires_at = now);
    }

    pub fn set_page_size(&self, size: usize) {
        self.shared.lock().page_size = Some(size);
    }

    /// While it is down, the API answers 503. Git goes on working.
    pub fn set_down(&self, is_down: bool) {
        self.shared.lock().trouble.is_down = is_down;
    }

    /// Spoils the next requests whose `METHOD /path` holds `pattern`.
    pub fn fail(&self, pattern: &str, failure: Failure, times: usize) {
        self.shared.lock().trouble.plan(pattern, failure, times);
    }

    /// Stops the next write of this kind.
    pub fn hold(&self, kind: Kind, moment: Moment) -> Hold {
        self.shared.lock().trouble.hold(kind, moment)
    }

    /// How many such writes came through the API or git, and were applied.
    pub fn count(&self, kind: Kind) -> usize {
        self.shared.lock().written.iter().filter(|written| **written == kind).count()
    }

    pub fn requests(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    fn table(&self, credential: &str) -> String {
        let (api, git) = (self.url(server::API), self.url(""));
        format!(
            "[github]\napi_url = {api:?}\ngit_url = {git:?}\n{credential}\n\
             webhook_secret_env = \"GITHUB_WEBHOOK_SECRET\"\n"
        )
    }
}
