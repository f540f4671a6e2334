//! The names of a cluster's pools of workers.

/// Where a worker works and an agent runs when no pool is named.
pub const DEFAULT_POOL: &str = "default";
const MAX_NAME_BYTES: usize = 64;

/// The error is a sentence that says how to write a name.
pub fn check_pool_name(name: &str) -> Result<(), &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.chars().all(is_plain) && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(
        "Use up to 64 letters, digits, hyphens, dots and underscores, with a letter or digit first.",
    )
}
