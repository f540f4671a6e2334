//! Talks to models: wire formats, retries, history repair and prices.
//!
//! Nothing here knows what a tool does.

mod catalogue;
mod client;
mod decode;
mod encode;
mod endpoint;
mod error;
mod estimate;
mod fault;
pub mod http;
mod json;
mod model;
mod profile;
mod repair;
mod retry;
mod transcript;

pub use client::connect;
pub use decode::read_reply;
pub use drover_config::Price;
pub use error::ModelError;
pub use estimate::{estimate_text_tokens, estimate_tokens};
pub use model::{Completion, Model, ModelInfo, Payer, Request};
pub use profile::has_price;
