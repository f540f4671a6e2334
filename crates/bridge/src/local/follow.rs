//! Reads a local run's log as it grows, and has it told as a server would tell it.

use std::time::Duration;

use drover_engine::Progress;
use drover_protocol::EventBody;
use drover_runner::{Runner, is_working};
use drover_server::Narrator;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::BridgeError;
use crate::runs::foreign_offset;
use crate::scribe::Scribe;

const EVENTS_A_PAGE: u32 = 200;
/// Deltas that come faster than this are sent as one.
const BREATH: Duration = Duration::from_millis(15);
/// Another process's run can only be seen in the store.
const POLL: Duration = Duration::from_millis(100);

/// A run of this process.
pub(super) struct Live {
    pub progress: watch::Receiver<Progress>,
    pub over: CancellationToken,
}

/// Returns at the run's last event, or once nobody is left to write it.
pub(super) async fn follow(
    runner: &Runner,
    scribe: &mut Scribe,
    mut live: Option<Live>,
) -> Result<(), BridgeError> {
    let store = runner.store();
    let run = store.run(&scribe.feed.run).await?;
    let mut narrator = Narrator::new(&run, scribe.last_id()).ok_or_else(foreign_offset)?;
    let mut seen = run.first_seq.saturating_sub(1);
    loop {
        // Both are read before the log, so that all that came before them is found there.
        let (is_over, latest) = match &mut live {
            Some(it) => (it.over.is_cancelled(), Some(it.progress.borrow_and_update().clone())),
            None => (!is_working(runner.home(), &run.agent_id), None),
        };
        let mut is_behind = latest.as_ref().is_none_or(|latest| latest.seq > seen);
        while is_behind {
            let events = store.events(&run.agent_id, seen, EVENTS_A_PAGE).await?;
            is_behind = events.len() == EVENTS_A_PAGE as usize;
            for event in events {
                seen = event.seq;
                if let EventBody::RunEnded { .. } = event.body {
                    narrator.event(&event, &store.run(&run.id).await?);
                    narrator.take().into_iter().for_each(|told| scribe.take(told));
                    return Ok(());
                }
                narrator.event(&event, &run);
            }
        }
        latest.iter().for_each(|latest| narrator.progress(latest));
        narrator.take().into_iter().for_each(|told| scribe.take(told));
        match &mut live {
            _ if is_over => return Ok(()),
            None => sleep(POLL).await,
            Some(Live { progress, over }) => {
                let changed = async {
                    sleep(BREATH).await;
                    drop(progress.changed().await);
                };
                over.run_until_cancelled(changed).await;
            }
        }
    }
}
