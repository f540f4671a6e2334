//! Remote repositories, and the bare ones on the host through which alone they are reached.

mod access;
mod address;
pub(crate) mod lfs;
mod mirror;
mod refs;
mod repo;
mod tree;

pub use self::address::PullRequestPage;
pub(crate) use access::Access;
pub use access::Tokens;
pub(crate) use address::{Address, https_form, is_branch_name, is_hex, is_ref_name};
pub(crate) use mirror::{Mirror, clear_leftovers, tidy};
pub(crate) use refs::Refs;
pub(crate) use repo::{Call, Repo, last_words};
pub(crate) use tree::{Blob, Commit, Commits};
