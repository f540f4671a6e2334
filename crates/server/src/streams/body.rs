//! The body of a reply that is sent as it is written.

use std::convert::Infallible;

use axum::body::Body;
use tokio::sync::mpsc;

/// The sender finds the channel closed once the client has left.
pub(crate) fn body_of(mut chunks: mpsc::Receiver<String>) -> Body {
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<String, Infallible>))
    }))
}
