//! Follows the project's files, and what its code prints.

use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_bot::{Loaded, Problem, stamp};
use drover_server::Load;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;

use crate::error::CliError;
use crate::stage::Stage;
use crate::view::{Entry, units};

/// Polling works in every container and shared folder, where notifications do not.
const PAUSE: Duration = Duration::from_millis(100);
/// An editor may save in several steps.
const SETTLING: Duration = Duration::from_millis(30);
const KEPT: &str = "The last good version is still running.";

pub(super) async fn reload_on_save(
    stage: &Stage,
    dir: &Path,
    mut seen: u64,
    notices: &UnboundedSender<Entry>,
) -> Infallible {
    let look = async || {
        let dir = dir.to_owned();
        tokio::task::spawn_blocking(move || stamp(&dir)).await.unwrap_or_default()
    };
    loop {
        let began = Instant::now();
        if look().await == seen {
            tokio::time::sleep(PAUSE.max(began.elapsed() * 4)).await;
            continue;
        }
        tokio::time::sleep(SETTLING).await;
        seen = look().await;
        let entries = match reload(stage, dir).await {
            Ok(warnings) => {
                let done =
                    Entry::Note(format!("Reloaded in {}.", units::duration(began.elapsed())));
                let load = Load { at: Timestamp::now(), warnings: warnings.clone(), error: None };
                let earlier = stage.loads.send_replace(load).warnings;
                let new = warnings.into_iter().filter(|warning| !earlier.contains(warning));
                new.map(Entry::Warning).chain([done]).collect()
            }
            Err(CliError { message, .. }) => {
                stage.loads.send_modify(|load| {
                    (load.at, load.error) = (Timestamp::now(), Some(message.clone()));
                });
                vec![Entry::Error { message, help: Some(KEPT.into()) }]
            }
        };
        entries.into_iter().for_each(|entry| drop(notices.send(entry)));
    }
}

/// Returns warnings.
async fn reload(stage: &Stage, dir: &Path) -> Result<Vec<String>, CliError> {
    let Loaded { bot, warnings } = stage.runner.hosts().load_folder(dir).await?;
    let renamed =
        (bot.name != stage.bot).then(|| format!("it stays {} until a restart", stage.bot));
    let more = stage.replace(bot).await?;
    Ok(warnings.iter().map(Problem::to_string).chain(more).chain(renamed).collect())
}

pub(super) async fn relay_log(stage: &Stage, notices: &UnboundedSender<Entry>) -> Infallible {
    let log = stage.runner.hosts().log(&stage.bot);
    let mut seen = log.after(0).last().map_or(0, |line| line.index);
    loop {
        log.changed(seen).await;
        for line in log.after(seen) {
            seen = line.index;
            let _ = notices.send(Entry::Note(line.text));
        }
    }
}
