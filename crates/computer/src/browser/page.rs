//! What can be done to the tab in use.

use chromiumoxide_cdp::cdp::browser_protocol::dom::{
    BackendNodeId, GetContentQuadsParams, ResolveNodeParams, ScrollIntoViewIfNeededParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::input::{
    DispatchKeyEventParams, DispatchKeyEventType, DispatchMouseEventParams, DispatchMouseEventType,
    InsertTextParams, MouseButton,
};
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    GetNavigationHistoryParams, NavigateParams, NavigateToHistoryEntryParams,
};
use chromiumoxide_cdp::cdp::js_protocol::runtime::{
    CallArgument, CallFunctionOnParams, EvaluateParams,
};
use chromiumoxide_types::Command;
use serde_json::Value;

use super::shorten;
use super::state::text;
use super::wire::Wire;
use crate::desktop::Desktop;
use crate::error::{Result, failed};
use crate::{Chord, Input};

pub(super) struct Page<'a> {
    pub(super) wire: &'a Wire,
    pub(super) desktop: Option<&'a Desktop>,
    pub(super) session: String,
    pub(super) target: String,
    /// The tab's number, and the count of its documents.
    pub(super) document: (u32, u64),
}

impl Page<'_> {
    pub(super) async fn call(&self, command: impl Command) -> Result<Value> {
        self.wire.call(Some(&self.session), command).await
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Result<Value> {
        let command =
            EvaluateParams { return_by_value: Some(true), ..EvaluateParams::new(expression) };
        Ok(self.call(command).await?["result"]["value"].clone())
    }

    pub(super) async fn navigate(&self, url: &str) -> Result<()> {
        let reply = self.call(NavigateParams::new(url)).await?;
        let Some(cause) = reply["errorText"].as_str() else { return Ok(()) };
        let hint = match cause {
            _ if reply["isDownload"] == true => " It is a download; fetch it with a command.",
            "net::ERR_EMPTY_RESPONSE" | "net::ERR_CONNECTION_REFUSED" => {
                " Is a server listening there?"
            }
            _ => "",
        };
        Err(failed(format!("Cannot open {url}: {cause}.{hint}")))
    }

    pub(super) async fn go_back(&self) -> Result<()> {
        let history = self.call(GetNavigationHistoryParams::default()).await?;
        let before = history["currentIndex"].as_u64().and_then(|index| index.checked_sub(1));
        let entry = before.and_then(|index| history["entries"][index as usize]["id"].as_i64());
        let entry = entry.ok_or_else(|| failed("This tab has no earlier page."))?;
        self.call(NavigateToHistoryEntryParams::new(entry)).await.map(drop)
    }

    pub(super) async fn click(&self, node: BackendNodeId) -> Result<()> {
        let (x, y) = self.point_at(node, "click").await?;
        for kind in [DispatchMouseEventType::MousePressed, DispatchMouseEventType::MouseReleased] {
            self.call(DispatchMouseEventParams {
                button: Some(MouseButton::Left),
                click_count: Some(1),
                ..DispatchMouseEventParams::new(kind, x, y)
            })
            .await?;
        }
        Ok(())
    }

    pub(super) async fn hover(&self, node: BackendNodeId) -> Result<()> {
        self.point_at(node, "point").await.map(drop)
    }

    /// Replaces what the field holds.
    pub(super) async fn fill(&self, node: BackendNodeId, text: &str) -> Result<()> {
        match self.run_on(node, "type", text).await? {
            true => Ok(()),
            false if text.is_empty() => self.press(&"Delete".parse()?).await,
            false => self.call(InsertTextParams::new(text)).await.map(drop),
        }
    }

    pub(super) async fn select(&self, node: BackendNodeId, option: &str) -> Result<()> {
        self.run_on(node, "select", option).await.map(drop)
    }

    pub(super) async fn press(&self, chord: &Chord) -> Result<()> {
        let event = |kind: DispatchKeyEventType, text: Option<&str>| DispatchKeyEventParams {
            modifiers: Some(chord.modifiers),
            key: Some(chord.key.clone()),
            code: Some(chord.position()),
            windows_virtual_key_code: Some(chord.code),
            text: text.map(str::to_owned),
            ..DispatchKeyEventParams::new(kind)
        };
        self.call(event(DispatchKeyEventType::KeyDown, chord.text())).await?;
        self.call(event(DispatchKeyEventType::KeyUp, None)).await.map(drop)
    }

    /// Turns the wheel over an element, or over the middle of the page.
    pub(super) async fn scroll(&self, node: Option<BackendNodeId>, pixels: i32) -> Result<()> {
        let (x, y) = match node {
            Some(node) => self.point_at(node, "point").await?,
            None => pair(&self.evaluate("[innerWidth / 2, innerHeight / 2]").await?),
        };
        let wheel = DispatchMouseEventParams::new(DispatchMouseEventType::MouseWheel, x, y);
        let (delta_x, delta_y) = (Some(0.0), Some(pixels.into()));
        self.call(DispatchMouseEventParams { delta_x, delta_y, ..wheel }).await.map(drop)
    }

    /// Brings an element into view, and the pointer to its middle.
    async fn point_at(&self, node: BackendNodeId, task: &str) -> Result<(f64, f64)> {
        let backend_node_id = Some(node);
        // If this fails, the next step says why in better words.
        let _ =
            self.call(ScrollIntoViewIfNeededParams { backend_node_id, ..Default::default() }).await;
        self.run_on(node, task, "").await?;
        let found = self.call(GetContentQuadsParams { backend_node_id, ..Default::default() });
        let quad = found.await?["quads"][0].clone();
        let middle = |one: usize| Some(quad[one].as_f64()?.midpoint(quad[one + 4].as_f64()?));
        let (x, y) = middle(0).zip(middle(1)).ok_or_else(|| failed("It is not visible."))?;
        if let Some(desktop) = self.desktop {
            // Only for whoever watches: the page gets its events from the protocol.
            let corner = "[screenX, screenY + outerHeight - innerHeight]";
            let (left, top) = pair(&self.evaluate(corner).await?);
            let _ = desktop.input(&Input::Move { x: (left + x) as u32, y: (top + y) as u32 }).await;
        }
        self.call(DispatchMouseEventParams::new(DispatchMouseEventType::MouseMoved, x, y)).await?;
        Ok((x, y))
    }

    /// Whether the task is thereby done.
    async fn run_on(&self, node: BackendNodeId, task: &str, words: &str) -> Result<bool> {
        let resolve = ResolveNodeParams { backend_node_id: Some(node), ..Default::default() };
        let found = self.call(resolve).await.map_err(|_| failed("It is no longer on the page."))?;
        let argument = |it: &str| CallArgument { value: Some(it.into()), ..Default::default() };
        let reply = self.call(CallFunctionOnParams {
            object_id: Some(text(&found["object"]["objectId"]).to_owned().into()),
            arguments: Some(vec![argument(task), argument(words)]),
            ..CallFunctionOnParams::new(include_str!("element.js"))
        });
        let reply = reply.await?;
        let thrown = reply["exceptionDetails"]["exception"]["description"].as_str();
        match thrown.or(reply["result"]["value"].as_str()) {
            Some(fault) => Err(failed(shorten(fault, 2000))),
            None => Ok(reply["result"]["value"] == true),
        }
    }
}

fn pair(numbers: &Value) -> (f64, f64) {
    [0, 1].map(|index: usize| numbers[index].as_f64().unwrap_or_default()).into()
}
