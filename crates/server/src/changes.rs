//! Tells open streams what has changed, at this front or any other.

use drover_protocol::AgentId;
use drover_store::Signal;
use tokio::sync::broadcast;

use crate::app::App;

/// A reason for those who wait to read the store again.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Keys,
    Agent(AgentId),
    /// That of the bot with this name.
    Log(String),
    /// Any of these may have been missed.
    Unknown,
}

/// Sifts the store's signals once, so that the many others do not wake every stream.
pub(crate) fn relay(app: &App) -> impl Future<Output = ()> {
    let mut signals = app.store().signals();
    async move {
        while let Some(signal) = app.closing.run_until_cancelled(signals.next()).await {
            let _ = app.changes.send(match signal {
                Signal::Keys => Change::Keys,
                Signal::AgentChanged(id) | Signal::AgentDeleted(id) => Change::Agent(id),
                Signal::BotLogged(bot) => Change::Log(bot),
                Signal::Missed => Change::Unknown,
                _ => continue,
            });
        }
    }
}

/// Waits for a change that matters, or until one may have been missed.
pub(crate) async fn next_change(
    changes: &mut broadcast::Receiver<Change>,
    matters: impl Fn(&Change) -> bool,
) {
    while changes.recv().await.is_ok_and(|it| !matches!(it, Change::Unknown) && !matters(&it)) {}
}
