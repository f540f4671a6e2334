//! Measures how many appends a second PostgreSQL takes from one process, for sizing.
//!
//! It writes to the database in DROVER_DATABASE_URL, so give it an empty one, and a bucket in
//! DROVER_STORAGE_URL, with DROVER_STORAGE_ENDPOINT if that is not Amazon's.

use std::env::var;
use std::error::Error;
use std::io::Write;
use std::time::{Duration, Instant};

use drover_protocol::{AgentId, EventBody, RunOptions};
use drover_store::{LocalRun, NewAgent, Shared, Store, StoreError};
use futures_util::future::try_join_all;

const EACH_ROUND: Duration = Duration::from_secs(5);
const EVENT_BYTES: usize = 1_000;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let shared = Shared {
        database_url: var("DROVER_DATABASE_URL")?,
        connections: 10,
        secret_key: "A".repeat(43) + "=",
        storage_url: var("DROVER_STORAGE_URL")?,
        storage_endpoint: var("DROVER_STORAGE_ENDPOINT").ok(),
    };
    let store = Store::connect(&shared).await?;
    for agents in [1, 10, 100] {
        let start = Instant::now();
        let counts = try_join_all((0..agents).map(|_| append_until(&store, start + EACH_ROUND)));
        let rate = counts.await?.iter().sum::<f64>() / start.elapsed().as_secs_f64();
        writeln!(std::io::stdout(), "{agents:3} at once: {rate:.0} appends a second")?;
    }
    store.close().await;
    Ok(())
}

async fn append_until(store: &Store, end: Instant) -> Result<f64, StoreError> {
    let new_agent = Some(NewAgent { name: String::new(), workspace: String::new() });
    let run = LocalRun { agent_id: AgentId::generate(), new_agent, options: RunOptions::default() };
    let (lease, mut count) = (store.begin_run(run, Vec::new()).await?.0, 0.0);
    while Instant::now() < end {
        let event = EventBody::Warning { text: "x".repeat(EVENT_BYTES) };
        store.append(&lease, None, vec![event]).await?;
        count += 1.0;
    }
    Ok(count)
}
