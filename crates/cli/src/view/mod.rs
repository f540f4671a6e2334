//! What a person is shown of an agent's log. Nothing here reads or writes.

mod call;
mod diff;
mod effect;
mod layout;
mod live;
mod markdown;
mod question;
mod replay;
mod table;
mod transcript;
pub(crate) mod units;
mod verbatim;

pub(crate) use call::file_text;
pub(crate) use diff::patch_lines;
pub(crate) use effect::describe_effect;
pub(crate) use layout::{Entry, Layout, PROSE_WIDTH};
pub(crate) use live::Live;
pub(crate) use markdown::markdown;
pub(crate) use question::{
    FormPage, approval_rows, asked_about, decided, form_rows, trust_rows, trusted_items,
};
pub(crate) use replay::Replay;
pub(crate) use table::table;
pub(crate) use transcript::Transcript;
