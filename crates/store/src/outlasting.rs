//! Waits for a database or an object store that is away.

use std::time::Duration;

use crate::StoreError;

const PAUSE: Duration = Duration::from_secs(1);

/// Repeats `call` for as long as that is why it fails. A try that fails may still have been
/// stored, so the call must be one that can be made twice.
pub async fn outlast<T, Call>(mut call: impl FnMut() -> Call) -> Result<T, StoreError>
where
    Call: Future<Output = Result<T, StoreError>>,
{
    loop {
        match call().await {
            Err(error) if error.is_unavailable() => {}
            result => return result,
        }
        tokio::time::sleep(PAUSE).await;
    }
}
