//! Fetches a page, under the same network policy as commands.

use std::time::Duration;

use async_trait::async_trait;
use drover_config::Verdict;
use drover_protocol::{CallStatus, ToolResult};
use drover_sandbox::{EgressError, Fetched};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::builtin::Builtin;
use super::html;
use crate::{Action, CallContext, ToolError};

const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;
const MAX_TEXT_BYTES: usize = 40_000;
const MAX_REDIRECTS: usize = 5;
/// Long, because a person may be asked about the host meanwhile.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct WebFetch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchArguments {
    url: String,
    /// Where to go on in a long page.
    offset: Option<usize>,
}

#[async_trait]
impl Builtin for WebFetch {
    const NAME: &'static str = "web_fetch";
    const DESCRIPTION: &'static str =
        "Get a web page as text, if the network policy allows its host.";
    const READ_ONLY: bool = true;
    type Arguments = FetchArguments;

    fn actions(arguments: FetchArguments) -> Result<Vec<Action>, ToolError> {
        Ok(vec![Action::Fetch { host: host_of(&arguments.url)? }])
    }

    async fn run(
        &self,
        FetchArguments { url, offset }: FetchArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let fetched = match tokio::time::timeout(TIMEOUT, follow(url, context)).await {
            Ok(Ok(fetched)) => fetched,
            Ok(Err(result)) => return Ok(result),
            Err(_) => return Ok(ToolResult::new(CallStatus::TimedOut, "The fetch timed out.")),
        };
        let showing = tokio::task::spawn_blocking(move || show(&fetched, offset.unwrap_or(0)));
        showing.await.map_err(|_| ToolError::Failed("The page cannot be read.".to_owned()))
    }
}

fn host_of(url: &str) -> Result<String, ToolError> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let host = parsed.and_then(|url| Some(url.host_str()?.trim_end_matches('.').to_owned()));
    host.ok_or_else(|| ToolError::Failed(format!("`{url}` is not an http or https address.")))
}

/// Each redirect is judged as if the model had asked for it.
async fn follow(mut url: String, context: &CallContext<'_>) -> Result<Fetched, ToolResult> {
    let harness = &context.agent.harness;
    let denied = |text| ToolResult::new(CallStatus::Denied, text);
    for _ in 0..=MAX_REDIRECTS {
        let host = host_of(&url).map_err(|error| ToolResult::failed(error.to_string()))?;
        let listed = match harness.settings.permissions().fetch(&host) {
            Verdict::Denied(entry) => return Err(denied(format!("{host} is denied by {entry}."))),
            verdict => verdict.is_allowed(),
        };
        match harness.sandboxes.egress().fetch(&url, MAX_BODY_BYTES, listed).await {
            Ok(Fetched { status: 300..400, location: Some(next), .. }) => url = next,
            Ok(fetched) => return Ok(fetched),
            Err(EgressError::Refused(refusal)) => return Err(denied(format!("[{refusal}]"))),
            Err(error) => return Err(ToolResult::failed(error.to_string())),
        }
    }
    Err(ToolResult::failed("There were too many redirects."))
}

fn show(fetched: &Fetched, offset: usize) -> ToolResult {
    let Fetched { status, content_type, body, truncated, .. } = fetched;
    let kind = content_type.as_deref().unwrap_or("of no stated type");
    if body.contains(&0) {
        return ToolResult::failed(format!("The reply is not text: it is {kind}."));
    }
    let plain = String::from_utf8_lossy(body);
    let rendering = kind.contains("html").then(|| html::as_text(&plain));
    let text = rendering.flatten().unwrap_or_else(|| plain.into_owned());

    let from = text.floor_char_boundary(offset);
    let to = text.floor_char_boundary(from.saturating_add(MAX_TEXT_BYTES));
    let mut shown = text[from..to].trim_end().to_owned();
    if to < text.len() {
        shown.push_str(&format!("\n[Read on with offset {to}.]"));
    } else if *truncated {
        shown.push_str("\n[The rest is left out: the page is too long.]");
    }
    match status {
        200..300 if shown.is_empty() => ToolResult::succeeded("[The page is empty.]"),
        200..300 => ToolResult::succeeded(shown),
        _ => ToolResult::failed(format!("[HTTP status {status}.]\n{shown}")),
    }
}
