//! The images that repositories ask for, each made and unpacked once.
//!
//! ```text
//! DATA/environments/images/<id>       an image's files; a build takes a copy
//! DATA/environments/image-index/<key> the id of the image of a plan, or of a lineage
//! DATA/environments/image-logs/<key>  what the latest try at a plan printed
//! DATA/environments/workshops/<id>    a builder's store and context, while it works
//! ```

mod archive;
mod builder;
mod cache;
mod dockerfile;
mod job;
mod log;
mod plan;
mod root;
mod system;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use drover_config::{ImageBuild, MachineSettings, NetworkPolicy};
use drover_protocol::AgentId;

pub(super) use self::archive::Defaults;
use self::job::Job;
use self::log::Log;
use self::plan::{Origin, Plan};
use super::agent::AgentFolder;
use super::source::Start;
use super::{CloudError, Order, Result, Workspaces, blocking, new_id};
use crate::error::At;
use crate::files::{self, Folder};

/// A shorter secret could be in an image by chance.
const RECOGNISABLE_SECRET: usize = 12;

/// What an `environment.json` asks for.
pub(super) struct Wish {
    /// Its repository's, in the workspace.
    pub folder: PathBuf,
    pub wanted: Wanted,
}

pub(super) enum Wanted {
    Name(String),
    Build(ImageBuild),
}

#[derive(Clone)]
pub(super) struct Image {
    pub id: String,
    path: PathBuf,
}

impl Image {
    fn root(&self) -> PathBuf {
        self.path.join("root")
    }

    /// Written last: an image without it is unfinished.
    fn record(&self) -> PathBuf {
        self.path.join("defaults.json")
    }

    /// Copies its files to `system`, and puts what its user had into `home`. It blocks.
    pub(super) fn lay(&self, system: &Path, home: &Path) -> Result<Defaults> {
        let file = self.record();
        let defaults = serde_json::from_slice(&fs::read(&file).at(&file)?).at(&file)?;
        system::lay(&self.root(), &defaults, system, home).at(system)?;
        Ok(defaults)
    }
}

impl Workspaces {
    /// If it cannot be made, this is the last one that could, and a warning that says so.
    pub(super) async fn image_for(
        &self,
        order: &Order<'_>,
        folder: &AgentFolder,
        start: &Start,
        wish: &Wish,
        network: &NetworkPolicy,
    ) -> Result<(Image, Option<String>)> {
        let plan = Plan::new(order, start, wish, network).await?;
        let link = folder.build_log();
        std::os::unix::fs::symlink(self.log_of(&plan), &link).at(&link)?;
        self.image_or_last_good(order, &plan).await
    }

    /// Fails if no `image`, or with `builds` no `build`, could be had in `environment`.
    pub fn check_images(environment: &MachineSettings, builds: bool) -> Result<()> {
        plan::check_use(environment, builds)?;
        builder::Builder::candidates(&environment.images).map(drop)
    }

    pub async fn has_build_log(&self, agent: &AgentId) -> Result<bool> {
        match self.cluster() {
            Some(cluster) => Ok(cluster.store.snapshot(agent).await?.build_log.is_some()),
            None => Ok(self.folder_of(agent).build_log().exists()),
        }
    }

    /// What the builder printed, or has printed so far, for the image that the agent asked for.
    pub async fn build_log(&self, agent: &AgentId) -> Result<Option<String>> {
        let link = self.folder_of(agent).build_log();
        let bytes = match self.cluster() {
            Some(cluster) => cluster.build_log(agent).await?,
            None => match tokio::fs::read(&link).await {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                bytes => Some(bytes.at(&link)?),
            },
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    async fn make_image(&self, order: &Order<'_>, plan: &Plan) -> Result<Image> {
        (order.report)(match &plan.origin {
            Origin::Name(name) => format!("Fetching the image {name}"),
            Origin::Dockerfile(..) => "Building the image".into(),
        });
        let mut log = Log::create(&self.log_of(plan), plan.secrets.values())?;
        let workshop = Scrap(self.workshops().join(new_id()));
        fs::create_dir_all(&workshop.0).at(&workshop.0)?;
        let (environment, hidden) = (order.environment, &self.0.own_folders[..]);
        Job { plan, environment, folder: &workshop.0, hidden, log: &mut log }.run().await?;

        let (image, secrets) = (self.image(&new_id()), plan.secrets.clone());
        blocking(move || {
            let draft = Image { id: String::new(), path: workshop.0.join("unpacked") };
            let unpacked = archive::unpack(&workshop.0.join(job::ARCHIVE), &draft.root())
                .and_then(|defaults| fs::write(draft.record(), serde_json::to_vec(&defaults)?))
                .and_then(|()| secrets.iter().try_for_each(|it| refuse_secret(&draft.path, it)));
            if let Err(error) = unpacked {
                let cause = format!("it cannot be used: {error}");
                log.line(format!("The image was made, but {cause}"));
                return Err(CloudError::Image { cause, output: String::new() });
            }
            let images = image.path.parent().unwrap_or(&image.path);
            fs::create_dir_all(images).and_then(|()| files::sync(&draft.path)).at(images)?;
            fs::rename(&draft.path, &image.path).at(&image.path)?;
            Ok(image)
        })
        .await
    }
}

/// A secret's mount leaves no trace, but a step can copy it.
fn refuse_secret(image: &Path, (name, value): (&String, &String)) -> io::Result<()> {
    if value.trim().len() < RECOGNISABLE_SECRET {
        return Ok(());
    }
    let finder = aho_corasick::AhoCorasick::new([value.trim()]).map_err(io::Error::other)?;
    Folder::open(image)?.walk(&mut |node| {
        if node.is_file() && finder.stream_find_iter(node.open()?).next().transpose()?.is_some() {
            let place = match node.path.strip_prefix("root") {
                Ok(file) => format!("/{}", file.display()),
                Err(_) => "its `ENV`".into(),
            };
            return Err(io::Error::other(format!("the secret {name} is in {place}")));
        }
        Ok(true)
    })
}

/// A folder that is removed when it is dropped. After a kill the collector does that.
struct Scrap(PathBuf);

impl Drop for Scrap {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        std::thread::spawn(move || builder::remove(&path));
    }
}
