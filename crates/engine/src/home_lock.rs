//! One server or worker to a home: two would each take the other's runs and files for abandoned.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use drover_config::Home;

use crate::EngineError;

/// A server that was just killed takes a moment to let go of its lock.
const TRIES: u32 = 40;

/// Taken before anything that a running server relies on is changed.
pub struct HomeLock {
    _file: File,
}

impl HomeLock {
    /// In the data folder.
    pub const FILE: &str = "server.lock";

    pub async fn take(home: &Home) -> Result<Self, EngineError> {
        let path = home.data_dir().join(Self::FILE);
        let fault = |cause| EngineError::Lock { path: path.clone(), cause };
        // Beside a shared store, nothing else has made it.
        DirBuilder::new().recursive(true).mode(0o700).create(home.data_dir()).map_err(fault)?;
        let file = File::options().create(true).append(true).open(&path).map_err(fault)?;
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(25)).await
                }
                Err(TryLockError::Error(cause)) => return Err(fault(cause)),
            }
        }
        Err(EngineError::HomeInUse(home.data_dir().to_owned()))
    }
}
