//! An open agent.

use uuid::Uuid;

use crate::client::Backend;
use crate::{AgentOptions, Artifact, Client, Error, ErrorKind, Run};

/// A conversation and its workspace. It works on one run at a time.
#[derive(Debug)]
pub struct Agent {
    client: Client,
    id: String,
    options: AgentOptions,
    /// A server has the agent from its first run.
    is_stored: bool,
    /// A prompt whose fate is unknown, and its key. Sending it again must not start a second run.
    unanswered: Option<(String, Uuid)>,
}

impl Agent {
    pub(crate) fn new(client: Client, id: String, options: AgentOptions, is_stored: bool) -> Self {
        Self { client, id, options, is_stored, unanswered: None }
    }

    /// For [`Client::resume`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Starts a run, and returns once it is accepted.
    pub async fn send(&mut self, prompt: &str) -> Result<Run, Error> {
        let run = match &*self.client.0 {
            Backend::Bridge(bridge) => bridge.send(&self.id, prompt).await?,
            Backend::Server(server) => {
                let repeated = self.unanswered.take().filter(|(earlier, _)| earlier == prompt);
                let pending = repeated.unwrap_or_else(|| (prompt.to_owned(), Uuid::new_v4()));
                let key = self.unanswered.insert(pending).1;
                server.send(&self.id, self.is_stored, &self.options, prompt, key).await?
            }
        };
        (self.is_stored, self.unanswered) = (true, None);
        Ok(Run::new(self.client.clone(), self.id.clone(), run))
    }

    /// The newest 100. A local agent has none: its files are in its folder.
    pub async fn artifacts(&self) -> Result<Vec<Artifact>, Error> {
        match &*self.client.0 {
            Backend::Server(server) if self.is_stored => server.artifacts(&self.id).await,
            _ => Ok(Vec::new()),
        }
    }

    /// The bytes of one of [`Agent::artifacts`].
    pub async fn download(&self, path: &str) -> Result<Vec<u8>, Error> {
        let Backend::Server(server) = &*self.client.0 else {
            let message = "a local agent has no artifacts";
            return Err(Error::new(ErrorKind::NotFound, "artifact_not_found", message));
        };
        server.download(&self.id, path).await
    }

    /// Cancels a local agent's run, and frees what the bridge holds for it. A server's goes on.
    pub async fn close(self) -> Result<(), Error> {
        match &*self.client.0 {
            Backend::Bridge(bridge) => bridge.close(&self.id).await,
            Backend::Server(_) => Ok(()),
        }
    }
}
