//! Locks between processes that share no disk. One whose holder dies comes free by itself.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::columns::now;
use crate::people::random_hex;
use crate::{Store, StoreError, sql};

const LIFETIME: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(50);

/// It lasts until it is dropped, or its process has not reached the database for some seconds.
pub struct Lock {
    _release: oneshot::Sender<()>,
}

impl Store {
    /// Waits until nobody else holds `name`.
    pub async fn lock(&self, name: &str) -> Result<Lock, StoreError> {
        let (store, name, holder) = (self.clone(), name.to_owned(), random_hex::<16>()?);
        let (release, mut released) = oneshot::channel();
        let (refuse, refusal) = oneshot::channel();
        // A task takes it, so that it is given up even if this future is dropped just then.
        tokio::spawn(async move {
            loop {
                match store.take_lock(&name, &holder).await {
                    Ok(true) => break drop(refuse),
                    Ok(false) if timeout(POLL, &mut released).await.is_err() => {}
                    Ok(false) => return,
                    Err(error) => return drop(refuse.send(error)),
                }
            }
            // If either of these fails, the lock runs out.
            while timeout(RENEWAL, &mut released).await.is_err() {
                let _ = store.take_lock(&name, &holder).await;
            }
            let _ = store.release_lock(&name, &holder).await;
        });
        refusal.await.map_or(Ok(Lock { _release: release }), Err)
    }

    /// Also renews it.
    async fn take_lock(&self, name: &str, holder: &str) -> Result<bool, StoreError> {
        let query = sql::query(
            "INSERT INTO locks VALUES ($1, $2, $3)
             ON CONFLICT (name) DO UPDATE SET holder = $2, expires_at = $3
             WHERE locks.holder = $2 OR locks.expires_at < $4",
        )
        .bind(name)
        .bind(holder)
        .bind((now() + LIFETIME).as_microsecond())
        .bind(now().as_microsecond());
        Ok(query.execute(&self.pool).await?.rows_affected() > 0)
    }

    async fn release_lock(&self, name: &str, holder: &str) -> Result<(), StoreError> {
        let query = sql::query("DELETE FROM locks WHERE name = $1 AND holder = $2");
        query.bind(name).bind(holder).execute(&self.pool).await?;
        Ok(())
    }
}
