//! Each user's logins to MCP servers, which are in the store so that any worker can use them.

use std::io;

use async_trait::async_trait;
use drover_agent::{LoginStore, Logins};
use drover_protocol::UserId;
use drover_store::{Store, StoreError, outlast};

use super::CloudRunner;

#[derive(Clone)]
struct OfUser {
    store: Store,
    user: UserId,
    /// Whether a call waits for a database that is away.
    is_patient: bool,
}

impl CloudRunner {
    /// For runs, which sit out an outage. An attempt that has lost its run still saves a new token.
    pub(crate) fn logins(&self, user: UserId) -> Logins {
        Logins::kept_in(OfUser { store: self.runner.store().clone(), user, is_patient: true })
    }

    /// For the user's own requests. Each error holds a [`StoreError`].
    pub fn logins_to_manage(&self, user: UserId) -> Logins {
        Logins::kept_in(OfUser { store: self.runner.store().clone(), user, is_patient: false })
    }
}

impl OfUser {
    async fn call<T, Call>(&self, call: impl Fn() -> Call) -> io::Result<T>
    where
        Call: Future<Output = Result<T, StoreError>>,
    {
        let result = if self.is_patient { outlast(call).await } else { call().await };
        result.map_err(io::Error::other)
    }
}

#[async_trait]
impl LoginStore for OfUser {
    fn place(&self, _: &str) -> String {
        "the server's copy".to_owned()
    }

    async fn names(&self) -> io::Result<Vec<String>> {
        self.call(|| self.store.login_names(self.user)).await
    }

    async fn read(&self, name: &str) -> io::Result<Option<String>> {
        self.call(|| self.store.login(self.user, name)).await
    }

    async fn write(&self, name: &str, text: String) -> io::Result<()> {
        // In a task of its own, so that a call that times out does not lose the only good token.
        let (this, name) = (self.clone(), name.to_owned());
        let writing =
            async move { this.call(|| this.store.save_login(this.user, &name, &text)).await };
        tokio::spawn(writing).await?
    }

    async fn remove(&self, name: &str) -> io::Result<bool> {
        self.call(|| self.store.remove_login(self.user, name)).await
    }

    async fn lock(&self, name: &str) -> io::Result<Box<dyn Send + Sync>> {
        let name = format!("login {name} of {}", self.user.0);
        let lock = self.call(|| self.store.lock(&name)).await?;
        Ok(Box::new(lock))
    }
}
