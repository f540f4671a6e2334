//! The images in an agent's log.

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{AgentId, EventBody, Image, Part};

use crate::app::App;
use crate::dashboard::{Reply, Viewer};
use crate::error::{ApiError, Code};
use crate::extract::Path;

pub(super) fn addresses(agent: &AgentId, seq: u64, parts: &[Part]) -> Vec<String> {
    let images = parts.iter().enumerate().filter(|(_, part)| matches!(part, Part::Image(_)));
    images.map(|(index, _)| format!("/agents/{agent}/images/{seq}/{index}")).collect()
}

pub(super) async fn image(
    State(app): State<App>,
    viewer: Viewer,
    Path((id, seq, index)): Path<(AgentId, u64, usize)>,
) -> Reply {
    app.readable_agent(&viewer, &id).await?;
    let parts = match super::event(&app, &id, seq).await?.body {
        EventBody::UserMessage { content, .. } => content,
        EventBody::CallFinished { result, .. } => result.content,
        _ => Vec::new(),
    };
    let missing = || ApiError::new(Code::NotFound, "there is no such image");
    let Some(Part::Image(image)) = parts.get(index) else { return Err(missing()) };
    let bytes = BASE64_STANDARD.decode(&image.data).map_err(|_| missing())?;
    // A tool may call anything an image, so the bytes decide.
    let headers = [
        (CONTENT_TYPE, Image::media_type_of(&bytes).ok_or_else(missing)?),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
        (CACHE_CONTROL, "private, max-age=600"),
    ];
    Ok((headers, bytes).into_response())
}
