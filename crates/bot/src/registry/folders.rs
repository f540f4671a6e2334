//! The bots that a server is given as folders when it starts.

use std::path::{Path, PathBuf};

use drover_connectors::Connectors;
use drover_protocol::BotScope;
use drover_store::{FolderSource, NewBot, Signal, StoreError};
use drover_workspace::Checkout;

use super::{Registry, RegistryError, Result, Saved, definition};
use crate::{Bot, Loaded, Problem, Problems, WEBHOOK};

const NOTE: &str = "Read from its folder";

impl Registry<'_> {
    /// Makes these the folders that are served. If one is refused, nothing changes. A bot whose
    /// folder is no longer among them is disabled, and its runs are cancelled.
    pub async fn serve_folders(&self, dirs: &[PathBuf]) -> Result<Vec<Saved>> {
        let (mut bots, mut problems) = (Vec::<(Bot, &Path)>::new(), Problems::default());
        for dir in dirs {
            match self.read_folder(dir).await {
                Ok(bot) if bots.iter().any(|(other, _)| other.name == bot.name) => {
                    let message = format!("another --bot is called `{}` too", bot.name);
                    problems.0.extend(name_problem(message).in_folder(dir).0);
                }
                Ok(bot) => bots.push((bot, dir)),
                Err(RegistryError::Refused(found)) => problems.0.extend(found.in_folder(dir).0),
                Err(error) => return Err(error),
            }
        }
        problems.or(())?;
        for stored in self.store.bots().await? {
            if stored.folder.is_some() && !bots.iter().any(|(bot, _)| bot.name == stored.name) {
                for (agent, run) in self.store.active_runs_of_bot(&stored.name).await? {
                    self.store.request_cancel(&agent, &run).await?;
                }
                self.store.serve_bot_from(&stored.name, None).await?;
                self.store.signal(Signal::BotChanged(stored.name));
            }
        }
        let (mut served, connectors) = (Vec::new(), Connectors::new(self.config));
        for (bot, dir) in bots {
            let whole = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
            let warnings = bot.warnings(&connectors);
            served.push(Saved { warnings, ..self.serve(bot, &whole.to_string_lossy()).await? });
        }
        Ok(served)
    }

    /// Serves a bot that has been read from `dir`, or a new version of it, beside any others.
    pub async fn serve_loaded(&self, bot: Bot, dir: &Path) -> Result<Saved> {
        self.check(&bot, None).await.map_err(|error| match error {
            RegistryError::Refused(problems) => problems.in_folder(dir).into(),
            error => error,
        })?;
        let whole = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
        let warnings = bot.warnings(&Connectors::new(self.config));
        Ok(Saved { warnings, ..self.serve(bot, &whole.to_string_lossy()).await? })
    }

    async fn read_folder(&self, dir: &Path) -> Result<Bot> {
        let Loaded { bot, warnings } = self.hosts.load_folder(dir).await?;
        warnings.iter().for_each(|warning| tracing::warn!(bot = bot.name, "{warning}"));
        self.check(&bot, None).await?;
        let team = self.store.team_account().await?;
        if self.store.holder_of_name(&bot.name).await?.is_some_and(|holder| holder != team.id) {
            return Err(name_problem(format!("a user's automation has the name `{}`", bot.name)))?;
        }
        Ok(bot)
    }

    /// Fronts that start together race to store the same folder. The losers find it stored.
    async fn serve(&self, bot: Bot, folder: &str) -> Result<Saved> {
        loop {
            match self.try_to_serve(bot.clone(), folder).await {
                Err(RegistryError::Store(StoreError::StaleRevision { .. })) => {}
                Err(RegistryError::Store(StoreError::BotExists { is_deleted: false, .. })) => {}
                saved => {
                    self.store.signal(Signal::BotChanged(bot.name));
                    return saved;
                }
            }
        }
    }

    async fn try_to_serve(&self, bot: Bot, folder: &str) -> Result<Saved> {
        let name = bot.name.clone();
        let source = Some(FolderSource { commit: Checkout::head_of(Path::new(folder)).await });
        if let Some(record) = self.store.bot(&name).await? {
            self.save_if_changed(None, record, bot, NOTE, source).await?;
            return Ok(self.store.serve_bot_from(&name, Some(folder)).await?.into());
        }
        let has_webhook = bot.spec.triggers.iter().any(|trigger| trigger.on == WEBHOOK);
        let new = NewBot {
            name,
            owner: self.store.team_account().await?.id,
            scope: BotScope::TeamOwned,
            enabled: true,
            folder: Some(folder.to_owned()),
            definition: definition(bot, NOTE, source),
        };
        let (record, key) = self.store.create_bot(None, new).await?;
        Ok(Saved { key: has_webhook.then_some(key), ..record.into() })
    }
}

fn name_problem(message: String) -> Problems {
    let help = "Rename the folder, or set `name` in its package.json.";
    Problem::new("name", message).with_help(help.to_owned()).into()
}
