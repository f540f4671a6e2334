//! Drover's own checks on a commit, and how much is read of the others' logs.

use super::text::clip;

const PREFIX: &str = "drover/";
const LONGEST_DESCRIPTION: usize = 140;

pub(crate) const LOG_BYTES: usize = 16 << 10;
/// For one commit.
pub(crate) const MOST_LOGS: usize = 10;

pub(crate) fn own_name(name: &str) -> String {
    format!("{PREFIX}{}", name.strip_prefix(PREFIX).unwrap_or(name))
}

/// News of these wakes no bot, or a bot that acts on checks would wake itself for ever.
pub fn is_our_check(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// For a commit status: one line, with no character of four bytes, which GitHub refuses there.
pub(crate) fn description(summary: &str) -> String {
    let plain: String = summary.chars().filter(|c| c.len_utf8() < 4).collect();
    clip(&plain.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_DESCRIPTION)
}
