//! Where agents work.

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use crate::bridge::Bridge;
use crate::server::Server;
use crate::{Agent, AgentOptions, Error, Model, RunResult};

/// A connection to `drover bridge` or to `drover serve`. Its clones share it.
///
/// A local client's agents stop when the last of its clones, agents and runs is dropped, or when
/// this process dies. A server's go on.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Backend>);

pub(crate) enum Backend {
    Bridge(Bridge),
    Server(Server),
}

impl Client {
    /// Starts a bridge with the binary in `DROVER_BIN`, or else `drover` on `PATH`.
    pub async fn local() -> Result<Self, Error> {
        let program = std::env::var_os("DROVER_BIN").filter(|program| !program.is_empty());
        Self::local_with(Command::new(program.unwrap_or_else(|| "drover".into()))).await
    }

    /// Starts a bridge with `drover`, a command that has no arguments yet.
    ///
    /// ```
    /// # #[tokio::main] async fn main() {
    /// let mut drover = std::process::Command::new("/nowhere/drover");
    /// drover.env("DROVER_HOME", "/var/lib/evals");
    ///
    /// let error = drover_sdk::Client::local_with(drover).await.unwrap_err();
    /// assert_eq!(error.to_string(), "cannot find the program /nowhere/drover");
    /// # }
    /// ```
    pub async fn local_with(drover: Command) -> Result<Self, Error> {
        Ok(Self(Arc::new(Backend::Bridge(Bridge::start(drover).await?))))
    }

    /// A client of the server at `url`. It makes no request yet.
    pub fn server(url: &str, api_key: &str) -> Result<Self, Error> {
        Ok(Self(Arc::new(Backend::Server(Server::new(url, api_key)?))))
    }

    /// The models that config.toml names, the default first.
    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        match &*self.0 {
            Backend::Bridge(bridge) => bridge.models().await,
            Backend::Server(server) => server.models().await,
        }
    }

    /// A new agent. Nothing runs, and nothing is stored, until its first [`Agent::send`].
    pub async fn create(&self, options: AgentOptions) -> Result<Agent, Error> {
        self.open(None, options).await
    }

    /// Goes on with a conversation. Give its tool lists, limits and MCP servers again.
    pub async fn resume(&self, id: &str, options: AgentOptions) -> Result<Agent, Error> {
        self.open(Some(id), options).await
    }

    /// Creates an agent, works one prompt to its end, and closes the agent.
    ///
    /// Dropping the future does not stop the run. Use [`AgentOptions::timeout`] for that.
    pub async fn prompt(&self, prompt: &str, options: AgentOptions) -> Result<RunResult, Error> {
        let mut agent = self.create(options).await?;
        let result = async { agent.send(prompt).await?.wait().await }.await;
        // A result that has been paid for outweighs a failure to close.
        let _ = agent.close().await;
        result
    }

    async fn open(&self, id: Option<&str>, options: AgentOptions) -> Result<Agent, Error> {
        // JSON would write it as null, which is no limit.
        if options.limits.max_cost_usd.is_some_and(|dollars| !dollars.is_finite()) {
            return Err(Error::configuration("validation_error", "`max_cost_usd` is no number"));
        }
        let opened = match &*self.0 {
            Backend::Bridge(bridge) => bridge.open(id, &options).await?,
            Backend::Server(server) => server.open(id, &options).await?,
        };
        Ok(Agent::new(self.clone(), opened, options, id.is_some()))
    }
}

/// Leaves the key out.
impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
