//! A model's reply, in each wire format.

use std::convert::Infallible;
use std::sync::{LazyLock, Mutex};

use bytes::Bytes;
use drover_model::read_reply;
use drover_protocol::{Api, Block, Delta, StopReason, Usage};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

#[derive(Debug, PartialEq)]
struct Outcome {
    reply: Result<(Vec<Block>, StopReason, Usage), String>,
    deltas: Vec<Delta>,
}

pub(crate) fn reply(body: &[u8]) {
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        let whole = read(api, body, usize::MAX);
        assert_eq!(whole, read(api, body, 1 + body.len() % 23), "the chunks matter in {api:?}");
        for block in whole.reply.iter().flat_map(|(blocks, ..)| blocks) {
            assert!(!matches!(block, Block::ToolCall(call) if call.name.is_empty()), "{block:?}");
        }
    }
}

fn read(api: Api, body: &[u8], chunk_size: usize) -> Outcome {
    let frame = |chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk)));
    let frames: Vec<_> = body.chunks(chunk_size).map(frame).collect();
    let body = reqwest::Body::wrap(StreamBody::new(futures_util::stream::iter(frames)));
    let deltas = Mutex::new(Vec::new());
    let on_delta = |delta| deltas.lock().expect("no earlier panic").push(delta);
    let reply = RUNTIME.block_on(read_reply(http::Response::new(body).into(), api, &on_delta));
    Outcome { reply, deltas: deltas.into_inner().expect("no earlier panic") }
}
