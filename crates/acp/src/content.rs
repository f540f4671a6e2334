//! What an editor sends with a session or a prompt, in Drover's terms.

use std::collections::BTreeMap;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    ContentBlock, EmbeddedResourceResource, HttpHeader, ImageContent, McpServer,
};
use drover_protocol::Part;
use drover_runner::image_part;
use serde_json::{Value, json};

use crate::invalid;

/// The text is one part, as editors cut a sentence wherever it mentions a file. Attachments
/// follow it.
pub(crate) fn parts(blocks: Vec<ContentBlock>) -> Result<Vec<Part>, Error> {
    let (mut text, mut attached) = (String::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(it) => text += &it.text,
            ContentBlock::ResourceLink(it) => text += &format!("[{}]({})", it.name, it.uri),
            ContentBlock::Image(it) => attached.push(image_part(&it.data).map_err(invalid)?),
            ContentBlock::Resource(it) => match it.resource {
                EmbeddedResourceResource::TextResourceContents(it) => {
                    text += &format!("<{}>", it.uri);
                    let file = format!("<attached uri={:?}>\n{}\n</attached>", it.uri, it.text);
                    attached.push(Part::text(file));
                }
                EmbeddedResourceResource::BlobResourceContents(it) => {
                    let unusable = |cause| invalid(format!("cannot attach {}: {cause}", it.uri));
                    attached.push(image_part(&it.blob).map_err(unusable)?);
                }
                _ => return Err(invalid("an attachment can be only text or an image")),
            },
            _ => return Err(invalid("a prompt can hold only text, images and files")),
        }
    }
    let text = Some(text).filter(|text| !text.trim().is_empty());
    Ok(text.map(Part::text).into_iter().chain(attached).collect())
}

pub(crate) fn block(part: &Part) -> ContentBlock {
    match part {
        Part::Text { text } => text.clone().into(),
        Part::Image(it) => ContentBlock::Image(ImageContent::new(&it.data, &it.media_type)),
    }
}

/// By name, each as `mcp.json` would have it.
pub(crate) fn servers(given: Vec<McpServer>) -> Result<BTreeMap<String, Value>, Error> {
    let remote = |kind: &str, url: String, headers: Vec<HttpHeader>| {
        let headers: BTreeMap<_, _> = headers.into_iter().map(|it| (it.name, it.value)).collect();
        json!({"type": kind, "url": url, "headers": headers})
    };
    let mut servers = BTreeMap::new();
    for server in given {
        let (name, entry) = match server {
            McpServer::Http(it) => (it.name, remote("http", it.url, it.headers)),
            McpServer::Sse(it) => (it.name, remote("sse", it.url, it.headers)),
            McpServer::Stdio(it) => {
                let env: BTreeMap<_, _> =
                    it.env.into_iter().map(|it| (it.name, it.value)).collect();
                let command = it.command.to_string_lossy();
                (it.name, json!({"command": command, "args": it.args, "env": env}))
            }
            _ => return Err(invalid("an MCP server can use only stdio, HTTP or SSE")),
        };
        if servers.insert(name.clone(), entry).is_some() {
            return Err(invalid(format!("two MCP servers are called `{name}`")));
        }
    }
    Ok(servers)
}
