//! The names under which a write is known again when a delivery tells of it.

use std::fmt::Display;

/// Such as `gitea:comment:12`. No two things of a kind on the service have the same `id`.
pub(crate) fn of(service: &str, kind: &str, id: impl Display) -> String {
    format!("{service}:{kind}:{id}")
}

pub(crate) fn pull_request(service: &str, repo: &str, number: u64) -> String {
    of(service, "pr", format_args!("{}#{number}", repo.to_ascii_lowercase()))
}

pub fn commit(id: &str) -> String {
    format!("commit:{id}")
}
