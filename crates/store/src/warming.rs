//! Does the slow part of a process's first run while that has something else to wait for.

use drover_protocol::{AgentId, EventBody, MessageOrigin, RunMode, RunOptions, SandboxLevel};

use crate::{LocalRun, NewAgent, Store, StoreError, runs, sql};

impl Store {
    /// Opens a store from [`Self::open_lazily`], if nothing has yet. It changes no record.
    pub async fn warm_up(&self) -> Result<(), StoreError> {
        if self.pool.is_ready() {
            return Ok(());
        }
        // Any write has SQLite begin its write-ahead log, which takes a sync.
        sql::raw_sql("PRAGMA application_id = 0").execute(&self.pool).await?;
        // It is rolled back, and leaves its statements compiled.
        let (run, opening) = sample_run();
        runs::begin(&mut self.write().await?, run, opening).await.map(drop)
    }
}

fn sample_run() -> (LocalRun, Vec<EventBody>) {
    let new_agent = Some(NewAgent { name: String::new(), workspace: String::new() });
    let run = LocalRun { agent_id: AgentId::generate(), new_agent, options: RunOptions::default() };
    let started = EventBody::RunStarted {
        model: String::new(),
        workspace: String::new(),
        run_mode: RunMode::Everything,
        sandbox: SandboxLevel::Off,
    };
    let prompt = EventBody::UserMessage { content: Vec::new(), origin: MessageOrigin::Prompt };
    (run, vec![started, prompt])
}
