//! `drover restore`. The archive is unpacked and checked beside the data before any of that moves.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use drover_config::{Config, Home};
use drover_engine::HomeLock;
use drover_store::{AuditEntry, Standing, Store};
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{CONFIG, FORMAT, MANIFEST, WORKSPACES, database, private_folder};
use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const MAX_MANIFEST_BYTES: u64 = 1 << 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An archive that `drover backup` wrote
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Set aside the data and config.toml that are there, and take their place
    #[arg(long)]
    force: bool,
}

pub(crate) async fn execute(Args { file, force }: Args) -> Result<Exit, CliError> {
    let (home, mut reporter) = (Home::from_env()?, Reporter::new(false));
    let data = home.data_dir();
    let archive = File::open(&file).map_err(|error| {
        CliError::usage(
            format!("cannot read {}: {error}", file.display()),
            "Check the file's name.",
        )
    })?;
    let unwritable = |error| CliError::io(&format!("write to {}", data.display()), &error);
    DirBuilder::new().recursive(true).mode(0o700).create(data).map_err(unwritable)?;
    let locks = lock(data).map_err(unwritable)?.ok_or_else(|| {
        let help = "Stop the server and every `drover run` that uses it, then try again.";
        CliError::failed(format!("{} is in use", data.display()), help)
    })?;
    let names: Vec<_> = [WORKSPACES.to_owned()].into_iter().chain(Store::file_names()).collect();
    let is_in = |folder: &Path, name: &str| folder.join(name).symlink_metadata().is_ok();
    let has_data = names.iter().any(|name| is_in(data, name));
    if has_data && !force {
        let help = "Set DROVER_HOME to a new folder, or add --force to set that data aside.";
        return Err(CliError::usage(format!("{} holds data", data.display()), help));
    }

    let staging = private_folder(data, ".restoring-").map_err(unwritable)?;
    let made_at = unpack(archive, staging.path()).await.map_err(|cause| {
        let help = "Nothing was changed. Check the free space, or try another backup.";
        CliError::failed(format!("cannot restore {}: {cause}", file.display()), help)
    })?;

    // The database leaves first and arrives last, so that it is never found with another's files.
    if has_data {
        let aside = private_folder(data, "replaced-").map_err(unwritable)?.keep();
        for name in names.iter().rev().filter(|name| is_in(data, name)) {
            fs::rename(data.join(name), aside.join(name)).map_err(unwritable)?;
        }
        reporter.note(format!("The data that was there is now in {}.", aside.display()));
    }
    for name in names.iter().filter(|name| is_in(staging.path(), name)) {
        fs::rename(staging.path().join(name), data.join(name)).map_err(unwritable)?;
    }
    let note = restore_config(&staging.path().join(CONFIG), &home.config_file(), force);
    note.map_err(unwritable)?.into_iter().for_each(|note| reporter.note(note));
    rustix::fs::sync();
    drop(locks);
    let has_cluster = Config::load(&home).is_ok_and(|config| config.cluster().is_some());
    let next = match (Standing::of(data).await?, has_cluster) {
        (Standing::Server, true) => "`drover migrate` moves it to a cluster that is still empty.",
        (Standing::Moved(_), _) | (_, true) => "The cluster's data is as it was.",
        (_, false) => "Start it with `drover serve`.",
    };
    reporter.note(format!("Restored the backup of {made_at}. {next}"));
    Ok(Exit::Done)
}

/// `None` if a server runs, or any other process has the database open.
fn lock(data: &Path) -> io::Result<Option<Vec<File>>> {
    let server = File::options().create(true).append(true).open(data.join(HomeLock::FILE))?;
    let database = database(data).map(|file| File::options().write(true).open(file)).transpose()?;
    let is_free = |file| fcntl_lock(file, FlockOperation::NonBlockingLockExclusive).is_ok();
    let is_ours = server.try_lock().is_ok() && database.iter().all(is_free);
    Ok(is_ours.then(|| database.into_iter().chain([server]).collect()))
}

/// Gives the time at which the backup was made.
async fn unpack(archive: File, into: &Path) -> Result<String, Box<dyn std::error::Error>> {
    const FOREIGN: &str = "it is damaged, or is not a backup that Drover made";
    let mut tar = tar::Archive::new(zstd::Decoder::new(archive)?);
    let mut entries = tar.entries()?;
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes()).ok_or(FOREIGN)?;
    let manifest: Value = serde_json::from_reader(first.take(MAX_MANIFEST_BYTES))?;
    if manifest["format"] != FORMAT {
        return Err("a newer Drover made it".into());
    }
    let damaged = |error: io::Error| format!("it is damaged, or cannot be unpacked ({error})");
    let mut folders = Vec::new();
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        if entry.header().entry_type().is_dir() {
            folders.push(entry);
        } else if !entry.unpack_in(into).map_err(damaged)? {
            return Err(FOREIGN.into());
        }
    }
    // Last and deepest first, since a folder's own mode may forbid writing to it.
    for mut folder in folders.into_iter().rev() {
        folder.unpack_in(into).map_err(damaged)?;
    }
    // The checksum is at the very end.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
    let names = Store::file_names().into_iter().chain([CONFIG, WORKSPACES].map(str::to_owned));
    if database(into).is_none() || names.into_iter().any(|name| into.join(name).is_symlink()) {
        return Err(FOREIGN.into());
    }

    let made_at = manifest["created_at"].as_str().unwrap_or_default().parse::<jiff::Timestamp>()?;
    let made_at = format!("{made_at:.0}");
    let store = Store::open(into).await?;
    let checked = async {
        store.check().await?;
        store.audit(AuditEntry::new(None, "backup.restore", &made_at)).await
    };
    let checked = checked.await;
    store.close().await;
    Ok(checked.map(|()| made_at)?)
}

/// A different file that is there describes this machine, and stays unless `force` is set.
fn restore_config(saved: &Path, target: &Path, force: bool) -> io::Result<Option<String>> {
    if !saved.exists() {
        return Ok(None);
    }
    let (saved, folder) = (fs::read(saved)?, target.parent().unwrap_or(target));
    let write = |path: &Path, contents: &[u8]| {
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    match fs::read(target) {
        Ok(present) if present == saved => Ok(None),
        Ok(present) if force => {
            let beside = target.with_extension("toml.replaced");
            write(&beside, &present).and_then(|()| write(target, &saved))?;
            Ok(Some(format!("The {CONFIG} that was there is now {}.", beside.display())))
        }
        Ok(_) => {
            let beside = target.with_extension("toml.restored");
            write(&beside, &saved)?;
            Ok(Some(format!("Your {CONFIG} stays. The backup's is {}.", beside.display())))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            write(target, &saved).map(|()| None)
        }
        Err(error) => Err(error),
    }
}
