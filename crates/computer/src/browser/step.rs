//! One step in the browser: do it, wait until the page is calm, and say what it shows.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CaptureScreenshotParams, HandleJavaScriptDialogParams, StopLoadingParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::target::{
    ActivateTargetParams, CloseTargetParams, GetTargetsParams,
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::state::{State, text};
use super::tree::{self, References};
use super::{Browser, Tabs, shorten};
use crate::error::{Result, failed};
use crate::{Chord, ComputerError};

const MAX_SHOWN_BYTES: usize = 12_000;
const GLANCE: Duration = Duration::from_millis(100);
/// For what a step has set off and may never end, such as a request that the server holds open.
const AFTERMATH: Duration = Duration::from_secs(3);
/// A page that cannot even be read in this time is taken to hang.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// Elements are named by the references that the page's tree gives them.
#[derive(Clone, Debug)]
pub enum Browse {
    Navigate(String),
    Back,
    Read { offset: usize },
    Click(String),
    Hover(String),
    Type { element: String, text: String, submit: bool },
    Select { element: String, option: String },
    Press(Chord),
    Scroll { element: Option<String>, pixels: i32 },
    WaitFor(String),
    Dialog { accept: bool, text: Option<String> },
    Tab(u32),
    CloseTab,
    Console,
    Screenshot,
}

#[derive(Debug)]
pub struct Seen {
    pub text: String,
    pub png: Option<Vec<u8>>,
}

impl Browser {
    pub(crate) async fn take(&mut self, step: &Browse, patience: Duration) -> Result<Seen> {
        let (tabs, references) = (&self.tabs, &mut self.references);
        let seen = match timeout(patience, tabs.attempt(step, references)).await {
            Ok(seen) => seen,
            Err(_) => Err(tabs.give_up(step, references, patience).await),
        };
        let mut news = Vec::new();
        tabs.state.send_modify(|state| news = state.take_news());
        let add_news = |text: String| match news.is_empty() {
            true => text,
            false => format!("{text}\n\nMeanwhile:\n{}", news.join("\n")),
        };
        match seen {
            Ok(seen) => Ok(Seen { text: add_news(seen.text), ..seen }),
            Err(ComputerError::Failed(text)) => Err(ComputerError::Failed(add_news(text))),
            Err(ComputerError::TimedOut(text)) => Err(ComputerError::TimedOut(add_news(text))),
            Err(error) => Err(error),
        }
    }
}

impl Tabs {
    /// A page with a dialog open answers nothing, so a step ends as soon as one opens.
    async fn attempt(&self, step: &Browse, references: &mut References) -> Result<Seen> {
        let is_open = |dialog| format!("A dialog is open: {dialog}. Answer it with `dialog`.");
        let dialog = self.state.borrow().dialog().map(str::to_owned);
        match (step, dialog) {
            (Browse::Dialog { accept, text }, Some(_)) => self.answer(*accept, text).await?,
            (Browse::Dialog { .. }, None) => return Err(failed("No dialog is open.")),
            (_, Some(dialog)) => return Err(failed(is_open(dialog))),
            (_, None) => {}
        }
        let work = async {
            let began = Instant::now();
            self.act(step, references).await?;
            if !matches!(step, Browse::Read { .. } | Browse::Console | Browse::Screenshot) {
                self.wait_for_calm(began).await?;
            }
            self.look(step, references).await
        };
        tokio::select! {
            seen = work => seen,
            dialog = self.until(|state| state.dialog().map(str::to_owned)) => {
                Ok(Seen { text: is_open(dialog?), png: None })
            }
        }
    }

    async fn answer(&self, accept: bool, text: &Option<String>) -> Result<()> {
        let answer = HandleJavaScriptDialogParams { accept, prompt_text: text.clone() };
        let page = self.page().await?;
        // Beforehand, as the page may open the next one at once.
        self.state.send_modify(|state| state.tabs.iter_mut().for_each(|tab| tab.dialog = None));
        page.call(answer).await.map(drop)
    }

    async fn act(&self, step: &Browse, references: &References) -> Result<()> {
        let page = self.page().await?;
        let find = |element: &String| references.find(&page, element);
        let done = match step {
            Browse::Navigate(url) => page.navigate(url).await,
            Browse::Back => page.go_back().await,
            Browse::Click(element) => page.click(find(element)?).await,
            Browse::Hover(element) => page.hover(find(element)?).await,
            Browse::Type { element, text, submit } => {
                page.fill(find(element)?, text).await?;
                if *submit { page.press(&"Enter".parse()?).await } else { Ok(()) }
            }
            Browse::Select { element, option } => page.select(find(element)?, option).await,
            Browse::Press(chord) => page.press(chord).await,
            Browse::Scroll { element, pixels } => {
                page.scroll(element.as_ref().map(find).transpose()?, *pixels).await
            }
            Browse::WaitFor(wanted) => {
                let wanted = Value::from(wanted.as_str());
                let shows = format!("document.body?.innerText.includes({wanted})");
                while !self.page().await?.evaluate(&shows).await.is_ok_and(|it| it == true) {
                    sleep(GLANCE).await;
                }
                Ok(())
            }
            Browse::Tab(number) => {
                let is_there = self
                    .state
                    .send_if_modified(|state| state.turn_to(|tab| tab.number == *number).is_some());
                is_there.then_some(()).ok_or_else(|| failed(format!("There is no tab {number}.")))
            }
            // On a desktop, the browser would end with it.
            Browse::CloseTab if self.state.borrow().tabs.len() == 1 => {
                Err(failed("This is the only tab."))
            }
            Browse::CloseTab => {
                self.wire.call(None, CloseTargetParams::new(page.target.clone())).await?;
                self.until(|state| (!has_tab(state, &page.target)).then_some(())).await
            }
            Browse::Dialog { .. } | Browse::Read { .. } | Browse::Console | Browse::Screenshot => {
                Ok(())
            }
        };
        // A click that closes its own tab gets no reply.
        if has_tab(&self.state.borrow(), &page.target) { done } else { Ok(()) }
    }

    /// Until the page has loaded, and what began after `since` has ended, at two glances in a row.
    async fn wait_for_calm(&self, since: Instant) -> Result<()> {
        let (began, mut calm_glances) = (Instant::now(), 0);
        while calm_glances < 2 {
            sleep(GLANCE).await;
            let page = self.page().await?;
            // The reply also comes after every event that the step has caused so far.
            let shown = page.evaluate("[document.readyState, location.href]").await;
            let shown = shown.unwrap_or_default();
            let state = self.state.borrow();
            let Some(tab) = state.tabs.last().filter(|tab| tab.target == page.target) else {
                continue;
            };
            let is_busy = shown[0] != "complete"
                || shown[1] == "about:blank" && tab.documents == 0 && tab.number > 1
                || state.expects_tab.is_some_and(|at| at >= since)
                || tab.requests.values().any(|(_, at)| *at >= since);
            let is_calm = !tab.is_loading && (!is_busy || began.elapsed() > AFTERMATH);
            calm_glances = if is_calm { calm_glances + 1 } else { 0 };
        }
        Ok(())
    }

    async fn look(&self, step: &Browse, references: &mut References) -> Result<Seen> {
        let page = self.page().await?;
        self.wire.call(None, ActivateTargetParams::new(page.target.clone())).await?;
        let (mut png, heading) = (None, self.heading().await?);
        let body = match step {
            Browse::Screenshot => {
                let reply = page.call(CaptureScreenshotParams::default()).await?;
                png = BASE64_STANDARD.decode(text(&reply["data"])).ok();
                String::new()
            }
            Browse::Console => match Vec::from(self.state.borrow().console.clone()).join("\n") {
                lines if lines.is_empty() => "[The console is empty.]".to_owned(),
                lines => lines,
            },
            Browse::Read { offset } => part_of(&tree::read(&page, references).await?, *offset),
            _ => part_of(&tree::read(&page, references).await?, 0),
        };
        Ok(Seen { text: format!("{heading}\n\n{body}").trim_end().to_owned(), png })
    }

    /// The tab in use, and then the others.
    async fn heading(&self) -> Result<String> {
        let targets = self.wire.call(None, GetTargetsParams::default()).await?;
        let state = self.state.borrow();
        let lines = state.tabs.iter().rev().enumerate().filter_map(|(index, tab)| {
            let all = targets["targetInfos"].as_array()?;
            let found = all.iter().find(|it| it["targetId"] == tab.target)?;
            let [title, url] = ["title", "url"].map(|key| shorten(text(&found[key]), 300));
            let label = if index == 0 { "Tab" } else { "Also open: tab" };
            Some(format!("{label} {}: {} {url}", tab.number, Value::from(title)))
        });
        Ok(lines.take(10).collect::<Vec<_>>().join("\n"))
    }

    async fn give_up(
        &self,
        step: &Browse,
        references: &mut References,
        patience: Duration,
    ) -> ComputerError {
        let is_waiting = matches!(step, Browse::WaitFor(_));
        let last_look = async {
            if !is_waiting {
                self.page().await?.call(StopLoadingParams::default()).await?;
            }
            self.look(&Browse::Read { offset: 0 }, references).await
        };
        let shown = match timeout(TIME_TO_ANSWER, last_look).await {
            Ok(Ok(seen)) => seen.text,
            Ok(Err(error)) => error.to_string(),
            Err(_) => {
                let fate = "The page has stopped answering, perhaps in an endless loop.";
                self.state.send_modify(|state| state.fate = Some(fate));
                String::new()
            }
        };
        let what = if is_waiting { "The text did not appear" } else { "The page did not load" };
        ComputerError::TimedOut(format!("{what} within {patience:?}.\n\n{shown}"))
    }
}

fn has_tab(state: &State, target: &str) -> bool {
    state.tabs.iter().any(|tab| tab.target == target)
}

/// Whole lines from `offset` on.
fn part_of(tree: &str, offset: usize) -> String {
    let rest = &tree[tree.floor_char_boundary(offset)..];
    if rest.is_empty() {
        return "[There is nothing to read here.]".to_owned();
    }
    if rest.len() <= MAX_SHOWN_BYTES {
        return rest.to_owned();
    }
    let most = &rest[..rest.floor_char_boundary(MAX_SHOWN_BYTES)];
    let shown = most.rfind('\n').map_or(most, |end| &most[..=end]);
    let next = tree.len() - rest.len() + shown.len();
    format!("{shown}[There is more: `read` with offset {next}.]")
}
