//! What `browser` and `computer` share.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_computer::ComputerError;
use drover_protocol::{CallStatus, Detail, Image, Part, ToolResult};
use drover_sandbox::Expect;

use crate::{CallContext, Halt, ToolError};

const STALE: &str =
    "Not run: a person has used the desktop since you chose this. Look again first.";

/// Does `work`, unless the model chose it by a screen that a person has changed since.
pub(super) async fn perform(
    context: &CallContext<'_>,
    work: impl Future<Output = Result<ToolResult, ComputerError>>,
) -> Result<ToolResult, ToolError> {
    if context.agent.has_missed_handover() {
        return Ok(ToolResult::new(CallStatus::Interrupted, STALE));
    }
    // Boxed, as it is large.
    match context.cancel().run_until_cancelled(Box::pin(work)).await.ok_or(Halt::Cancelled)? {
        Ok(result) => Ok(result),
        Err(ComputerError::Failed(text)) => Ok(ToolResult::failed(text)),
        Err(ComputerError::TimedOut(text)) => Ok(ToolResult::new(CallStatus::TimedOut, text)),
        Err(ComputerError::Sandbox(error)) => Err(error.into()),
    }
}

/// Shows a screenshot to the model, and saves it if there is a `path`.
pub(super) async fn show(
    context: &CallContext<'_>,
    mut text: String,
    png: Vec<u8>,
    path: Option<String>,
) -> Result<ToolResult, ComputerError> {
    let Some(media_type) = Image::media_type_of(&png).filter(|_| png.len() <= Image::MAX_BYTES)
    else {
        return Ok(ToolResult::failed("The screenshot is damaged or too large."));
    };
    let image = Image { media_type: media_type.to_owned(), data: BASE64_STANDARD.encode(&png) };
    if let Some(path) = &path {
        context.sandbox().write(path, png, Expect::Anything).await?;
        text.push_str(&format!("\nSaved as {path}."));
    }
    let mut result = ToolResult::succeeded(text).with_detail(Detail::Screenshot { path });
    result.content.push(Part::Image(image));
    Ok(result)
}

pub(super) fn required<T>(value: Option<T>, name: &str) -> Result<T, ToolError> {
    value.ok_or_else(|| invalid(format!("this action needs `{name}`.")))
}

/// The ending keeps a picture from replacing a source file, and lets a viewer know it.
pub(super) fn ending_in(ending: &str, path: String) -> Result<String, ToolError> {
    let fits = path.ends_with(ending);
    fits.then_some(path).ok_or_else(|| invalid(format!("`path` must end in {ending}.")))
}

pub(super) fn invalid(cause: impl std::fmt::Display) -> ToolError {
    ToolError::Failed(format!("Invalid arguments: {cause}"))
}
