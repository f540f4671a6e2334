//! Revisions that are made from a project's files.

use drover_protocol::BotScope;
use drover_store::{FolderSource, Principal, StoreError};

use super::{Registry, RegistryError, Result, Saved, may_create};
use crate::{Bot, Files, Loaded, Problem, Problems};

pub struct Deployment {
    pub name: String,
    pub files: Files,
    /// Absent: the one that it has, or for a new bot, private.
    pub scope: Option<BotScope>,
    pub note: String,
    /// The one that is checked out where the files were read.
    pub commit: Option<String>,
}

impl Registry<'_> {
    /// Creates the bot, or gives it a revision unless nothing has changed. Nothing that the
    /// uploader says of the files is believed, and nothing is stored until they have loaded here.
    pub async fn deploy(&self, caller: &Principal, deployment: Deployment) -> Result<Saved> {
        let Deployment { name, files, scope, note, commit } = deployment;
        // Before any of its code runs.
        let is_new = self.store.bot(&name).await?.is_none();
        self.may_deploy(caller, &name, is_new, scope).await?;

        let node_modules = self.hosts.install(&files).await.map_err(Problems::from)?;
        let Loaded { bot, warnings } =
            self.hosts.load(name.clone(), files.clone(), node_modules.as_deref()).await?;
        let secrets = self.store.bot_secrets(&name).await?;
        let unset =
            bot.manifest.hosting.secret_names.iter().filter(|it| !secrets.contains_key(*it));
        let unset = unset.map(|secret| {
            format!("its code lacks a secret. Set it: drover secret set {secret} --bot {name}")
        });
        let warnings = warnings.iter().map(Problem::to_string).chain(unset).collect();

        let (scope, source) = (scope.unwrap_or_default(), Some(FolderSource { commit }));
        let saved = match is_new {
            true => self.create_from(caller, bot, scope, true, &note, source).await,
            false => {
                self.revise(caller, self.editable(caller, &name).await?, bot, &note, source).await
            }
        };
        match saved {
            Err(RegistryError::Refused(problems)) => Err(problems.in_files(&files).into()),
            saved => Ok(Saved { warnings, ..saved? }),
        }
    }

    /// Empty if its fields say all. They may hold keys, so they are for those who wrote them.
    pub async fn files(
        &self,
        caller: &Principal,
        name: &str,
        number: Option<u32>,
    ) -> Result<Files> {
        let record = self.managed(caller, name).await?;
        let revision = self.store.bot_revision(name, number.unwrap_or(record.revision)).await?;
        if revision.runs_as != record.runs_as {
            return Err(RegistryError::Forbidden("revisions since its promotion give their files"));
        }
        Ok(Bot::from(revision).files)
    }

    async fn may_deploy(
        &self,
        caller: &Principal,
        name: &str,
        is_new: bool,
        scope: Option<BotScope>,
    ) -> Result<()> {
        if is_new {
            may_create(caller, scope.unwrap_or_default())?;
            let nameless = Bot { name: name.to_owned(), ..Bot::default() };
            let mut problems = nameless.check(self.config).err().unwrap_or_default();
            problems.0.retain(|problem| problem.field == "name");
            return Ok(problems.or(())?);
        }
        let record = match self.editable(caller, name).await {
            Err(RegistryError::Store(StoreError::NoSuchBot(name))) => {
                Err(StoreError::BotExists { name, is_deleted: false })?
            }
            record => record?,
        };
        if scope.is_some_and(|scope| scope != record.scope) {
            let help = "Use `drover automation scope`.".to_owned();
            let problem = Problem::new("scope", "a deploy does not change it").with_help(help);
            return Err(Problems::from(problem).into());
        }
        Ok(())
    }
}
