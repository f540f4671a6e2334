//! Chromium, driven over its DevTools pipe.

mod launch;
mod page;
mod state;
mod step;
mod tree;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::browser::{
    SetDownloadBehaviorBehavior, SetDownloadBehaviorParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::target::{
    CreateTargetParams, FilterEntry, SetAutoAttachParams, TargetFilter,
};
use drover_sandbox::{Command, Sandbox, SandboxError};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use self::page::Page;
use self::state::State;
pub use self::step::{Browse, Seen};
use self::tree::References;
use self::wire::Wire;
use crate::daemon::{self, Daemon};
use crate::desktop::Desktop;
use crate::error::{Result, failed};

const TIME_TO_START: Duration = Duration::from_secs(60);

pub(crate) struct Browser {
    tabs: Tabs,
    references: References,
    sandbox: Arc<Sandbox>,
    chromium: Daemon,
    carrier: AbortHandle,
}

/// The running browser, as steps see it.
struct Tabs {
    wire: Arc<Wire>,
    state: watch::Sender<State>,
    desktop: Option<Arc<Desktop>>,
}

impl Browser {
    pub(crate) async fn launch(
        sandbox: Arc<Sandbox>,
        desktop: Option<Arc<Desktop>>,
    ) -> Result<Self> {
        let command = launch::command(&sandbox, desktop.as_ref().map(|it| it.display.as_str()));
        let mut chromium = Daemon::start(&sandbox, command).await?;
        let pipes = chromium.process.stdin.take().zip(chromium.process.stdout.take());
        let pipes = pipes.ok_or(SandboxError::Ended)?;
        let (wire, queue) = Wire::new();
        let tabs = Tabs { wire: Arc::new(wire), state: watch::Sender::default(), desktop };
        let (wire, state) = (Arc::clone(&tabs.wire), tabs.state.clone());
        let carrier = tokio::spawn(async move {
            wire.carry(queue, pipes, |event| state.send_modify(|it| it.apply(&wire, &event))).await;
            state.send_modify(|state| state.fate = Some("The browser has crashed or was closed."));
            wire.close();
        });
        let (references, carrier) = (References::default(), carrier.abort_handle());
        let mut browser = Self { tabs, references, sandbox, chromium, carrier };
        match timeout(TIME_TO_START, browser.tabs.listen()).await {
            Ok(Ok(())) => Ok(browser),
            _ => Err(failed(format!("The browser did not start. {}", browser.close().await))),
        }
    }

    /// Why it is of no more use, if it is not.
    pub(crate) fn fate(&self) -> Option<&'static str> {
        self.tabs.state.borrow().fate
    }

    /// Returns its last words.
    pub(crate) async fn close(&mut self) -> String {
        let last_words = self.chromium.end().await;
        let remove = Command::new("rm").arg("-rf").arg(launch::home(&self.sandbox));
        let _ = daemon::run(&self.sandbox, "rm", remove, &[]).await;
        last_words
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.carrier.abort();
    }
}

impl Tabs {
    /// Attaches to every tab, present and future, and waits for the first.
    async fn listen(&self) -> Result<()> {
        let pages = FilterEntry { r#type: Some("page".to_owned()), exclude: None };
        let attach = SetAutoAttachParams {
            flatten: Some(true),
            filter: Some(TargetFilter::new(vec![pages])),
            ..SetAutoAttachParams::new(true, true)
        };
        self.wire.call(None, attach).await?;
        let no_downloads = SetDownloadBehaviorParams::new(SetDownloadBehaviorBehavior::Deny);
        self.wire.call(None, no_downloads).await?;
        self.until(|state| state.tabs.first().map(drop)).await
    }

    /// The tab in use. If none is left, it opens one.
    async fn page(&self) -> Result<Page<'_>> {
        if self.state.borrow().tabs.is_empty() {
            self.wire.call(None, CreateTargetParams::new("about:blank")).await?;
        }
        self.until(|state| {
            state.tabs.last().map(|tab| Page {
                wire: &self.wire,
                desktop: self.desktop.as_deref(),
                session: tab.session.clone(),
                target: tab.target.clone(),
                document: (tab.number, tab.documents),
            })
        })
        .await
    }

    /// Waits until `find` finds something, or the browser is of no more use.
    async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> Result<T> {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| state.fate.is_some() || find(state).is_some()).await;
        let found = state.ok().filter(|state| state.fate.is_none()).and_then(|state| find(&state));
        found.ok_or_else(|| failed("The browser has ended."))
    }
}

fn shorten(text: &str, max_bytes: usize) -> String {
    match text.len() > max_bytes {
        true => format!("{}…", &text[..text.floor_char_boundary(max_bytes)]),
        false => text.to_owned(),
    }
}
