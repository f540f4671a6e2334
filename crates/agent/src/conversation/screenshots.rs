//! Keeps old screenshots from filling the context.

use std::sync::Arc;

use drover_protocol::{Detail, Message, Part};

/// They go several at a time, since each change of the history spoils the provider's cache.
const MOST: usize = 8;
const KEPT: usize = 2;
const GONE: &str = "[An old screenshot is left out here.]";

/// The model must have seen all of `messages`. Returns whether any changed.
pub(super) fn thin_out(messages: &mut [Arc<Message>]) -> bool {
    let shown: Vec<_> = messages.iter_mut().filter(|message| has_screenshot(message)).collect();
    let count = shown.len();
    if count < MOST {
        return false;
    }
    for message in shown.into_iter().take(count - KEPT) {
        if let Message::Tool { result, .. } = Arc::make_mut(message) {
            let images = result.content.iter_mut().filter(|part| matches!(part, Part::Image(_)));
            images.for_each(|image| *image = Part::text(GONE));
        }
    }
    true
}

fn has_screenshot(message: &Message) -> bool {
    let Message::Tool { result, .. } = message else { return false };
    matches!(result.detail, Some(Detail::Screenshot { .. }))
        && result.content.iter().any(|part| matches!(part, Part::Image(_)))
}
