//! A Slack workspace with one app in it: the Web API, signed events and Socket Mode.

mod api;
mod event;
mod faults;
mod socket;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub use self::event::SlackEvent;
use self::faults::Faults;
pub use self::faults::SlackHold;
use self::socket::Sockets;
use self::workspace::{Channel, Workspace};
pub use self::workspace::{SlackMessage, SlackRole};
use crate::http::Server;

const TEAM: &str = "T0ACME";
const APP: &str = "A0DROVER";
const BOT: &str = "B0DROVER";
const BOT_TOKEN: &str = "xoxb-stand-in-bot-token";
const APP_TOKEN: &str = "xapp-stand-in-app-token";
const SIGNING_SECRET: &str = "stand-in-signing-secret";

/// It stops when it is dropped.
pub struct Slack {
    server: Server,
    state: Arc<State>,
}

struct State {
    workspace: Mutex<Workspace>,
    faults: Mutex<Faults>,
    sockets: Sockets,
}

impl Slack {
    /// `#eng`.
    pub const CHANNEL: &str = "C0123ABCD";
    /// `alice`.
    pub const MEMBER: &str = "U0ALICE";
    pub const BOT_USER: &str = "U0DROVER";
    pub const ENV: [(&str, &str); 3] = [
        ("SLACK_BOT_TOKEN", BOT_TOKEN),
        ("SLACK_SIGNING_SECRET", SIGNING_SECRET),
        ("SLACK_APP_TOKEN", APP_TOKEN),
    ];

    pub fn start() -> Self {
        let (workspace, faults) = Default::default();
        let state = Arc::new(State { workspace, faults, sockets: Sockets::start() });
        let server = Server::start({
            let state = Arc::clone(&state);
            move |request, connection| faults::serve(&state, &request, connection)
        });
        let slack = Self { server, state };
        slack.add_channel(Self::CHANNEL, "eng");
        slack.add_user(Self::MEMBER, "alice", SlackRole::Member);
        slack.add_user(Self::BOT_USER, "drover", SlackRole::Bot);
        slack
    }

    pub fn api_url(&self) -> String {
        format!("http://{}/api", self.server.address())
    }

    /// The table for `config.toml`.
    pub fn config(&self) -> String {
        format!(
            "[slack]\napi_url = \"{}\"\nbot_token_env = \"SLACK_BOT_TOKEN\"\n\
             signing_secret_env = \"SLACK_SIGNING_SECRET\"\n",
            self.api_url()
        )
    }

    pub fn socket_config(&self) -> String {
        self.config() + "app_token_env = \"SLACK_APP_TOKEN\"\n"
    }

    pub fn add_channel(&self, id: &str, name: &str) {
        let channel = Channel { name: name.into(), is_private: false, is_member: true };
        self.workspace().channels.insert(id.into(), channel);
    }

    pub fn add_private_channel(&self, id: &str, name: &str, invited: bool) {
        let channel = Channel { name: name.into(), is_private: true, is_member: invited };
        self.workspace().channels.insert(id.into(), channel);
    }

    pub fn add_to_channel(&self, channel: &str, user: &str) {
        self.workspace().memberships.push((channel.into(), user.into()));
    }

    /// A public channel that the app has yet to join.
    pub fn add_unjoined_channel(&self, id: &str, name: &str) {
        let channel = Channel { name: name.into(), is_private: false, is_member: false };
        self.workspace().channels.insert(id.into(), channel);
    }

    pub fn add_user(&self, id: &str, name: &str, role: SlackRole) {
        self.workspace().users.insert(id.into(), (name.into(), role));
    }

    /// The token with which `user` links their account.
    pub fn token_of(user: &str) -> String {
        format!("xoxp-{user}")
    }

    /// An entry for a message's `files`. Only the bot's token can download it.
    pub fn add_file(&self, name: &str, bytes: &[u8]) -> Value {
        let mut workspace = self.workspace();
        let path = format!("/files/{}/{name}", workspace.files.len());
        workspace.files.insert(path.clone(), bytes.to_vec());
        let mimetype = if name.ends_with(".png") { "image/png" } else { "text/plain" };
        let url = format!("http://{}{path}", self.server.address());
        json!({ "name": name, "mimetype": mimetype, "size": bytes.len(), "url_private": url })
    }

    /// Stores a message, and sends no event. An id that starts with `D` is a direct message's.
    pub fn post(&self, channel: &str, fields: Value) -> SlackMessage {
        self.workspace().store(channel, fields)
    }

    pub fn say(&self, channel: &str, user: &str, text: &str) -> SlackMessage {
        self.post(channel, json!({ "user": user, "text": text }))
    }

    pub fn reply(&self, to: &SlackMessage, user: &str, text: &str) -> SlackMessage {
        let thread = to.thread_ts.as_ref().unwrap_or(&to.ts);
        self.post(&to.channel, json!({ "user": user, "text": text, "thread_ts": thread }))
    }

    /// What the app has posted, in order and as it stands now.
    pub fn posted(&self) -> Vec<SlackMessage> {
        let workspace = self.workspace();
        workspace.messages.iter().filter(|it| it.json["bot_id"] == BOT).cloned().collect()
    }

    /// What the app has shown to one user alone: the user, and the text.
    pub fn ephemerals(&self) -> Vec<(String, String)> {
        self.workspace().ephemerals.clone()
    }

    /// The most items that one reply lists.
    pub fn set_page_size(&self, size: usize) {
        self.workspace().page_size = Some(size);
    }

    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        lock(&self.state.workspace)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder has panicked")
}
