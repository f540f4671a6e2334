//! What several services need alike, so that each one's module holds only what is its own.

pub(crate) mod address;
pub(crate) mod api;
pub(crate) mod background;
pub(crate) mod catalogue;
pub(crate) mod checks;
pub(crate) mod diff;
pub(crate) mod http;
pub(crate) mod mark;
pub(crate) mod news;
pub(crate) mod piecemeal;
pub(crate) mod posts;
pub(crate) mod relay;
pub(crate) mod rest;
pub(crate) mod signature;
pub(crate) mod text;
pub(crate) mod token;
pub(crate) mod webhook;
pub(crate) mod writes;
