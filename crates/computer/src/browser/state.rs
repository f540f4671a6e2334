//! What the browser's events say of its tabs, folded as they arrive.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use chromiumoxide_cdp::cdp::browser_protocol::{inspector, log, network, page};
use chromiumoxide_cdp::cdp::js_protocol::runtime;
use serde_json::Value;

use super::shorten;
use super::wire::{Message, Wire};

const MAX_CONSOLE_LINES: usize = 100;
const MAX_NEWS: usize = 20;
const MAX_REQUESTS: usize = 1000;
const MAX_LINE_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct State {
    /// The one in use is last.
    pub(super) tabs: Vec<Tab>,
    opened: u32,
    pub(super) console: VecDeque<String>,
    /// What the model has yet to be told.
    news: Vec<String>,
    untold: usize,
    /// When a page last asked for a tab that has not come yet.
    pub(super) expects_tab: Option<Instant>,
    /// Why the browser is of no more use.
    pub(super) fate: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Tab {
    pub(super) number: u32,
    /// Also the id of its main frame.
    pub(super) target: String,
    pub(super) session: String,
    /// How many documents it has loaded.
    pub(super) documents: u64,
    pub(super) is_loading: bool,
    pub(super) dialog: Option<String>,
    /// Those under way, by their ids.
    pub(super) requests: HashMap<String, (String, Instant)>,
}

impl State {
    pub(super) fn dialog(&self) -> Option<&str> {
        self.tabs.last()?.dialog.as_deref()
    }

    pub(super) fn take_news(&mut self) -> Vec<String> {
        let untold = std::mem::take(&mut self.untold);
        self.news.extend((untold > 0).then(|| format!("And {untold} more; see `console`.")));
        std::mem::take(&mut self.news)
    }

    pub(super) fn turn_to(&mut self, is_meant: impl Fn(&Tab) -> bool) -> Option<&Tab> {
        let tab = self.tabs.remove(self.tabs.iter().position(is_meant)?);
        self.tabs.push(tab);
        self.tabs.last()
    }

    pub(super) fn apply(&mut self, wire: &Wire, event: &Message) {
        let params = &event.params;
        match event.method.as_str() {
            "Target.attachedToTarget" => self.attach(wire, params),
            "Target.detachedFromTarget" => {
                self.tabs.retain(|tab| params["sessionId"] != tab.session);
            }
            "Inspector.targetCrashed" => {
                self.fate = Some("The page has crashed, perhaps for want of memory.");
            }
            "Page.windowOpen" => self.expects_tab = Some(Instant::now()),
            "Page.javascriptDialogOpening" if params["type"] == "beforeunload" => {
                wire.send(Some(&event.session_id), page::HandleJavaScriptDialogParams::new(true));
            }
            "Runtime.consoleAPICalled" => {
                let values = params["args"].as_array().into_iter().flatten().map(describe);
                let kind = text(&params["type"]);
                let line = format!("console.{kind}: {}", values.collect::<Vec<_>>().join(" "));
                self.log(&line, matches!(kind, "error" | "warning" | "assert"));
            }
            "Runtime.exceptionThrown" => {
                let details = &params["exceptionDetails"];
                let thrown = describe(&details["exception"]);
                self.log(format!("{} {thrown}", text(&details["text"])).trim_end(), true);
            }
            // Failed requests are told with more detail below.
            "Log.entryAdded" if params["entry"]["source"] != "network" => {
                let level = text(&params["entry"]["level"]);
                self.log(&format!("{level}: {}", text(&params["entry"]["text"])), level == "error");
            }
            _ => {
                let tab = self.tabs.iter_mut().find(|tab| tab.session == event.session_id);
                if let Some(fault) = tab.and_then(|tab| tab.apply(&event.method, params)) {
                    self.log(&fault, true);
                }
                // It holds up the other tabs of its process too.
                if event.method == "Page.javascriptDialogOpening" {
                    self.turn_to(|tab| tab.dialog.is_some());
                }
            }
        }
    }

    /// A new tab waits until it is listened to, so that none of its errors is missed.
    fn attach(&mut self, wire: &Wire, params: &Value) {
        let session = text(&params["sessionId"]);
        wire.send(Some(session), page::EnableParams::default());
        wire.send(Some(session), runtime::EnableParams::default());
        wire.send(Some(session), log::EnableParams::default());
        wire.send(Some(session), network::EnableParams::default());
        wire.send(Some(session), inspector::EnableParams::default());
        wire.send(Some(session), runtime::RunIfWaitingForDebuggerParams::default());
        (self.opened, self.expects_tab) = (self.opened + 1, None);
        if !self.tabs.is_empty() {
            self.tell(format!("Tab {} has opened, and is now in use.", self.opened));
        }
        let (target, session) = (text(&params["targetInfo"]["targetId"]).into(), session.into());
        self.tabs.push(Tab { number: self.opened, target, session, ..Tab::default() });
    }

    fn log(&mut self, line: &str, is_fault: bool) {
        let line = shorten(line, MAX_LINE_BYTES);
        if self.console.len() == MAX_CONSOLE_LINES {
            self.console.pop_front();
        }
        self.console.push_back(line.clone());
        if is_fault {
            self.tell(line);
        }
    }

    fn tell(&mut self, line: String) {
        if self.news.len() == MAX_NEWS {
            self.untold += 1;
        } else if !self.news.contains(&line) {
            self.news.push(line);
        }
    }
}

impl Tab {
    /// Returns a fault that is worth telling.
    fn apply(&mut self, method: &str, params: &Value) -> Option<String> {
        let (is_main, request) = (params["frameId"] == self.target, text(&params["requestId"]));
        match method {
            "Page.frameStartedLoading" if is_main => self.is_loading = true,
            "Page.frameStoppedLoading" if is_main => self.is_loading = false,
            "Page.frameNavigated" if params["frame"]["id"] == self.target => self.documents += 1,
            "Page.javascriptDialogOpening" => {
                let message = shorten(text(&params["message"]), MAX_LINE_BYTES);
                self.dialog = Some(format!("{} {message:?}", text(&params["type"])));
            }
            "Page.javascriptDialogClosed" => self.dialog = None,
            "Network.requestWillBeSent" => {
                if self.requests.len() == MAX_REQUESTS {
                    self.requests.clear();
                }
                let [verb, url] = ["method", "url"].map(|key| text(&params["request"][key]));
                let line = shorten(&format!("{verb} {url}"), MAX_LINE_BYTES / 2);
                self.requests.insert(request.to_owned(), (line, Instant::now()));
            }
            "Network.responseReceived" => {
                let status = params["response"]["status"].as_u64().filter(|it| *it >= 400)?;
                let (line, _) = self.requests.remove(request)?;
                // The browser asks for it unbidden.
                return (!line.ends_with("/favicon.ico")).then(|| format!("{line}: HTTP {status}"));
            }
            "Network.loadingFinished" => drop(self.requests.remove(request)),
            "Network.loadingFailed" => {
                let (line, _) = self.requests.remove(request)?;
                let cause = text(&params["errorText"]);
                return (params["canceled"] != true).then(|| format!("{line}: {cause}"));
            }
            _ => {}
        }
        None
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A value of the page's, much as its console would show it.
fn describe(object: &Value) -> String {
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, Some(fields)) if object["subtype"] != "error" => {
            let field = |it: &Value| format!("{}: {}", text(&it["name"]), text(&it["value"]));
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        (Value::Null, _) => {
            let names = ["description", "subtype", "type"];
            names.iter().find_map(|key| object[key].as_str()).unwrap_or_default().to_owned()
        }
        (plain, _) => plain.to_string(),
    }
}
