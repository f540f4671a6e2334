//! A server of one bot's own, in this process and without HTTP: for `dev`, evals and backtests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_bot::{Bot, Problem, Registry, RegistryError, project_folder};
use drover_engine::{Engine, HomeLock};
use drover_runner::Runner;
use drover_store::{SecretKind, SecretRecord, SecretScope, StoreError};

use crate::{AutomationError, Automations, Mode};

const DOTENV: &str = ".env";

pub struct Stage {
    /// Its name.
    pub bot: String,
    pub engine: Engine,
    pub automations: Automations,
    pub runner: Arc<Runner>,
    /// Of the bot that it started with.
    pub warnings: Vec<String>,
    dir: PathBuf,
}

impl Stage {
    /// `runner` must have a state folder of its own. `dir` is the project that `bot` was read from.
    pub async fn start(
        runner: Runner,
        bot: Bot,
        dir: &Path,
        mode: Mode,
    ) -> Result<Self, AutomationError> {
        let home_lock = HomeLock::take(runner.home()).await?;
        runner.store().first_key(None).await?;
        let runner = Arc::new(runner);
        let engine = Engine::start(Arc::clone(&runner), home_lock).await?;
        let (name, warnings) = (bot.name.clone(), install(&engine, bot, dir).await?);
        let automations = Automations::start_as(engine.clone(), mode).await?;
        Ok(Self { bot: name, engine, automations, runner, warnings, dir: dir.to_owned() })
    }

    /// Serves a new version, unless it is refused. Runs under way keep theirs. Returns warnings.
    pub async fn replace(&self, bot: Bot) -> Result<Vec<String>, AutomationError> {
        let bot = Bot { name: self.bot.clone(), ..bot };
        let warnings = install(&self.engine, bot, &self.dir).await?;
        self.automations.reload(&self.bot).await?;
        Ok(warnings)
    }

    /// Cancels what is still running.
    pub async fn stop(&self) {
        self.halt().await;
        self.runner.close().await;
    }

    /// As [`Self::stop`], but the store can still be read.
    pub async fn halt(&self) {
        self.automations.stop().await;
        let runs = self.engine.store().active_runs_of_bot(&self.bot).await.unwrap_or_default();
        for (agent, run) in runs {
            // It may have ended meanwhile.
            let _ = self.engine.cancel(&agent, &run).await;
        }
        self.engine.drain().await;
    }
}

async fn install(engine: &Engine, bot: Bot, dir: &Path) -> Result<Vec<String>, AutomationError> {
    let (store, config, workspaces) = (engine.store(), engine.config(), engine.workspaces());
    let registry = Registry { store, config, workspaces, hosts: engine.runner().hosts() };
    let (scope, declared) =
        (SecretScope::Bot(bot.name.clone()), bot.manifest.hosting.secret_names.clone());
    let in_file = read_dotenv(&project_folder(dir).join(DOTENV))
        .map_err(|it| RegistryError::Refused(it.into()))?;
    let mut warnings = registry.serve_loaded(bot, dir).await?.warnings;

    let value_of = |name: &String| {
        let given = [std::env::var(name).ok(), in_file.get(name).cloned()];
        given.into_iter().flatten().find(|value| !value.is_empty())
    };
    for old in store.secrets_in(&scope).await? {
        if !declared.contains(&old.name) || value_of(&old.name).is_none() {
            store.remove_secret(None, &scope, &old.name).await?;
        }
    }
    for name in declared {
        let Some(value) = value_of(&name) else {
            warnings.push(format!("the secret {name} is in neither the environment nor {DOTENV}"));
            continue;
        };
        let kind = SecretKind::for_value(&value);
        let secret = SecretRecord { name: name.clone(), value, scope: scope.clone(), kind };
        match store.set_secret(None, secret).await {
            Err(error @ (StoreError::Invalid { .. } | StoreError::InvalidField { .. })) => {
                warnings.push(format!("the secret {name} is left out: {error}"));
            }
            stored => drop(stored?),
        }
    }
    Ok(warnings)
}

fn read_dotenv(file: &Path) -> Result<BTreeMap<String, String>, Problem> {
    let problem =
        |message: String| Problem { file: Some(file.into()), ..Problem::new("", message) };
    let text = drover_config::read_text_file(file);
    let text = text.map_err(|error| problem(format!("cannot be read: {error}")))?;
    let (text, mut all) = (text.unwrap_or_default(), BTreeMap::new());
    let mut last = None;
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        // The library's message would show the line, and so the secret.
        let Ok((name, value)) = entry else {
            let place = last.map_or("its first entry".into(), |it| format!("the entry after {it}"));
            let help = "Write NAME=value, and put a value with spaces or `$` in single quotes.";
            return Err(problem(format!("{place} cannot be read")).with_help(help.to_owned()));
        };
        last = Some(name.clone());
        all.insert(name, value);
    }
    Ok(all)
}
