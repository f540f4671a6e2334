//! The `[automations]` table.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use super::Reading;
use super::table::{COUNT, DOLLARS, dollars};
use crate::ConfigError;
use crate::section::Section;
use crate::units::{DURATION, duration, or_unlimited, time_limit};

/// The limits in tokens are for models that have no price.
#[derive(Clone, Debug, PartialEq)]
pub struct AutomationSettings {
    /// These four hold for a bot whose own `budget` leaves them out.
    pub run_usd: f64,
    pub run_tokens: u64,
    pub day_usd: f64,
    pub day_tokens: u64,
    /// For all bots together.
    pub team_day_usd: f64,
    pub team_day_tokens: u64,
    /// For all runs that descend from one human action.
    pub root_usd: f64,
    pub root_tokens: u64,
    /// How many runs may lie between that action and another run.
    pub max_depth: u32,
    /// How many of a bot's runs fail in a row before its owner is told.
    pub failures_before_notice: u32,
    /// How long the first repeat of a tracker's event waits for others. Each next one waits longer.
    pub repeat_pause: Duration,
    pub delivery_retention: Option<Duration>,
    /// Whether failed checks on the pull requests that agents open bring follow-ups unasked.
    pub autofix: bool,
    /// For one pull request.
    pub autofix_follow_ups: usize,
}

impl Default for AutomationSettings {
    fn default() -> Self {
        Self {
            run_usd: 5.0,
            run_tokens: 5_000_000,
            day_usd: 50.0,
            day_tokens: 50_000_000,
            team_day_usd: 250.0,
            team_day_tokens: 250_000_000,
            root_usd: 25.0,
            root_tokens: 25_000_000,
            max_depth: 3,
            failures_before_notice: 3,
            autofix: true,
            autofix_follow_ups: 10,
            repeat_pause: Duration::from_mins(5),
            delivery_retention: Some(Duration::from_hours(30 * 24)),
        }
    }
}

impl AutomationSettings {
    pub(super) fn read(
        mut table: Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let mut read = Self::default();
        for (key, amount) in [
            ("run_usd", &mut read.run_usd),
            ("day_usd", &mut read.day_usd),
            ("team_day_usd", &mut read.team_day_usd),
            ("root_usd", &mut read.root_usd),
        ] {
            *amount = table.take_checked(key, DOLLARS, dollars)?.unwrap_or(*amount);
        }
        for (key, count) in [
            ("run_tokens", &mut read.run_tokens),
            ("day_tokens", &mut read.day_tokens),
            ("team_day_tokens", &mut read.team_day_tokens),
            ("root_tokens", &mut read.root_tokens),
        ] {
            *count = table.take(key, COUNT)?.map_or(*count, NonZeroU64::get);
        }
        read.max_depth = table.take("max_depth", "a whole number")?.unwrap_or(read.max_depth);
        let failures = table.take("failures_before_notice", COUNT)?;
        read.failures_before_notice = failures.map_or(read.failures_before_notice, NonZeroU32::get);
        let pause = table.take_checked("repeat_pause", DURATION, duration)?;
        read.repeat_pause = pause.unwrap_or(read.repeat_pause);
        read.autofix = table.take("autofix", "true or false")?.unwrap_or(read.autofix);
        let follow_ups = table.take("autofix_follow_ups", COUNT)?;
        read.autofix_follow_ups = follow_ups.map_or(read.autofix_follow_ups, NonZeroUsize::get);
        let retention =
            table.take_checked("delivery_retention", DURATION, or_unlimited(time_limit));
        read.delivery_retention = retention?.unwrap_or(read.delivery_retention);
        table.finish(reading.warnings);
        Ok(read)
    }
}
