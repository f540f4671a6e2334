//! Times, counts, money and names, as people read them.

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use drover_protocol::counted;
use drover_protocol::{AgentId, ApprovalId, Usage};
use jiff::Timestamp;

pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub(crate) fn ago(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs() {
        ..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

pub(crate) fn rounded(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub(crate) fn tokens(usage: &Usage) -> String {
    let cached = match usage.cache_read_tokens {
        0 => String::new(),
        cached => format!(" ({} cached)", rounded(cached)),
    };
    let (input, output) = (rounded(usage.prompt_tokens()), rounded(usage.output_tokens));
    format!("{input} tokens in{cached}, {output} out")
}

pub(crate) fn dollars(dollars: f64) -> String {
    let places = if dollars > 0.0 && dollars < 0.1 { 4 } else { 2 };
    format!("${dollars:.places$}")
}

pub(crate) fn cost(cost_usd: Option<f64>) -> String {
    cost_usd.map_or_else(|| "cost unknown".to_owned(), dollars)
}

/// Enough of an id to type back in.
pub(crate) fn short_id(id: &AgentId) -> &str {
    if id.is_cloud() {
        return &id.as_str()[..AgentId::CLOUD_PREFIX.len() + 8];
    }
    let generated = id.as_str().strip_prefix(AgentId::PREFIX);
    generated.and_then(|rest| rest.get(..8)).unwrap_or(id.as_str())
}

pub(crate) fn short_approval(id: &ApprovalId) -> &str {
    let generated = id.as_str().strip_prefix(ApprovalId::PREFIX);
    generated.and_then(|rest| rest.get(..8)).unwrap_or(id.as_str())
}

pub(crate) fn bytes(count: usize) -> String {
    match count {
        0..0x10_0000 => format!("{:.1} KiB", count as f64 / 1024.0),
        _ => format!("{:.1} MiB", count as f64 / f64::from(1 << 20)),
    }
}

/// The first few of `paths`, and how many more there are.
pub(crate) fn some(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 10;
    let mut names: Vec<_> = paths.iter().take(SHOWN).map(|it| it.display().to_string()).collect();
    names.extend((paths.len() > SHOWN).then(|| format!("and {} more", paths.len() - SHOWN)));
    names.join(", ")
}

pub(crate) fn folder(path: &Path) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_are_not_rounded_to_nothing() {
        assert_eq!([0.0, 0.0031, 1.5].map(dollars), ["$0.00", "$0.0031", "$1.50"]);
        assert_eq!([999, 1000, 999_999].map(rounded), ["999", "1.0k", "1.0M"]);
        let durations = [1, 59, 61, 3660].map(Duration::from_secs).map(duration);
        assert_eq!(durations, ["1.0s", "59s", "1m 01s", "1h 01m"]);
    }
}
