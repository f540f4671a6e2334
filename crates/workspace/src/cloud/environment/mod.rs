//! Builds: checkouts with their dependencies installed, made once and then only read.

mod checkout;
mod inputs;
mod install;
mod recipe;

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub(super) use self::checkout::{begin, send_objects};
pub(super) use self::inputs::{is_install_input, normalize};
pub(super) use self::install::Refusals;
pub(super) use self::recipe::{Recipe, Step};
use super::agent::Layout;
use super::image::Defaults;
use super::machine;
use super::{CloudError, Order, Result, Workspaces, blocking, lock, new_id};
use crate::error::At;
use crate::files;

/// With the time at which it happened.
pub(super) type LastFailure = Option<(Instant, CloudError)>;

#[derive(Clone)]
pub(super) struct Build {
    pub id: String,
    path: PathBuf,
}

/// Written last: a build without it is unfinished.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// In the order of the recipe's sources.
    pub checkouts: Vec<Built>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Built {
    pub commit: String,
    /// The remote's, as they were then.
    pub branches: BTreeMap<String, String>,
}

impl Build {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn disk(&self) -> PathBuf {
        self.path.join("disk")
    }

    /// Links to the mirrors' packs, which its checkouts borrow. They outlast the mirrors.
    pub(super) fn objects(&self) -> PathBuf {
        self.path.join("objects")
    }

    /// Its own copy of an image, with what `install` did to that.
    pub(super) fn image(&self) -> Result<Option<drover_sandbox::Image>> {
        let file = self.image_record();
        let Defaults { variables, .. } = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes.at(&file)?).at(&file)?,
        };
        let is_draft = !self.is_whole();
        Ok(Some(drover_sandbox::Image { root: self.system(), variables, is_draft }))
    }

    fn system(&self) -> PathBuf {
        self.path.join("system")
    }

    fn image_record(&self) -> PathBuf {
        self.path.join("image.json")
    }

    pub(super) fn is_whole(&self) -> bool {
        self.record().exists()
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        let file = self.record();
        Ok(serde_json::from_slice(&fs::read(&file).at(&file)?).at(&file)?)
    }

    /// A build is not synced while an agent waits for it, but by the collector. Until then it has
    /// this mark, and is not trusted after the machine has started again.
    pub(super) fn unsynced_mark(&self) -> PathBuf {
        self.path.with_extension("unsynced")
    }

    pub(super) fn is_sound(&self) -> bool {
        self.is_whole() && fs::read(self.unsynced_mark()).ok().is_none_or(|it| it == boot_id())
    }

    fn record(&self) -> PathBuf {
        self.path.join("contents.json")
    }
}

pub(super) fn boot_id() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Workspaces {
    pub(super) fn builds(&self) -> PathBuf {
        self.0.environments.join("builds")
    }

    /// Each file is named after a recipe's key, and holds the id of its build.
    pub(super) fn build_index(&self) -> PathBuf {
        self.0.environments.join("index")
    }

    pub(super) fn build(&self, id: &str) -> Build {
        Build { id: id.to_owned(), path: self.builds().join(id) }
    }

    /// Keeps the collector away from it for some days. False if it is gone.
    pub(super) fn claim(&self, build: &Build) -> bool {
        let _alone = lock(&self.0.build_use);
        files::touch(&build.path).is_ok()
    }

    pub(super) async fn build_for(&self, order: &Order<'_>, recipe: &Recipe) -> Result<Build> {
        let entry = self.build_index().join(&recipe.key);
        let existing = || {
            let build = self.build(&fs::read_to_string(&entry).ok()?);
            (self.claim(&build) && build.is_sound()).then_some(build)
        };
        let waiting = "Waiting for the environment, which another agent is building";
        let making = async {
            let build = self.build(&new_id());
            let _unfinished = Unfinished(build.clone());
            make(self, order, recipe, &build).await?;
            fs::create_dir_all(self.build_index()).at(&entry)?;
            files::replace(&entry, build.id.as_bytes()).at(&entry)?;
            Ok(build)
        };
        self.once(&recipe.key, existing, || (order.report)(waiting.into()), making).await
    }

    /// Makes it unless it exists. Those who wait for the same one share its outcome.
    pub(super) async fn once<T>(
        &self,
        key: &str,
        existing: impl Fn() -> Option<T>,
        on_wait: impl FnOnce(),
        make: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(found) = existing() {
            return Ok(found);
        }
        let (asked, turn) = (Instant::now(), self.0.build_turns.of(key));
        if turn.try_lock().is_err() {
            on_wait();
        }
        let mut failure = turn.lock().await;
        if let Some(found) = existing() {
            return Ok(found);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(when, _)| *when > asked) {
            return Err(error.clone());
        }
        let made = make.await;
        *failure = made.as_ref().err().map(|error| (Instant::now(), error.clone()));
        made
    }
}

async fn make(
    workspaces: &Workspaces,
    order: &Order<'_>,
    recipe: &Recipe,
    build: &Build,
) -> Result<()> {
    let temp = build.path.join("temp");
    fs::create_dir_all(build.objects()).at(&build.path)?;
    let disk = machine::disk(&build.disk(), Layout::Plain, None).await?;
    if let Some(image) = recipe.image.clone() {
        let build = build.clone();
        blocking(move || {
            let defaults = image.lay(&build.system(), &build.disk().join("home"))?;
            let file = build.image_record();
            Ok(fs::write(&file, serde_json::to_vec(&defaults).at(&file)?).at(&file)?)
        })
        .await?;
    }
    let machine = workspaces.machine(disk, Some(build), temp.clone(), order.environment)?;
    let mut contents = Contents::default();
    let git = machine.git().await?;
    for source in &recipe.sources {
        if let Some(mirror) = &source.mirror {
            (order.report)(format!("Checking out {}", mirror.address));
        }
        contents.checkouts.push(checkout::create(&machine, &git, build, source).await?);
    }
    git.end().await;
    if !recipe.install.is_empty() {
        install::run(order, recipe, &machine).await?;
        let git = machine.git().await?;
        for source in recipe.sources.iter().flat_map(|source| source.with_submodules()) {
            contents.warnings.extend(install::settle(&machine, &git, source).await?);
        }
        git.end().await;
    }
    drop(machine);
    blocking(move || Ok(files::remove(&temp).at(&temp)?)).await?;
    fs::write(build.unsynced_mark(), boot_id()).at(&build.path)?;
    let contents = serde_json::to_vec(&contents).at(&build.path)?;
    Ok(files::replace(&build.record(), &contents).at(&build.path)?)
}

/// Clears away a build that failed or was given up. After a kill the collector does that.
struct Unfinished(Build);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.0.is_whole() {
            let path = self.0.path.clone();
            std::thread::spawn(move || files::remove(&path));
        }
    }
}
