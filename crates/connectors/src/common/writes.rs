//! The parts of an effect that a forge takes in one request.

use drover_protocol::{Finding, Verdict};

/// A pull request that is to be opened.
pub(crate) struct Proposal<'a> {
    pub head: &'a str,
    pub base: Option<&'a str>,
    pub title: &'a str,
    pub body: &'a str,
    pub draft: bool,
}

pub(crate) struct Review<'a> {
    pub commit: &'a str,
    pub verdict: Verdict,
    pub body: &'a str,
    pub findings: &'a [Finding],
}
