//! The names under which a write is known again when a delivery tells of it.

use super::SERVICE;
pub(super) use crate::common::mark::commit;
use crate::common::mark::{self, of};

pub(super) fn comment(id: u64) -> String {
    of(SERVICE.name, "comment", id)
}

pub(super) fn review(id: u64) -> String {
    of(SERVICE.name, "review", id)
}

pub(super) fn review_comment(id: u64) -> String {
    of(SERVICE.name, "review_comment", id)
}

/// By the id of its first comment.
pub(super) fn resolution(thread: u64) -> String {
    of(SERVICE.name, "resolution", thread)
}

pub(super) fn pull_request(repo: &str, number: u64) -> String {
    mark::pull_request(SERVICE.name, repo, number)
}
