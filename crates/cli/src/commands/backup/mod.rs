//! `drover backup`. A backup is a tar file in Zstandard, whose checksum shows any damage.

pub(super) mod restore;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use drover_config::Home;
use drover_store::{Standing, Store};
use drover_workspace::Workspaces;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::error::{CliError, Exit};
use crate::reporter::Reporter;

const MANIFEST: &str = "drover-backup.json";
const FORMAT: u64 = 1;
const CONFIG: &str = "config.toml";
const WORKSPACES: &str = "workspaces";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The archive to write, such as drover.tar.zst
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Save what this machine has, though a cluster has the server's data
    #[arg(long)]
    local: bool,
}

pub(super) async fn execute(Args { file, force, local }: Args) -> Result<Exit, CliError> {
    let mut reporter = Reporter::new(false);
    let (home, config) = reporter.load_config()?;
    if !local && is_in_a_cluster(&home, config.cluster().is_some()).await? {
        return Err(CliError::usage(
            "the server's data is in a cluster, and this archive would not hold it",
            "Save the database with `pg_dump`, the bucket with your storage's own tools, and the \
             secret key. For this machine's own data, add --local.",
        ));
    }
    if database(home.data_dir()).is_none() {
        let message = format!("there is nothing to back up in {}", home.data_dir().display());
        return Err(CliError::usage(
            message,
            "Run this as the server's user, with its DROVER_HOME.",
        ));
    }
    if file.symlink_metadata().is_ok_and(|found| !(force && found.is_file())) {
        let help = "Name a new file, or replace an ordinary one with --force.";
        return Err(CliError::usage(format!("{} exists", file.display()), help));
    }
    let unwritable = |error| CliError::io(&format!("write {}", file.display()), &error);
    // Beside the archive, so that a backup to another disk cannot fill the server's.
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let staging = private_folder(folder, ".drover-backup-").map_err(unwritable)?;

    // The database comes first, so that files are never older than the log that describes them.
    Store::back_up(home.data_dir(), staging.path()).await?;
    let workspaces =
        Workspaces::new(&home, &config).back_up(&staging.path().join(WORKSPACES)).await;
    workspaces.map_err(|it| CliError {
        exit: Exit::Failed,
        message: it.to_string(),
        help: it.help(),
    })?;
    if home.config_file().exists() {
        fs::copy(home.config_file(), staging.path().join(CONFIG)).map_err(unwritable)?;
    }
    let archive = pack(staging.path(), folder).map_err(unwritable)?;
    let kept = if force { archive.persist(&file) } else { archive.persist_noclobber(&file) };
    kept.map_err(io::Error::from)
        .and_then(|_| File::open(folder)?.sync_all())
        .map_err(unwritable)?;
    reporter.note(format!("Wrote {}. It holds the key to every secret: guard it.", file.display()));
    Ok(Exit::Done)
}

/// A server that has yet to move is whole here, whatever config.toml says.
async fn is_in_a_cluster(home: &Home, has_table: bool) -> Result<bool, CliError> {
    Ok(match Standing::of(home.data_dir()).await? {
        Standing::Nothing => has_table,
        Standing::Server => false,
        Standing::Moved(_) => true,
    })
}

/// Only its owner can read the result.
fn pack(staging: &Path, folder: &Path) -> io::Result<NamedTempFile> {
    let (version, created_at) = (env!("CARGO_PKG_VERSION"), jiff::Timestamp::now());
    let manifest = json!({"format": FORMAT, "version": version, "created_at": created_at});
    fs::write(staging.join(MANIFEST), manifest.to_string())?;

    let mut encoder = zstd::Encoder::new(NamedTempFile::new_in(folder)?, 1)?;
    encoder.include_checksum(true)?;
    let mut tar = tar::Builder::new(encoder);
    tar.follow_symlinks(false);
    // First, so that a restore can refuse another kind of archive before it unpacks any of it.
    tar.append_path_with_name(staging.join(MANIFEST), MANIFEST)?;
    fs::remove_file(staging.join(MANIFEST))?;
    tar.append_dir_all("", staging)?;
    let archive = tar.into_inner()?.finish()?;
    archive.as_file().sync_all()?;
    Ok(archive)
}

fn private_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)
}

/// The database in `folder`, if there is one.
fn database(folder: &Path) -> Option<PathBuf> {
    let [.., name] = Store::file_names();
    Some(folder.join(name)).filter(|file| file.exists())
}
