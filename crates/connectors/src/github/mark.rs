//! The names under which a write is known again when a delivery tells of it.

pub(super) fn comment(id: u64) -> String {
    format!("github:comment:{id}")
}

pub(super) fn review(id: u64) -> String {
    format!("github:review:{id}")
}

pub(super) fn review_comment(id: u64) -> String {
    format!("github:review_comment:{id}")
}

/// By the id of its first comment.
pub(super) fn resolution(thread: u64) -> String {
    format!("github:resolution:{thread}")
}

pub(super) fn pull_request(repo: &str, number: u64) -> String {
    format!("github:pr:{}#{number}", repo.to_ascii_lowercase())
}

pub(super) fn commit(id: &str) -> String {
    format!("commit:{id}")
}
