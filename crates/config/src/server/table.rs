//! The `[server]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use drover_protocol::{Limits, RunMode};
use serde::Deserialize;
use url::Url;

use super::{OidcSettings, Reading};
use crate::ConfigError;
use crate::error::Fault;
use crate::section::{Section, wrong_value};
use crate::units::{DURATION, SIZE, duration, or_unlimited, size, time_limit};

const ADDRESS: &str = r#"an IP address and a port, such as "127.0.0.1:7433" or "[::]:7433""#;
pub(super) const COUNT: &str = "a whole number above 0";
pub(super) const DOLLARS: &str = "a number of dollars above 0";

#[derive(Clone, Debug)]
pub struct ServerSettings {
    pub listen: SocketAddr,
    /// With no trailing slash.
    pub public_url: Option<String>,
    /// An origin whose host starts with `*.`.
    pub preview_url: Option<String>,
    /// Whether pull requests embed images through addresses that need no sign-in.
    pub public_artifacts: bool,
    /// `file://` repositories are allowed only below these folders.
    pub file_repos: Vec<PathBuf>,
    /// At once.
    pub max_runs: usize,
    /// For each user.
    pub max_queued_runs: usize,
    pub max_request_bytes: usize,
    /// For each key; 0 for no limit.
    pub requests_a_minute: u32,
    /// For each user.
    pub max_streams: usize,
    /// Never [`RunMode::Everything`]. Absent: a run asks only where a hook does.
    pub run_mode: Option<RunMode>,
    /// Both the defaults and the ceilings.
    pub run_limits: Limits,
    pub setup_timeout: Duration,
    pub approval_timeout: Duration,
    pub drain_timeout: Duration,
    /// How long a sandbox that has shown a page, a desktop or a port outlives its finished run.
    pub linger: Duration,
    pub max_lingering: usize,
    /// How long a person keeps control of a desktop without using it.
    pub control_timeout: Duration,
    /// How long a workspace is idle before it is packed away.
    pub snapshot_after: Duration,
    /// How long an agent is idle before it is deleted.
    pub retention: Option<Duration>,
    pub audit_retention: Option<Duration>,
    /// How long a browser stays signed in.
    pub sign_in_lifetime: Duration,
    pub oidc: Option<OidcSettings>,
    pub log_format: LogFormat,
    pub commit_name: String,
    pub commit_email: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7433).into(),
            public_url: None,
            preview_url: None,
            public_artifacts: false,
            file_repos: Vec::new(),
            max_runs: 256,
            max_queued_runs: 1000,
            // A prompt may hold five images of 15 MB each, in base64.
            max_request_bytes: 100 << 20,
            requests_a_minute: 12_000,
            max_streams: 512,
            run_mode: None,
            run_limits: Limits { timeout_ms: Some(8 * 3_600_000), ..Limits::default() },
            setup_timeout: Duration::from_mins(30),
            approval_timeout: Duration::from_hours(24),
            drain_timeout: Duration::from_secs(25),
            linger: Duration::from_mins(15),
            max_lingering: 8,
            control_timeout: Duration::from_mins(5),
            snapshot_after: Duration::from_hours(24),
            retention: None,
            audit_retention: None,
            sign_in_lifetime: Duration::from_hours(7 * 24),
            oidc: None,
            log_format: LogFormat::Text,
            commit_name: "Drover".into(),
            commit_email: "drover@localhost".into(),
        }
    }
}

impl ServerSettings {
    pub(super) fn read(
        mut table: Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let usual = Self::default();
        let mut count = |key, usual| {
            let written = table.take::<NonZeroU32>(key, COUNT)?;
            Ok::<_, ConfigError>(written.map_or(usual, |count| count.get() as usize))
        };
        let max_runs = count("max_runs", usual.max_runs)?;
        let max_queued_runs = count("max_queued_runs", usual.max_queued_runs)?;
        let max_streams = count("max_streams", usual.max_streams)?;
        let max_lingering = count("max_lingering", usual.max_lingering)?;
        let mut time = |key, parse: fn(String) -> _| table.take_checked(key, DURATION, parse);
        let setup_timeout = time("setup_timeout", time_limit)?;
        let approval_timeout = time("approval_timeout", time_limit)?;
        let drain_timeout = time("drain_timeout", duration)?;
        let linger = time("linger", duration)?;
        let control_timeout = time("control_timeout", time_limit)?;
        let snapshot_after = time("snapshot_after", duration)?;
        let sign_in_lifetime = time("sign_in_lifetime", time_limit)?;
        let mut limit = |key| table.take_checked(key, DURATION, or_unlimited(time_limit));
        let (retention, audit_retention) = (limit("retention")?, limit("audit_retention")?);
        let run_timeout = limit("run_timeout")?;
        let millis = |limit: Duration| u64::try_from(limit.as_millis()).unwrap_or(u64::MAX);
        let oidc = table.take_table("oidc")?.map(|table| OidcSettings::read(table, reading));
        let read = Self {
            listen: table.take_checked("listen", ADDRESS, listen)?.unwrap_or(usual.listen),
            public_url: table.take_checked("public_url", "an address", site)?,
            preview_url: table.take_checked("preview_url", "an address", wildcard)?,
            file_repos: reading.folders(&mut table, "file_repos")?,
            max_runs,
            max_queued_runs,
            max_request_bytes: table
                .take_checked("max_request_size", SIZE, size)?
                .map_or(usual.max_request_bytes, |bytes| bytes.try_into().unwrap_or(usize::MAX)),
            requests_a_minute: table
                .take("requests_a_minute", "a whole number, or 0 for no limit")?
                .unwrap_or(usual.requests_a_minute),
            max_streams,
            run_mode: table.take_checked(
                "run_mode",
                r#""allowlist" or "auto-review""#,
                run_mode,
            )?,
            run_limits: Limits {
                timeout_ms: run_timeout.map_or(usual.run_limits.timeout_ms, |it| it.map(millis)),
                max_cost_usd: table.take_checked("max_cost", DOLLARS, dollars)?,
                max_tokens: table.take("max_tokens", COUNT)?.map(NonZeroU64::get),
            },
            setup_timeout: setup_timeout.unwrap_or(usual.setup_timeout),
            approval_timeout: approval_timeout.unwrap_or(usual.approval_timeout),
            drain_timeout: drain_timeout.unwrap_or(usual.drain_timeout),
            public_artifacts: table.take("public_artifacts", "true or false")?.unwrap_or(false),
            linger: linger.unwrap_or(usual.linger),
            max_lingering,
            control_timeout: control_timeout.unwrap_or(usual.control_timeout),
            snapshot_after: snapshot_after.unwrap_or(usual.snapshot_after),
            retention: retention.flatten(),
            audit_retention: audit_retention.flatten(),
            sign_in_lifetime: sign_in_lifetime.unwrap_or(usual.sign_in_lifetime),
            oidc: oidc.transpose()?,
            log_format: table.take("log_format", r#""text" or "json""#)?.unwrap_or_default(),
            commit_name: table
                .take_checked("commit_name", "a name", signature)?
                .unwrap_or(usual.commit_name),
            commit_email: table
                .take_checked("commit_email", "an email address", signature)?
                .unwrap_or(usual.commit_email),
        };
        table.finish(reading.warnings);
        Ok(read)
    }
}

fn listen(text: String) -> Result<SocketAddr, Fault> {
    text.trim().replace("localhost:", "127.0.0.1:").parse().map_err(|_| wrong_value(ADDRESS))
}

/// An address to which paths are added, and which may be shown.
pub(super) fn site(text: String) -> Result<String, Fault> {
    let fix = r#"Write it like "https://host.example.com"."#;
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Fault::new("is not an http:// or https:// address", fix))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Fault::new("holds a user name or password", fix));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(Fault::new("has a query or a fragment", fix));
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn wildcard(text: String) -> Result<String, Fault> {
    let is_origin = |url: &String| {
        let rest = url.split_once("://").and_then(|(_, rest)| rest.strip_prefix("*."));
        rest.is_some_and(|rest| {
            rest.starts_with(char::is_alphanumeric) && !rest.contains(['*', '/'])
        })
    };
    let fix = r#"Write it like "https://*.previews.example.net", with no path."#;
    site(text).ok().filter(is_origin).ok_or_else(|| Fault::new("is not a wildcard address", fix))
}

fn run_mode(mode: RunMode) -> Result<RunMode, Fault> {
    if mode == RunMode::Everything {
        let fix = "Remove that line: a server's runs are always sandboxed, and ask nothing unless \
                   a hook does.";
        return Err(Fault::new("would turn the sandbox off", fix));
    }
    Ok(mode)
}

pub(super) fn dollars(amount: f64) -> Result<f64, Fault> {
    Some(amount).filter(|it| it.is_finite() && *it > 0.0).ok_or_else(|| wrong_value(DOLLARS))
}

fn signature(text: String) -> Result<String, Fault> {
    if text.trim().is_empty() || text.contains(|c: char| c.is_control() || c == '<' || c == '>') {
        return Err(Fault::new("cannot stand in a commit", "Write one line, without < or >."));
    }
    Ok(text.trim().to_owned())
}
