//! Keeps images for the agents that come later, and falls back on them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::plan::Plan;
use super::{Image, builder};
use crate::cloud::collect::{DAY, discard, list};
use crate::cloud::{CloudError, Order, Result, Workspaces, lock};
use crate::error::At;
use crate::files;

/// A tag moves, and packages get fixes.
const FRESH_FOR: Duration = DAY.saturating_mul(7);
const IMAGE_LIFE: Duration = DAY.saturating_mul(3);
/// For the last that worked, and for logs.
const LONG_LIFE: Duration = DAY.saturating_mul(30);
/// While there is an older image, agents do not each wait for a build that has just failed.
const RETRY_AFTER: Duration = Duration::from_secs(10 * 60);
const LATEST: &str = "latest";

impl Workspaces {
    pub(super) fn image(&self, id: &str) -> Image {
        Image { id: id.to_owned(), path: self.images().join(id) }
    }

    pub(super) fn workshops(&self) -> PathBuf {
        self.0.environments.join("workshops")
    }

    pub(super) fn log_of(&self, plan: &Plan) -> PathBuf {
        self.image_logs().join(&plan.key)
    }

    fn images(&self) -> PathBuf {
        self.0.environments.join("images")
    }

    fn image_index(&self) -> PathBuf {
        self.0.environments.join("image-index")
    }

    fn image_logs(&self) -> PathBuf {
        self.0.environments.join("image-logs")
    }

    pub(super) async fn image_or_last_good(
        &self,
        order: &Order<'_>,
        plan: &Plan,
    ) -> Result<(Image, Option<String>)> {
        let latest = plan.lineages.iter().map(|key| format!("{key}.{LATEST}"));
        let latest: Vec<_> = latest.collect();
        let last_good = || [&plan.key].into_iter().chain(&latest).find_map(|it| self.indexed(it));
        let instead = |image, failure: &str| {
            let warning = "The last image that worked is used instead of the one asked for, as";
            Ok((image, Some(format!("{warning} {failure}"))))
        };
        let failed = self.image_index().join(format!("{}.failed", plan.key));
        if let Ok(failure) = fs::read_to_string(&failed)
            && files::age(&failed) < RETRY_AFTER
            && let Some(image) = last_good()
        {
            return instead(image, &failure);
        }
        // The run must have time left to start from the older one.
        let patience =
            last_good().map_or(Duration::MAX, |_| self.0.config.server().setup_timeout / 2);
        let made = tokio::time::timeout(patience, self.image_once(order, plan)).await;
        let cause = "it took more than half of `setup_timeout`".into();
        match made.unwrap_or(Err(CloudError::Image { cause, output: String::new() })) {
            Ok(image) => {
                self.index(&latest[0], &image.id)?;
                files::remove(&failed).at(&failed)?;
                Ok((image, None))
            }
            Err(error @ (CloudError::Image { .. } | CloudError::NoBuilder(_))) => {
                let Some(image) = last_good() else { return Err(error) };
                self.index(&format!("{}.failed", plan.key), &error.to_string())?;
                instead(image, &error.to_string())
            }
            Err(error) => Err(error),
        }
    }

    async fn image_once(&self, order: &Order<'_>, plan: &Plan) -> Result<Image> {
        let is_fresh = |_: &Image| files::age(&self.image_index().join(&plan.key)) < FRESH_FOR;
        let existing = || self.indexed(&plan.key).filter(is_fresh);
        let waiting = "Waiting for the image, which another agent is building";
        let make = async {
            let image = self.make_image(order, plan).await?;
            self.index(&plan.key, &image.id).map(|()| image)
        };
        self.once(&plan.key, existing, || (order.report)(waiting.into()), make).await
    }

    /// Keeps the collector away from it for some days.
    fn indexed(&self, entry: &str) -> Option<Image> {
        let id = fs::read_to_string(self.image_index().join(entry)).ok()?;
        let (image, _alone) = (self.image(&id), lock(&self.0.build_use));
        (files::touch(&image.path).is_ok() && image.record().exists()).then_some(image)
    }

    fn index(&self, entry: &str, contents: &str) -> Result<()> {
        let (entry, _alone) = (self.image_index().join(entry), lock(&self.0.build_use));
        fs::create_dir_all(self.image_index()).at(&entry)?;
        Ok(files::replace(&entry, contents.as_bytes()).at(&entry)?)
    }

    /// Returns how many images it removed. It blocks.
    pub(in crate::cloud) fn collect_images(&self) -> Result<usize> {
        let (mut latest, mut count) = (Vec::new(), 0);
        for entry in list(&self.image_index())? {
            if files::age(&entry) >= LONG_LIFE {
                files::remove(&entry).at(&entry)?;
            } else if entry.extension().is_some_and(|it| it == LATEST) {
                latest.extend(fs::read_to_string(&entry).map(|id| self.image(&id).path));
            }
        }
        for path in list(&self.images())? {
            let alone = lock(&self.0.build_use);
            if files::age(&path) >= if latest.contains(&path) { LONG_LIFE } else { IMAGE_LIFE } {
                discard(&self.0.environments, &path, alone)?;
                count += 1;
            }
        }
        let logs = list(&self.image_logs())?.into_iter().filter(|it| files::age(it) >= LONG_LIFE);
        let abandoned = list(&self.workshops())?.into_iter().filter(|it| files::age(it) >= DAY);
        for path in logs.chain(abandoned) {
            builder::remove(&path).at(&path)?;
        }
        Ok(count)
    }
}
