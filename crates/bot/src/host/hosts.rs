//! The hosts of all of a server's bots.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use drover_config::{Config, ConfigError, Inline, NetworkPolicy, Repository, Settings};
use drover_sandbox::SERVER_WORKSPACE;
use drover_store::{LogLine, Signal, Store, StoreError};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::scribe::{Scribe, Working};
use super::{BotLog, Confinement, Host, HostError, Launch, Node, lock};
use crate::{Bot, Files};

const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// Clones share everything.
#[derive(Clone)]
pub struct Hosts {
    folder: PathBuf,
    config: Arc<Config>,
    store: Option<Store>,
    state: Arc<Mutex<State>>,
    /// Each process has a receiver.
    pub(super) running: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    logs: HashMap<String, BotLog>,
    scribes: HashMap<String, Working>,
    in_use: HashMap<(String, u32, Confinement), Weak<Host>>,
    /// Only a bot's newest revision keeps its process while nothing uses it.
    newest: HashMap<(String, Confinement), (u32, Arc<Host>)>,
}

impl Hosts {
    pub fn new(data_dir: &Path, config: Arc<Config>) -> Self {
        let (state, running) = Default::default();
        Self { folder: data_dir.join("bots"), config, store: None, state, running }
    }

    /// Has what the bots print kept in `store`.
    #[must_use]
    pub fn logging_to(self, store: &Store) -> Self {
        if store.is_shared() {
            tokio::spawn(forget_deleted(store.clone(), Arc::downgrade(&self.state)));
        }
        Self { store: Some(store.clone()), ..self }
    }

    pub(crate) fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn node(&self) -> Result<Node, HostError> {
        Node::find()
    }

    /// Where a project's packages are installed. Projects that ask for the same ones share it.
    pub fn dependencies(&self, files: &Files) -> PathBuf {
        let mut digest = Sha256::new();
        for name in ["package.json", "package-lock.json", "npm-shrinkwrap.json"] {
            digest.update(Sha256::digest(files.get(name).unwrap_or_default()));
        }
        self.folder.join("dependencies").join(format!("{:x}", digest.finalize()))
    }

    /// What the bot has printed in this process.
    pub fn log(&self, bot: &str) -> BotLog {
        let mut state = lock(&self.state);
        let log = state.logs.entry(bot.to_owned()).or_default().clone();
        if let Some(store) = &self.store {
            state.scribes.entry(bot.to_owned()).or_insert_with(|| Scribe::start(store, bot, &log));
        }
        log
    }

    /// What it has printed in any process, with the store's own numbers.
    pub async fn stored_log(&self, bot: &str, after: u64) -> Result<Vec<LogLine>, StoreError> {
        let Some(store) = &self.store else { return Ok(self.log(bot).after(after)) };
        let scribe = lock(&self.state).scribes.get(bot).map(|it| Arc::clone(&it.0));
        if let Some(scribe) = scribe {
            scribe.catch_up().await?;
        }
        store.bot_log(bot, after).await
    }

    /// One that the caller has to itself.
    pub fn host(&self, bot: &Bot, launch: Launch) -> Arc<Host> {
        Arc::new(Host::new(self, bot, launch, self.log(&bot.name), None))
    }

    /// The one that all work on this revision shares. Another launch gives another process.
    pub fn shared(&self, bot: &Bot, revision: u32, launch: Launch) -> Arc<Host> {
        let (confinement, fresh) = (launch.confinement, self.host(bot, launch));
        let mut state = lock(&self.state);
        state.in_use.retain(|_, host| host.strong_count() > 0);
        let known = state.in_use.entry((bot.name.clone(), revision, confinement)).or_default();
        let host = known.upgrade().filter(|it| it.launch == fresh.launch).unwrap_or(fresh);
        *known = Arc::downgrade(&host);
        let key = (bot.name.clone(), confinement);
        let is_newest = state.newest.get(&key).is_none_or(|(newest, _)| *newest <= revision);
        let replaced = is_newest.then(|| state.newest.insert(key, (revision, Arc::clone(&host))));
        drop(state);
        drop(replaced);
        host
    }

    /// That revision, if a host has it at hand.
    pub fn bot(&self, name: &str, revision: u32) -> Option<Bot> {
        let key = (name.to_owned(), revision, Confinement::Declared);
        let host = lock(&self.state).in_use.get(&key)?.upgrade()?;
        Some(host.bot.clone())
    }

    /// For a bot that is gone: its log goes, and its processes end with the work that uses them.
    pub fn forget(&self, bot: &str) {
        forget(&self.state, bot);
    }

    /// Ends every process, whatever it is doing, and waits until nothing is left of any.
    pub async fn stop(&self) {
        let all: Vec<_> = lock(&self.state).in_use.values().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|host| host.stop());
        let _ = tokio::time::timeout(TIME_TO_STOP, self.running.closed()).await;
        let scribes: Vec<_> =
            lock(&self.state).scribes.values().map(|it| Arc::clone(&it.0)).collect();
        let last_lines = async {
            for scribe in scribes {
                let _ = scribe.catch_up().await;
            }
        };
        let _ = tokio::time::timeout(TIME_TO_STOP, last_lines).await;
    }

    /// Those that the bot declares, and that this machine's policy keeps from it.
    pub(crate) fn hosts_out_of_reach<'a>(&self, bot: &'a Bot) -> Vec<&'a str> {
        match &bot.manifest.hosting.egress_domains[..] {
            [] => Vec::new(),
            hosts => network(&self.config, bot).map(|it| it.only(hosts).1).unwrap_or_default(),
        }
    }
}

fn forget(state: &Mutex<State>, bot: &str) {
    let mut state = lock(state);
    state.logs.remove(bot);
    state.scribes.remove(bot);
    let kept: Vec<_> = state.newest.extract_if(|(name, _), _| name == bot).collect();
    drop(state);
    drop(kept);
}

/// Ends the processes here of bots that are deleted elsewhere.
async fn forget_deleted(store: Store, state: Weak<Mutex<State>>) {
    let mut signals = store.signals();
    loop {
        let changed = match signals.next().await {
            Signal::BotChanged(bot) => Some(bot),
            Signal::Missed => None,
            _ => continue,
        };
        let Some(state) = state.upgrade() else { return };
        let mut known: Vec<_> = lock(&state).logs.keys().cloned().collect();
        known.retain(|bot| changed.as_ref().is_none_or(|changed| changed == bot));
        for bot in known {
            if matches!(store.bot(&bot).await, Ok(None)) {
                forget(&state, &bot);
            }
        }
    }
}

/// What the operator allows in the bot's environment.
pub(super) fn network(config: &Config, bot: &Bot) -> Result<NetworkPolicy, ConfigError> {
    let environment = config.environment(bot.spec.environment.as_deref())?;
    let nothing = Repository::side_by_side(SERVER_WORKSPACE.into(), Vec::new());
    Ok(Settings::for_server(config, environment, nothing, Inline::default())?.network().clone())
}
