//! A bot's own code: what wakes it, and what it can ask of the server.
//!
//! | Woken by | In |
//! |---|---|
//! | a delivery, for a channel, a schedule or a reminder | `asking`, `handlers` |
//! | a request to one of its routes | `routes` |
//! | the events of its sessions | `hooks` |
//!
//! Each call gets a `scope`, which answers whatever the code asks meanwhile.

mod artifacts;
mod asking;
mod cadence;
mod handlers;
mod hooks;
mod lifecycle;
mod messages;
mod outage;
mod reminders;
mod routes;
mod scope;
mod shelves;
mod tools;
mod unmet;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use drover_bot::{Callbacks, Failure, HostError, NoCallbacks};
use drover_protocol::{AgentId, DeliveryId};
use drover_runner::{BotServices, ToolCaller};
use drover_store::outlast;
use serde_json::Value;

pub(crate) use self::handlers::{Handler, ask_about, triggers_of};
pub(crate) use self::reminders::{REMINDER, route_reminder};
pub use self::routes::{RouteRequest, RouteResponse};
use self::scope::Scope;
use crate::automations::{Inbox, Shared};
use crate::error::with_help;
use crate::{AutomationError, Automations, Mode};

pub(crate) fn serve_tools(inbox: &Inbox) {
    inbox.runner.serve_bots_with(Arc::new(Services(inbox.downgrade())));
}

/// For one term.
pub(crate) fn start(inbox: &Inbox) {
    inbox.spawn(asking::run(inbox.clone()));
    inbox.spawn(hooks::run(inbox.clone()));
    if !inbox.mode.is_trial() {
        inbox.spawn(lifecycle::run(inbox.clone()));
    }
    if inbox.mode == Mode::Serve {
        inbox.spawn(reminders::run(inbox.clone()));
    }
}

/// The engine holds it, so it must not hold the engine.
struct Services(Weak<Shared>);

#[async_trait]
impl BotServices for Services {
    async fn session(&self, agent: &AgentId) -> Option<Value> {
        let shared = self.0.upgrade()?;
        serde_json::to_value(outlast(|| shared.engine.store().session_info(agent)).await.ok()?).ok()
    }

    fn for_tool(&self, caller: ToolCaller) -> Arc<dyn Callbacks> {
        match self.0.upgrade().map(|shared| Inbox::new(shared, caller.server.clone())) {
            Some(inbox) => Arc::new(Scope::of_tool(&inbox, caller)),
            None => Arc::new(NoCallbacks),
        }
    }
}

impl Automations {
    /// For a tool that is called outside any turn, in one of the bot's sessions or in none.
    pub async fn callbacks(
        &self,
        bot: &str,
        session: Option<AgentId>,
    ) -> Result<Arc<dyn Callbacks>, AutomationError> {
        let (listener, id) = (self.0.current(bot).await?, DeliveryId::generate());
        let mut scope = Scope::of_delivery(&self.0, &listener, &id, "tool");
        if let Some(session) = &session {
            scope.enter(session).await?;
        }
        Ok(Arc::new(scope))
    }
}

impl Shared {
    /// Where the bot's author looks.
    fn log_for(&self, bot: &str, text: String) {
        tracing::warn!(bot, "{text}");
        let log = self.engine.runner().hosts().log(bot);
        log.add(&text);
        log.note(drover_bot::Fault::Failed(text));
    }
}

/// With the author's file and line, where they are known.
fn describe(error: &HostError) -> String {
    match error {
        HostError::Failed(failure) => locate(failure),
        _ => with_help(error, error.help()),
    }
}

fn locate(Failure { message, file, line, .. }: &Failure) -> String {
    const MAX_CHARACTERS: usize = 500;
    let message: String = message.chars().take(MAX_CHARACTERS).collect();
    match (file, line) {
        (Some(file), Some(line)) => format!("{file}:{line}: {message}"),
        _ => message,
    }
}
