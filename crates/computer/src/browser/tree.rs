//! A page's accessibility tree as indented text, with references to its elements.

use std::collections::HashMap;
use std::fmt::Write;

use chromiumoxide_cdp::cdp::browser_protocol::accessibility::GetFullAxTreeParams;
use chromiumoxide_cdp::cdp::browser_protocol::dom::{BackendNodeId, DescribeNodeParams};
use serde_json::Value;

use super::page::Page;
use super::shorten;
use super::state::text;
use crate::error::{Result, failed};

const MAX_FRAMES: usize = 20;
const MAX_NAME_BYTES: usize = 2000;
const MAX_INDENT: usize = 20;

/// Left out, with all that is in them.
const NOISE: &[&str] = &["InlineTextBox", "LineBreak", "ListMarker"];
/// Left out unless they have a name, while what is in them is shown.
const WRAPPERS: &[&str] = &[
    "generic",
    "none",
    "paragraph",
    "LabelText",
    "MenuListPopup",
    "rowgroup",
    "strong",
    "emphasis",
];
const STATES: &[&str] =
    &["checked", "pressed", "selected", "expanded", "disabled", "required", "invalid", "focused"];

/// An element keeps its reference for as long as its document is in use, and no other gets it.
#[derive(Default)]
pub(super) struct References {
    /// The tab, and the count of its documents.
    document: (u32, u64),
    of_nodes: HashMap<i64, u32>,
    given: u32,
}

impl References {
    pub(super) fn find(&self, page: &Page<'_>, reference: &str) -> Result<BackendNodeId> {
        let number = reference.trim_matches(['[', ']']).strip_prefix('e');
        let number = number.and_then(|number| number.parse().ok());
        let found = self.of_nodes.iter().find(|(_, given)| Some(**given) == number);
        match found.filter(|_| self.document == page.document) {
            Some((node, _)) => Ok(BackendNodeId::new(*node)),
            None => Err(failed(format!(
                "There is no element {reference:?} on this page. `read` gives its references."
            ))),
        }
    }

    fn give(&mut self, node: i64) -> u32 {
        *self.of_nodes.entry(node).or_insert_with(|| {
            self.given += 1;
            self.given
        })
    }
}

/// A node that is yet to be shown.
struct Visit {
    frame: usize,
    id: String,
    depth: usize,
    /// The name of the nearest node above that was shown.
    said: String,
}

pub(super) async fn read(page: &Page<'_>, references: &mut References) -> Result<String> {
    if std::mem::replace(&mut references.document, page.document) != page.document {
        references.of_nodes.clear();
    }
    let (root, nodes) = fetch(page, None).await?;
    let mut frames = vec![nodes];
    let mut visits = vec![Visit { frame: 0, id: root, depth: 0, said: String::new() }];
    let mut shown = String::new();
    while let Some(Visit { frame, id, mut depth, mut said }) = visits.pop() {
        let Some(node) = frames[frame].remove(&id) else { continue };
        let (role, name) = (text(&node["role"]["value"]), text(&node["name"]["value"]).trim());
        if NOISE.contains(&role) {
            continue;
        }
        let element = node["backendDOMNodeId"].as_i64();
        let can_focus = *property(&node, "focusable") == true;
        let is_silent = node["ignored"] == true
            || role == "RootWebArea"
            || role == "StaticText" && said.contains(name)
            || WRAPPERS.contains(&role) && name.is_empty() && !can_focus;
        if !is_silent {
            let indent = 2 * depth.min(MAX_INDENT);
            let _ = write!(shown, "{:indent$}{}", "", describe(&node, role, name));
            if let Some(element) = element.filter(|_| can_focus || !name.is_empty()) {
                let _ = write!(shown, " [e{}]", references.give(element));
            }
            shown.push('\n');
            (depth, said) = (depth + 1, shorten(name, MAX_NAME_BYTES));
        }
        if role == "Iframe"
            && frames.len() < MAX_FRAMES
            && let Some((id, nodes)) = fetch_inner(page, element).await
        {
            visits.push(Visit { frame: frames.len(), id, depth, said: String::new() });
            frames.push(nodes);
        }
        // What a field holds is shown as its value.
        if is_silent || *property(&node, "editable") != "plaintext" {
            let children = node["childIds"].as_array().into_iter().flatten().rev();
            let visit = |id| Visit { frame, id: text(id).to_owned(), depth, said: said.clone() };
            visits.extend(children.map(visit));
        }
    }
    Ok(shown)
}

/// The id of a frame's root, and its nodes by their ids.
async fn fetch(page: &Page<'_>, frame: Option<&str>) -> Result<(String, HashMap<String, Value>)> {
    let frame_id = frame.map(|id| id.to_owned().into());
    let mut reply = page.call(GetFullAxTreeParams { frame_id, depth: None }).await?;
    let Some(Value::Array(nodes)) = reply.get_mut("nodes").map(Value::take) else {
        return Ok(Default::default());
    };
    let id = |node: &Value| text(&node["nodeId"]).to_owned();
    let root = nodes.iter().find(|node| node["parentId"].is_null()).map(id).unwrap_or_default();
    Ok((root, nodes.into_iter().map(|node| (id(&node), node)).collect()))
}

async fn fetch_inner(
    page: &Page<'_>,
    iframe: Option<i64>,
) -> Option<(String, HashMap<String, Value>)> {
    let backend_node_id = Some(BackendNodeId::new(iframe?));
    let found = page.call(DescribeNodeParams { backend_node_id, ..Default::default() }).await;
    fetch(page, Some(found.ok()?["node"]["frameId"].as_str()?)).await.ok()
}

/// Whatever the page wrote is in quotes, so it cannot pass for a line of the tree.
fn describe(node: &Value, role: &str, name: &str) -> String {
    let quote = |text: &str| Value::from(shorten(text, MAX_NAME_BYTES)).to_string();
    let mut words = vec![if role == "StaticText" { "text" } else { role }.to_owned()];
    words.extend((!name.is_empty()).then(|| quote(name)));
    match &node["value"]["value"] {
        Value::String(value) if !value.is_empty() => words.push(format!("value={}", quote(value))),
        Value::Number(value) => words.push(format!("value={value}")),
        _ => {}
    }
    for &state in STATES {
        match property(node, state) {
            value if *value == true || *value == "true" => words.push(state.to_owned()),
            value if *value == "mixed" => words.push(format!("{state}=mixed")),
            _ => {}
        }
    }
    words.join(" ")
}

fn property<'a>(node: &'a Value, name: &str) -> &'a Value {
    let found = node["properties"].as_array().into_iter().flatten().find(|it| it["name"] == name);
    found.map_or(&Value::Null, |it| &it["value"]["value"])
}
