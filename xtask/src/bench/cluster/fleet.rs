//! A front and its workers to measure, on a new database.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::ScriptedModel;
use drover_testkit::cluster::{Services, Tenancy};
use serde_json::json;
use tempfile::TempDir;

use crate::bench::server::Server;

pub(super) struct Fleet<'a> {
    /// These come first, so that they end before their database and homes go.
    pub front: Server,
    pub workers: Vec<Server>,
    pub tenancy: Tenancy,
    binary: &'a Path,
    config: String,
    homes: TempDir,
}

impl<'a> Fleet<'a> {
    /// All of `[cluster]` that has a default keeps it.
    pub(super) fn start(
        binary: &'a Path,
        scratch: &Path,
        services: &Services,
        model: &ScriptedModel,
        slots: usize,
        workers: usize,
    ) -> Result<Self> {
        let (tenancy, homes) = (Tenancy::on(services.endpoints()), tempfile::tempdir_in(scratch)?);
        let model = model.config_toml(Api::Responses);
        let cluster =
            tenancy.settings().map(|(key, value)| format!("{key} = {value:?}\n")).concat();
        let config = format!("{model}[server]\nmax_runs = {slots}\n[cluster]\n{cluster}");
        let front = launch(binary, "serve", &tenancy, homes.path(), &config)?;
        let mut fleet = Self { front, workers: Vec::new(), tenancy, binary, config, homes };
        (0..workers).try_for_each(|_| fleet.add_worker())?;
        Ok(fleet)
    }

    pub(super) fn add_worker(&mut self) -> Result<()> {
        let worker = launch(self.binary, "worker", &self.tenancy, self.homes.path(), &self.config)?;
        self.workers.push(worker);
        Ok(())
    }

    /// Returns the paths of the runs.
    pub(super) fn create(&self, agents: usize, prompt: &str) -> Result<Vec<String>> {
        (0..agents).map(|_| self.front.create(&json!({"prompt": {"text": prompt}}))).collect()
    }

    /// Waits until each has answered "done". It asks seldom, for asking costs the front CPU time.
    pub(super) fn finish(&self, runs: &[String]) -> Result<()> {
        for path in runs {
            let run = self.front.wait_for_end(path, Duration::from_millis(100))?;
            ensure!(run["result"] == "done", "the run did not finish well: {run}");
        }
        Ok(())
    }

    pub(super) fn number(&self, sql: &str) -> Result<f64> {
        self.tenancy.sql(sql).parse().with_context(|| format!("no number came of: {sql}"))
    }
}

fn launch(
    binary: &Path,
    role: &str,
    tenancy: &Tenancy,
    homes: &Path,
    config: &str,
) -> Result<Server> {
    let mut command = Command::new(binary);
    command.arg(role).envs(tenancy.variables());
    Server::launch(command, &tempfile::tempdir_in(homes)?.keep(), config)
}
